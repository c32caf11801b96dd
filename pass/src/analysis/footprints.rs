//! Infers which memory a loop touches, where its addresses follow from its counters and from values that stay.

use omr_abi::footprint::{ExactAccess, Footprint, Term};

use super::access::direct_accesses;
use super::points_to::Access;
use super::terms::{Inference, Mode, sum};
use crate::frontend::loops::{SharedLoop, tests_before};
use crate::llvm::{Module, Opcode, Value};

const MOST_FOOTPRINTS: usize = 256;
const MOST_BLOCKS: usize = 300;

pub fn infer(module: &Module, root: Value) -> Vec<Footprint> {
    let mut footprints = Vec::new();
    let Some((shared_loop, counter)) = only_counter(root) else { return footprints };
    let blocks = shared_loop.body.as_slice();
    let inference = Inference::new(module, root, vec![counter], Mode::Likely);
    for &block in blocks.iter().filter(|_| blocks.len() <= MOST_BLOCKS) {
        if !tests_before(counter.block(), block)
            .into_iter()
            .all(|test| test.is_some_and(|test| is_harmless(&inference, test)))
        {
            continue;
        }
        for touch in
            block.instructions().into_iter().flat_map(|instruction| direct_accesses(module, instruction))
        {
            let found = inference.whole(touch.pointer).zip(touch.size.fixed());
            let footprint = found.map(|(address, bytes)| Footprint { address, bytes });
            footprints.extend(
                footprint.filter(|new| footprints.len() < MOST_FOOTPRINTS && !footprints.contains(new)),
            );
        }
    }
    footprints
}

/// Behind a test such as `i < 10`, or one of the data, an array may be far shorter than the loop.
fn is_harmless(inference: &Inference<'_>, test: Value) -> bool {
    let sides = test
        .predicate()
        .and_then(|_| Some(sum(inference.whole(test.operand(0))?, inference.whole(test.operand(1))?)));
    sides.is_some_and(|sides| {
        sides.has(&|term| matches!(term, Term::Between(_))) || !sides.has(&|term| *term == Term::Iteration)
    })
}

fn only_counter(root: Value) -> Option<(SharedLoop, Value)> {
    let [Some(shared_loop)] = <[_; 1]>::try_from(SharedLoop::all(root)).ok()? else { return None };
    let [counter] = shared_loop.counters()[..] else { return None };
    Some((shared_loop, counter))
}

/// Gives terms in the counters of the region's loops that are right for usual code.
pub fn inference(module: &Module, root: Value) -> Inference<'_> {
    let counters = SharedLoop::all(root).iter().flatten().flat_map(SharedLoop::counters).collect();
    Inference::new(module, root, counters, Mode::Likely)
}

/// An access to a variable of the program stays within it.
fn whole_variable(module: &Module, access: &Access) -> Option<Footprint> {
    let [variable] = access.pointer.roots()[..] else { return None };
    let bytes =
        variable.is_variable().then(|| variable.value_type().bytes(module)).filter(|&bytes| bytes > 0)?;
    Some(Footprint { address: Term::Symbol(variable.name()), bytes })
}

/// `shared` are all of a task's accesses to shared memory.
pub fn are_complete(module: &Module, root: Value, shared: &[&Access]) -> bool {
    let inference = Inference::new(
        module,
        root,
        only_counter(root).map(|(_, counter)| counter).into_iter().collect(),
        Mode::Likely,
    );
    shared
        .iter()
        .all(|access| whole_variable(module, access).is_some() || inference.whole(access.pointer).is_some())
}

/// `None` unless every access is known exactly, and one of them writes its own element in each iteration.
pub fn exact(module: &Module, root: Value, shared: &[&Access]) -> Option<Vec<ExactAccess>> {
    let (shared_loop, counter) = only_counter(root).filter(|_| shared.len() <= MOST_FOOTPRINTS)?;
    let inference = Inference::new(module, root, vec![counter], Mode::Exact);
    let latches: Vec<_> =
        counter.incoming().into_iter().filter(|&(value, _)| !shared_loop.is_bound(value)).collect();
    let describe = |access: &&Access| {
        let own = inference
            .whole(access.pointer)
            .zip(access.size.fixed())
            .map(|(address, bytes)| Footprint { address, bytes });
        let is_not_linear =
            |term: &Term| matches!(term, Term::Product(parts) if !parts.iter().any(Term::is_fixed));
        let always_writes =
            own.as_ref().is_some_and(|own| !own.address.is_fixed() && !own.address.has(&is_not_linear))
                && access.writes
                && (access.instruction.is(Opcode::LLVMStore)
                    || access.instruction.callee_name().starts_with("llvm.mem"))
                && access.instruction.function() == root
                && latches
                    .iter()
                    .all(|&(_, latch)| inference.structure.dominates(access.instruction.block(), latch));
        Some(ExactAccess {
            footprint: own.or_else(|| whole_variable(module, access))?,
            writes: access.writes,
            always_writes,
        })
    };
    shared
        .iter()
        .map(describe)
        .collect::<Option<Vec<_>>>()
        .filter(|all| all.iter().any(|access| access.always_writes))
}
