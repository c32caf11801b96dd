//! Liberty: deferring a look at a shared counter, with all that depends on it.
//!
//! In `if (++done % 100 == 0) printf(...)`, or a test of `best` in front of the `critical` block that changes it, a task
//! needs a value that only the host has. But nothing needs the value afterwards. Such a stretch of code is made a
//! `critical` block without a lock. That changes nothing by itself: its atomics stay atomic, and OpenMP lets a thread run
//! any code without interruption. [`super::sections`] then defers it as any other, so it gets the true value.
//!
//! The host runs deferred code on one thread. So this is done only for a short stretch, beside work that stays in the task.

use omr_support::message::Reason;
use rustc_hash::FxHashSet;

use super::updates::Update;
use super::{Region, sections};
use crate::analysis::alias::Accessed;
use crate::analysis::external::{External, is_indirect, is_output};
use crate::analysis::order;
use crate::analysis::points_to::PointsTo;
use crate::frontend::loops::{SharedLoop, unwinding_to_the_end};
use crate::llvm::{BasicBlock, Blocks, Opcode, Structure, Value, reachable};
use crate::openmp::{CRITICAL_LOCK, Construct};
use crate::queries;

const MOST_BLOCKS: usize = 200;

/// The reads of what deferred code changes, and then the atomic updates of what those read.
pub fn find(Region { module, root, .. }: Region<'_>, memory: &PointsTo) -> Vec<Value> {
    let (locked, everything) = (order::under_locks(memory, root), memory.all_effects(root.instructions()));
    let is_atomic = |step: Value| step.is_atomic() && queries::synchronises(step);
    let deferred = everything.accesses.iter().copied().filter(|access| {
        access.writes && (locked.contains(&access.instruction) || is_atomic(access.instruction))
    });
    let deferred = Accessed::by(memory, deferred);
    let meets = |step: Value, others: &Accessed<'_>| {
        memory.accesses_of(step).any(|own| others.must_alias(own, |_| true).is_some())
    };
    let is_shared = |step: &Value| {
        !locked.contains(step) && memory.accesses_of(*step).any(|access| memory.is_shared(access))
    };
    let (mut looks, others): (Vec<Value>, Vec<Value>) =
        root.instructions().into_iter().filter(is_shared).partition(|&step| {
            if is_atomic(step) {
                Update::of_atomic(module, step).is_none()
            } else {
                step.is(Opcode::LLVMLoad) && meets(step, &deferred)
            }
        });
    let in_blocks = everything
        .accesses
        .iter()
        .copied()
        .filter(|access| locked.contains(&access.instruction) || looks.contains(&access.instruction));
    let in_blocks = Accessed::by(memory, in_blocks);
    looks.extend(others.into_iter().filter(|&step| is_atomic(step) && meets(step, &in_blocks)));
    looks
}

/// The look itself, and all that is computed from it.
pub fn dependents(look: Value) -> Vec<Value> {
    let (mut all, mut seen, mut visited) = (vec![look], FxHashSet::from_iter([look]), 0);
    while let Some(&value) = all.get(visited) {
        visited += 1;
        all.extend(value.users().into_iter().filter(|&user| seen.insert(user)));
    }
    all
}

