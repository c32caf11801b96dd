//! Whether a loop shows how far its thread's reduction has come, as in `if (errors++ < 5) report()`.

use std::collections::HashSet;

use super::external::{External, is_indirect};
use super::points_to::{Object, PointsTo};
use crate::llvm::{Block, Blocks, Kind, Opcode, Value};

/// Follows the items that are single numbers. Their values may decide only what goes into items, as in `if (x > most) most = x`.
pub fn are_shown(memory: &PointsTo, body: &Blocks, items: &[Value]) -> bool {
    let is_number = |item: Value| {
        !matches!(item.allocated_type().kind(), Kind::Array(..) | Kind::Struct(_))
            && item.operand(0).integer() == Some(1)
    };
    let reads_number = |load: &Value| {
        let is_wanted =
            |object| matches!(object, Object::Stack(item) if items.contains(&item) && is_number(item));
        load.is(Opcode::LLVMLoad) && memory.targets(load.operand(0)).any(is_wanted)
    };
    let is_visible = |instruction: Value| {
        let effects = memory.all_effects(vec![instruction]);
        let is_outside = |object| match object {
            Object::Stack(variable) => {
                !items.contains(&variable) && variable.function() == instruction.function()
            }
            _ => true,
        };
        effects
            .instructions
            .iter()
            .any(|&call| is_indirect(call) || External::called_by(call).is_some_and(External::prints))
            || effects
                .accesses
                .iter()
                .any(|access| access.writes && memory.objects_of(access).any(is_outside))
    };

    let (mut waiting, mut seen) =
        (Vec::from_iter(body.instructions().into_iter().filter(reads_number)), HashSet::new());
    while let Some(dependent) = waiting.pop() {
        if !seen.insert(dependent) {
            continue;
        } else if is_visible(dependent) {
            return true;
        }
        waiting.extend(dependent.users());
        if dependent.is_terminator() && !dependent.is_call() {
            waiting.extend(decided_by(dependent.block(), body));
        }
    }
    false
}

/// What runs on only some of the ways out of a block, and the phis where those meet.
fn decided_by(block: Block, body: &Blocks) -> Vec<Value> {
    let stays = |next: &Block| *next != block && body.contains(*next);
    let onward = |start: Block| {
        crate::llvm::reachable([start], |from| from.successors().into_iter().filter(stays).collect())
    };
    // A way that ends the program decides nothing for the others.
    let ways: Vec<Blocks> = block
        .successors()
        .into_iter()
        .filter(|way| !way.terminator().is(Opcode::LLVMUnreachable))
        .map(onward)
        .collect();
    let on_some = |other: &Block| !ways.iter().all(|way| way.contains(*other));
    let decided: Blocks = ways.iter().flat_map(Blocks::as_slice).copied().filter(on_some).collect();
    let chooses = |phi: &Value| {
        let incoming =
            phi.incoming().into_iter().filter(|&(_, from)| from == block || decided.contains(from));
        incoming.map(|(value, _)| value).collect::<HashSet<_>>().len() > 1
    };
    let meetings = decided.as_slice().iter().chain([&block]).flat_map(|from| from.successors());
    let phis = meetings.flat_map(Block::instructions).filter(|phi| phi.is(Opcode::LLVMPHI)).filter(chooses);
    decided.instructions().into_iter().chain(phis).collect()
}
