// What LLVM's C API lacks. Differences between LLVM versions belong here.

#include "llvm-c/Core.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/IR/DIBuilder.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/StringSaver.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/CodeExtractor.h"
#include "llvm/Transforms/Utils/Local.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

#if LLVM_VERSION_MAJOR >= 22
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

using namespace llvm;

// In `jamming.cpp`.
void addJamming(PassBuilder &Builder);

extern "C" bool omr_run_at_start(Module *, unsigned Level);
extern "C" void omr_run_before_vectorising(Module *);

namespace {

struct OmrPass : PassInfoMixin<OmrPass> {
  unsigned Level;
  explicit OmrPass(unsigned Level) : Level(Level) {}
  static bool isRequired() { return true; }
  PreservedAnalyses run(Module &M, ModuleAnalysisManager &Analyses) {
    // -fveclib leaves no other trace in the IR.
    auto &OfFunctions = Analyses.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager();
    for (Function &F : M)
      if (!F.isDeclaration() && OfFunctions.getResult<TargetLibraryAnalysis>(F).isFunctionVectorizable("sin"))
        F.addFnAttr("omr-vector-math");
    return omr_run_at_start(&M, Level) ? PreservedAnalyses::none() : PreservedAnalyses::all();
  }
};

struct OmrUnitPass : PassInfoMixin<OmrUnitPass> {
  static bool isRequired() { return true; }
  // It only adds symbols. Keeping the analyses keeps the file's code as clang alone would make it.
  PreservedAnalyses run(Module &M, ModuleAnalysisManager &) {
    omr_run_before_vectorising(&M);
    return PreservedAnalyses::all();
  }
};

// Declares, in the new module, each global that cloned code refers to.
struct Declarer final : ValueMaterializer {
  Module &Into;
  explicit Declarer(Module &Into) : Into(Into) {}
  Value *materialize(Value *V) override {
    auto *Old = dyn_cast<GlobalValue>(V);
    if (!Old)
      return nullptr;
    auto Linkage = Old->hasExternalWeakLinkage() ? Old->getLinkage() : GlobalValue::ExternalLinkage;
    if (auto *Type = dyn_cast<FunctionType>(Old->getValueType())) {
      auto *New = Function::Create(Type, Linkage, Old->getName(), Into);
      if (auto *F = dyn_cast<Function>(Old)) {
        New->setAttributes(F->getAttributes());
        New->setCallingConv(F->getCallingConv());
      }
      return New;
    }
    auto *New = new GlobalVariable(Into, Old->getValueType(), false, Linkage, nullptr, Old->getName());
    if (auto *Variable = dyn_cast<GlobalVariable>(Old)) {
      New->setConstant(Variable->isConstant());
      New->setAlignment(Variable->getAlign());
      New->setThreadLocal(Variable->isThreadLocal());
      // Plain constant data stays known to the optimiser, though its address is the host's.
      if (Variable->isConstant() && Variable->hasDefinitiveInitializer() && !Variable->getInitializer()->needsRelocation()) {
        New->setInitializer(Variable->getInitializer());
        New->setLinkage(GlobalValue::AvailableExternallyLinkage);
      }
    }
    return New;
  }
};

} // namespace

