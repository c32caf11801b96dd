//! The iterations of a loop that one task runs.

use std::ops::Range;

/// Runs of `size` iterations, `step` apart, from `next` up to `trip`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Chunks {
    pub next: u64,
    pub size: u64,
    pub step: u64,
    pub trip: u64,
}

impl Chunks {
    pub fn contiguous(range: Range<u64>, trip: u64) -> Self {
        let next = if range.is_empty() { trip } else { range.start };
        Self { next, size: range.end - range.start, step: trip - next, trip }
    }

    pub fn round_robin(task: u32, tasks: u32, size: u64, trip: u64) -> Self {
        let size = size.clamp(1, trip.max(1));
        let next = size.saturating_mul(task.into()).min(trip);
        Self { next, size, step: size.saturating_mul(tasks.into()).min(trip - next), trip }
    }

    pub fn has_last_iteration(&self) -> bool {
        self.next < self.trip && (self.trip - 1 - self.next) % self.step < self.size
    }
}

impl Iterator for Chunks {
    type Item = Range<u64>;

    fn next(&mut self) -> Option<Range<u64>> {
        let start = self.next;
        self.next = start.saturating_add(self.step);
        (start < self.trip).then(|| start..start.saturating_add(self.size).min(self.trip))
    }
}

#[cfg(test)]
mod tests {
    use omr_format::protocol::Span;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_iteration_runs_once_and_one_task_has_the_last(trip in 0..200u64, tasks in 1..30u32, size in 0..300u64) {
            let shares: Vec<Chunks> = (0..tasks)
                .map(|task| match size % 2 {
                    0 => Chunks::contiguous(Span { first: task, end: task + 1 }.iterations(tasks, trip), trip),
                    _ => Chunks::round_robin(task, tasks, size / 2, trip),
                })
                .collect();
            for share in &shares {
                prop_assert_eq!(share.has_last_iteration(), share.flatten().any(|iteration| iteration + 1 == trip));
            }
            let mut all: Vec<u64> = shares.into_iter().flatten().flatten().collect();
            all.sort_unstable();
            prop_assert_eq!(all, (0..trip).collect::<Vec<_>>());
        }
    }
}
