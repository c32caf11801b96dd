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

/// Neighbouring iterations tend to use neighbouring data, so a task takes up to this many in a row.
const ITERATIONS_IN_A_ROW: u64 = 16;
/// A round takes at most this fraction of the iterations between it and the nearer end of the loop.
const ROUNDS_TO_NEARER_END: u64 = 32;

/// A task's part of a `dynamic` loop, which must be the same in every run and so cannot go to whichever thread is free.
///
/// In each round, every task in turn gets the same number of consecutive chunks. That is one near either end of the
/// loop, where sorted work has its longest iterations, and more in between.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rounds {
    task: u64,
    tasks: u64,
    chunk: u64,
    /// The first iteration of the next round.
    start: u64,
    trip: u64,
}

impl Rounds {
    pub fn new(task: u32, tasks: u32, chunk: u64, trip: u64) -> Self {
        Self { task: task.into(), tasks: tasks.into(), chunk: chunk.max(1), start: 0, trip }
    }
}

impl Iterator for Rounds {
    type Item = Range<u64>;

    fn next(&mut self) -> Option<Range<u64>> {
        let to_nearer_end = self.start.min(self.trip - self.start);
        let wanted = (to_nearer_end / (ROUNDS_TO_NEARER_END * self.tasks)).min(ITERATIONS_IN_A_ROW);
        let size = (wanted / self.chunk).max(1) * self.chunk;
        let after = |tasks: u64| self.start.saturating_add(size.saturating_mul(tasks)).min(self.trip);
        let own = after(self.task)..after(self.task + 1);
        self.start = after(self.tasks);
        (!own.is_empty()).then_some(own)
    }
}

#[cfg(test)]
mod tests {
    use omr_abi::span::Span;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn rounds_are_short_at_both_ends_of_the_loop() {
        let sizes: Vec<u64> = Rounds::new(1, 2, 1, 50_000).map(|run| run.end - run.start).collect();
        assert_eq!([sizes[50], sizes[sizes.len() / 2], sizes[sizes.len() - 50]], [1, 16, 1]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn rounds_give_out_every_chunk_once_and_whole(trip in 0..5000u64, tasks in 1..6u32, chunk in 1..20u64) {
            let mut runs: Vec<_> = (0..tasks).flat_map(|task| Rounds::new(task, tasks, chunk, trip)).collect();
            prop_assert!(runs.iter().all(|run| run.start % chunk == 0));
            runs.sort_by_key(|run| run.start);
            prop_assert!(runs.into_iter().flatten().eq(0..trip));
        }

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
