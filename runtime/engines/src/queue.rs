//! Which tasks are still to run, which are accepted, and which have failed how often.

use std::collections::BTreeSet;

use omr_format::protocol::Span;
use rustc_hash::FxHashMap;

/// A task that is running this many times when its worker dies is given up on.
pub const MOST_ATTEMPTS: u32 = 4;

/// Cuts tasks into spans: large ones first, to save round trips, and single tasks last, to finish together.
#[derive(Debug, Clone, Copy)]
pub struct Spans {
    pub next: u32,
    pub end: u32,
}

impl Spans {
    pub fn cut(&mut self, slots: u32) -> Option<Span> {
        let left = self.end.checked_sub(self.next).filter(|&left| left > 0)?;
        let first = self.next;
        self.next += (left / slots.saturating_mul(4).max(1)).max(1);
        Some(Span { first, end: self.next })
    }
}

pub struct Queue {
    fresh: Spans,
    again: BTreeSet<Span>,
    /// Runs after all others are accepted.
    last: Option<Span>,
    tasks: u32,
    accepted: u32,
    failures: FxHashMap<Span, u32>,
}

impl Queue {
    pub fn new(tasks: u32, last_task_waits: bool) -> Self {
        let last = (last_task_waits && tasks > 0).then(|| Span { first: tasks - 1, end: tasks });
        let fresh = Spans { next: 0, end: last.map_or(tasks, |last| last.first) };
        Self { fresh, again: BTreeSet::new(), last, tasks, accepted: 0, failures: FxHashMap::default() }
    }

    pub fn take(&mut self, slots: u32) -> Option<Span> {
        let is_turn_of_last = self.accepted + 1 == self.tasks;
        self.again
            .pop_first()
            .or_else(|| self.fresh.cut(slots))
            .or_else(|| self.last.take_if(|_| is_turn_of_last))
    }

    pub fn accept(&mut self, span: Span) {
        self.accepted += span.end - span.first;
    }

    pub fn put_back(&mut self, span: Span) {
        self.again.insert(span);
    }

    /// Returns whether the span may be tried again.
    pub fn blame(&mut self, span: Span) -> bool {
        let failures = self.failures.entry(span).or_default();
        *failures += 1;
        *failures < MOST_ATTEMPTS
    }

    pub fn has_failed(&self, span: Span) -> bool {
        self.failures.contains_key(&span)
    }

    /// Hands out no more tasks from `first` on.
    pub fn drop_from(&mut self, first: u32) {
        self.again.retain(|span| span.first < first);
        (self.fresh.end, self.last) = (0, None);
    }

    /// Whether a lost span is yet to be handed out again.
    pub fn has_waiting(&self) -> bool {
        !self.again.is_empty()
    }

    pub fn is_finished(&self) -> bool {
        self.accepted == self.tasks
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_task_is_accepted_once_despite_losses(
            tasks in 1..500u32, slots in 1..9u32, waits: bool, losses in prop::collection::vec(any::<bool>(), 0..40),
        ) {
            let (mut queue, mut losses, mut accepted) = (Queue::new(tasks, waits), losses.into_iter(), Vec::new());
            while !queue.is_finished() {
                let batch: Vec<Span> = (0..slots).map_while(|_| queue.take(slots)).collect();
                prop_assert!(!batch.is_empty());
                if waits && batch.iter().any(|span| span.end == tasks) {
                    prop_assert_eq!(accepted.len() as u32, tasks - 1);
                }
                for span in batch {
                    if losses.next() == Some(true) {
                        queue.put_back(span);
                    } else {
                        queue.accept(span);
                        accepted.extend(span.first..span.end);
                    }
                }
            }
            accepted.sort_unstable();
            prop_assert_eq!(accepted, (0..tasks).collect::<Vec<_>>());
        }
    }
}
