// Keeps the user's lines through the pass's changes, for backtraces.

#include "llvm-c/Core.h"
#include "llvm/IR/DIBuilder.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"

using namespace llvm;

namespace {

// Gives each instruction a place within its own function. Code from elsewhere counts as inlined at no line.
void adopt(Function &F, DISubprogram *Own) {
  auto *Nowhere = DILocation::get(F.getContext(), 0, 0, Own);
  DenseMap<const MDNode *, MDNode *> Cache;
  auto Adopted = [&](DILocation *Place) -> DILocation * {
    if (!Place || Place->getInlinedAtScope()->getSubprogram() == Own)
      return Place ? Place : Nowhere;
    return DILocation::get(F.getContext(), Place->getLine(), Place->getColumn(), Place->getScope(),
                           DebugLoc::appendInlinedAt(Place, Nowhere, F.getContext(), Cache).get());
  };
  for (Instruction &I : instructions(F)) {
    if (I.getDebugLoc() || isa<CallBase>(I))
      I.setDebugLoc(Adopted(I.getDebugLoc().get()));
    updateLoopMetadataDebugLocations(I, [&](Metadata *Operand) -> Metadata * {
      auto *Place = dyn_cast_or_null<DILocation>(Operand);
      return Place ? Adopted(Place) : Operand;
    });
  }
}

} // namespace

extern "C" {

void omr_keep_only_lines(Module *M) {
  // Neither is of use here, and LLVM 19 leaves their records behind.
  for (Function &F : *M)
    for (Instruction &I : instructions(F)) {
      I.dropDbgRecords();
      I.setMetadata(LLVMContext::MD_DIAssignID, nullptr);
    }
  if (!M->debug_compile_units().empty())
    stripNonLineTableDebugInfo(*M);
}

// Lines are never worth a fault, so what cannot be mended is dropped.
void omr_mend_lines(Module *M) {
  DebugInfoFinder Found;
  Found.processModule(*M);
  if (Found.compile_unit_count() == 0)
    return;
  NamedMDNode *Units = M->getOrInsertNamedMetadata("llvm.dbg.cu");
  Units->clearOperands();
  for (DICompileUnit *Unit : Found.compile_units())
    Units->addOperand(Unit);
  if (!M->getModuleFlag("Debug Info Version"))
    M->addModuleFlag(Module::Warning, "Debug Info Version", DEBUG_METADATA_VERSION);

  DICompileUnit *Unit = *Found.compile_units().begin();
  DIBuilder Builder(*M, true, Unit);
  for (Function &F : *M) {
    if (F.isDeclaration()) {
      F.setSubprogram(nullptr);
      continue;
    }
    if (!F.getSubprogram()) {
      F.setSubprogram(Builder.createFunction(Unit, F.getName(), "", Unit->getFile(), 0,
                                             Builder.createSubroutineType(Builder.getOrCreateTypeArray({})), 0,
                                             DINode::FlagArtificial, DISubprogram::SPFlagDefinition));
      Builder.finalizeSubprogram(F.getSubprogram());
    }
    adopt(F, F.getSubprogram());
  }
  bool AreLinesBroken = false;
  if (verifyModule(*M, nullptr, &AreLinesBroken) || AreLinesBroken)
    StripDebugInfo(*M);
}

// Null if all is well. Lines are not checked, since they are mended last.
char *omr_verify(Module *M) {
  std::string Text;
  raw_string_ostream Stream(Text);
  bool AreLinesBroken;
  return verifyModule(*M, nullptr, &AreLinesBroken) && verifyModule(*M, &Stream, &AreLinesBroken)
             ? LLVMCreateMessage(Stream.str().c_str())
             : nullptr;
}
}
