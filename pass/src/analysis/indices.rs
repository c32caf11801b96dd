//! Finds addresses that keep only part of the loop's counter, as `part[i / block]`, `seeds[i % threads]` and
//! `half[i < middle]` do, or `row[i]` in a collapsed loop over `i` and `j`.
//!
//! A quotient and a remainder together lose nothing. Clang divides too, to take a collapsed loop's counter apart, and
//! those parts are told from the program's own.

use rustc_hash::FxHashMap;

use crate::llvm::{BasicBlock, Opcode::*, Value};

// What a value is computed from.
const QUOTIENT: u8 = 1;
const REMAINDER: u8 = 2;
const OUTER_COUNTER: u8 = 4;
const INNER_COUNTER: u8 = 8;
/// A remainder whose quotient is not computed.
const LONE_REMAINDER: u8 = 16;
/// A comparison of the counter.
const CHOICE: u8 = 32;
/// What was looked up or worked out for the whole counter, and may be as distinct as it is.
const LOOKED_UP: u8 = 64;
const ANY_PART: u8 = QUOTIENT | REMAINDER | LONE_REMAINDER;
const BOTH_PARTS: u8 = QUOTIENT | REMAINDER;
const COUNTER: u8 = OUTER_COUNTER | INNER_COUNTER;

const MOST_DEPTH: u32 = 200;

/// How iterations come to have the same address.
pub enum Repetition {
    /// Neighbours do, as in `i / block`.
    InRuns,
    /// As in `i % threads`.
    InCycles,
    Unseen,
}

pub struct Indices(FxHashMap<Value, u8>);

/// Clang gets the inner counter as `counter - counter / length * length`.
fn is_collapsing(division: Value) -> bool {
    let products = division.users().into_iter().filter(|product| product.is(LLVMMul));
    let mut products = products.filter(|product| product.operands().contains(&division.operand(1)));
    products.any(|product| product.users().iter().any(|rest| rest.is(LLVMSub) && rest.operand(1) == product))
}

/// As `i / 2` does in a loop whose step is 2.
fn undoes_step(division: Value) -> bool {
    let is_shift = division.is(LLVMLShr) || division.is(LLVMAShr);
    let divisor = division.operand(1).integer().map(|by| if is_shift { 1 << by.clamp(0, 62) } else { by });
    let mut dividend = division.operand(0);
    while dividend.is_cast() {
        dividend = dividend.operand(0);
    }
    let terms = if dividend.is(LLVMAdd) { dividend.operands() } else { vec![dividend] };
    let mut steps = terms.into_iter().filter(|term| term.is(LLVMMul) && term.operand(0).is(LLVMPHI));
    steps.any(|term| term.operand(1).integer().zip(divisor).is_some_and(|(step, by)| step.abs() >= by.abs()))
}

/// The conditions that choose among a phi's values, unless it is the counter of a loop.
fn deciding_tests(phi: Value) -> Vec<Value> {
    if phi.operands().iter().any(|next| next.is_instruction() && next.operands().contains(&phi)) {
        return Vec::new();
    }
    let only_way_in =
        |block: &BasicBlock| Some(block.predecessors()).filter(|all| all.len() == 1).map(|all| all[0]);
    let ways = phi.incoming().into_iter().map(|(_, from)| std::iter::successors(Some(from), only_way_in));
    ways.filter_map(|mut way| way.find_map(|block| block.terminator().condition())).collect()
}

fn remainder_kind(remainder: Value, has_same_divisor: impl Fn(Value) -> bool) -> u8 {
    let divides = |other: Value| matches!(other.opcode(), Some(LLVMSDiv | LLVMUDiv | LLVMLShr | LLVMAShr));
    let has_quotient =
        remainder.operand(0).users().into_iter().any(|other| divides(other) && has_same_divisor(other));
    if has_quotient { REMAINDER } else { LONE_REMAINDER }
}

impl Indices {
    pub fn new(counters: Vec<Value>) -> Self {
        Self(counters.into_iter().map(|counter| (counter, COUNTER)).collect())
    }

    pub fn repetition(&mut self, address: Value) -> Repetition {
        match self.sources(address, 0) {
            all if all & BOTH_PARTS == BOTH_PARTS || all & COUNTER == COUNTER => Repetition::Unseen,
            all if all & QUOTIENT != 0 => Repetition::InRuns,
            all if all & (OUTER_COUNTER | CHOICE) != 0 && all & (ANY_PART | LOOKED_UP) == 0 => {
                Repetition::InRuns
            }
            all if all & ANY_PART != 0 || all == INNER_COUNTER => Repetition::InCycles,
            _ => Repetition::Unseen,
        }
    }

    /// As `i * (i + 1) / 2` does. The sources of the dividend must be known.
    fn divides_square(&self, division: Value) -> bool {
        let counts = |factor: &Value| self.0.get(factor).is_some_and(|sources| sources & COUNTER != 0);
        let dividend = division.operand(0);
        dividend.is(LLVMMul)
            && dividend.operands().iter().all(counts)
            && division.operand(1).integer().is_some_and(|by| by <= 2)
    }

    fn sources(&mut self, value: Value, depth: u32) -> u8 {
        if let Some(&known) = self.0.get(&value) {
            return known;
        }
        // A circle adds nothing.
        self.0.insert(value, 0);
        let inputs = match () {
            _ if depth > MOST_DEPTH => Vec::new(),
            _ if value.is_parameter() => value.passed_arguments(),
            _ if value.is_call() => value.arguments(),
            _ if value.is(LLVMPHI) => [value.operands(), deciding_tests(value)].concat(),
            _ if value.is_instruction() && !value.is(LLVMAlloca) => value.operands(),
            _ => Vec::new(),
        };
        let all = inputs.into_iter().fold(0, |all, input| all | self.sources(input, depth + 1));
        let is_collapsed_rest = || {
            let mut factors = Some(value.operand(1))
                .filter(|product| product.is(LLVMMul))
                .into_iter()
                .flat_map(Value::operands);
            factors.any(|factor| (factor.is(LLVMSDiv) || factor.is(LLVMUDiv)) && is_collapsing(factor))
        };
        let sources = match value.opcode() {
            _ if all == 0 => 0,
            Some(LLVMSDiv | LLVMUDiv) if is_collapsing(value) => OUTER_COUNTER,
            Some(LLVMSub) if is_collapsed_rest() => INNER_COUNTER,
            Some(LLVMSDiv | LLVMUDiv | LLVMLShr | LLVMAShr)
                if undoes_step(value) || self.divides_square(value) =>
            {
                all
            }
            Some(LLVMSDiv | LLVMUDiv | LLVMLShr | LLVMAShr) => QUOTIENT,
            Some(LLVMSRem | LLVMURem | LLVMAnd) if all & COUNTER == 0 => LONE_REMAINDER,
            Some(LLVMSRem | LLVMURem) => remainder_kind(value, |other| other.operand(1) == value.operand(1)),
            Some(LLVMAnd) if value.operand(1).is_constant() => remainder_kind(value, |_| true),
            // Many counters may give one result.
            Some(LLVMICmp) => all & !COUNTER | if all & COUNTER == 0 { 0 } else { CHOICE },
            Some(LLVMLoad | LLVMCall | LLVMInvoke) if all & COUNTER == COUNTER => all & ANY_PART | LOOKED_UP,
            _ => all,
        };
        self.0.insert(value, sources);
        sources
    }
}
