//! The argument of [`super::folds`] for the operators that select: `min`, `max`, `&`, `|`, `&&` and `||`.
//!
//! Each can only move its item one way, *up* (`max`, `|`, `||`) or down. A loop folds if every value that it may store is
//!
//! - the running value itself;
//! - the running value under an instruction or function for that operator, whatever its tests say; or
//! - a *candidate*, which is chosen on one test alone: the one that the operator would make. For `max` that is
//!   `candidate > running`. For `||` it is `!running`, and a true constant needs none.
//!
//! All must move the same way, and the running value may be tested for nothing else.

use rustc_hash::FxHashSet;

use super::running_values::{flows_from, is_assertion, is_lossless_cast, is_same};
use crate::analysis::outcomes::{Way, outcome_on};
use crate::analysis::points_to::Access;
use crate::llvm::{Kind, Opcode::*, Predicate, Value};

const MOST_STEPS: usize = 2_000;
const MOST_TESTS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Selection {
    /// With whether it compares the items as signed integers, if it compares them as they are.
    Extremum(Option<bool>),
    Bitwise,
    Logical,
}

impl Selection {
    /// `operators` are the first steps of the item's combining.
    pub fn of(operators: &[Value]) -> Option<Self> {
        let selects = |step: &Value| {
            matches!(
                step.opcode(),
                Some(LLVMICmp | LLVMFCmp | LLVMSelect | LLVMPHI | LLVMAnd | LLVMOr | LLVMStore)
            )
        };
        let compares_items = |step: &Value| step.is_comparison() && !step.operand(1).is_constant();
        let is_bitwise = |step: &Value| (step.is(LLVMAnd) || step.is(LLVMOr)) && !is_truth(*step);
        operators.iter().all(selects).then(|| match () {
            _ if let Some(&test) = operators.iter().find(|step| compares_items(step)) => {
                Self::Extremum(is_signed(test).filter(|_| !test.operand(0).is_cast()))
            }
            _ if operators.iter().all(is_bitwise) => Self::Bitwise,
            _ => Self::Logical,
        })
    }
}

fn is_signed(test: Value) -> Option<bool> {
    use Predicate::*;
    test.predicate().map(|predicate| matches!(predicate, LLVMIntSGT | LLVMIntSGE | LLVMIntSLT | LLVMIntSLE))
}

fn is_truth(value: Value) -> bool {
    value.ty().kind() == Kind::Integer(1)
}

/// A `bool` is tested by cutting it to one bit.
fn is_test(step: Value) -> bool {
    step.is_comparison() || step.is(LLVMTrunc) && is_truth(step)
}

/// One that cuts an integer short may change how it compares.
fn past_casts(value: Value) -> Value {
    if value.is_cast() && !value.is(LLVMTrunc) { past_casts(value.operand(0)) } else { value }
}

pub fn only_selects(selection: Selection, item: Value, reads: &[&Access], stores: &FxHashSet<Value>) -> bool {
    let running = flows_from(reads, |step| !is_test(step));
    let stored: FxHashSet<Value> = stores.iter().map(|store| store.operand(0)).collect();
    // Setting one constant is the same whenever it happens, unless another element decides it.
    if stored.len() <= 1
        && stored.iter().all(|value| value.is_constant())
        && stores.iter().all(|store| {
            store.is(LLVMStore) && reads.iter().all(|read| is_same(read.pointer, store.operand(1)))
        })
    {
        return true;
    }
    let tests = Vec::from_iter(running.iter().copied().filter(|&step| is_test(step) && !is_assertion(step)));
    let mut walk = Walk {
        selection,
        item,
        running,
        stores,
        tests,
        used_tests: FxHashSet::default(),
        moves_up: FxHashSet::default(),
        steps: 0,
    };
    walk.tests.len() <= MOST_TESTS
        && stores.iter().all(|store| {
            store.is(LLVMStore)
                && walk.folds(store.operand(0), &walk.outcomes(Way::BasicBlock(store.block()), &[]))
        })
        && walk.moves_up.len() <= 1
        && walk.tests.iter().all(|test| walk.used_tests.contains(test))
}

/// A test of the running value, and what it gave.
type Outcome = (Value, bool);

struct Walk<'a> {
    selection: Selection,
    item: Value,
    /// Its loads, what is computed from them, and the tests of that.
    running: FxHashSet<Value>,
    stores: &'a FxHashSet<Value>,
    tests: Vec<Value>,
    /// Those that serve the operator.
    used_tests: FxHashSet<Value>,
    moves_up: FxHashSet<bool>,
    steps: usize,
}

