//! Liberty: leaving an access to shared memory unwatched.
//!
//! A task departs from OpenMP's order in two ways. Its deferred code runs late, and on a worker it passes barriers
//! without waiting. Each departure swaps pairs of accesses, and cannot show unless the two of a pair touch one byte, one of
//! them writing it. So an access is harmless if it is in no such pair:
//!
//! - it is **private** to the task, or constant;
//! - it is **early**: no deferred code can come before it in its task. In a program without races, the deferred code of
//!   another task is then not ordered before it either. This is why a merge at the end of a region costs nothing;
//! - it is **apart** from every access that it would be swapped with, by [`Accessed::may_alias`].
//!
//! Any other access is *watched*: the task reports the addresses that it touched, and the host compares them before the
//! result stands. One that cannot be measured, but may well be private, is *checked* instead: the task goes home if it is not.
//!
//! The host's own threads depart less. They have real barriers, at which deferred code takes effect, and an update whose
//! order cannot show runs there at once. If anything is still watched there, tasks *speculate*: they defer and watch as
//! workers do, and each write first saves the old bytes, so that it can be taken back.

use omr_abi::bundle::{Field, SiteKind, Watch};
use omr_libcalls::Call;
use omr_support::message::{Number, Reason};
use rustc_hash::{FxHashMap, FxHashSet};

use super::crossings::Fields;
use super::sections::{HOISTED, refusal};
use super::waiting::{self, Bounded, Loops};
use super::{Deferred, Region, updates, words};
use crate::analysis::access::Size;
use crate::analysis::alias::Accessed;
use crate::analysis::external::{External, is_indirect};
use crate::analysis::origins::Origin;
use crate::analysis::points_to::{Access, Effects, Manner, Object, PointsTo};
use crate::analysis::traps::is_trap;
use crate::analysis::{files, order};
use crate::frontend::loops::enclosed;
use crate::llvm::{BasicBlock, Opcode, Value};
use crate::openmp::Construct;
use crate::queries::display_name;

/// Why an instruction's accesses are safe. A later one overrides an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proof {
    Private,
    Early,
    Apart,
    Checked,
    Watched,
}

pub struct Watched {
    pub instruction: Value,
    pub pointer: Value,
    pub size: Size,
    /// Where its range is reported besides at the end of each phase; `None` for after every access. One that may lead
    /// to many allocations, as in `rows[i][j]`, reports often, or its range would cover what lies between them.
    pub reported_at: Option<Vec<BasicBlock>>,
    pub on_host: bool,
    pub watch: Watch,
}

#[derive(Default)]
pub struct Checks {
    /// There are `critical` blocks or `atomic` updates to defer.
    pub defers: bool,
    /// Workers' results must be checked against the barriers that they passed, and against the deferred code.
    pub barriers: bool,
    pub deferred: bool,
    pub speculates: bool,
    pub watched: Vec<Watched>,
    pub bounded: Vec<Bounded>,
    /// The writes of a task that speculates: instruction, pointer and size.
    pub saved: Vec<(Value, Value, Size)>,
    /// The accesses that must turn out to be private: instruction and pointer.
    pub own: Vec<(Value, Value)>,
    /// The updates that the host's threads make at once.
    pub direct: Vec<Value>,
    /// The narrowest write to shared memory.
    pub word_bytes: u8,
    pub copies_bytes: bool,
    pub proofs: FxHashMap<Value, Proof>,
}

/// Accesses, by identity.
type Accesses = FxHashSet<*const Access>;

fn identities<'a>(accesses: impl IntoIterator<Item = &'a Access>) -> Accesses {
    accesses.into_iter().map(std::ptr::from_ref).collect()
}

struct Task<'a> {
    root: Value,
    memory: &'a PointsTo,
    deferred: &'a [Deferred],
    /// What the program does under a lock and the task does without one. Other tasks' blocks may come before it.
    unlocked: Vec<&'a Access>,
}

