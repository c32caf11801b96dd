//! Liberty: letting the host run a task's `critical` blocks and `atomic` updates later, in task order.
//!
//! OpenMP allows any order between threads, and task order is one. Within a task, the code comes later than the program
//! says, which cannot show if it gives nothing back ([`super::deferral`]) and the task does not touch its target
//! afterwards ([`super::watches`]). This module finds that code. A block that changes no shared memory stays in place.

use omr_libcalls::is_listed;
use omr_support::message::{Number, Reason};
use rustc_hash::FxHashSet;

use super::Region;
use super::updates::Update;
use crate::analysis::alias::Accessed;
use crate::analysis::external::{is_indirect, is_output};
use crate::analysis::origins::Origin;
use crate::analysis::points_to::{Access, Object, PointsTo};
use crate::analysis::thread_state::{SET_SSE_MODE, may_read_errno};
use crate::frontend::loops::{SharedLoop, enclosed, is_end_of};
use crate::llvm::{BasicBlock, Module, Opcode, Structure, Value, reachable};
use crate::openmp::{self, Construct, LOOKS, MUTEX, ORDERED};
use crate::queries;

/// On a load that was moved out of a critical section, and so must be watched wherever it is.
pub const HOISTED: &str = "omr.hoisted";
/// On the start of a critical section that has a trap before it, and so runs where it stands.
pub const AT_HOME: &str = "omr.at_home";
/// An update has a byte for the number of its lock.
const MOST_UPDATE_LOCKS: usize = u8::MAX as usize;

pub fn refusal(text: &str) -> Reason {
    Number::SYNCHRONISATION.because(text)
}

/// A critical section that changes shared memory.
pub struct Section {
    pub begin: Value,
    /// The loads whose variable no deferred code names, and which need not wait for the lock. The task may make them,
    /// before the section.
    pub stable_loads: FxHashSet<Value>,
}

/// What becomes of a region's `critical` and `atomic`.
#[derive(Default)]
pub struct Treatment {
    pub atomics: Vec<(Value, Update)>,
    /// The sections that consist of updates, by their first call.
    pub combined: Vec<(Value, Vec<Update>)>,
    /// The other sections, with whether each reads `errno`.
    pub replayed: Vec<(Value, bool)>,
    /// The reductions that must be given the task's floating-point mode, by their first call.
    pub in_tasks_mode: Vec<Value>,
}

/// The last task must not overwrite a variable that is also `firstprivate`, or `linear`, before all have read it.
/// Where tasks are threads and cannot be held back, its copying out becomes a critical section.
pub(super) fn late_copies(root: Value, memory: &PointsTo) -> Vec<[Value; 2]> {
    let (structure, mut copies) = (Structure::of(root), Vec::new());
    for shared_loop in SharedLoop::all(root).into_iter().flatten() {
        let before = Accessed::by(
            memory,
            memory.all_effects(shared_loop.start.block().earlier().instructions()).accesses,
        );
        for copy in shared_loop.copies_out(&structure) {
            let mut accesses = memory.all_effects(copy.instructions()).accesses.into_iter();
            let is_read_before =
                accesses.any(|access| access.writes && before.must_alias(access, |_| true).is_some());
            let leaves = |block: &&BasicBlock| block.successors().iter().any(|&next| !copy.contains(next));
            if let [last] = copy.as_slice().iter().filter(leaves).collect::<Vec<_>>()[..]
                && is_read_before
                && last.successors().len() == 1
            {
                copies.push([copy.as_slice()[0].first(), last.terminator()]);
            }
        }
    }
    copies
}

/// The rest of the pass leaves out the paths for exceptions in a section or a reduction, which is right only if all that
/// they do is to tidy up and call `std::terminate`.
pub(super) fn refuse_handlers(root: Value, memory: &PointsTo) -> Result<(), Reason> {
    let reached = memory.all_effects(root.instructions()).instructions;
    for begin in [Construct::Critical, Construct::Reduce].into_iter().flat_map(|kind| kind.among(&reached)) {
        let whole = begin.block().onward(|block| is_end_of(begin, block.first())).instructions();
        let mut catches = whole.iter().filter(|call| call.callee_name() == "__cxa_begin_catch");
        if catches.any(|&catch| !only_passes_on(memory, catch))
            && memory.all_effects(whole).accesses.iter().any(|access| memory.writes_shared(access))
        {
            return Err(refusal(
                "a `critical` block or a combiner catches exceptions; do what may throw before it",
            ));
        }
    }
    Ok(())
}

