//! The end of an entry, where a worker merges the blocks of datasets that several batches wrote, so that they do not
//! pass through the host.

use omr_dataset::{View, Writes, join};
use omr_protocol::hub::WorkerId;
use omr_protocol::worker::Reduction;
use omr_support::message::{Number, Reason};

const MOST_ATTEMPTS: u32 = 8;

pub struct Reducing {
    reduction: Reduction,
    /// The worker that is merging, if any.
    pub worker: Option<WorkerId>,
    attempts: u32,
    merged: Option<Writes>,
}

impl Reducing {
    pub fn new(reduction: &Reduction) -> Self {
        Self { reduction: reduction.clone(), worker: None, attempts: 0, merged: None }
    }

    pub fn add(&mut self, writes: Writes) {
        self.reduction.writes.push(writes);
    }

    /// Returns the merged writes, or `None` while a worker still has to merge them. Call it once every batch is added.
    pub fn result(&mut self, views: &[View]) -> Option<Writes> {
        let needs_none = self.attempts == 0 && self.reduction.log.0.is_empty();
        self.merged.take().or_else(|| join(&self.reduction.writes, views).filter(|_| needs_none))
    }

    pub fn give_to(&mut self, worker: WorkerId) -> Result<&Reduction, Reason> {
        self.attempts += 1;
        self.worker = Some(worker);
        let failure =
            || Number::ENGINE.because("workers keep dying while they merge results; check their memory");
        Some(&self.reduction).filter(|_| self.attempts <= MOST_ATTEMPTS).ok_or_else(failure)
    }

    pub fn finish(&mut self, writes: Writes) {
        (self.worker, self.merged) = (None, Some(writes));
    }
}