extern "C" {

void omr_plugin_info(PassPluginLibraryInfo *Info) {
  static_assert(sizeof *Info == (LLVM_VERSION_MAJOR >= 22 ? 5 : 4) * sizeof(void *), "as in lib.rs");
  *Info = {LLVM_PLUGIN_API_VERSION, "omr", LLVM_VERSION_STRING, [](PassBuilder &Builder) {
             Builder.registerPipelineStartEPCallback([](ModulePassManager &Passes, OptimizationLevel Level) {
               Passes.addPass(OmrPass(Level.getSpeedupLevel()));
             });
             Builder.registerOptimizerEarlyEPCallback(
                 [](ModulePassManager &Passes, OptimizationLevel, auto...) { Passes.addPass(OmrUnitPass()); });
             Builder.registerPipelineParsingCallback(
                 [](StringRef Name, ModulePassManager &Passes, ArrayRef<PassBuilder::PipelineElement>) {
                   if (Name == "omr")
                     Passes.addPass(OmrPass(2));
                   return Name == "omr";
                 });
           }};
}

// A warning obeys -w and -Werror, and a remark obeys -Rpass=omr. Neither needs -g.
void omr_diagnose(Function *In, bool IsRemark, const char *File, unsigned Line, unsigned Column, const char *Text) {
  LLVMContext &Context = In->getContext();
  DIFile *Source = DIFile::get(Context, File, "");
  auto *Scope = DISubprogram::getDistinct(Context, Source, "", "", Source, Line, nullptr, Line, nullptr, 0, 0,
                                          DINode::FlagZero, DISubprogram::SPFlagZero, nullptr);
  DiagnosticLocation Place(DebugLoc(DILocation::get(Context, Line, Column, Scope)));
  if (!IsRemark)
    Context.diagnose(DiagnosticInfoOptimizationFailure("omr", "Refused", Place, &In->front()) << Text);
  else if (auto Remark = OptimizationRemark("omr", "Extracted", Place, &In->front()); Remark.isEnabled())
    Context.diagnose(Remark << Text);
}

void omr_error(Module *M, const char *Text) { M->getContext().emitError(Text); }

// A module with copies of these functions, and declarations of all else that they use.
Module *omr_clone_functions(Module *From, Function *const *Functions, size_t Count) {
  auto *Into = new Module("omr", From->getContext());
  Into->setDataLayout(From->getDataLayout());
  Into->setTargetTriple(From->getTargetTriple());
#if LLVM_VERSION_MAJOR < 22
  Into->setIsNewDbgInfoFormat(From->IsNewDbgInfoFormat);
#endif
  Declarer Declarations(*Into);
  ValueToValueMapTy Map;
  for (Function *Old : ArrayRef(Functions, Count))
    Map[Old] = Declarations.materialize(Old);
  for (Function *Old : ArrayRef(Functions, Count)) {
    if (Old->isDeclaration())
      continue;
    auto *New = cast<Function>(Map[Old]);
    for (auto [OldArgument, NewArgument] : zip(Old->args(), New->args())) {
      NewArgument.setName(OldArgument.getName());
      Map[&OldArgument] = &NewArgument;
    }
    SmallVector<ReturnInst *> Returns;
    CloneFunctionInto(New, Old, Map, CloneFunctionChangeType::ClonedModule, Returns, "", nullptr, nullptr, &Declarations);
    New->setVisibility(GlobalValue::DefaultVisibility);
    New->setSection("");
  }
  return Into;
}

bool omr_inline_call(CallBase *Call) {
  InlineFunctionInfo Info;
  return InlineFunction(*Call, Info).isSuccess();
}

void omr_split_block_before(Instruction *First) { First->getParent()->splitBasicBlock(First); }

// Returns the new block, through which these blocks now lead to `To`.
BasicBlock *omr_split_edges(BasicBlock *const *From, size_t Count, BasicBlock *To) {
  return SplitBlockPredecessors(To, ArrayRef(From, Count), "");
}

// Returns the new function, or null if the blocks cannot be moved.
Function *omr_outline(BasicBlock *const *Blocks, size_t Count) {
  CodeExtractor Extractor(ArrayRef(Blocks, Count));
  CodeExtractorAnalysisCache Cache(*Blocks[0]->getParent());
  return Extractor.isEligible() ? Extractor.extractCodeRegion(Cache) : nullptr;
}

CallInst *omr_invoke_to_call(InvokeInst *Invoke) { return changeToCall(Invoke); }

void omr_remove_unreachable_blocks(Function *F) { EliminateUnreachableBlocks(*F); }

void omr_inherit_attributes(Function *New, Function *From) {
  for (Attribute Each : From->getAttributes().getFnAttrs())
    if (Each.isStringAttribute() || Each.hasAttribute(Attribute::UWTable))
      New->addFnAttr(Each);
}

void omr_remove_dead_blocks(Function *F) { removeUnreachableBlocks(*F); }

// Replaces a call with one that passes `First` before the same arguments.
void omr_prepend_argument(CallBase *Old, Function *Callee, Value *First) {
  SmallVector<Value *> Arguments{First};
  Arguments.append(Old->arg_begin(), Old->arg_end());
  SmallVector<AttributeSet> Attributes(1);
  for (unsigned Index = 0; Index < Old->arg_size(); Index++)
    Attributes.push_back(Old->getAttributes().getParamAttrs(Index));
  CallBase *New = CallInst::Create(Callee, Arguments, "", Old->getIterator());
  New->setAttributes(AttributeList::get(Old->getContext(), {}, {}, Attributes));
  Old->replaceAllUsesWith(New);
  Old->eraseFromParent();
}

void omr_expand_constant_users(Constant *Used) { convertUsersOfConstantsToInstructions(Used); }

void omr_remove_dead_constant_users(Constant *Used) { Used->removeDeadConstantUsers(); }

void omr_add_constructor(Function *F, unsigned Priority) { appendToGlobalCtors(*F->getParent(), F, Priority); }

void omr_move_before(Instruction *Moved, Instruction *Position) { Moved->moveBefore(*Position->getParent(), Position->getIterator()); }

bool omr_is_identical(Instruction *A, Instruction *B) { return A->isIdenticalToWhenDefined(B); }

void omr_forbid_contraction(Instruction *I) { I->setHasAllowContract(false); }

bool omr_touches_memory(Instruction *I) { return I->mayReadOrWriteMemory(); }

bool omr_has_effects(Instruction *I) { return I->mayHaveSideEffects() || I->mayReadFromMemory(); }

void omr_erase_named_metadata(Module *M) {
  while (!M->named_metadata_empty())
    M->eraseNamedMetadata(&*M->named_metadata_begin());
}

// LLVM's own table of glibc's vector math lacks AVX-512, and names AVX2 functions whatever the CPU.
void omr_optimise(TargetMachine *Machine, Module *M, unsigned Level, unsigned VectorMathBits, bool PacksLoops,
                  bool PacksScalars) {
  TargetLibraryInfoImpl Library(Machine->getTargetTriple());
  BumpPtrAllocator Memory;
  StringSaver Names(Memory);
  for (auto [Bits, Isa] : {std::pair(128u, "b"), {256, "d"}, {512, "e"}})
    for (StringRef Name : {"sin", "cos", "exp", "log", "pow"})
      for (unsigned Width : {32, 64}) {
        std::string Scalar = Name.str() + (Width == 32 ? "f" : "");
        std::string Shape = "N" + std::to_string(Bits / Width) + (Name == "pow" ? "vv" : "v");
        for (std::string Called : {Scalar, "llvm." + Name.str() + ".f" + std::to_string(Width)})
          if (Bits <= VectorMathBits)
            Library.addVectorizableFunctions(VecDesc(Names.save(Called), Names.save(Twine("_ZGV") + Isa + Shape + "_" + Scalar),
                                                     ElementCount::getFixed(Bits / Width), false, Names.save("_ZGV_LLVM_" + Shape)
#if LLVM_VERSION_MAJOR >= 22
                                                     , std::nullopt
#endif
                                                     ));
      }
  PipelineTuningOptions Tuning;
  Tuning.LoopVectorization = Tuning.LoopInterleaving = PacksLoops;
  Tuning.SLPVectorization = PacksScalars;
  PassBuilder Builder(Machine, Tuning);
  addJamming(Builder);
  LoopAnalysisManager Loops;
  FunctionAnalysisManager Functions;
  CGSCCAnalysisManager Components;
  ModuleAnalysisManager Modules;
  Functions.registerPass([&] { return TargetLibraryAnalysis(Library); });
  Builder.registerLoopAnalyses(Loops);
  Builder.registerFunctionAnalyses(Functions);
  Builder.registerCGSCCAnalyses(Components);
  Builder.registerModuleAnalyses(Modules);
  Builder.crossRegisterProxies(Loops, Functions, Components, Modules);
  Builder.buildPerModuleDefaultPipeline(Level == 3 ? OptimizationLevel::O3 : OptimizationLevel::O2).run(*M, Modules);
}

// Unlike the C API's, this tells the code generator which library functions exist, so that it inlines `sqrt`.
MemoryBuffer *omr_emit(TargetMachine *Machine, Module *M) {
  SmallString<0> Bytes;
  raw_svector_ostream Stream(Bytes);
  legacy::PassManager Passes;
  Passes.add(new TargetLibraryInfoWrapperPass(Machine->getTargetTriple()));
  // A short loop that straddles two lines of the instruction cache is slower.
  Machine->Options.LoopAlignment = Machine->getTargetTriple().isX86() ? 32 : 0;
  auto Type = Machine->getTargetTriple().isNVPTX() ? CodeGenFileType::AssemblyFile : CodeGenFileType::ObjectFile;
  if (Machine->addPassesToEmitFile(Passes, Stream, nullptr, Type))
    return nullptr;
  // Tuned for no CPU in particular, LLVM turns `max` into branches, which halves the speed of an alignment kernel.
  auto *Branches = static_cast<cl::opt<bool> *>(cl::getRegisteredOptions().lookup("x86-cmov-converter"));
  bool WasOn = Branches && Branches->getValue();
  if (WasOn)
    Branches->setValue(false);
  Passes.run(*M);
  if (WasOn)
    Branches->setValue(true);
  return MemoryBuffer::getMemBufferCopy(Bytes).release();
}

// The caller frees the result.
char *omr_demangle(const char *Name) { return LLVMCreateMessage(demangle(Name).c_str()); }
}
