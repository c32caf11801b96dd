//! The cost model that says whether work is worth sending to the engine. `invocation/automatic.rs` acts on its answers.
//!
//! A *trip* is one run on the engine, there and back; it is not a loop's trip count. It is modelled as a fixed cost, a
//! cost for each byte moved, and the host's time divided by the engine's relative speed. [`Prices`] has the assumed
//! costs, and [`Costs`] what a region's entries have measured. A measurement replaces the model where it applies. A
//! *trial* is one of a region's first trips, which may be made at an expected loss in order to get a measurement.
//!
//! **Invariant.** Work is sent only if it is expected to take no longer than on the host, plus [`TOLERANCE`]. A trial
//! may also lose that same fraction of the time that the region has spent on the host since its last trip.
//!
//! [`history`] keeps a region's `Costs` between entries, along with its failures. [`time_loop`] decides for many regions together.

pub mod history;
pub mod time_loop;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::settings::{EngineName, settings};

/// The fraction of the host's time that may be lost by sending.
const TOLERANCE: f64 = 0.04;
/// The first trip fills the workers' caches, so only the second shows what the engine can do.
const TRIALS: u32 = 2;
/// A trip that moves fewer bytes says too little about the link's bandwidth to measure it.
const TELLING_BYTES: u64 = 16 << 20;
/// A busy machine can hold up any one entry for so long.
const LONGEST_HICCUP_SECONDS: f64 = 0.25;

/// The link's bandwidth, as last measured by any region. Zero until then.
static BYTES_PER_SECOND: AtomicU64 = AtomicU64::new(0);

/// What an engine is taken to cost, in seconds.
#[derive(Clone, Copy)]
pub struct Prices {
    /// How much work on the host justifies starting the engine, which takes time and some of the host's CPU.
    start: f64,
    /// What a trip costs however little it moves and computes.
    fixed_seconds: f64,
    byte: f64,
}

impl Prices {
    pub fn of_engine() -> Self {
        let (start, fixed_seconds, byte) = match settings().engine {
            _ if settings().staging.is_some() => (0.0, 20.0, 2e-8),
            EngineName::Spark => (15.0, 0.1, 1e-8),
            EngineName::Slurm | EngineName::Mpi | EngineName::Ssh => (1.5, 0.01, 1e-8),
            _ => (0.8, 0.001, 1e-9),
        };
        let measured = BYTES_PER_SECOND.load(Relaxed);
        Self { start, fixed_seconds, byte: if measured > 0 { 1.0 / measured as f64 } else { byte } }
    }

    /// Whether no cluster could repay the trip.
    pub fn is_short(self, host_seconds: f64) -> bool {
        host_seconds < 2.0 * self.fixed_seconds
    }
}

/// Units are iterations, or one where there is no trip count.
#[derive(Clone, Copy)]
pub struct Timing {
    pub seconds: f64,
    pub units: u64,
}

impl Timing {
    pub fn scaled_to(self, units: u64) -> f64 {
        self.seconds * units as f64 / self.units.max(1) as f64
    }
}

/// What is left of an entry.
#[derive(Clone, Copy)]
pub struct Work {
    pub units: u64,
    pub host_seconds: f64,
    /// The bytes that would have to travel: the memory that the work may touch, and its logs.
    pub bytes: u64,
}

#[derive(Default, Clone, Copy)]
pub struct Costs {
    pub on_host: Option<Timing>,
    /// The last trip, and the engine's relative speed at that time, as estimated from its slots.
    pub on_engine: Option<(Timing, f64)>,
    /// The bytes that workers would have to return in logs, for each unit of work.
    pub logged_per_unit: f64,
    trips: u32,
    /// The time spent on the host since the last trip.
    seconds_spent: f64,
    /// The time spent on the engine since the host was last timed.
    seconds_away: f64,
    /// The latest timing on the host. If it looked like a hiccup, `on_host` has the timing before it instead.
    last_on_host: Option<Timing>,
    stays_on_host: bool,
}

impl Costs {
    pub fn ran_on_host(&mut self, timing: Timing) {
        let is_hiccup = |before: &Timing| {
            timing.seconds < LONGEST_HICCUP_SECONDS && before.scaled_to(timing.units) < timing.seconds
        };
        self.on_host = self.last_on_host.replace(timing).filter(is_hiccup).or(Some(timing));
        (self.seconds_spent, self.seconds_away) = (self.seconds_spent + timing.seconds, 0.0);
    }

    pub fn ran_on_engine(&mut self, timing: Timing, speed: f64, bytes: u64) {
        (self.on_engine, self.trips, self.seconds_spent) = (Some((timing, speed)), self.trips + 1, 0.0);
        self.seconds_away += timing.seconds;
        if let Some(on_host) = self.on_host.filter(|_| bytes >= TELLING_BYTES) {
            let moving =
                (timing.seconds - on_host.scaled_to(timing.units) / speed).max(timing.seconds / 10.0);
            BYTES_PER_SECOND.store((bytes as f64 / moving) as u64, Relaxed);
        }
    }

