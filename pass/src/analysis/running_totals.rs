//! Whether a loop depends on how far its thread's reduction has come.
//!
//! Each task starts its reductions afresh, so a finer split changes the running values. This follows them forwards,
//! through values, private variables and branches. They are *shown* if they reach anything besides the reduction itself,
//! as in `if (errors++ < 5) report()`, or decide whether real work is done, as when a running maximum prunes a search.

use omr_libcalls::Call;
use rustc_hash::{FxHashMap, FxHashSet};

use super::external::{External, is_indirect};
use super::inner_loops::InnerLoops;
use super::points_to::{Effects, Object, PointsTo};
use crate::llvm::{BasicBlock, Blocks, Opcode, Value};

/// In instructions visited. Beyond it, the totals count as shown.
const BUDGET: usize = 2_000_000;

/// Follows the values of `items`, which must not reach the `other_items` either.
pub fn are_shown(
    memory: &PointsTo,
    loops: &InnerLoops,
    body: &Blocks,
    items: &[Value],
    other_items: &[Value],
) -> bool {
    let mut spent = 0;
    // What each instruction of the body does, with all that it calls.
    let mut steps = Vec::new();
    for instruction in body.instructions() {
        let effects = memory.all_effects(vec![instruction]);
        spent += effects.instructions.len();
        if spent > BUDGET {
            return true;
        }
        steps.push((instruction, effects));
    }
    let effects_of: FxHashMap<_, _> =
        steps.iter().map(|(instruction, effects)| (*instruction, effects)).collect();
    let readers_of = |variable: Value| {
        let reads = |effects: &Effects<'_>| {
            effects.accesses.iter().any(|access| {
                access.may_read() && memory.objects_of(access).any(|object| object == Object::Stack(variable))
            })
        };
        steps
            .iter()
            .filter(|(_, effects)| reads(effects))
            .map(|(instruction, _)| *instruction)
            .collect::<Vec<_>>()
    };

    let mut holders: FxHashSet<Value> = items.iter().copied().collect();
    let (mut waiting, mut seen) =
        (Vec::from_iter(items.iter().flat_map(|&item| readers_of(item))), FxHashSet::default());
    while let Some(dependent) = waiting.pop() {
        if !seen.insert(dependent) {
            continue;
        }
        // One that leaves the loop is carried there by a phi or a variable, which is a matter for the split itself.
        let Some(effects) = effects_of.get(&dependent) else { return true };
        let is_seen = |call: Value| {
            let ends = External::called_by(call) == Some(External::Library(Call::End))
                && call.callee_name() != "__assert_fail";
            ends || is_indirect(call) || External::called_by(call).is_some_and(External::prints)
        };
        if effects.instructions.iter().copied().any(is_seen) {
            return true;
        }
        for object in effects
            .accesses
            .iter()
            .filter(|access| access.writes)
            .flat_map(|access| memory.objects_of(access))
        {
            match object {
                Object::Stack(variable) if variable.function() != dependent.function() => {}
                Object::Stack(variable) if other_items.contains(&variable) => return true,
                Object::Stack(variable) if holders.insert(variable) => waiting.extend(readers_of(variable)),
                Object::Stack(_) => {}
                _ => return true,
            }
        }
        waiting.extend(dependent.users());
        if dependent.is_terminator() && !dependent.is_call() {
            let (blocks, phis) = decided_by(dependent.block(), loops, body);
            spent += body.as_slice().len();
            let is_work = |&block: &BasicBlock| {
                loops.around(block) == Some(block)
                    || block.instructions().iter().any(|call| {
                        effects_of.get(call).is_some_and(|effects| has_loop(&effects.instructions[1..]))
                    })
            };
            if spent > BUDGET
                || loops.is_left_from(dependent.block())
                || blocks.as_slice().iter().any(is_work)
            {
                log::debug!("a running total decides how much work is done");
                return true;
            }
            waiting.extend(blocks.instructions().into_iter().chain(phis));
        }
    }
    false
}

/// Of whole functions.
fn has_loop(instructions: &[Value]) -> bool {
    instructions.iter().map(|instruction| instruction.block()).collect::<Blocks>().has_cycle(|_| false)
}

/// What runs, within one iteration, on only some of the ways out of a block, and the phis where those meet.
fn decided_by(block: BasicBlock, loops: &InnerLoops, body: &Blocks) -> (Blocks, Vec<Value>) {
    let stays = |next: &BasicBlock| body.contains(*next) && !loops.structure.dominates(*next, block);
    let onward = |start: BasicBlock| {
        crate::llvm::reachable(Some(start).filter(stays), |from| {
            from.successors().into_iter().filter(stays).collect()
        })
    };
    // A correct program passes an assertion however it is split.
    let fails_assertion = |way: &BasicBlock| {
        way.terminator().previous().is_some_and(|call| call.callee_name() == "__assert_fail")
    };
    let ways: Vec<Blocks> =
        block.successors().into_iter().filter(|way| !fails_assertion(way)).map(onward).collect();
    let on_some = |other: &BasicBlock| !ways.iter().all(|way| way.contains(*other));
    let decided: Blocks = ways.iter().flat_map(Blocks::as_slice).copied().filter(on_some).collect();
    let chooses = |phi: &Value| {
        let incoming =
            phi.incoming().into_iter().filter(|&(_, from)| from == block || decided.contains(from));
        incoming.map(|(value, _)| value).collect::<FxHashSet<_>>().len() > 1
    };
    let meetings = decided.as_slice().iter().chain([&block]).flat_map(|from| from.successors());
    let phis = meetings
        .flat_map(BasicBlock::instructions)
        .filter(|phi| phi.is(Opcode::LLVMPHI))
        .filter(chooses)
        .collect();
    (decided, phis)
}
