//! Keeps the logs of tasks that read a clock until their batch counts. Another run's would not fit its memory.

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

    /// Those of a batch that is accepted.
    pub fn take_batch(&mut self, worker: WorkerId) -> impl Iterator<Item = (Span, Log)> {
        let taken = self.0.extract_if(.., move |_, runs| runs.contains_key(&worker));
        taken.filter_map(move |(span, mut runs)| Some((span, runs.remove(&worker)?)))
    }

    /// One for each span, for when no memory will be merged.
    pub fn take_any(&mut self) -> impl Iterator<Item = (Span, Log)> {
        std::mem::take(&mut self.0)
            .into_iter()
            .filter_map(|(span, runs)| Some((span, runs.into_values().next()?)))
    }
}
