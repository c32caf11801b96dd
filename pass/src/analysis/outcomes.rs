//! Which outcome a test must have had, where some code runs or some value is chosen.
//!
//! What cannot be shown within a few steps is not known.

use crate::llvm::{BasicBlock, Opcode::*, Value};

const MOST_DEPTH: u32 = 8;

/// A point that only some runs of the code pass.
#[derive(Clone, Copy)]
pub enum Way {
    BasicBlock(BasicBlock),
    Edge {
        from: BasicBlock,
        to: BasicBlock,
    },
    /// Where a condition has this value, as in one arm of a `select`.
    Condition(Value, bool),
}

pub fn outcome_on(way: Way, test: Value) -> Option<bool> {
    [true, false].into_iter().find(|&is_true| Outcome { test, is_true }.holds_on(way, MOST_DEPTH))
}

struct Outcome {
    test: Value,
    is_true: bool,
}

impl Outcome {
    fn holds_on(&self, way: Way, depth: u32) -> bool {
        match way {
            _ if depth == 0 => false,
            Way::BasicBlock(to) => {
                let ways = to.predecessors();
                !ways.is_empty() && ways.into_iter().all(|from| self.holds_on(Way::Edge { from, to }, depth))
            }
            Way::Edge { from, to } => {
                let taken = |condition: Value| Way::Condition(condition, from.successors()[0] == to);
                from.terminator()
                    .condition()
                    .is_some_and(|condition| self.holds_on(taken(condition), MOST_DEPTH))
                    || self.holds_on(Way::BasicBlock(from), depth - 1)
            }
            Way::Condition(condition, value) => self.follows_from(condition, value, depth - 1),
        }
    }

    fn follows_from(&self, condition: Value, value: bool, depth: u32) -> bool {
        let of_operand =
            |index: usize, value: bool| self.holds_on(Way::Condition(condition.operand(index), value), depth);
        let joined = |parts: [usize; 2], is_conjunction: bool| {
            let follows = parts.map(|index| of_operand(index, value));
            if is_conjunction == value { follows.contains(&true) } else { !follows.contains(&false) }
        };
        match condition.opcode() {
            _ if condition == self.test => value == self.is_true,
            Some(LLVMAnd) => joined([0, 1], true),
            Some(LLVMOr) => joined([0, 1], false),
            // The forms of `&&` and `||`.
            Some(LLVMSelect) if condition.operand(2).is_null() => joined([0, 1], true),
            Some(LLVMSelect) if condition.operand(1).integer().is_some_and(|bit| bit != 0) => {
                joined([0, 2], false)
            }
            Some(LLVMXor) if condition.operand(1).is_constant() => of_operand(0, !value),
            _ => false,
        }
    }
}
