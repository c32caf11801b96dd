//! What one thread may run before and after a point in a region.
//!
//! The answers are instructions of the region's own function. A point inside another function is represented by every
//! call that may lead to it, and such a call counts as both before and after it.

use rustc_hash::FxHashSet;

use super::points_to::PointsTo;
use crate::frontend::loops::enclosed;
use crate::frontend::source::IMPLICIT;
use crate::llvm::{BasicBlock, Structure, Value, reachable};
use crate::openmp::Construct;

/// What may run after any of the `points`, without passing a block that `stops`.
pub fn after(
    memory: &PointsTo,
    root: Value,
    points: &[Value],
    stops: impl Fn(BasicBlock) -> bool,
) -> Vec<Value> {
    let leading = memory.calls_leading_to(points);
    let mut found: FxHashSet<Value> =
        leading.iter().copied().filter(|call| call.function() == root).collect();
    let starts: Vec<Value> =
        found.iter().chain(points).copied().filter(|start| start.function() == root).collect();
    let next =
        |block: BasicBlock| block.successors().into_iter().filter(|&next| !stops(next)).collect::<Vec<_>>();
    let mut passed = FxHashSet::default();
    for &start in &starts {
        found.extend(start.following().take_while(|&later| passed.insert(later)));
    }
    let blocks = reachable(starts.iter().flat_map(|start| next(start.block())), next);
    root.instructions()
        .into_iter()
        .filter(|each| found.contains(each) || blocks.contains(each.block()))
        .collect()
}

/// What may run before any of the `points`, each of which starts a block of the region's own function.
pub fn before(points: &[Value]) -> Vec<Value> {
    reachable(points.iter().flat_map(|point| point.block().predecessors()), BasicBlock::predecessors)
        .instructions()
}

/// The barriers at which other threads may wait while one waits at any of `barriers`. Threads meet by counting barriers, so
/// one in a function that two branches call is two here. Only a barrier that is sure to have a lower count is ruled out.
pub fn partners(root: Value, barriers: &[Value]) -> Vec<Value> {
    let (all, structure) = (Construct::Barrier.among(&root.instructions()), Structure::of(root));
    let dominates = |a: Value, b: Value| a != b && structure.dominates(a.block(), b.block());
    let has_fixed_count = |barrier: Value| {
        let earlier = barrier.block().earlier();
        all.iter().all(|&other| !earlier.contains(other.block()) || dominates(other, barrier))
    };
    // All threads meet the same work-sharing loops in the same order, and so the same of clang's own barriers.
    let is_earlier = |other: Value, own: Value| match other.metadata(IMPLICIT) {
        Some(_) => own.block().earlier().contains(other.block()),
        None => dominates(other, own) && has_fixed_count(other),
    };
    let is_always_earlier =
        |other: Value| !barriers.contains(&other) && barriers.iter().all(|&own| is_earlier(other, own));
    all.iter().copied().filter(|&other| !barriers.is_empty() && !is_always_earlier(other)).collect()
}

/// What runs inside `critical` blocks. It may also run outside them.
pub fn under_locks(memory: &PointsTo, root: Value) -> FxHashSet<Value> {
    let sections = Construct::Critical.among(&memory.all_effects(root.instructions()).instructions);
    let own = sections.into_iter().flat_map(|begin| enclosed(begin).instructions());
    memory.all_effects(own.collect()).instructions.into_iter().collect()
}
