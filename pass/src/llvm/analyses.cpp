// LLVM's own analyses, for the questions that the pass asks about control flow and virtual calls.

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TypeMetadataUtils.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace {

struct Structure {
  TargetLibraryInfoImpl LibraryOfTarget;
  TargetLibraryInfo Library;
  AssumptionCache Assumptions;
  DominatorTree Dominators;
  LoopInfo Loops;
  ScalarEvolution Evolution;
  explicit Structure(Function &F)
      : LibraryOfTarget(Triple(F.getParent()->getTargetTriple())), Library(LibraryOfTarget), Assumptions(F),
        Dominators(F), Loops(Dominators), Evolution(F, Library, Assumptions, Dominators, Loops) {}
};

// On a virtual call: the class's type identifier and the offset of the slot, as `!type` on a vtable has them.
const char *const VirtualCall = "omr.virtual";

} // namespace

extern "C" {

Structure *omr_structure_new(Function *F) { return new Structure(*F); }

void omr_structure_delete(Structure *S) { delete S; }

bool omr_dominates(Structure *S, BasicBlock *A, BasicBlock *B) { return S->Dominators.dominates(A, B); }

bool omr_instruction_dominates(Structure *S, Instruction *A, Instruction *B) {
  return A->getParent() == B->getParent() ? A->comesBefore(B) : S->Dominators.dominates(A->getParent(), B->getParent());
}

// The header of the innermost loop that holds the block, or null.
BasicBlock *omr_loop_header(Structure *S, BasicBlock *Block) {
  Loop *Innermost = S->Loops.getLoopFor(Block);
  return Innermost ? Innermost->getHeader() : nullptr;
}

BasicBlock *const *omr_loop_blocks(Structure *S, BasicBlock *Header, size_t *Count) {
  ArrayRef<BasicBlock *> Blocks = S->Loops.getLoopFor(Header)->getBlocks();
  *Count = Blocks.size();
  return Blocks.data();
}

// Zero unless the count is a constant.
unsigned omr_loop_trip_count(Structure *S, BasicBlock *Header) {
  return S->Evolution.getSmallConstantTripCount(S->Loops.getLoopFor(Header));
}

// For a phi that its loop advances by a step: its first and its next value, and whether it is known to fall.
bool omr_recurrence(Structure *S, PHINode *Phi, Value **First, Value **Next, bool *Falls) {
  Loop *Own = S->Loops.getLoopFor(Phi->getParent());
  BasicBlock *Entry, *Latch;
  if (!Own || Own->getHeader() != Phi->getParent() || !Own->getIncomingAndBackEdge(Entry, Latch) ||
      !S->Evolution.isSCEVable(Phi->getType()))
    return false;
  *First = Phi->getIncomingValueForBlock(Entry);
  *Next = Phi->getIncomingValueForBlock(Latch);
  if (auto *Steps = dyn_cast<SCEVAddRecExpr>(S->Evolution.getSCEV(Phi)); Steps && Steps->getLoop() == Own) {
    auto *Advance = dyn_cast<BinaryOperator>(*Next);
    *Falls = S->Evolution.isKnownNegative(Steps->getStepRecurrence(S->Evolution)) ||
             (Advance && Advance->getOpcode() == Instruction::Sub && !isa<Constant>(Advance->getOperand(1)));
    return Steps->isAffine();
  }
  // Before loads are hoisted, a step that is read from a variable looks as if it might change.
  BinaryOperator *Advance;
  Value *Start, *Step;
  if (!matchSimpleRecurrence(Phi, Advance, Start, Step))
    return false;
  *Falls = Advance->getOpcode() == Instruction::Sub;
  return Advance->getOpcode() == Instruction::Add || (*Falls && Advance->getOperand(0) == Phi);
}

// Removes the claim that a loop's iterations are independent, unless it comes from `simd` or `order(concurrent)`.
// Clang also asks for those to be vectorised.
void omr_drop_implied_independence(Function *F) {
  DenseMap<MDNode *, MDNode *> Replacements;
  for (BasicBlock &Block : *F) {
    MDNode *Old = Block.getTerminator()->getMetadata(LLVMContext::MD_loop);
    if (!Old || !findOptionMDForLoopID(Old, "llvm.loop.parallel_accesses") ||
        findOptionMDForLoopID(Old, "llvm.loop.vectorize.enable"))
      continue;
    MDNode *&New = Replacements[Old];
    if (!New)
      New = makePostTransformationMetadata(F->getContext(), Old, {"llvm.loop.parallel_accesses"}, {});
    Block.getTerminator()->setMetadata(LLVMContext::MD_loop, New);
  }
}

// Turns the type tests that -fwhole-program-vtables emits into metadata on the calls, and removes them.
bool omr_mark_virtual_calls(Module *M) {
  bool Changed = false;
  for (StringRef Name : {"llvm.type.test", "llvm.public.type.test"}) {
    Function *Tests = M->getFunction(Name);
    if (!Tests)
      continue;
    DenseMap<Function *, std::unique_ptr<DominatorTree>> Dominators;
    for (User *Each : make_early_inc_range(Tests->users())) {
      auto *Test = cast<CallInst>(Each);
      auto &OfFunction = Dominators[Test->getFunction()];
      if (!OfFunction)
        OfFunction = std::make_unique<DominatorTree>(*Test->getFunction());
      SmallVector<DevirtCallSite> Calls;
      SmallVector<CallInst *> Assumptions;
      findDevirtualizableCallsForTypeTest(Calls, Assumptions, Test, *OfFunction);
      for (DevirtCallSite &Call : Calls) {
        auto *Slot = ConstantInt::get(Type::getInt64Ty(M->getContext()), Call.Offset);
        Metadata *Class = cast<MetadataAsValue>(Test->getArgOperand(1))->getMetadata();
        Call.CB.setMetadata(VirtualCall, MDNode::get(M->getContext(), {ConstantAsMetadata::get(Slot), Class}));
      }
      for (CallInst *Assumption : Assumptions)
        Assumption->eraseFromParent();
      Test->replaceAllUsesWith(ConstantInt::getTrue(M->getContext()));
      Test->eraseFromParent();
    }
    Tests->eraseFromParent();
    Changed = true;
  }
  return Changed;
}

// The class that a virtual call names, and the offset of its slot; null for any other call.
Metadata *omr_virtual_slot(Instruction *Call, uint64_t *Offset) {
  MDNode *Slot = Call->getMetadata(VirtualCall);
  if (Slot)
    *Offset = mdconst::extract<ConstantInt>(Slot->getOperand(0))->getZExtValue();
  return Slot ? Slot->getOperand(1).get() : nullptr;
}

// The class that a vtable serves as its `Index`th, and where that class's slots begin; null after the last.
Metadata *omr_vtable_class(GlobalVariable *Table, size_t Index, uint64_t *Offset) {
  SmallVector<MDNode *> Classes;
  Table->getMetadata(LLVMContext::MD_type, Classes);
  if (Index >= Classes.size())
    return nullptr;
  *Offset = mdconst::extract<ConstantInt>(Classes[Index]->getOperand(0))->getZExtValue();
  return Classes[Index]->getOperand(1).get();
}

Constant *omr_vtable_entry(GlobalVariable *Table, uint64_t Offset) {
  return Table->hasInitializer() ? getPointerAtOffset(Table->getInitializer(), Offset, *Table->getParent()) : nullptr;
}
}
