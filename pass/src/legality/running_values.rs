//! Follows the running value of a reduction through a loop, for [`super::folds`] and [`super::selections`].

use rustc_hash::FxHashSet;

use crate::analysis::points_to::Access;
use crate::llvm::{Kind, Opcode::*, Value};

const MOST_DEPTH: u32 = 8;

/// Whether a cast keeps all that the item itself could hold.
pub fn is_lossless_cast(step: Value, stores: &FxHashSet<Value>) -> bool {
    let narrows = [LLVMTrunc, LLVMFPTrunc, LLVMFPToSI, LLVMFPToUI].iter().any(|&each| step.is(each));
    // A `bool` is one bit in a register, and a byte in memory.
    let is_stored_type = || {
        stores.iter().any(|store| store.operand(0).ty() == step.ty()) || step.ty().kind() == Kind::Integer(1)
    };
    step.is_cast() && (!narrows || is_stored_type())
}

/// Whether the source seems to have written one expression twice, as in `if (f(i) > most) most = f(i)`.
pub fn is_same(a: Value, b: Value) -> bool {
    is_same_within(a, b, MOST_DEPTH)
}

fn is_same_within(a: Value, b: Value, depth: u32) -> bool {
    let has_same_operands = || {
        let (first, second) = (a.operands(), b.operands());
        first.len() == second.len()
            && (depth == 0 || first.into_iter().zip(second).all(|(a, b)| is_same_within(a, b, depth - 1)))
    };
    let is_computed =
        a.is_instruction() && !a.is(LLVMAlloca) && a.opcode() == b.opcode() && a.predicate() == b.predicate();
    a == b || is_computed && if a.is(LLVMInvoke) { a.callee() == b.callee() } else { has_same_operands() }
}

/// A correct program passes it however it is split.
pub fn is_assertion(test: Value) -> bool {
    let may_end = |branch: &Value| {
        branch.is(LLVMBr)
            && branch.block().successors().iter().any(|way| {
                way.terminator().previous().is_some_and(|call| call.callee_name() == "__assert_fail")
            })
    };
    test.is_comparison() && test.users().iter().all(may_end)
}

/// The reads, and all that is computed from them through steps that `pass` it on.
pub fn flows_from(reads: &[&Access], pass: impl Fn(Value) -> bool) -> FxHashSet<Value> {
    let (mut waiting, mut found) =
        (Vec::from_iter(reads.iter().map(|read| read.instruction)), FxHashSet::default());
    while let Some(step) = waiting.pop() {
        if found.insert(step) && pass(step) {
            waiting.extend(step.users());
        }
    }
    found
}
