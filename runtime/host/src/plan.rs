//! How many tasks an entry has, and where it runs.

use omr_format::bundle::Loop;
use omr_format::message::{Number, Reason};
use omr_task::Probe;

// These decide the order of floating-point reductions, so changing one changes users' results.
const MOST_TASKS: u64 = 16_384;
const MOST_UNFUSABLE_TASKS: u64 = 4_096;
const FEWEST_TASKS: u64 = 16;
const LIGHT_ITERATIONS_PER_TASK: u64 = 2_048;
/// What all the tasks of an entry may spend on initialising and folding private data.
const PRIVATE_BYTES: u64 = 64 << 20;

/// An entry that is shorter than this on the host can never repay a trip.
const SHORTEST_TRIP_SECONDS: f64 = 1e-3;
const LIGHT_ITERATION_SECONDS: f64 = 5e-9;

/// Depends on the loop and `OMR_TASKS` alone, so that results are the same everywhere.
pub fn task_count(shape: Loop, probe: Probe, wanted: Option<u32>) -> u32 {
    let most = if shape.fusable { MOST_TASKS } else { MOST_UNFUSABLE_TASKS };
    let by_work = if shape.light { probe.trip / LIGHT_ITERATIONS_PER_TASK } else { probe.trip };
    let by_memory = PRIVATE_BYTES / (probe.partial_bytes + shape.setup_bytes).max(1);
    wanted.map_or(by_work.min(by_memory).clamp(FEWEST_TASKS, most), u64::from).min(probe.trip) as u32
}

/// What a region's earlier entries have shown.
#[derive(Default)]
pub struct History {
    /// Of one core, per iteration; or per entry where there is no trip count.
    pub unit_seconds: Option<f64>,
    failures: u32,
    /// Why the last attempt failed, and how many more entries skip theirs.
    resting: Option<(Reason, u32)>,
    said: Vec<Number>,
}

impl History {
    pub fn is_too_short(&self, units: u64, light: bool, threads: u32) -> bool {
        let unit_seconds = self.unit_seconds.or(light.then_some(LIGHT_ITERATION_SECONDS));
        unit_seconds
            .is_some_and(|seconds| seconds * units as f64 / f64::from(threads) < SHORTEST_TRIP_SECONDS)
    }

    /// A failure may depend on the data, so attempts go on, ever more rarely.
    pub fn fail(&mut self, reason: &Reason) {
        self.resting = Some((reason.clone(), (1 << self.failures.min(20)) - 1));
        self.failures += 1;
    }

    pub fn skip(&mut self) -> Option<Reason> {
        let (reason, entries) = self.resting.as_mut()?;
        *entries = entries.checked_sub(1)?;
        Some(reason.clone())
    }

    pub fn is_news(&mut self, number: Number) -> bool {
        let is_news = !self.said.contains(&number);
        self.said.extend(is_news.then_some(number));
        is_news
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(light: bool, trip: u64, partial_bytes: u64, wanted: Option<u32>) -> u32 {
        let shape = Loop { light, fusable: false, last_task_waits: false, setup_bytes: 0 };
        task_count(shape, Probe { trip, partial_bytes }, wanted)
    }

    #[test]
    fn the_count_follows_the_trip_count_and_the_reductions_size() {
        assert_eq!([0, 5, 1000, 1 << 40].map(|trip| count(false, trip, 8, None)), [0, 5, 1000, 4096]);
        assert_eq!([5, 1000, 1 << 20].map(|trip| count(true, trip, 8, None)), [5, 16, 512]);
        assert_eq!([1 << 20, 1 << 30].map(|bytes| count(false, 1 << 20, bytes, None)), [64, 16]);
        assert_eq!([3, 100].map(|trip| count(true, trip, 8, Some(7))), [3, 7]);
    }

    #[test]
    fn attempts_grow_rarer() {
        let mut history = History::default();
        let attempts: Vec<u32> = (0..20)
            .filter(|_| {
                history.skip().is_none() && {
                    history.fail(&Number::CONFLICT.because(""));
                    true
                }
            })
            .collect();
        assert_eq!(attempts, [0, 1, 3, 7, 15]);
    }
}
