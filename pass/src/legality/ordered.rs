//! Liberty: running `ordered` blocks as deferred code.
//!
//! A loop's tasks are runs of iterations, and deferred code and output take effect in task order, which is then the
//! order of the iterations. The runtime never gives that order up in such a region: a task waits for its turn instead.
//!
//! The block also orders all that earlier iterations did before it against the rest of its own iteration. Deferred code
//! sees those writes, so a block that may read one is deferred. The rest of the iteration does not, and must keep away.

use omr_abi::bundle::Split;
use omr_abi::files::FileUse;
use omr_support::message::{Number, Reason};

use super::Region;
use crate::analysis::alias::Accessed;
use crate::analysis::external::is_indirect;
use crate::analysis::files;
use crate::analysis::points_to::PointsTo;
use crate::analysis::traps::is_trapped;
use crate::frontend::loops::{SharedLoop, enclosed};
use crate::llvm::{BasicBlock, Blocks, Value};
use crate::openmp::{Construct, ORDERED};

/// Returns whether the region has such blocks.
pub fn check(
    Region { module, root, unseen, .. }: Region<'_>,
    memory: &PointsTo,
    split: Split,
) -> Result<bool, Reason> {
    let refuse = |text: &str| Err(Number::OPENMP_CONSTRUCT.because(text));
    let loops = || module.defined_functions().into_iter().flat_map(SharedLoop::all).flatten();
    let bodies = loops().filter(SharedLoop::is_ordered).flat_map(|each| each.body.instructions());
    // libomp would not order such a block, since the loop is not its own.
    let may_hide_block = |&call: &Value| {
        is_indirect(call)
            && (!is_trapped(call) || unseen.thread_use.may_keep_state || unseen.thread_use.sees_team)
    };
    if memory.all_effects(bodies.collect()).instructions.iter().any(may_hide_block) {
        return refuse(
            "its `ordered` loop calls code that the pass cannot see, which may hold an `ordered` block; \
             drop the clause, or move that block out of the region",
        );
    }

    let everything = memory.all_effects(root.instructions());
    let mut begins = Construct::Critical.among(&everything.instructions);
    begins.retain(|begin| begin.metadata(ORDERED).is_some());
    if begins.is_empty() {
        return Ok(false);
    }
    if split == Split::Team || begins.iter().any(|begin| begin.function() != root) {
        return refuse(
            "it has `ordered` in a nested loop, or in one that can see its team; use `critical`, which also keeps task order",
        );
    }
    if everything.instructions.iter().any(|&call| matches!(files::usage(call), Some((FileUse::Changes, _)))) {
        return refuse(
            "it has `ordered`, and changes files that it opens itself; open the file before the region",
        );
    }
    let headers: Blocks = SharedLoop::all(root)
        .into_iter()
        .flatten()
        .flat_map(|each| each.counters())
        .map(Value::block)
        .collect();
    let ends_iteration = |block: BasicBlock| {
        headers.contains(block) || Construct::of(block.first()) == Some(Construct::NextChunk)
    };
    let blocks: Blocks = begins.iter().flat_map(|&begin| enclosed(begin).as_slice().to_vec()).collect();
    let rest = begins.iter().flat_map(|begin| begin.block().onward(ends_iteration).as_slice().to_vec());
    let rest: Blocks = rest.filter(|&block| !blocks.contains(block)).collect();
    let all = Accessed::by(memory, everything.accesses);
    let rest = memory.all_effects(rest.instructions());
    match rest.accesses.iter().find(|access| !access.instruction.is_atomic() && all.may_alias(access)) {
        Some(access) => refuse(&format!(
            "it uses {} after its `ordered` block, where it may need what earlier iterations did; \
             do that before or inside the block",
            memory.name_of(access)
        )),
        None => Ok(true),
    }
}