/// The shortest stretch from a look that has one way out and gives nothing back, and the block that follows it. The look
/// must start its block.
pub fn stretch(look: Value) -> Option<(Blocks, BasicBlock)> {
    let (start, dependents) = (look.block(), dependents(look));
    let candidates = reachable(start.normal_successors(), BasicBlock::normal_successors);
    let up_to = |&exit: &BasicBlock| {
        let inside = reachable([start], |block| {
            block.normal_successors().into_iter().filter(|&next| next != exit).collect()
        });
        let is_inside = |block: &BasicBlock| inside.contains(*block);
        let has_one_entry = |block: &BasicBlock| match *block == start {
            true => !block.predecessors().iter().any(is_inside),
            false => block.predecessors().iter().all(is_inside),
        };
        let tells_nothing = |phi: &Value| {
            let given =
                phi.incoming().into_iter().filter(|(_, from)| is_inside(from)).map(|(value, _)| value);
            given.collect::<FxHashSet<_>>().len() == 1
        };
        let is_closed = exit != start
            && inside.as_slice().len() <= MOST_BLOCKS
            && dependents.iter().all(|step| inside.contains(step.block()))
            && inside.as_slice().iter().all(has_one_entry)
            && exit.instructions().iter().filter(|phi| phi.is(Opcode::LLVMPHI)).all(tells_nothing)
            && is_whole(&inside);
        is_closed.then_some((inside, exit))
    };
    candidates
        .as_slice()
        .iter()
        .take(MOST_BLOCKS)
        .filter_map(up_to)
        .min_by_key(|(inside, _)| inside.as_slice().len())
}

/// Whether code stays within its iteration, holds whole `critical` blocks, and leaves no value and no exception behind.
fn is_whole(inside: &Blocks) -> bool {
    let code = inside.instructions();
    let Some(unwinding) = unwinding_to_the_end(&code) else { return false };
    let fits = |step: &Value| {
        let is_plain = match Construct::of(*step) {
            Some(Construct::Critical) => {
                !step.operand(CRITICAL_LOCK).is_null() && step.metadata(sections::AT_HOME).is_none()
            }
            construct => matches!(
                construct,
                None | Some(Construct::CriticalEnd | Construct::Query | Construct::TeamQuery)
            ),
        };
        let is_near = |user: &Value| inside.contains(user.block()) || unwinding.contains(user.block());
        is_plain && !step.is(Opcode::LLVMRet) && step.users().iter().all(is_near)
    };
    code.iter().all(fits)
        && Construct::Critical.among(&code).len() == Construct::CriticalEnd.among(&code).len()
}

/// After the stretches are made blocks. `was_locked` is the code of the program's own blocks.
pub fn refuse_costly(root: Value, memory: &PointsTo, was_locked: &FxHashSet<Value>) -> Result<(), Reason> {
    let locked = order::under_locks(memory, root);
    let shared_loops = SharedLoop::all(root).into_iter().flatten();
    let counters: Blocks = shared_loops.flat_map(|each| each.counters()).map(Value::block).collect();
    let everything = memory.all_effects(root.instructions()).instructions;
    let (mut leaves_work, mut takes_work) = (false, false);
    let mut note = |step: Value| {
        leaves_work |= !locked.contains(&step);
        takes_work |= locked.contains(&step) && !was_locked.contains(&step);
    };
    for function in everything.iter().map(|step| step.function()).collect::<FxHashSet<_>>() {
        let structure = Structure::of(function);
        for header in
            function.blocks().into_iter().filter(|&block| structure.loop_around(block) == Some(block))
        {
            let body = structure.loop_blocks(header);
            let is_shared_out = counters.as_slice().iter().any(|&counter| body.contains(counter));
            // A loop that draws a bar is short.
            let draws = structure.trip_count(header).is_some_and(|trip| trip <= 200)
                || is_innermost(&structure, header) && body.instructions().into_iter().any(is_output);
            if !is_shared_out && !draws {
                note(header.terminator());
            }
        }
    }
    let is_unknown = |&&call: &&Value| {
        External::called_by(call) == Some(External::Foreign) || is_indirect(call) && !locked.contains(&call)
    };
    everything.iter().filter(is_unknown).for_each(|&call| note(call));
    if leaves_work && !takes_work {
        Ok(())
    } else {
        Err(sections::refusal("most of its work depends on a shared counter"))
    }
}

fn is_innermost(structure: &Structure, header: BasicBlock) -> bool {
    structure.loop_blocks(header).as_slice().iter().all(|&block| structure.loop_around(block) == Some(header))
}
