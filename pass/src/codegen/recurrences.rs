//! Shortens the chain of instructions that carries a minimum or maximum from one iteration to the next.
//!
//! In `h = max(max(0, d), max(e, f))`, where only `f` depends on the last `h`, taking `f` last leaves one step on the chain
//! instead of three. That chain bounds the speed of dynamic programming.

use std::collections::HashSet;

use crate::llvm::{Builder, Module, Opcode, Value};

pub const OPERATIONS: [&str; 4] = ["llvm.smax", "llvm.smin", "llvm.umax", "llvm.umin"];

/// `types` are as in the names of intrinsics.
pub fn shorten(module: &Module, types: &[&str]) {
    let names =
        OPERATIONS.into_iter().flat_map(|operation| types.iter().map(move |ty| format!("{operation}.{ty}")));
    let intrinsics = names.filter_map(|name| module.function(&name));
    for intrinsic in intrinsics {
        let is_inner = |call: Value| {
            call.callee() == Some(intrinsic)
                && matches!(call.users()[..], [user] if user.callee() == Some(intrinsic) && user.block() == call.block())
        };
        for top in intrinsic.calls().into_iter().filter(|&call| !is_inner(call)).collect::<Vec<_>>() {
            let (mut calls, mut leaves, mut visited) = (vec![top], Vec::new(), 0);
            while let Some(call) = calls.get(visited) {
                visited += 1;
                for argument in call.arguments() {
                    if is_inner(argument) { calls.push(argument) } else { leaves.push(argument) }
                }
            }
            let dependent = dependents_in_block(top);
            let (carried, free): (Vec<Value>, Vec<Value>) =
                leaves.into_iter().partition(|leaf| dependent.contains(leaf));
            if free.len() >= 2 && !carried.is_empty() {
                let builder = Builder::before(module, top);
                let join = |a, b| builder.call(intrinsic, &[a, b]);
                // The code generator would otherwise move a constant to the end again.
                let ahead = free.into_iter().reduce(join).map(|ahead| builder.opaque(ahead));
                ahead
                    .into_iter()
                    .chain(carried)
                    .reduce(join)
                    .into_iter()
                    .for_each(|new| top.replace_with(new));
                calls.into_iter().for_each(Value::erase);
            }
        }
    }
}

/// Only a loop of one block has such a chain within the block.
fn dependents_in_block(value: Value) -> HashSet<Value> {
    let (mut waiting, mut found) = (vec![value], HashSet::new());
    while let Some(next) = waiting.pop() {
        waiting.extend(next.users().into_iter().filter(|&user| {
            user.block() == value.block() && !user.is(Opcode::LLVMStore) && found.insert(user)
        }));
    }
    found
}
