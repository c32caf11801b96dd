//! Refuses a region in which data plainly crosses a barrier, or is used both inside and outside deferred code.
//!
//! This is for the user's sake: the check at run time would fail at every entry, and a message at compile time can name
//! the variable. What it misses is left to [`super::watches`] and [`super::waiting`].

use omr_support::message::{Number, Reason};
use rustc_hash::FxHashSet;

use super::Deferred;
use crate::analysis::access::Strided;
use crate::analysis::alias::Accessed;
use crate::analysis::points_to::{Access, Manner, Object, ObjectId, PointsTo};
use crate::llvm::{Blocks, Module, Structure, Value};
use crate::openmp::Construct;

/// The accesses between two barriers.
#[derive(Default)]
struct Phase<'a> {
    plain: Vec<&'a Access>,
    updates: Vec<&'a Access>,
    criticals: Vec<&'a Access>,
    reductions: Vec<&'a Access>,
}

/// Tells the accesses that keep to one field of an array's elements.
pub struct Fields<'a> {
    module: &'a Module,
    root: Value,
    written: FxHashSet<Object>,
}

impl<'a> Fields<'a> {
    pub fn new(module: &'a Module, root: Value, memory: &PointsTo) -> Self {
        let writes = memory.accesses.iter().filter(|access| access.writes);
        Self { module, root, written: writes.flat_map(|write| memory.objects_of(write)).collect() }
    }

    /// Only where every execution has the same array.
    pub fn of(&self, access: &Access) -> Option<Strided> {
        let strided = Strided::of(self.module, access.pointer, access.size)?;
        let (array, is_behind_pointer) = strided.array;
        let is_moved = is_behind_pointer && self.written.contains(&Object::Variable(array));
        (access.instruction.function() == self.root && !is_moved).then_some(strided)
    }
}

pub fn refuse_plain_ones<'a>(
    module: &Module,
    root: Value,
    memory: &'a PointsTo,
    deferred: &[Deferred],
) -> Result<(), Reason> {
    let (barriers, structure) = (Construct::Barrier.among(&root.instructions()), Structure::of(root));
    let fields = Fields::new(module, root, memory);
    let conflict = |some: &[&Access], others: &[&Access]| {
        let others = Accessed::by(memory, others.iter().copied().filter(|_| !some.is_empty()));
        some.iter().find_map(|one| {
            let own_field = fields.of(one);
            others.must_alias(one, |other| {
                own_field.is_none_or(|own| fields.of(other).is_none_or(|other| !own.is_apart_from(other)))
            })
        })
    };
    let crossing = |phase: &Phase<'a>| {
        let all = phase.plain.iter().chain(&phase.reductions).copied();
        Vec::from_iter(all.filter(|access| !memory.is_thread_local(access)))
    };
    let across_barrier = |object: ObjectId| {
        let name = memory.name(object);
        Err(Number::BARRIER.because(format!("{name} carries data across a barrier, where tasks cannot wait for each other; tag each loop as a region of its own")))
    };
    let beside_deferred = |object: ObjectId| {
        let name = memory.name(object);
        Err(Number::SYNCHRONISATION.because(format!("{name} is used both inside and outside an `atomic` or `critical`; use it only inside, in one of the two")))
    };

    let mut blocks = vec![Blocks::default(); barriers.len() + 1];
    for block in root.blocks() {
        blocks[barriers.iter().filter(|barrier| structure.dominates(barrier.block(), block)).count()]
            .extend([block]);
    }
    let mut later: Vec<&Access> = Vec::new();
    for phase in blocks.iter().rev().map(|blocks| phase(memory, deferred, blocks)) {
        conflict(&crossing(&phase), &later).map_or(Ok(()), across_barrier)?;
        later.extend(&phase.plain);
        let beside = conflict(&[phase.updates.as_slice(), &phase.criticals].concat(), &later);
        beside.or_else(|| conflict(&phase.updates, &phase.criticals)).map_or(Ok(()), beside_deferred)?;
    }
    for barrier in
        barriers.iter().map(|barrier| barrier.block()).filter(|&block| structure.loop_around(block).is_some())
    {
        let (after, before) = (barrier.onward(|_| false), barrier.earlier());
        let repeated = phase(
            memory,
            deferred,
            &after.as_slice().iter().copied().filter(|&block| before.contains(block)).collect(),
        );
        conflict(&crossing(&repeated), &repeated.plain).map_or(Ok(()), across_barrier)?;
    }
    Ok(())
}

fn phase<'a>(memory: &'a PointsTo, deferred: &[Deferred], blocks: &Blocks) -> Phase<'a> {
    let in_task =
        memory.effects_without(blocks.instructions(), deferred.iter().map(|deferred| deferred.call));
    let mut phase = Phase::default();
    // A short string that a block has moved from seems to point into the block's target.
    let is_plain =
        |access: &&Access| memory.is_shared(access) && !memory.objects_of(access).any(Object::is_heap);
    let shared = in_task.accesses.iter().copied().filter(is_plain);
    (phase.updates, phase.plain) = shared.partition(|access| access.manner == Manner::Update);
    for deferred in deferred.iter().filter(|deferred| in_task.instructions.contains(&deferred.call)) {
        let is_reduction = deferred.site.kind.ends_phase() || deferred.reduction_lock.is_some();
        let accesses = if is_reduction { &mut phase.reductions } else { &mut phase.criticals };
        accesses.extend(memory.all_effects(vec![deferred.call]).accesses);
    }
    phase
}