/// Whether a handler says nothing, and ends by throwing again or in `std::terminate`.
fn only_passes_on(memory: &PointsTo, catch: Value) -> bool {
    let handler = reachable([catch.block()], BasicBlock::normal_successors);
    let passes_on = |call: &Value| is_listed("__cxa_rethrow _ZSt9terminatev", &call.callee_name());
    let ends_well = |block: &BasicBlock| {
        let last = block.terminator();
        let follows_throw = || block.predecessors().iter().any(|from| passes_on(&from.terminator()));
        !block.successors().is_empty()
            || last.is(Opcode::LLVMUnreachable) && (last.previous().iter().any(passes_on) || follows_throw())
    };
    handler.as_slice().iter().all(ends_well)
        && !memory.all_effects(handler.instructions()).instructions.iter().copied().any(is_output)
}

fn accesses_of(memory: &PointsTo, begin: Value) -> Vec<&Access> {
    memory.all_effects(enclosed(begin).instructions()).accesses
}

/// The locks, by name, that the program's other threads may take while the region runs. `reached` is the region's code in
/// the `source`, its own function first.
///
/// Another `parallel` region has ended by then, unless this one lies within it.
pub fn contested_locks(source: &Module, reached: &[Value]) -> FxHashSet<String> {
    let is_in_region = |instruction: &Value| instruction.function().name().contains(".omp_outlined");
    let is_nested = reached[0].users().iter().filter(|fork| fork.is_instruction()).any(is_in_region);
    let mut own: FxHashSet<Value> = reached.iter().copied().collect();
    // A helper that other code uses too is not the region's own, and nor is what it calls.
    let mut waiting = reached[1..].to_vec();
    while let Some(helper) = waiting.pop() {
        let is_other =
            |user: &Value| user.is_instruction() && !own.contains(&user.function()) && !is_in_region(user);
        if own.contains(&helper) && !helper.is_declaration() && helper.users().iter().any(is_other) {
            own.remove(&helper);
            waiting.extend(helper.instructions().into_iter().filter_map(Value::callee));
        }
    }
    let all =
        ["__kmpc_critical", "__kmpc_critical_with_hint"].into_iter().flat_map(|name| source.calls_of(name));
    let others = all.filter(|begin| !own.contains(&begin.function()) && (is_nested || !is_in_region(begin)));
    others.map(|begin| begin.operand(openmp::CRITICAL_LOCK).name()).collect()
}

