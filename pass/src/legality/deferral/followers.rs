//! Liberty: letting a reduction take effect at the end of its phase, after all `critical` blocks and updates.
//!
//! That cannot show if the reduction is the last thing in its phase to touch its variables. After `nowait` a thread goes
//! on, and a `critical` block may count the threads to learn that the result is complete. A reduction that such code may
//! meet is therefore replayed as a `critical` block itself. It then keeps its place in its task, and
//! [`crate::legality::watches`] checks the task's other accesses against it.
//!
//! An access under no lock races with the other threads' reductions. It counts only where it plainly names the variable,
//! as code for a team of one may.

use omr_abi::update::Operator;

use super::Code;
use crate::analysis::alias::Accessed;
use crate::analysis::order;
use crate::analysis::points_to::{Access, Manner};
use crate::frontend::loops::enclosed;
use crate::frontend::reduction::Reduction;
use crate::legality::sections::HOISTED;
use crate::legality::updates::kind_of;
use crate::llvm::{BasicBlock, Value};
use crate::openmp::Construct;

impl Code<'_> {
    /// Whether the task may go on to touch what this reduction does, before its next barrier.
    pub(super) fn is_followed(&self, reduction: &Reduction) -> bool {
        let memory = self.memory;
        let is_barrier = |block: BasicBlock| Construct::of(block.first()) == Some(Construct::Barrier);
        let after = order::after(memory, self.call.function(), &[self.call], is_barrier);
        let after = memory.effects_without(after, self.calls.iter().copied());
        let own = Accessed::by(memory, self.inside.accesses.iter().copied());

        let in_place = Construct::Critical.among(&after.instructions);
        let in_place = in_place.into_iter().flat_map(|begin| enclosed(begin).instructions());
        let deferred = self.criticals.iter().copied().filter(|call| after.instructions.contains(call));
        let under_locks = memory.all_effects(in_place.chain(deferred).collect());

        // The runtime completes reductions before code that only the host has, which may be a barrier.
        let may_meet_team = after.instructions.iter().any(|&call| memory.may_run_unseen(call));
        let is_addition =
            |update: Value| matches!(kind_of(update).operator(), Operator::Add | Operator::FloatAdd);
        let meets = |access: &&Access| match access.manner {
            Manner::Update => {
                own.may_alias(access) && !(is_addition(access.instruction) && reduction.only_adds())
            }
            _ if access.instruction.metadata(HOISTED).is_some() => own.may_alias(access),
            _ => !may_meet_team && own.must_alias(access, |result| result.writes).is_some(),
        };
        under_locks.accesses.iter().any(|access| own.may_alias(access)) || after.accesses.iter().any(meets)
    }
}
