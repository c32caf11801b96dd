//! Whether a store consults the value that it replaces, as `if (x > most) most = x` does and `most = x` does not.
//!
//! A value *consults* the old one if it is computed from it, or if it is chosen only when a test of the old one has had one
//! certain outcome. What cannot be shown within a few steps does not.

use rustc_hash::FxHashSet;

use crate::llvm::{Block, Opcode::*, Value};

const MOST_DEPTH: u32 = 8;

/// `old` holds the loads of the old value, what is computed from them, and the tests of that.
pub fn precedes(store: Value, old: &FxHashSet<Value>) -> bool {
    let is_fed =
        if store.is(LLVMStore) { feeds(old, store.operand(0), MOST_DEPTH) } else { old.contains(&store) };
    is_fed || Outcome::either(old, |outcome| outcome.guards_block(store.block(), MOST_DEPTH))
}

/// Whether every value that this may take consults the old one.
fn feeds(old: &FxHashSet<Value>, value: Value, depth: u32) -> bool {
    let feeds = |value: Value| feeds(old, value, depth - 1);
    match value.opcode() {
        _ if depth == 0 => false,
        Some(LLVMSelect) => [(true, 1), (false, 2)].into_iter().all(|(way, arm)| {
            Outcome::either(old, |outcome| outcome.follows_from(value.operand(0), way, depth))
                || feeds(value.operand(arm))
        }),
        Some(LLVMPHI) => value.incoming().into_iter().all(|(incoming, from)| {
            Outcome::either(old, |outcome| outcome.guards_edge(from, value.block(), depth)) || feeds(incoming)
        }),
        Some(LLVMAnd | LLVMOr) => value.operands().into_iter().any(feeds),
        _ if value.is_cast() => feeds(value.operand(0)),
        _ => old.contains(&value),
    }
}

/// That a test of the old value was true, or that one was false.
struct Outcome<'a> {
    old: &'a FxHashSet<Value>,
    is_true: bool,
}

impl<'a> Outcome<'a> {
    fn either(old: &'a FxHashSet<Value>, holds: impl Fn(Self) -> bool) -> bool {
        [true, false].into_iter().any(|is_true| holds(Self { old, is_true }))
    }

    /// Whether it must have come about for a condition to go this way.
    fn follows_from(&self, condition: Value, way: bool, depth: u32) -> bool {
        let joined = |parts: [usize; 2], is_conjunction: bool| {
            let follows = parts.map(|index| self.follows_from(condition.operand(index), way, depth - 1));
            if is_conjunction == way { follows.contains(&true) } else { !follows.contains(&false) }
        };
        match condition.opcode() {
            _ if depth == 0 => false,
            Some(LLVMAnd) => joined([0, 1], true),
            Some(LLVMOr) => joined([0, 1], false),
            // The forms of `&&` and `||`.
            Some(LLVMSelect) if condition.operand(2).is_null() => joined([0, 1], true),
            Some(LLVMSelect) if condition.operand(1).integer().is_some_and(|bit| bit != 0) => {
                joined([0, 2], false)
            }
            Some(LLVMXor) if condition.operand(1).is_constant() => {
                self.follows_from(condition.operand(0), !way, depth - 1)
            }
            _ => way == self.is_true && self.old.contains(&condition),
        }
    }

    fn guards_edge(&self, from: Block, to: Block, depth: u32) -> bool {
        let follows = |condition: Value| self.follows_from(condition, from.successors()[0] == to, MOST_DEPTH);
        from.terminator().condition().is_some_and(follows) || self.guards_block(from, depth)
    }

    fn guards_block(&self, block: Block, depth: u32) -> bool {
        let ways = block.predecessors();
        depth > 0 && !ways.is_empty() && ways.into_iter().all(|from| self.guards_edge(from, block, depth - 1))
    }
}