pub fn decide<'a>(
    region: Region<'_>,
    memory: &'a PointsTo,
    in_task: &Effects<'a>,
    deferred: &'a [Deferred],
) -> Result<Checks, Reason> {
    let Region { module, root, .. } = region;
    let in_place = Construct::Critical
        .among(&in_task.instructions)
        .into_iter()
        .flat_map(|begin| enclosed(begin).instructions());
    let in_place = memory.all_effects(in_place.collect());
    let hoisted = in_task.accesses.iter().filter(|access| access.instruction.metadata(HOISTED).is_some());
    let read_before_locks = Accessed::by(memory, hoisted.clone().copied());
    let task =
        Task { root, memory, deferred, unlocked: hoisted.chain(&in_place.accesses).copied().collect() };

    let calls = |ends_phase: bool| {
        deferred.iter().filter(move |each| each.site.kind.ends_phase() == ends_phase).map(|each| each.call)
    };
    let (criticals, reductions): (Vec<Value>, Vec<Value>) = (calls(false).collect(), calls(true).collect());
    let (updates, plain): (Vec<&Access>, Vec<&Access>) = in_task
        .accesses
        .iter()
        .copied()
        .filter(|access| memory.is_shared(access))
        .partition(|access| access.manner == Manner::Update);
    let in_criticals = Accessed::by(memory, memory.all_effects(criticals.clone()).accesses);
    let with_updates = |updates: &[&Access]| {
        criticals.iter().copied().chain(updates.iter().map(|update| update.instruction)).collect::<Vec<_>>()
    };
    let mixes = |updates: &[&Access]| updates.iter().any(|update| in_criticals.may_alias(update));

    let any_site = |test: fn(&SiteKind) -> bool| deferred.iter().any(|each| test(&each.site.kind));
    let is_searched = any_site(|kind| matches!(kind, SiteKind::Critical { is_searched: true, .. }));
    let tracks_heap = any_site(|kind| matches!(kind, SiteKind::Critical { reads_heap: true, .. }));
    let keeps_heap = any_site(|kind| matches!(kind, SiteKind::Critical { keeps_heap: true, .. }));
    let late = task.after_in_team(&with_updates(&updates));
    // What a block keeps seems to be shared in the task too, and so does a container in an object that also points to
    // shared data. The task's stores there seem to publish its memory, and are checked.
    let may_fail = is_searched
        || keeps_heap
        || tracks_heap && task.refuse_published(&in_task.accesses, &late, &with_updates(&updates)).is_err();
    let seems_to_publish = |access: &Access| {
        may_fail && tracks_heap && memory.leaks(access, Object::is_private) && may_be_own(memory, access)
    };
    let publishing =
        Vec::from_iter(in_task.accesses.iter().copied().filter(|access| !seems_to_publish(access)));

    // On workers.
    let barriers = Construct::Barrier.among(&root.instructions());
    let mut after_deferred = task.meeting(&late, &with_updates(&updates));
    let after_reductions = Construct::Barrier.among(&order::after(memory, root, &reductions, |_| false));
    after_deferred.extend(task.meeting(&task.after_in_team(&after_reductions), &reductions));
    let across_barrier = task.across(&barriers);
    task.refuse_published(&publishing, &late, &with_updates(&updates))?;

    // On the host.
    let is_followed = |update: &Access| !task.meeting(&late, &[update.instruction]).is_empty();
    let (direct, held): (Vec<&Access>, Vec<&Access>) =
        updates::by_order(memory, &updates, &in_criticals, &read_before_locks, is_followed);
    let is_barrier = |block: BasicBlock| Construct::of(block.first()) == Some(Construct::Barrier);
    let on_host = task.meeting(&task.after(&with_updates(&held), is_barrier), &with_updates(&held));
    // Deferred code could not be caught up with while the task holds a lock.
    let traps_under_lock =
        !with_updates(&held).is_empty() && in_place.instructions.iter().any(|&call| may_trap(call));

    let speculates = !on_host.is_empty() || mixes(&held) || may_fail || traps_under_lock;
    // Then nothing takes effect before the end, as on workers, and an update made at once could not be taken back.
    let direct = if speculates { Vec::new() } else { direct };

    let (word_bytes, wide) = words::decide(module, root, &plain);
    let mut checks = Checks {
        defers: !with_updates(&updates).is_empty(),
        barriers: !across_barrier.is_empty(),
        deferred: !after_deferred.is_empty() || mixes(&updates) || is_searched,
        speculates,
        direct: direct.iter().map(|update| update.instruction).collect(),
        word_bytes,
        copies_bytes: plain.iter().any(|access| {
            access.writes
                && !access.instruction.is(Opcode::LLVMStore)
                && !access.instruction.calls_any("llvm.memset")
        }),
        ..Checks::default()
    };
    let (late, fields, mut loops) = (identities(late), Fields::new(module, root, memory), Loops::default());
    let mut may_be_stale = Vec::new();
    for &access in in_task.accesses.iter().filter(|access| access.manner != Manner::Update) {
        let (id, instruction) = (std::ptr::from_ref(access), access.instruction);
        let watch = Watch {
            name: memory.name_of(access),
            writes: access.writes,
            field: fields.of(access).map(|strided| Field { stride: strided.stride, bytes: strided.bytes }),
            across_barrier: across_barrier.contains(&id),
            is_thread_local: memory.is_thread_local(access),
            after_deferred: after_deferred.contains(&id),
            word: wide.get(&id).copied(),
        };
        let proof = match () {
            _ if !memory.is_shared(access) => Proof::Private,
            _ if watch.across_barrier || watch.after_deferred => Proof::Watched,
            _ if late.contains(&id) => Proof::Apart,
            _ => Proof::Early,
        };
        let is_saved = checks.speculates && memory.writes_shared(access);
        let is_unmeasurable = (proof == Proof::Watched || is_saved)
            && check_measurable(memory, access, is_saved, true).is_err();
        let is_checked =
            tracks_heap && (is_unmeasurable || seems_to_publish(access)) && may_be_own(memory, access);
        let proof = if is_checked { Proof::Checked } else { proof };
        checks.proofs.entry(instruction).and_modify(|known| *known = proof.max(*known)).or_insert(proof);
        if is_checked {
            checks.own.push((instruction, access.pointer));
            continue;
        }
        may_be_stale.extend((proof == Proof::Watched).then_some(access));
        if proof == Proof::Watched || is_saved {
            log::debug!(
                "{} is {proof:?} where `{}` {} it",
                watch.name,
                display_name(instruction.function()),
                if access.writes { "writes" } else { "reads" }
            );
            check_measurable(memory, access, is_saved, checks.defers)?;
        }
        checks.saved.extend(is_saved.then_some((instruction, access.pointer, access.size)));
        // The host frees its own blocks only after the replay.
        if (proof == Proof::Watched || watch.word.is_some()) && access.manner != Manner::Free {
            let reported_at = if memory.is_scattered(access) {
                loops.of(instruction.function()).exits_around(instruction, access.pointer)
            } else {
                Some(Vec::new())
            };
            let (pointer, size, on_host) = (access.pointer, access.size, speculates && watch.after_deferred);
            checks.watched.push(Watched { instruction, pointer, size, reported_at, on_host, watch });
        }
    }
    let may_end = |call: &Value| {
        let mut inside = memory.all_effects(vec![*call]).instructions.into_iter();
        inside.any(|each| External::called_by(each) == Some(External::Library(Call::End)))
    };
    let guards: Vec<Value> = criticals.iter().copied().filter(may_end).collect();
    let unguarded =
        memory.effects_without(order::after(memory, root, &guards, |_| false), criticals.iter().copied());
    checks.bounded = waiting::bounded_loops(
        memory,
        &may_be_stale,
        &in_place.accesses,
        &unguarded.instructions,
        &mut loops,
    )?;
    log::debug!(
        "{} accesses are watched; the host {}",
        checks.watched.len(),
        if checks.speculates { "speculates" } else { "needs no checks" }
    );
    Ok(checks)
}