    pub fn give_up_engine(&mut self) {
        self.stays_on_host = true;
    }

    /// Whether to run on the host in order to time it again. That is allowed once it would cost only a small fraction
    /// of the time spent on the engine.
    pub fn is_host_due(&self, host_seconds: f64) -> bool {
        TOLERANCE * self.seconds_away > host_seconds
    }

    /// How many seconds a trial may lose. This grows with the time spent on the host, so trials stay a small part of
    /// the whole.
    fn credit(&self) -> f64 {
        if self.trips < TRIALS { TOLERANCE * self.seconds_spent } else { 0.0 }
    }

    /// Whether a large enough cluster would repay its start and the trip.
    pub fn wants_engine(&self, work: Work, prices: Prices) -> bool {
        let moving = prices.fixed_seconds + work.bytes as f64 * prices.byte;
        !self.stays_on_host
            && !prices.is_short(work.host_seconds)
            && (self.trips > 0
                || self.seconds_spent + work.host_seconds >= prices.start
                    && moving <= work.host_seconds + self.credit())
    }

    /// Whether to send the work to an engine that is ready. `speed` is the engine's estimated speed divided by the
    /// host's.
    pub fn sends(&self, work: Work, prices: Prices, speed: f64) -> bool {
        // Much of a trip's cost is fixed, so a measurement says little of a far larger entry or cluster.
        let measured =
            self.on_engine.filter(|&(timing, then)| work.units / 4 <= timing.units && speed < 1.5 * then);
        let modelled = prices.fixed_seconds + work.bytes as f64 * prices.byte + work.host_seconds / speed;
        let seconds =
            measured.map_or(modelled, |(timing, _)| timing.scaled_to(work.units).max(prices.fixed_seconds));
        seconds <= work.host_seconds * (1.0 + TOLERANCE) + self.credit()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRICES: Prices = Prices { start: 1.5, fixed_seconds: 0.01, byte: 1e-8 };

    fn work(host_seconds: f64, megabytes: u64) -> Work {
        Work { units: 1000, host_seconds, bytes: megabytes * 1_000_000 }
    }

    #[test]
    fn only_long_work_on_little_data_starts_an_engine() {
        let wants = |work| Costs::default().wants_engine(work, PRICES);
        assert_eq!(
            [work(0.001, 0), work(1.0, 0), work(2.0, 0), work(2.0, 300)].map(wants),
            [false, false, true, false]
        );
    }

    #[test]
    fn data_needs_a_faster_cluster() {
        assert_eq!(
            [1.0, 8.0].map(|speed| Costs::default().sends(work(2.0, 100), PRICES, speed)),
            [false, true]
        );
    }

    /// Returns the total time, and the number of trips.
    fn enter_often(cold_seconds: f64, warm_seconds: f64) -> (f64, u32) {
        let (mut costs, work, mut total) = (Costs::default(), work(0.1, 100), 0.0);
        for _ in 0..5000 {
            let timing = |seconds| Timing { seconds, units: work.units };
            if costs.wants_engine(work, PRICES) && costs.sends(work, PRICES, 8.0) {
                let seconds = if costs.trips == 0 { cold_seconds } else { warm_seconds };
                costs.ran_on_engine(timing(seconds), 8.0, 0);
                total += seconds;
            } else {
                costs.ran_on_host(timing(work.host_seconds));
                total += work.host_seconds;
            }
        }
        (total, costs.trips)
    }

    #[test]
    fn one_slow_entry_is_not_believed_but_two_are() {
        let mut costs = Costs::default();
        let mut believed = |seconds| {
            costs.ran_on_host(Timing { seconds, units: 1 });
            costs.on_host.unwrap().seconds
        };
        assert_eq!(
            [1e-6, 0.05, 1e-6, 0.05, 0.05, 9.0].map(&mut believed),
            [1e-6, 1e-6, 1e-6, 1e-6, 0.05, 9.0]
        );
    }

    #[test]
    fn the_host_is_timed_again_once_that_costs_little() {
        let (mut costs, timing) = (Costs::default(), Timing { seconds: 1.0, units: 1 });
        let trips = (1..100).find(|_| {
            costs.ran_on_engine(timing, 1.0, 0);
            costs.is_host_due(1.9)
        });
        costs.ran_on_host(timing);
        assert_eq!((trips, costs.is_host_due(1.9)), (Some(48), false));
    }

    #[test]
    fn trials_find_out_whether_caches_help_and_cost_little_if_not() {
        let ((helped, _), (unhelped, trips)) = (enter_often(1.0, 0.02), enter_often(1.0, 1.0));
        assert!(helped < 150.0 && unhelped < 505.0 && trips == TRIALS, "{helped} {unhelped} {trips}");
    }
}
