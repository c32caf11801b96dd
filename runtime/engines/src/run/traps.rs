//! Takes a task that needs the host out of the entry.

use std::time::Duration;

use omr_abi::span::Span;
use omr_protocol::hub::WorkerId;
use omr_support::message::Reason;

use super::Run;
use crate::Trapped;

/// Each trap costs an open batch, so after the first one batches are sealed at this age.
const BATCH_AMONG_TRAPS: Duration = Duration::from_millis(500);

impl Run<'_, '_> {
    /// The worker's memory holds a part of the task's writes, so its batch is lost. Fails unless the job lets the task go.
    pub(super) fn send_home(
        &mut self,
        id: WorkerId,
        span: Span,
        tasks: Span,
        reason: Reason,
    ) -> Result<(), Reason> {
        let ledger = &self.board.ledger;
        // A later task has no effect once an earlier one has ended the program.
        if ledger.ends_before(span) {
            return self.dismiss(id, &[]);
        }
        let lost = self.board.workers.get(&id).map_or(Duration::ZERO, |state| self.board.invested_by(state));
        let trapped = Trapped { tasks, reason, lost, pace: self.board.pace(), slots: self.board.slots() };
        // A task that reads a clock may have finished when it ran before.
        if ledger.has_reported(span) || !(self.job.sends_home)(&trapped) {
            return Err(trapped.reason);
        }
        let retries = self.usage.retries;
        let holders: Vec<WorkerId> = self.board.holders(span).map(|(holder, _)| holder).collect();
        holders.into_iter().try_for_each(|holder| self.dismiss(holder, &[]))?;
        self.usage.retries = retries;
        self.board.ledger.leave_out(span, tasks);
        self.board.longest_batch = BATCH_AMONG_TRAPS;
        Ok(())
    }
}
