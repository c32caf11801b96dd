//! Infers which memory a loop touches, where its addresses follow from its counters and from values that stay.

use omr_format::footprint::{Footprint, Term};

use super::access::direct_accesses;
use super::loops::{SharedLoop, tests_before};
use super::terms::{Inference, sum};
use crate::llvm::{Module, Value};

const MOST_FOOTPRINTS: usize = 256;
const MOST_BLOCKS: usize = 300;

pub fn infer(module: &Module, root: Value) -> Vec<Footprint> {
    let mut footprints = Vec::new();
    let [Some(shared_loop)] = &SharedLoop::all(root)[..] else { return footprints };
    let (&[counter], blocks) = (shared_loop.counters().as_slice(), shared_loop.body.as_slice()) else {
        return footprints;
    };
    let inference = Inference::new(module, root, vec![counter]);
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