impl<'a> Task<'a> {
    fn accesses(&self, instructions: Vec<Value>) -> Vec<&'a Access> {
        let all =
            self.memory.effects_without(instructions, self.deferred.iter().map(|each| each.call)).accesses;
        all.into_iter().filter(|access| access.manner != Manner::Update).collect()
    }

    /// The accesses that OpenMP may order after any of the points.
    fn after(&self, points: &[Value], stops: impl Fn(BasicBlock) -> bool) -> Vec<&'a Access> {
        let unlocked = self.unlocked.iter().copied().filter(|_| !points.is_empty());
        self.accesses(order::after(self.memory, self.root, points, stops))
            .into_iter()
            .chain(unlocked)
            .collect()
    }

    /// The same, with what other threads do after a barrier that follows.
    fn after_in_team(&self, points: &[Value]) -> Vec<&'a Access> {
        let reached = [points, &order::after(self.memory, self.root, points, |_| false)].concat();
        let barriers = Construct::Barrier.among(&reached);
        self.after(&[points, &order::partners(self.root, &barriers)].concat(), |_| false)
    }

    /// Those of `late` that may meet what the deferred calls do.
    fn meeting(&self, late: &[&'a Access], calls: &[Value]) -> Accesses {
        let targets = Accessed::by(self.memory, self.memory.all_effects(calls.to_vec()).accesses);
        identities(late.iter().copied().filter(|access| targets.may_alias(access)))
    }

    fn across(&self, barriers: &[Value]) -> Accesses {
        let sides = [order::before(barriers), order::after(self.memory, self.root, barriers, |_| false)];
        let [before, after] = sides.map(|side| self.accesses(side));
        let meeting = |some: &[&'a Access], others: &[&'a Access]| {
            let is_own = |access: &&Access| self.memory.is_thread_local(access);
            let of_all = Accessed::by(self.memory, others.iter().copied().filter(|access| !is_own(access)));
            let others = Accessed::by(self.memory, others.iter().copied());
            identities(
                some.iter()
                    .copied()
                    .filter(|access| if is_own(access) { &of_all } else { &others }.may_alias(access)),
            )
        };
        meeting(&before, &after).into_iter().chain(meeting(&after, &before)).collect()
    }

    /// Deferred code may find a task's own memory through a shared pointer. It must then still be there, unchanged.
    fn refuse_published(
        &self,
        publishing: &[&Access],
        late: &[&Access],
        calls: &[Value],
    ) -> Result<(), Reason> {
        let memory = self.memory;
        let published = memory.published(publishing, &[]);
        let is_at_risk = published.iter().any(|object| matches!(object, Object::Stack(_)))
            || late.iter().any(|access| {
                memory.objects_of(access).any(|object| object.is_heap() && published.contains(&object))
            });
        let follows_pointer = |access: &&Access| {
            memory.shared_places(access).any(|(id, _)| memory.origin(id) == Origin::Anywhere)
        };
        if is_at_risk && memory.all_effects(calls.to_vec()).accesses.iter().any(follows_pointer) {
            return Err(refusal(
                "it stores a pointer to private data in shared memory, where an `atomic` or `critical` may find it too late; \
                 name the data in the block itself",
            ));
        }
        Ok(())
    }
}

