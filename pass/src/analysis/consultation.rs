//! Whether a store consults the value that it replaces, as `if (x > most) most = x` does and `most = x` does not.
//!
//! A value *consults* the old one if it is computed from it, or if it is chosen only once a test of the old one has had a
//! certain outcome. What cannot be shown within a few steps does not.

use rustc_hash::FxHashSet;

use crate::llvm::{Block, Opcode::*, Value};

const MOST_DEPTH: u32 = 8;

/// `old` holds the loads of the old value, what is computed from them, and the tests of that.
pub fn precedes(store: Value, old: &FxHashSet<Value>) -> bool {
    let old = Old(old);
    !store.is(LLVMStore) && old.0.contains(&store)
        || store.is(LLVMStore) && old.feeds(store.operand(0), MOST_DEPTH)
        || old.guards_block(store.block(), MOST_DEPTH)
}

struct Old<'a>(&'a FxHashSet<Value>);

impl Old<'_> {
    /// Whether every value that this may take consults the old one.
    fn feeds(&self, value: Value, depth: u32) -> bool {
        let feeds = |value: Value| self.feeds(value, depth - 1);
        match value.opcode() {
            _ if depth == 0 => false,
            Some(LLVMSelect) => {
                let is_tested = |outcome: bool| self.tests(value.operand(0), outcome, depth);
                (is_tested(true) || feeds(value.operand(1))) && (is_tested(false) || feeds(value.operand(2)))
            }
            Some(LLVMPHI) => value
                .incoming()
                .into_iter()
                .all(|(incoming, from)| self.guards_edge(from, value.block(), depth) || feeds(incoming)),
            Some(LLVMAnd | LLVMOr) => value.operands().into_iter().any(feeds),
            _ if value.is_cast() => feeds(value.operand(0)),
            _ => self.0.contains(&value),
        }
    }

    /// Whether a condition can only have this outcome by a test of the old value.
    fn tests(&self, condition: Value, outcome: bool, depth: u32) -> bool {
        let tests = |part: Value| self.tests(part, outcome, depth - 1);
        let joined = |parts: [usize; 2], is_conjunction: bool| {
            let mut parts = parts.into_iter().map(|index| condition.operand(index));
            if is_conjunction == outcome { parts.any(tests) } else { parts.all(tests) }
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
                self.tests(condition.operand(0), !outcome, depth - 1)
            }
            _ => self.0.contains(&condition),
        }
    }

    fn guards_edge(&self, from: Block, to: Block, depth: u32) -> bool {
        let is_tested = |condition: Value| self.tests(condition, from.successors()[0] == to, MOST_DEPTH);
        from.terminator().condition().is_some_and(is_tested) || self.guards_block(from, depth)
    }

    fn guards_block(&self, block: Block, depth: u32) -> bool {
        let ways = block.predecessors();
        depth > 0 && !ways.is_empty() && ways.into_iter().all(|from| self.guards_edge(from, block, depth - 1))
    }
}
