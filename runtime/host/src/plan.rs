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
/// An entry that takes less than this on the engine is tried on the host too.
const LONGEST_TRIAL_SECONDS: f64 = 1.0;
/// The host must be clearly faster, so that noise does not take long entries from the engine.
const CLEARLY_FASTER: f64 = 0.8;
const LIGHT_ITERATION_SECONDS: f64 = 5e-9;

/// Depends on the loop and `OMR_TASKS` alone, so that results are the same everywhere.
pub fn task_count(shape: Loop, probe: Probe, wanted: Option<u32>) -> u32 {
    let most = if shape.fusable { MOST_TASKS } else { MOST_UNFUSABLE_TASKS };
    let by_work = if shape.light { probe.trip / LIGHT_ITERATIONS_PER_TASK } else { probe.trip };
    let by_memory = PRIVATE_BYTES / (probe.partial_bytes + shape.setup_bytes).max(1);
    wanted.map_or(by_work.min(by_memory).clamp(FEWEST_TASKS, most), u64::from).min(probe.trip) as u32
}

/// A whole entry. Its units are its iterations, or one where there is no trip count.
#[derive(Clone, Copy)]
pub struct Timing {
    pub seconds: f64,
    pub units: u64,
}

impl Timing {
    fn scaled_to(self, units: u64) -> f64 {
        self.seconds * units as f64 / self.units as f64
    }
}

/// What a region's earlier entries have shown.
#[derive(Default)]
pub struct History {
    pub on_host: Option<Timing>,
    pub on_engine: Option<Timing>,
    failures: u32,
    /// Why the last attempt failed, and how many more entries skip theirs.
    resting: Option<(Reason, u32)>,
    said: Vec<Number>,
}

impl History {
    /// Whether an entry is unlikely to repay the trip.
    pub fn prefers_host(&self, units: u64, light: bool, threads: u32) -> bool {
        let on_host = self.on_host.map(|timing| timing.scaled_to(units));
        let guess = light.then(|| LIGHT_ITERATION_SECONDS * units as f64 / f64::from(threads));
        // Much of a trip's cost is fixed, so a measurement says little of a far larger entry.
        let on_engine = self
            .on_engine
            .filter(|timing| units / 4 <= timing.units)
            .map(|timing| timing.seconds.max(timing.scaled_to(units)));
        on_host.or(guess).is_some_and(|seconds| seconds < SHORTEST_TRIP_SECONDS)
            || on_engine.is_some_and(|engine| {
                on_host.map_or(engine < LONGEST_TRIAL_SECONDS, |host| host < CLEARLY_FASTER * engine)
            })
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
    fn an_entry_goes_where_it_was_faster() {
        let prefers_host = |host: Option<f64>, engine: Option<f64>, units| {
            let timing = |seconds| Timing { seconds, units: 1000 };
            History { on_host: host.map(timing), on_engine: engine.map(timing), ..History::default() }
                .prefers_host(units, false, 2)
        };
        assert!(!prefers_host(None, None, 1000) && !prefers_host(None, Some(5.0), 1000));
        assert!(prefers_host(None, Some(0.3), 1000) && prefers_host(Some(0.01), Some(0.3), 1000));
        assert!(!prefers_host(Some(0.29), Some(0.3), 1000) && !prefers_host(Some(0.01), Some(0.3), 100_000));
        assert!(History::default().prefers_host(1000, true, 2));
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