pub fn find(root: Value, memory: &PointsTo, contested_locks: &FxHashSet<String>) -> Vec<Section> {
    let reached = memory.all_effects(root.instructions()).instructions;
    let all = Construct::Critical.among(&reached);
    let within: FxHashSet<BasicBlock> =
        all.iter().flat_map(|&outer| enclosed(outer).as_slice().to_vec()).collect();
    let everything = Accessed::by(memory, memory.all_effects(root.instructions()).accesses);
    // One that only prints needs nothing: output is put in order anyway.
    let is_deferred = |&begin: &Value| {
        !within.contains(&begin.block())
            && begin.metadata(AT_HOME).is_none()
            && accesses_of(memory, begin).iter().any(|access| {
                memory.writes_shared(access)
                    || begin.metadata(LOOKS).is_some()
                    || begin.metadata(ORDERED).is_some() && everything.may_alias(access)
            })
    };
    let begins: Vec<Value> = all.into_iter().filter(is_deferred).collect();

    let atomics =
        reached.iter().filter(|atomic| atomic.is_atomic()).flat_map(|&atomic| memory.accesses_of(atomic));
    let reductions = Construct::Reduce.among(&root.instructions());
    let writes: Vec<&Access> = begins
        .iter()
        .flat_map(|&begin| accesses_of(memory, begin))
        .chain(atomics)
        .chain(
            reductions
                .iter()
                .flat_map(|&begin| accesses_of(memory, begin))
                .filter(|access| memory.is_shared(access)),
        )
        .filter(|access| access.writes)
        .collect();
    let (shared_writes, private_writes): (_, Vec<&Access>) = (
        Accessed::by(memory, writes.iter().copied()),
        writes.iter().copied().filter(|write| memory.objects_of(write).any(Object::is_private)).collect(),
    );
    let is_stable = |access: &Access| {
        shared_writes.must_alias(access, |_| true).is_none()
            && !private_writes.iter().any(|write| memory.must_overlap(access, write))
            && !memory.objects_of(access).any(|object| object == Object::Unknown)
    };
    // No other thread can be changing what it cannot reach, or what the task has written without the lock.
    let unlocked = reached.iter().filter(|instruction| !within.contains(&instruction.block()));
    let own_writes = Accessed::by(
        memory,
        unlocked.flat_map(|&each| memory.accesses_of(each)).filter(|access| access.writes),
    );
    let is_tasks_own = |access: &Access| {
        let is_confined_local = |id| memory.origin(id) == Origin::Confined && !memory.is_from_global(id);
        memory.shared_places(access).all(|(id, _)| is_confined_local(id))
            || own_writes.must_alias(access, |_| true).is_some()
    };
    let may_write_unseen = reached.iter().any(|&call| is_indirect(call));
    let may_change_meanwhile =
        |access: &Access| own_writes.may_alias(access) || may_write_unseen && memory.is_shared(access);
    let section = |begin: Value| {
        let always_used = always_used(begin);
        let is_contested = begin.metadata(MUTEX).is_some()
            || begin.metadata(LOOKS).is_some()
            || contested_locks.contains(&begin.operand(openmp::CRITICAL_LOCK).name());
        let is_stable = |access: &Access| {
            is_stable(access)
                && (begin.metadata(ORDERED).is_none() || !everything.may_alias(access))
                && (!is_contested || is_tasks_own(access))
                && (always_used.contains(&access.instruction) || !may_change_meanwhile(access))
        };
        let is_plain_load =
            |load: &Value| load.is(Opcode::LLVMLoad) && !load.is_volatile() && !load.is_atomic();
        let loads = enclosed(begin).instructions().into_iter().filter(is_plain_load);
        Section {
            begin,
            stable_loads: loads.filter(|&load| memory.accesses_of(load).all(is_stable)).collect(),
        }
    };
    begins.into_iter().map(section).collect()
}

/// The sections under a mutex that stay in place, but give something back to their task. A thread outside the region may
/// be changing what they read, which a worker would never see.
pub fn looking_under_mutex(root: Value, memory: &PointsTo, deferred: &[Section]) -> Vec<(Value, Reason)> {
    let in_deferred = deferred.iter().flat_map(|section| enclosed(section.begin).instructions());
    let in_deferred: FxHashSet<Value> =
        memory.all_effects(in_deferred.collect()).instructions.into_iter().collect();
    let looks = |&begin: &Value| {
        let (body, accesses) = (enclosed(begin), accesses_of(memory, begin));
        let is_used_outside = |value: &Value| value.users().iter().any(|user| !body.contains(user.block()));
        let ends = body
            .as_slice()
            .iter()
            .flat_map(|block| block.normal_successors())
            .filter(|&next| !body.contains(next));
        let writes_private =
            |access: &&Access| access.writes && !memory.objects_of(access).all(Object::is_stream);
        accesses.iter().any(|access| memory.is_shared(access))
            && (body.instructions().iter().any(is_used_outside)
                || ends.collect::<FxHashSet<_>>().len() > 1
                || body.has_cycle(|_| false)
                || accesses.iter().any(writes_private))
    };
    let mut begins = Construct::Critical.among(&memory.all_effects(root.instructions()).instructions);
    begins.retain(|begin| {
        begin.metadata(MUTEX).is_some()
            && begin.metadata(AT_HOME).is_none()
            && !in_deferred.contains(begin)
            && deferred.iter().all(|section| section.begin != *begin)
    });
    let text = "it reads shared data under a lock and goes on with that, so tasks would have to see other threads' writes; \
        read it before the region";
    begins.into_iter().filter(looks).map(|begin| (begin, refusal(text))).collect()
}

