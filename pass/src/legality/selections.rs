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

use super::folds::{flows_from, is_assertion, is_lossless_cast, is_same};
use crate::analysis::outcomes::{Way, outcome_on};
use crate::analysis::points_to::Access;
use crate::llvm::{Kind, Opcode::*, Value};

const MOST_STEPS: usize = 2_000;
const MOST_TESTS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Selection {
    Extremum,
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
            _ if operators.iter().any(compares_items) => Self::Extremum,
            _ if operators.iter().all(is_bitwise) => Self::Bitwise,
            _ => Self::Logical,
        })
    }
}

fn is_truth(value: Value) -> bool {
    value.ty().kind() == Kind::Integer(1)
}

/// A `bool` is tested by cutting it to one bit.
fn is_test(step: Value) -> bool {
    step.is_comparison() || step.is(LLVMTrunc) && is_truth(step)
}

fn past_casts(value: Value) -> Value {
    if value.is_cast() && !is_test(value) { past_casts(value.operand(0)) } else { value }
}

pub fn only_selects(selection: Selection, reads: &[&Access], stores: &FxHashSet<Value>) -> bool {
    let running = flows_from(reads, |step| !is_test(step));
    let stored: FxHashSet<Value> = stores.iter().map(|store| store.operand(0)).collect();
    // Setting one constant is the same whenever it happens.
    if stored.len() <= 1
        && stored.iter().all(|value| value.is_constant())
        && stores.iter().all(|store| store.is(LLVMStore))
    {
        return true;
    }
    let tests = Vec::from_iter(running.iter().copied().filter(|&step| is_test(step) && !is_assertion(step)));
    let mut walk = Walk {
        selection,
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
                && walk.folds(store.operand(0), &walk.outcomes(Way::Block(store.block()), &[]))
        })
        && walk.moves_up.len() <= 1
        && walk.tests.iter().all(|test| walk.used_tests.contains(test))
}

/// A test of the running value, and what it gave.
type Outcome = (Value, bool);

struct Walk<'a> {
    selection: Selection,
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
            Some(LLVMAnd | LLVMOr) if self.selection != Selection::Extremum => {
                self.applies(value.is(LLVMOr), value.operands(), &of_others)
            }
            _ if self.selection == Selection::Extremum && is_extremum_function(&name) => {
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

    /// `std::max` chooses between addresses, and then loads.
    fn is_kept_or_chosen(&mut self, load: Value) -> bool {
        let address = load.operand(0);
        let ways = match address.opcode() {
            _ if address.roots().len() == 1 => return true,
            Some(LLVMSelect) => vec![Way::Condition(address.operand(0), true)],
            Some(LLVMPHI) => address
                .incoming()
                .into_iter()
                .map(|(_, from)| Way::Edge { from, to: address.block() })
                .collect(),
            _ => return false,
        };
        let outcomes = Vec::from_iter(ways.into_iter().flat_map(|way| self.outcomes(way, &[])));
        self.selection == Selection::Extremum
            && !outcomes.is_empty()
            && outcomes.into_iter().all(|(test, _)| self.uses(test))
    }

    /// Whether the running value is true, if a test is one of its truth and has this outcome.
    fn truth_when(&self, test: Value, outcome: bool) -> Option<bool> {
        let is_direct = test.is(LLVMTrunc) || test.operand(1).is_null() && test.holds_for_unequal()?;
        let is_negated = !test.is(LLVMTrunc) && test.operand(1).is_null() && !test.holds_for_unequal()?;
        (self.selection != Selection::Extremum && (is_direct || is_negated)).then_some(outcome == is_direct)
    }

    fn is_candidate(&mut self, value: Value, outcomes: &[Outcome]) -> bool {
        let moves_up = match (self.selection, outcomes) {
            (Selection::Logical, _) if value.is_constant() => Some(!value.is_null()),
            (Selection::Logical, &[(test, outcome)]) => {
                self.truth_when(test, outcome).map(|is_true| !is_true)
            }
            (Selection::Extremum, &[(test, outcome)]) if test.is_comparison() => {
                let is_it = |side: &usize| is_same(past_casts(test.operand(*side)), past_casts(value));
                let side = [0, 1].into_iter().find(is_it);
                side.zip(test.holds_for_greater())
                    .map(|(side, for_greater)| (for_greater == (side == 0)) == outcome)
            }
            _ => None,
        };
        self.moves_up.extend(moves_up);
        self.used_tests.extend(outcomes.iter().filter(|_| moves_up.is_some()).map(|&(test, _)| test));
        moves_up.is_some()
    }
}

fn is_extremum_function(name: &str) -> bool {
    omr_format::library::is_listed("llvm.?max* llvm.?min* llvm.max* llvm.min* fmax* fmin*", name)
}