impl Walk<'_> {
    fn outcomes(&self, way: Way, known: &[Outcome]) -> Vec<Outcome> {
        let new = self.tests.iter().take(MOST_TESTS).filter_map(|&test| Some((test, outcome_on(way, test)?)));
        known.iter().copied().chain(new.filter(|outcome| !known.contains(outcome))).collect()
    }

    /// Whether a value that is stored after these outcomes is a fold.
    fn folds(&mut self, value: Value, outcomes: &[Outcome]) -> bool {
        self.steps += 1;
        // Keeping the value that was tested is right whatever the test gave.
        let is_of_other = |(test, _): &Outcome| {
            !test.operands().into_iter().any(|tested| past_casts(tested) == past_casts(value))
        };
        let of_others = Vec::from_iter(outcomes.iter().copied().filter(is_of_other));
        let (is_running, name) = (self.running.contains(&value), value.callee_name());
        match value.opcode() {
            _ if self.steps > MOST_STEPS => false,
            _ if !is_running && self.is_candidate(value, outcomes) => true,
            Some(LLVMSelect) => [(true, 1), (false, 2)].into_iter().all(|(way, arm)| {
                let known = if is_running { &of_others } else { outcomes };
                self.folds(value.operand(arm), &self.outcomes(Way::Condition(value.operand(0), way), known))
            }),
            Some(LLVMPHI) => value.incoming().into_iter().all(|(incoming, from)| {
                let known = if is_running { &of_others } else { outcomes };
                self.folds(incoming, &self.outcomes(Way::Edge { from, to: value.block() }, known))
            }),
            Some(LLVMLoad) if is_running => self.is_kept_or_chosen(value),
            _ if is_running && is_test(value) => {
                self.truth_when(value, true) == Some(true) && self.uses(value)
            }
            // The result of `&=` or `|=` is made a `bool` again.
            Some(LLVMICmp) if !is_running => {
                self.truth_when(value, true) == Some(true) && self.folds(value.operand(0), outcomes)
            }
            Some(LLVMAnd | LLVMOr) if !self.is_extremum() => {
                self.applies(value.is(LLVMOr), value.operands(), &of_others)
            }
            _ if self.is_extremum() && is_extremum_function(&name) => {
                self.applies(name.contains("max"), value.arguments(), &of_others)
            }
            _ => is_lossless_cast(value, self.stores) && self.folds(value.operand(0), outcomes),
        }
    }

    fn uses(&mut self, test: Value) -> bool {
        self.used_tests.insert(test);
        true
    }

    fn applies(&mut self, moves_up: bool, operands: Vec<Value>, outcomes: &[Outcome]) -> bool {
        self.moves_up.insert(moves_up);
        let depends =
            |operand: &Value| self.running.contains(operand) || self.running.contains(&past_casts(*operand));
        let own = Vec::from_iter(operands.into_iter().filter(depends));
        outcomes.is_empty() && matches!(own[..], [only] if self.folds(only, &[]))
    }

    fn is_extremum(&self) -> bool {
        matches!(self.selection, Selection::Extremum(_))
    }

    /// `std::max` chooses between addresses, and then loads.
    fn is_kept_or_chosen(&mut self, load: Value) -> bool {
        let address = load.operand(0);
        let arms: Vec<(Value, Way)> = match address.opcode() {
            _ if address.roots().len() == 1 => return true,
            Some(LLVMSelect) => [(1, true), (2, false)]
                .map(|(arm, way)| (address.operand(arm), Way::Condition(address.operand(0), way)))
                .into(),
            Some(LLVMPHI) => address
                .incoming()
                .into_iter()
                .map(|(arm, from)| (arm, Way::Edge { from, to: address.block() }))
                .collect(),
            _ => return false,
        };
        arms.into_iter()
            .all(|(arm, way)| arm.roots() == [self.item] || self.moves_on(&self.outcomes(way, &[]), |_| true))
    }

    /// Whether these outcomes are the one comparison of the running value that `min` or `max` would make with a candidate.
    fn moves_on(&mut self, outcomes: &[Outcome], is_candidate: impl Fn(Value) -> bool) -> bool {
        let (Selection::Extremum(signed), &[(test, outcome)]) = (self.selection, outcomes) else {
            return false;
        };
        let Some(for_greater) = test.holds_for_greater() else { return false };
        let side = usize::from(self.running.contains(&test.operand(0)));
        let (candidate, old) = (test.operand(side), test.operand(1 - side));
        self.moves_up.insert((for_greater == (side == 0)) == outcome);
        let has_items_order = old.is_cast() || signed.is_none() || signed == is_signed(test);
        has_items_order && is_candidate(candidate) && self.folds(old, &[]) && self.uses(test)
    }

    /// Whether the running value is true, if a test is one of its truth and has this outcome.
    fn truth_when(&self, test: Value, outcome: bool) -> Option<bool> {
        let is_direct = test.is(LLVMTrunc) || test.operand(1).is_null() && test.holds_for_unequal()?;
        let is_negated = !test.is(LLVMTrunc) && test.operand(1).is_null() && !test.holds_for_unequal()?;
        (!self.is_extremum() && (is_direct || is_negated)).then_some(outcome == is_direct)
    }

    fn is_candidate(&mut self, value: Value, outcomes: &[Outcome]) -> bool {
        let moves_up = match (self.selection, outcomes) {
            (Selection::Logical, _) if value.is_constant() => Some(!value.is_null()),
            (Selection::Logical, &[(test, outcome)]) => {
                self.truth_when(test, outcome).map(|is_true| !is_true)
            }
            (Selection::Extremum(_), &[(test, _)]) => {
                let is_it = |compared: Value| is_same(past_casts(compared), past_casts(value));
                return test.operands().into_iter().any(is_it) && self.moves_on(outcomes, is_it);
            }
            _ => None,
        };
        self.moves_up.extend(moves_up);
        self.used_tests.extend(outcomes.iter().filter(|_| moves_up.is_some()).map(|&(test, _)| test));
        moves_up.is_some()
    }
}

fn is_extremum_function(name: &str) -> bool {
    omr_libcalls::is_listed("llvm.?max* llvm.?min* llvm.max* llvm.min* fmax* fmin*", name)
}
