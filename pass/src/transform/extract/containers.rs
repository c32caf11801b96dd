//! Tells the runtime what libstdc++ does to containers.

use omr_abi::containers::ContainerStep;
use omr_abi::symbols;

use super::calls::after_return;
use crate::analysis::containers::Change;
use crate::llvm::{Builder, Module, Value};

fn tell(module: &Module, before: Value, step: ContainerStep, subjects: &[Value]) {
    let subject = |index: usize| subjects.get(index).copied().unwrap_or(module.pointer().zero());
    let arguments = [module.integer(32).constant(step as u64), subject(0), subject(1)];
    Builder::before(module, before).call_void(symbols::CONTAINER, &arguments);
}

fn changes(module: &Module) -> Vec<(Value, Change)> {
    let all = module.defined_functions().into_iter().flat_map(Value::instructions);
    all.filter_map(|call| Some((call, Change::of(call)?))).collect()
}

fn arguments(call: Value, positions: &[usize]) -> Vec<Value> {
    positions.iter().map(|&position| call.operand(position)).collect()
}

/// Lets the runtime know the characters of strings as it knows other allocations.
pub fn follow_strings(module: &Module) {
    use ContainerStep::*;
    for (call, change) in changes(module) {
        let (step, before, after): (_, &[usize], &[usize]) = match change {
            Change::Strings { before, after } => (BeforeStrings, before, after),
            Change::MovesString => (BeforeMove, &[1], &[0, 1]),
            Change::Characters => {
                tell(module, after_return(call), AfterCharacters, &[call, call.operand(1)]);
                continue;
            }
            _ => continue,
        };
        tell(module, call, step, &arguments(call, before));
        tell(module, after_return(call), AfterStrings, &arguments(call, after));
    }
}

/// Has a guarded replay check and save all that each call may write, apart from the characters of strings.
pub fn guard(reducer: &Module) {
    const STRING_BYTES: u64 = 32;
    const TREE_LINKS_BYTES: u64 = 32;
    const LIST_LINKS_BYTES: u64 = 16;
    for (call, change) in changes(reducer) {
        let writes = |positions: &[usize], bytes: u64| {
            for target in arguments(call, positions) {
                let (builder, bytes) = (Builder::before(reducer, call), reducer.integer(64).constant(bytes));
                let arguments = [builder.word(target, false), bytes, reducer.integer(32).constant(1)];
                builder.call_void(symbols::REPLAY_ACCESS, &arguments);
            }
        };
        match change {
            Change::Strings { before, after } => writes(&[before, after].concat(), STRING_BYTES),
            Change::MovesString => writes(&[0, 1], STRING_BYTES),
            Change::Fields(bytes) => writes(&[0], bytes),
            Change::InsertsNode => {
                writes(&[1], TREE_LINKS_BYTES);
                tell(reducer, call, ContainerStep::BeforeInsertion, &arguments(call, &[2, 3]));
            }
            Change::ErasesNode => {
                tell(reducer, call, ContainerStep::BeforeErasure, &arguments(call, &[0, 1]))
            }
            Change::Relinks(positions) => {
                writes(&[0], LIST_LINKS_BYTES);
                for node in arguments(call, positions) {
                    tell(reducer, call, ContainerStep::BeforeRelinking, &[node]);
                }
            }
            Change::Nothing | Change::Characters | Change::Prints => {}
        }
    }
}

/// Lets a replay hold back what it prints to one of the program's streams.
pub fn divert_printing(reducer: &Module) {
    for (call, _) in changes(reducer).into_iter().filter(|&(_, change)| change == Change::Prints) {
        tell(reducer, call, ContainerStep::BeforePrinting, &[call.operand(0)]);
        tell(reducer, after_return(call), ContainerStep::AfterPrinting, &[]);
    }
}