/// Whether an access may be to private memory, and only to such as the runtime can tell from shared memory.
pub(super) fn may_be_own(memory: &PointsTo, access: &Access) -> bool {
    let mut own = memory.objects_of(access).filter(|object| object.is_private()).peekable();
    access.manner != Manner::Update
        && own.peek().is_some()
        && own.all(|object| matches!(object, Object::Heap(..) | Object::Stack(_)))
}

/// Whether the host may run code there that the pass has not seen.
fn may_trap(call: Value) -> bool {
    is_indirect(call)
        || is_trap(call)
        || matches!(
            External::called_by(call),
            Some(External::HostBound(_) | External::Unknown | External::Library(Call::HostIfReached))
        )
        || files::may_print_to_file(call)
        || files::usage(call).is_some()
}

/// A write can only be watched, or taken back, if its size is known beforehand.
fn check_measurable(memory: &PointsTo, access: &Access, is_saved: bool, defers: bool) -> Result<(), Reason> {
    let how = match access.manner {
        Manner::Free if is_saved => "by freeing it".into(),
        Manner::Free => return Ok(()),
        _ if !access.writes => return Ok(()),
        _ if access.instruction.is_atomic() => "by copying a `shared_ptr`".into(),
        _ if matches!(access.size, Size::Unknown) => {
            format!("through `{}`", access.instruction.callee().map_or("a library".into(), display_name))
        }
        _ if is_saved && (memory.is_exhausted || !memory.objects_of(access).all(Object::is_shared)) => {
            "through a pointer that may also lead to private data".into()
        }
        _ => return Ok(()),
    };
    let (number, beside) = if defers {
        (Number::SYNCHRONISATION, "`atomic` or `critical`")
    } else {
        (Number::BARRIER, "a barrier")
    };
    let name = memory.name_of(access);
    Err(number.because(format!("it changes {name} {how}, which cannot be checked against {beside}; work on a private copy, and assign the result")))
}