/// The values that every run of a section depends on.
///
/// A block may read what another thread wrote without the lock, once a counter under the lock tells it that this thread is
/// done, as in `total = ++done == 2 ? a + b : 0`. Such a load must stay behind the test. Its place does not show that,
/// since LLVM makes a harmless load unconditional and chooses among the values afterwards. Its uses do: such a value may
/// be garbage, so LLVM lets it reach an effect only through a branch, an arm of a `select` or a `freeze`.
fn always_used(begin: Value) -> FxHashSet<Value> {
    let first = enclosed(begin).as_slice().first().map(|block| block.instructions()).unwrap_or_default();
    let mut used = FxHashSet::default();
    for instruction in first.into_iter().rev() {
        let has_effect =
            instruction.is_terminator() || instruction.has_effects() && !instruction.is(Opcode::LLVMLoad);
        if (has_effect || used.contains(&instruction)) && !instruction.is(Opcode::LLVMFreeze) {
            let needed = if instruction.is(Opcode::LLVMSelect) { 1 } else { usize::MAX };
            used.extend(instruction.operands().into_iter().take(needed));
        }
    }
    used
}

/// `sections` have had their stable loads moved out.
pub fn treat(
    Region { module, root, unseen, .. }: Region<'_>,
    memory: &PointsTo,
    sections: &[Section],
) -> Result<Treatment, Reason> {
    let reached = memory.all_effects(root.instructions()).instructions;
    // An atomic within a block stays as it is, and the host runs it.
    let in_blocks: FxHashSet<Value> = sections
        .iter()
        .flat_map(|section| enclosed(section.begin).instructions())
        .filter(|step| step.is_atomic())
        .collect();
    let in_tasks = Vec::from_iter(reached.iter().copied().filter(|step| !in_blocks.contains(step)));
    let mut treatment =
        Treatment { atomics: shared_atomics(module, memory, &in_tasks)?, ..Treatment::default() };
    if unseen.thread_use.sets_mode || reached.iter().any(|call| call.callee_name() == SET_SSE_MODE) {
        let rounds = |&begin: &Value| {
            memory
                .all_effects(enclosed(begin).instructions())
                .instructions
                .into_iter()
                .any(Value::computes_with_reals)
        };
        treatment.in_tasks_mode =
            Construct::Reduce.among(&root.instructions()).into_iter().filter(rounds).collect();
    }
    let updates_of = |begin: Value| {
        let body = enclosed(begin);
        let instructions: Vec<Value> =
            body.instructions().into_iter().filter(|each| !each.is_terminator()).collect();
        let is_wholly_shared =
            |access: &&Access| !access.writes || memory.objects_of(access).all(Object::is_shared);
        let has_lock_number = sections.len() <= MOST_UPDATE_LOCKS && begin.metadata(MUTEX).is_none();
        (body.as_slice().len() == 1
            && has_lock_number
            && begin.metadata(ORDERED).is_none()
            && !instructions.iter().any(|step| step.is_atomic())
            && begin.metadata(LOOKS).is_none()
            && accesses_of(memory, begin).iter().all(is_wholly_shared))
        .then(|| Update::of_block(module, &instructions))?
    };
    let candidates: Vec<_> =
        sections.iter().map(|section| (section.begin, updates_of(section.begin))).collect();
    let others = candidates.iter().filter(|(_, updates)| updates.is_none());
    let others = Accessed::by(memory, others.flat_map(|&(begin, _)| accesses_of(memory, begin)));
    for (begin, updates) in candidates {
        // Any other overlap with a replayed block is found at run time.
        match updates.filter(|_| {
            accesses_of(memory, begin).iter().all(|own| others.must_alias(own, |_| true).is_none())
        }) {
            Some(updates) => treatment.combined.push((begin, updates)),
            None => {
                let calls = memory.all_effects(enclosed(begin).instructions()).instructions;
                treatment.replayed.push((begin, calls.into_iter().any(may_read_errno)));
            }
        }
    }
    Ok(treatment)
}

fn shared_atomics(
    module: &Module,
    memory: &PointsTo,
    reached: &[Value],
) -> Result<Vec<(Value, Update)>, Reason> {
    let mut atomics = Vec::new();
    for &atomic in
        reached.iter().filter(|&&instruction| instruction.is_atomic() && queries::synchronises(instruction))
    {
        let Some(access) = memory.accesses_of(atomic).find(|access| memory.is_shared(access)) else {
            continue;
        };
        let update =
            Update::of_atomic(module, atomic).filter(|_| memory.objects_of(access).all(Object::is_shared));
        let unsupported = || {
            refusal(&format!(
                "it reads {} atomically, so tasks would have to see each other's updates; \
                 do all that depends on the value inside one `critical` block",
                memory.name_of(access)
            ))
        };
        atomics.push((atomic, update.ok_or_else(unsupported)?));
    }
    Ok(atomics)
}
