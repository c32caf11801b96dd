//! Barriers are left out, and deferred code runs late, on the condition that no data crosses them.
//!
//! What plainly does cross is refused here. What might, through pointers that only look different, is watched
//! while the tasks run.

use std::cell::LazyCell;

use omr_format::bundle::{Field, SiteKind};
use omr_format::library::{self, Call};
use omr_format::message::{Number, Reason};

use super::access::{Reading, Size, Strided};
use super::external::External;
use super::loops::InnerLoops;
use super::points_to::{Access, Manner, Object, ObjectId, PointsTo};
use super::{Checks, Deferred, Watched};
use crate::llvm::{Blocks, Module, Value};
use crate::openmp::Construct;
use crate::queries::display_name;

/// The accesses between two barriers.
#[derive(Default)]
struct Phase<'a> {
    plain: Vec<&'a Access>,
    updates: Vec<&'a Access>,
    criticals: Vec<&'a Access>,
    reductions: Vec<&'a Access>,
}

struct Region<'a> {
    module: &'a Module,
    root: Value,
    memory: &'a PointsTo,
    deferred: &'a [Deferred],
    inner_loops: LazyCell<InnerLoops, Box<dyn FnOnce() -> InnerLoops>>,
}

pub fn check(
    module: &Module,
    root: Value,
    memory: &PointsTo,
    deferred: &[Deferred],
) -> Result<Checks, Reason> {
    let region = Region {
        module,
        root,
        memory,
        deferred,
        inner_loops: LazyCell::new(Box::new(move || InnerLoops::of(root))),
    };
    let barriers = Construct::Barrier.among(&root.instructions());
    let avoidable: Vec<Blocks> = barriers.iter().map(|barrier| barrier.block().avoidable()).collect();
    let phase = |number: usize| {
        let blocks = root
            .blocks()
            .into_iter()
            .filter(|&block| avoidable.iter().filter(|blocks| !blocks.contains(block)).count() == number);
        region.phase(&blocks.collect())
    };
    let phases: Vec<Phase<'_>> = (0..=barriers.len()).map(phase).collect();
    region.refuse_plain_crossings(&phases, &barriers)?;

    let whole = region.phase(&root.blocks().into_iter().collect());
    let after_barrier =
        barriers.iter().flat_map(|barrier| barrier.block().onward(|_| false).as_slice().to_vec()).collect();
    let is_crossable = !region.phase(&after_barrier).plain.is_empty();
    let barriers = is_crossable && whole.plain.iter().any(|access| access.writes);
    let has_records = deferred.iter().any(|deferred| matches!(deferred.site.kind, SiteKind::Critical { .. }));
    let synchronises = has_records || !whole.updates.is_empty();
    let deferred = synchronises || (is_crossable && !whole.reductions.is_empty());
    let watched = whole
        .plain
        .iter()
        .filter(|_| barriers || deferred)
        .filter_map(|access| region.watch(access, barriers, deferred, synchronises).transpose());
    Ok(Checks { barriers, deferred, watched: watched.collect::<Result<_, _>>()? })
}

