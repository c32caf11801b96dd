//! Holds back the logs of an unrepeatable region until their batch is accepted. Two runs of such a task differ, so
//! the log must come from the same run as the changes to memory.

use std::collections::BTreeMap;

use omr_abi::log::Log;
use omr_abi::span::Span;
use omr_protocol::hub::WorkerId;

#[derive(Default)]
pub struct HeldLogs(BTreeMap<Span, BTreeMap<WorkerId, Log>>);

impl HeldLogs {
    pub fn add(&mut self, worker: WorkerId, span: Span, log: Log) {
        self.0.entry(span).or_default().insert(worker, log);
    }

    /// Takes the logs of `worker`'s batch, which has been accepted, and drops other workers' logs of the same spans.
    pub fn take_batch(&mut self, worker: WorkerId) -> impl Iterator<Item = (Span, Log)> {
        let taken = self.0.extract_if(.., move |_, runs| runs.contains_key(&worker));
        taken.filter_map(move |(span, mut runs)| Some((span, runs.remove(&worker)?)))
    }

    /// Takes one log for each span, from any worker. This is right only when no changes to memory will be merged.
    pub fn take_any(&mut self) -> impl Iterator<Item = (Span, Log)> {
        std::mem::take(&mut self.0)
            .into_iter()
            .filter_map(|(span, runs)| Some((span, runs.into_values().next()?)))
    }
}
