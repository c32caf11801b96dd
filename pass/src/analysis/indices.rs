//! Finds addresses that keep only part of the loop's counter, as `part[i / block]` and `seeds[i % threads]` do.
//!
//! A quotient and a remainder together lose nothing. Clang divides too, to take a collapsed loop's counter apart, and
//! those parts are told from the program's own.

use rustc_hash::FxHashMap;

use crate::llvm::{Opcode::*, Value};

// What a value is computed from.
const QUOTIENT: u8 = 1;
const REMAINDER: u8 = 2;
const OUTER_COUNTER: u8 = 4;
const INNER_COUNTER: u8 = 8;
/// A remainder whose quotient is not computed.
const LONE_REMAINDER: u8 = 16;
const ANY_PART: u8 = QUOTIENT | REMAINDER | LONE_REMAINDER;
const BOTH_PARTS: u8 = QUOTIENT | REMAINDER;
const COUNTER: u8 = OUTER_COUNTER | INNER_COUNTER;

const MOST_DEPTH: u32 = 200;

pub struct Indices(FxHashMap<Value, u8>);

/// Clang gets the inner counter as `counter - counter / length * length`.
fn is_collapsing(division: Value) -> bool {
    let products = division.users().into_iter().filter(|product| product.is(LLVMMul));
    let mut products = products.filter(|product| product.operands().contains(&division.operand(1)));
    products.any(|product| product.users().iter().any(|rest| rest.is(LLVMSub) && rest.operand(1) == product))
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

    pub fn is_shared_by_neighbours(&mut self, address: Value) -> bool {
        let sources = self.sources(address, 0);
        sources & ANY_PART != 0 && sources & BOTH_PARTS != BOTH_PARTS && sources & COUNTER != COUNTER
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
            Some(LLVMSDiv | LLVMUDiv | LLVMLShr | LLVMAShr) => QUOTIENT,
            Some(LLVMSRem | LLVMURem | LLVMAnd) if all & COUNTER == 0 => LONE_REMAINDER,
            Some(LLVMSRem | LLVMURem) => remainder_kind(value, |other| other.operand(1) == value.operand(1)),
            Some(LLVMAnd) if value.operand(1).is_constant() => remainder_kind(value, |_| true),
            // Many counters may give one result.
            Some(LLVMICmp | LLVMLoad | LLVMCall | LLVMInvoke) => all & ANY_PART,
            _ => all,
        };
        self.0.insert(value, sources);
        sources
    }
}