impl<'a> Region<'a> {
    fn phase(&self, blocks: &Blocks) -> Phase<'a> {
        let memory = self.memory;
        let in_task =
            memory.effects_without(blocks.instructions(), self.deferred.iter().map(|deferred| deferred.call));
        let mut phase = Phase::default();
        (phase.updates, phase.plain) = in_task
            .accesses
            .iter()
            .copied()
            .filter(|access| memory.is_shared(access))
            .partition(|access| access.manner == Manner::Update);
        for deferred in self.deferred.iter().filter(|deferred| in_task.instructions.contains(&deferred.call))
        {
            let accesses =
                if deferred.site.kind.ends_phase() { &mut phase.reductions } else { &mut phase.criticals };
            accesses.extend(
                memory
                    .all_effects(vec![deferred.call])
                    .accesses
                    .into_iter()
                    .filter(|access| memory.is_shared(access)),
            );
        }
        phase
    }

    fn conflict(&self, some: &[&Access], others: &[&Access]) -> Option<ObjectId> {
        let are_other_fields = |one: &Access, other: &Access| {
            self.strided(one).zip(self.strided(other)).is_some_and(|(one, other)| one.is_apart_from(other))
        };
        some.iter().find_map(|one| {
            others
                .iter()
                .find_map(|other| self.memory.conflict(one, other).filter(|_| !are_other_fields(one, other)))
        })
    }

    /// Only where every execution is sure to have the same array.
    fn strided(&self, access: &Access) -> Option<Strided> {
        let strided = Strided::of(self.module, access.pointer, access.size)?;
        let (array, is_behind_pointer) = strided.array;
        let is_moved = || {
            self.memory.accesses.iter().any(|write| {
                write.writes && self.memory.objects_of(write).any(|object| object == Object::Variable(array))
            })
        };
        (access.instruction.function() == self.root && !(is_behind_pointer && is_moved())).then_some(strided)
    }

    fn refuse_plain_crossings(&self, phases: &[Phase<'_>], barriers: &[Value]) -> Result<(), Reason> {
        let across_barrier = |object: ObjectId| {
            let name = self.memory.name(object);
            Number::BARRIER.because(format!("{name} carries data across a barrier, where tasks cannot wait for each other; tag each loop as a region of its own"))
        };
        let beside_deferred = |object: ObjectId| {
            let name = self.memory.name(object);
            Number::SYNCHRONISATION.because(format!("{name} is used both inside and outside an `atomic` or `critical`; use it only inside, in one of the two"))
        };
        for (index, phase) in phases.iter().enumerate() {
            for later in &phases[index + 1..] {
                let crossing = self
                    .conflict(&phase.plain, &later.plain)
                    .or_else(|| self.conflict(&phase.reductions, &later.plain));
                crossing.map_or(Ok(()), |object| Err(across_barrier(object)))?;
            }
            let deferred = [phase.updates.as_slice(), &phase.criticals].concat();
            let beside = phases[index..].iter().find_map(|other| self.conflict(&deferred, &other.plain));
            beside
                .or_else(|| self.conflict(&phase.updates, &phase.criticals))
                .map_or(Ok(()), |object| Err(beside_deferred(object)))?;
        }
        for barrier in barriers.iter().map(|barrier| barrier.block()) {
            let (after, before) = (
                barrier.onward(|_| false),
                crate::llvm::reachable([barrier], crate::llvm::Block::predecessors),
            );
            let repeated = self
                .phase(&after.as_slice().iter().copied().filter(|&block| before.contains(block)).collect());
            let crossing =
                self.conflict(&[repeated.plain.as_slice(), &repeated.reductions].concat(), &repeated.plain);
            crossing.map_or(Ok(()), |object| Err(across_barrier(object)))?;
        }
        Ok(())
    }

    fn watch(
        &self,
        access: &Access,
        has_barriers: bool,
        must_undo: bool,
        synchronises: bool,
    ) -> Result<Option<Watched>, Reason> {
        let name =
            self.memory.shared_places(access).next().map(|(id, _)| self.memory.name(id)).unwrap_or_default();
        let refuse = |how: &str| {
            let (number, beside) = if synchronises {
                (Number::SYNCHRONISATION, "`atomic` or `critical`")
            } else {
                (Number::BARRIER, "a barrier")
            };
            Err(number.because(format!("it changes {name} {how}, which cannot be checked against {beside}; work on a private copy, and assign the result")))
        };
        if access.manner == Manner::Free {
            // A worker gives the region back by itself.
            return if must_undo { refuse("by freeing it") } else { Ok(None) };
        }
        if access.writes && access.instruction.is_atomic() {
            return refuse("by copying a `shared_ptr`");
        }
        if access.writes && matches!(access.size, Size::Unknown) {
            return refuse(&format!(
                "through `{}`",
                access.instruction.callee().map_or("a library".into(), display_name)
            ));
        }
        if has_barriers && matches!(access.size, Size::Unknown) && !is_measured_or_printed(access.instruction)
        {
            let reader = access.instruction.callee().map_or("a library".into(), display_name);
            return Err(Number::BARRIER.because(format!(
                "it reads {name} through `{reader}`, which cannot be checked against a barrier; tag each loop as a region of its own"
            )));
        }
        if access.writes && must_undo && !self.memory.objects_of(access).all(Object::is_shared) {
            return refuse("through a pointer that may also lead to private data");
        }
        let is_scattered = self.memory.is_scattered(access);
        let reported_at = if is_scattered {
            self.inner_loops.exits_around(access.instruction, access.pointer)
        } else {
            Some(Vec::new())
        };
        Ok(Some(Watched {
            instruction: access.instruction,
            pointer: access.pointer,
            size: access.size,
            writes: access.writes,
            reported_at,
            field: self.strided(access).map(|strided| Field { stride: strided.stride, bytes: strided.bytes }),
            name,
        }))
    }
}

/// Refusing messages would keep most real regions with a barrier on the host.
fn is_measured_or_printed(call: Value) -> bool {
    let name = call.callee_name();
    Reading::of(call).is_some()
        || name.contains("printf")
        || library::takes_stream(&name)
        || External::called_by(call)
            .is_some_and(|external| external.prints() || external == External::Library(Call::End))
}
