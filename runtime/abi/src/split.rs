//! How many tasks a loop has. That decides the order of floating-point reductions, so a change here changes users'
//! results.

use serde::{Deserialize, Serialize};

use crate::bundle::{Loop, Split};
use crate::span::Span;

const MOST_TASKS: u64 = 16_384;
/// A task that cannot be fused with its neighbours costs a partial result. Beyond this count, each gets at least two
/// iterations.
const MANY_UNFUSABLE_TASKS: u64 = 4_096;
const FEWEST_TASKS: u64 = 16;
const LIGHT_ITERATIONS_PER_TASK: u64 = 2_048;
/// How much private data the tasks of an entry may initialise and fold in total, however short the loop is.
const PRIVATE_BYTES: u64 = 4 << 20;
const LIGHT_PRIVATE_BYTES: u64 = 16 << 10;
/// A longer loop may have this much private data for each iteration, which costs a few percent of its time.
const PRIVATE_BYTES_PER_HEAVY_ITERATION: u64 = 8;
const LIGHT_ITERATIONS_PER_PRIVATE_BYTE: u64 = 2;
const MOST_PRIVATE_BYTES: u64 = 64 << 20;

impl Loop {
    /// Chooses the number of tasks. It depends only on the loop and on `wanted` (`OMR_TASKS`), so that results are the
    /// same everywhere. The exception is a loop with too much private data to afford the fewest tasks, which gets one
    /// task for each thread of the `team`, as in OpenMP.
    pub fn task_count(self, trip: u64, partial_bytes: u64, team: u32, wanted: Option<u32>) -> u32 {
        let by_work = if self.light { trip / LIGHT_ITERATIONS_PER_TASK } else { trip };
        let most =
            if self.fusable { MOST_TASKS } else { (by_work / 2).clamp(MANY_UNFUSABLE_TASKS, MOST_TASKS) };
        let affordable = match self.light {
            true => (trip / LIGHT_ITERATIONS_PER_PRIVATE_BYTE).max(LIGHT_PRIVATE_BYTES),
            false => trip.saturating_mul(PRIVATE_BYTES_PER_HEAVY_ITERATION).max(PRIVATE_BYTES),
        };
        let by_cost = affordable.min(MOST_PRIVATE_BYTES) / (partial_bytes + self.setup_bytes).max(1);
        let own =
            if by_cost < FEWEST_TASKS { team.into() } else { by_work.min(by_cost).clamp(FEWEST_TASKS, most) };
        wanted.map_or(own, u64::from).min(trip) as u32
    }
}

/// How an entry is cut into tasks.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Division {
    pub split: Split,
    /// The host has run the tasks before this one.
    pub first: u32,
    pub tasks: u32,
    pub trip: u64,
    pub chunk: u64,
}

impl Division {
    pub fn left(self) -> Span {
        Span { first: self.first, end: self.tasks }
    }

    /// Whether the last task runs once all the others are accepted.
    pub fn last_task_waits(self) -> bool {
        matches!(self.split, Split::Loop(shape) if shape.last_task_waits)
    }

    /// Describes a span for a message, as iterations or threads.
    pub fn describe(self, span: Span) -> String {
        let (unit, range) = match self.split {
            Split::Team => ("thread", span.first.into()..span.end.into()),
            Split::Loop(_) => ("iteration", span.chunked_iterations(self.tasks, self.trip, self.chunk)),
        };
        if range.end == range.start + 1 {
            format!("{unit} {}", range.start)
        } else {
            format!("{unit}s {} to {}", range.start, range.end - 1)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(light: bool, trip: u64, partial_bytes: u64, wanted: Option<u32>) -> u32 {
        Loop { light, fusable: false, last_task_waits: false, setup_bytes: 0 }.task_count(
            trip,
            partial_bytes,
            3,
            wanted,
        )
    }

    #[test]
    fn the_count_follows_the_trip_count_and_the_reductions_size() {
        assert_eq!(
            [0, 5, 1000, 5000, 30_000, 1 << 40].map(|trip| count(false, trip, 8, None)),
            [0, 5, 1000, 4096, 15_000, 16_384]
        );
        assert_eq!([5, 1000, 1 << 20].map(|trip| count(true, trip, 8, None)), [5, 16, 512]);
        assert_eq!([1 << 16, 1 << 20].map(|bytes| count(false, 1 << 20, bytes, None)), [128, 3]);
        assert_eq!([20_000, 1 << 30].map(|trip| count(true, trip, 1 << 19, None)), [3, 128]);
        assert_eq!([3, 100].map(|trip| count(true, trip, 8, Some(7))), [3, 7]);
    }
}
