//! Gives a slow node a smaller share of each loop, once the time that the others wait would have paid for moving the data.

use std::time::Duration;

use omr_protocol::hub::WorkerId;
use rustc_hash::FxHashMap;

/// A shorter time shows more of a machine's noise than of its speed.
const LEAST_OBSERVED: Duration = Duration::from_secs(2);
/// The slowest worker may take this much longer than the mean.
const TOLERATED: f64 = 1.15;

#[derive(Default)]
pub struct Balance {
    /// The size of a slot's share on each worker, where that is not one.
    pub weights: FxHashMap<WorkerId, f64>,
    /// How long each worker's slots have computed on average, since the weights were last looked at.
    busy: FxHashMap<WorkerId, Duration>,
}

impl Balance {
    /// `moving` is what it would take to move all the data.
    pub fn add(&mut self, busy: FxHashMap<WorkerId, Duration>, moving: Duration) {
        busy.into_iter().for_each(|(worker, time)| *self.busy.entry(worker).or_default() += time);
        let longest = self.busy.values().max().copied().unwrap_or_default();
        if longest < LEAST_OBSERVED.max(2 * moving) {
            return;
        }
        let mean = self.busy.values().sum::<Duration>() / self.busy.len() as u32;
        for (worker, time) in self.busy.drain().filter(|_| longest > mean.mul_f64(TOLERATED)) {
            // The bounds keep a worker that was given only trivial tasks from taking all.
            let weight = self.weights.entry(worker).or_insert(1.0);
            *weight = (*weight * mean.div_duration_f64(time).clamp(0.5, 1.5)).clamp(0.05, 20.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lasting_difference_moves_the_shares() {
        let step = |slow: u64| {
            FxHashMap::from_iter([(1, Duration::from_millis(100)), (2, Duration::from_millis(slow))])
        };
        let mut balance = Balance::default();
        (0..100).for_each(|index| balance.add(step(if index % 20 == 0 { 300 } else { 100 }), Duration::ZERO));
        assert!(balance.weights.is_empty());
        balance.busy.clear();
        (0..10).for_each(|_| balance.add(step(200), Duration::ZERO));
        assert_eq!((balance.weights[&1], balance.weights[&2]), (1.5, 0.75));
    }
}
