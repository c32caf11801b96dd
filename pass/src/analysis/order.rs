//! What one thread may run before and after a point in a region.
//!
//! The answers are instructions of the region's own function. A point inside another function is represented by every
//! call that may lead to it, and such a call counts as both before and after it.

use rustc_hash::FxHashSet;

use super::points_to::PointsTo;
use crate::llvm::{Block, Value, reachable};

/// What may run after any of the `points`, without passing a block that `stops`.
pub fn after(memory: &PointsTo, root: Value, points: &[Value], stops: impl Fn(Block) -> bool) -> Vec<Value> {
    let leading = memory.calls_leading_to(points);
    let mut found: FxHashSet<Value> =
        leading.iter().copied().filter(|call| call.function() == root).collect();
    let starts: Vec<Value> =
        found.iter().chain(points).copied().filter(|start| start.function() == root).collect();
    let next = |block: Block| block.successors().into_iter().filter(|&next| !stops(next)).collect::<Vec<_>>();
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
    reachable(points.iter().flat_map(|point| point.block().predecessors()), Block::predecessors)
        .instructions()
}
