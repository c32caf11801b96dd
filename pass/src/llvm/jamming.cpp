// Unroll-and-jam, for a nest that adds to the same elements in each round of its outer loop:
//
//     for (k ...) for (j ...) c[j] += a[k] * b[k][j];
//
// Four rounds are done in one sweep, which loads and stores `c[j]` once where it did four times. Each element still gets
// its operations in the same order, so no bit changes.
//
// The argument: the nest's only write goes to a different element in each inner iteration, and to the same ones in each
// round. Every read is of that very element or of another object. So inner iterations do not depend on each other, and
// their order is all that jamming changes.

#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/DependenceAnalysis.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/Utils/UnrollLoop.h"

using namespace llvm;

namespace {

const unsigned Rounds = 4;
// A longer loop is not held up by its one store.
const unsigned MostInstructions = 24;

// Returns the nest's one write, if the argument above holds. `Outer` holds `Inner` and no other loop.
StoreInst *accumulation(Loop &Outer, Loop &Inner, ScalarEvolution &Evolution) {
  SmallVector<StoreInst *> Stores;
  SmallVector<LoadInst *> Loads;
  for (BasicBlock *Block : Outer.blocks())
    for (Instruction &I : *Block)
      if (auto *Store = dyn_cast<StoreInst>(&I); Store && Store->isSimple())
        Stores.push_back(Store);
      else if (auto *Load = dyn_cast<LoadInst>(&I); Load && Load->isSimple())
        Loads.push_back(Load);
      else if (I.mayReadOrWriteMemory() || I.mayHaveSideEffects())
        return nullptr;
  if (Stores.size() != 1 || !Inner.contains(Stores[0]))
    return nullptr;

  Type *Element = Stores[0]->getValueOperand()->getType();
  const Value *Target = getUnderlyingObject(Stores[0]->getPointerOperand());
  auto *Address = dyn_cast<SCEVAddRecExpr>(Evolution.getSCEV(Stores[0]->getPointerOperand()));
  auto *Step = Address ? dyn_cast<SCEVConstant>(Address->getStepRecurrence(Evolution)) : nullptr;
  if (!Step || Address->getLoop() != &Inner || !Evolution.isLoopInvariant(Address->getStart(), &Outer) ||
      Step->getAPInt() != Stores[0]->getModule()->getDataLayout().getTypeStoreSize(Element).getFixedValue())
    return nullptr;
  auto IsOfElement = [&](LoadInst *Load) {
    return Inner.contains(Load) && Load->getType() == Element && Evolution.getSCEV(Load->getPointerOperand()) == Address;
  };
  auto IsHarmless = [&](LoadInst *Load) {
    const Value *Source = getUnderlyingObject(Load->getPointerOperand());
    return IsOfElement(Load) || (Source != Target && isIdentifiedObject(Source) && isIdentifiedObject(Target));
  };
  return any_of(Loads, IsOfElement) && all_of(Loads, IsHarmless) ? Stores[0] : nullptr;
}

bool jam(BasicBlock &InnerHeader, FunctionAnalysisManager &Analyses) {
  Function &F = *InnerHeader.getParent();
  auto &Loops = Analyses.getResult<LoopAnalysis>(F);
  auto &Evolution = Analyses.getResult<ScalarEvolutionAnalysis>(F);
  auto &Dominators = Analyses.getResult<DominatorTreeAnalysis>(F);
  Loop *Inner = Loops.getLoopFor(&InnerHeader), *Outer = Inner ? Inner->getParentLoop() : nullptr;
  if (!Outer || Outer->getSubLoops().size() != 1 || Inner->getNumBlocks() != 1 || InnerHeader.size() > MostInstructions)
    return false;
  StoreInst *Write = accumulation(*Outer, *Inner, Evolution);
  if (!Write)
    return false;
  // LLVM's test is asked only about the shape of the loops. It cannot follow the subscripts of a tiled nest.
  auto Place = std::next(Write->getIterator());
  Write->removeFromParent();
  bool HasShape = isSafeToUnrollAndJam(Outer, Evolution, Dominators, Analyses.getResult<DependenceAnalysis>(F), Loops);
  Write->insertBefore(InnerHeader, Place);
  if (!HasShape)
    return false;
  unsigned Trips = Evolution.getSmallConstantTripCount(Outer);
  if (Trips != 0 && Trips <= Rounds)
    return false;
  UnrollAndJamLoop(Outer, Rounds, Trips, Evolution.getSmallConstantTripMultiple(Outer), false, &Loops, &Evolution,
                   &Dominators, &Analyses.getResult<AssumptionAnalysis>(F), &Analyses.getResult<TargetIRAnalysis>(F),
                   &Analyses.getResult<OptimizationRemarkEmitterAnalysis>(F));
  Analyses.invalidate(F, PreservedAnalyses::none());
  return true;
}

struct Jamming : PassInfoMixin<Jamming> {
  PassBuilder *Builder;

  void runPasses(StringRef Names, Function &F, FunctionAnalysisManager &Analyses) {
    FunctionPassManager Passes;
    cantFail(Builder->parsePassPipeline(Passes, Names));
    Passes.run(F, Analyses);
  }

  PreservedAnalyses run(Function &F, FunctionAnalysisManager &Analyses) {
    if (F.hasOptNone())
      return PreservedAnalyses::all();
    runPasses("loop-simplify,lcssa", F, Analyses);
    SmallVector<WeakVH> Headers;
    for (Loop *Each : Analyses.getResult<LoopAnalysis>(F).getLoopsInPreorder())
      Headers.push_back(Each->getHeader());
    // The rounds' counters become one, and then their loads and stores do.
    if (count_if(Headers, [&](Value *Header) { return Header && jam(*cast<BasicBlock>(Header), Analyses); }))
      runPasses("simplifycfg,loop(indvars),early-cse<memssa>,gvn,dse,adce", F, Analyses);
    return PreservedAnalyses::none();
  }
};

} // namespace

void addJamming(PassBuilder &Builder) {
  Builder.registerVectorizerStartEPCallback([&Builder](FunctionPassManager &Passes, OptimizationLevel Level) {
    if (Level == OptimizationLevel::O3)
      Passes.addPass(Jamming{{}, &Builder});
  });
}
