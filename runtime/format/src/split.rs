//! How many tasks a loop has. That decides the order of floating-point reductions, so a change here changes users' results.

use crate::bundle::Loop;

const MOST_TASKS: u64 = 16_384;
/// Each such task costs a partial result. Beyond this count, they get at least two iterations.
const MANY_UNFUSABLE_TASKS: u64 = 4_096;
const FEWEST_TASKS: u64 = 16;
const LIGHT_ITERATIONS_PER_TASK: u64 = 2_048;
/// What all the tasks of an entry may spend on initialising and folding private data.
const PRIVATE_BYTES: u64 = 64 << 20;

impl Loop {
    /// Depends on the loop and `OMR_TASKS` alone, so that results are the same everywhere.
    pub fn task_count(self, trip: u64, partial_bytes: u64, wanted: Option<u32>) -> u32 {
        let by_work = if self.light { trip / LIGHT_ITERATIONS_PER_TASK } else { trip };
        let most =
            if self.fusable { MOST_TASKS } else { (by_work / 2).clamp(MANY_UNFUSABLE_TASKS, MOST_TASKS) };
        let by_memory = PRIVATE_BYTES / (partial_bytes + self.setup_bytes).max(1);
        wanted.map_or(by_work.min(by_memory).clamp(FEWEST_TASKS, most), u64::from).min(trip) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(light: bool, trip: u64, partial_bytes: u64, wanted: Option<u32>) -> u32 {
        Loop { light, fusable: false, last_task_waits: false, setup_bytes: 0 }.task_count(
            trip,
            partial_bytes,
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
        assert_eq!([1 << 20, 1 << 30].map(|bytes| count(false, 1 << 20, bytes, None)), [64, 16]);
        assert_eq!([3, 100].map(|trip| count(true, trip, 8, Some(7))), [3, 7]);
    }
}
