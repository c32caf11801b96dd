//! Keeps a fused multiply-add off the chain that carries a sum from one iteration to the next.
//!
//! Such a loop runs at the pace of that chain, and an addition takes fewer cycles. Only `-ffp-contract=fast` fuses here.

use crate::llvm::{BasicBlock, Kind, Module, Opcode, Value};

/// More chains hide each other's latency.
const MOST_CHAINS: usize = 2;

pub fn unfuse(module: &Module) {
    for block in module.defined_functions().into_iter().flat_map(Value::blocks) {
        let is_real_phi = |value: &Value| {
            value.is(Opcode::LLVMPHI) && matches!(value.ty().kind(), Kind::Float | Kind::Double)
        };
        let phis = block.instructions().into_iter().filter(is_real_phi);
        let chains: Vec<Vec<Value>> = phis.filter_map(|phi| chain(phi, block)).collect();
        if chains.len() <= MOST_CHAINS {
            chains.concat().into_iter().for_each(Value::forbid_contraction);
        }
    }
}

/// The additions that lead from a phi back to it, if nothing else does.
fn chain(phi: Value, block: BasicBlock) -> Option<Vec<Value>> {
    let (last, _) = phi.incoming().into_iter().find(|&(_, from)| from == block)?;
    let is_addition = |user: &Value| {
        matches!(user.opcode(), Some(Opcode::LLVMFAdd | Opcode::LLVMFSub)) && user.block() == block
    };
    let next = |sum: &Value| sum.users().into_iter().find(is_addition).filter(|_| *sum != last);
    let additions: Vec<Value> = std::iter::successors(next(&phi), next).collect();
    (additions.last() == Some(&last)).then_some(additions)
}
