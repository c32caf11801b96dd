//! Recovers from the loss of a worker or of the hub, and gives up a step that waits for a straggler.

use omr_abi::span::Span;
use omr_protocol::hub::WorkerId;
use omr_support::message::{Number, Reason};

use super::{Run, lost_data};
use crate::Policy;
use crate::recovery::blame;

impl Run<'_, '_> {
    /// Assigns the blame for a worker that has died, gone silent or broken the protocol, and then removes it.
    pub(super) fn lose(&mut self, id: WorkerId) -> Result<(), Reason> {
        if !self.pool.links.contains_key(&id) {
            return Ok(());
        }
        let others = self.board.workers.iter().any(|(&other, state)| other != id && state.opened.is_some());
        let crashed = match self.board.workers.get(&id) {
            Some(state) if !state.clashed => {
                blame::blame_spans(state, &mut self.board.ledger, self.pool.policy, self.job.division)?
            }
            state => {
                self.failed_starts.count(state.is_some(), self.pool.links.len(), others)?;
                Vec::new()
            }
        };
        self.dismiss(id, &crashed)
    }

    /// Ends a worker, discards its open batch whole, and has another started.
    pub(super) fn dismiss(&mut self, id: WorkerId, crashed: &[Span]) -> Result<(), Reason> {
        let Some(link) = self.pool.links.remove(&id) else { return Ok(()) };
        self.recorder.leave(id, &link);
        if self.staying.as_ref().is_some_and(|staying| staying.members.contains(&id)) {
            let refusal = self.pool.refusals.by(self.job.program.key, &link.node);
            return Err(refusal.cloned().unwrap_or_else(lost_data));
        }
        let is_no_fault = self.board.workers.get(&id).is_some_and(|state| state.clashed)
            || self.pool.refusals.contains(self.job.program.key, &link.node);
        let lost = self.board.remove(id, crashed);
        log::debug!("worker {id} on {} is removed, and {lost} tasks must run again", link.node);
        self.usage.retries += if is_no_fault { 0 } else { lost };
        self.scheduler.forget_worker(id);
        self.reducing.worker.take_if(|worker| *worker == id);
        drop(link);
        self.pool.fill()
    }

    /// Fails a step in which other nodes have waited for a straggler for too long.
    pub(super) fn check_stragglers(&self) -> Result<(), Reason> {
        let mut workers = self.board.workers.values();
        let is_wasteful = self.pool.policy != Policy::OneMachine
            && self.staying.as_ref().is_some_and(|staying| self.board.now > staying.patience)
            && workers.clone().any(|state| state.opened.is_none());
        match workers.find(|state| is_wasteful && self.board.is_late(state)) {
            Some(state) => Err(Number::ENGINE.because(format!("{} lags; check its load", state.node))),
            None => Ok(()),
        }
    }

    pub(super) fn replace_hub(&mut self) -> Result<(), Reason> {
        self.pool.forget_hub();
        self.scheduler.forget_hub();
        if !self.failed_starts.may_start_hub() {
            let text = "the hub process keeps ending; check the limits on memory, processes and open files";
            return Err(Number::ENGINE.because(text));
        }
        self.pool
            .links
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|id| self.dismiss(id, &[]))?;
        self.pool.fill()
    }
}
