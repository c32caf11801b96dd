//! Places all the regions of a time loop together. Judged alone, none of them would leave the host: each would pay for moving the
//! data, and a tiny one that stayed would pull it back.
//!
//! The loop has an account of seconds. Time on the host earns [`TOLERANCE`] of itself, and a trial begins once that would pay for
//! moving the data out and back. Each step then adds what it has gained against the host's threads, or takes away what it has lost.
//!
//! **Invariant.** The data comes home when the account is empty, so trials lose no more than the host's time has earned.

use super::{Prices, TOLERANCE};

/// A trial sends the data, shifts some between the nodes, and fetches it.
const MOVES_PER_TRIAL: f64 = 3.0;
/// What a step costs however little it computes, as a share of what an entry that comes home does.
const STEP_SHARE: f64 = 0.2;
/// A smaller gain, as a share of the host's time, is not worth a trial.
const LEAST_GAIN: f64 = 0.15;
/// The host's time between two looks at the program's size and the engine.
const LOOK_SECONDS: f64 = 0.05;

pub struct TimeLoop {
    /// On the host, since the last trial.
    seconds: f64,
    entries: u64,
    next_look: f64,
    /// Each trial that has failed doubles what the next must have earned.
    failures: i32,
    /// What the current residence may yet lose, and the most that this grows to.
    account: (f64, f64),
}

impl TimeLoop {
    pub const fn new() -> Self {
        Self { seconds: 0.0, entries: 0, next_look: 0.0, failures: 0, account: (0.0, 0.0) }
    }

    /// For a region that could be a step, and has been entered before.
    pub fn ran_on_host(&mut self, seconds: f64) {
        (self.seconds, self.entries) = (self.seconds + seconds, self.entries + 1);
    }

    /// `bytes` gives the size of the data. `speed` starts the engine, and once that is ready gives its speed divided by the host's.
    pub fn wants_trial(
        &mut self,
        prices: Prices,
        bytes: impl FnOnce() -> u64,
        speed: impl FnOnce() -> Option<f64>,
    ) -> bool {
        if self.seconds < self.next_look.max(prices.start).max(LOOK_SECONDS) {
            return false;
        }
        self.next_look = self.seconds + LOOK_SECONDS;
        let waiting = STEP_SHARE * prices.fixed_seconds * self.entries as f64 / self.seconds;
        let cost = MOVES_PER_TRIAL * bytes() as f64 * prices.byte * 2f64.powi(self.failures);
        let is_wanted = TOLERANCE * self.seconds >= cost
            && waiting < 1.0 - LEAST_GAIN
            && speed().is_some_and(|speed| 1.0 / speed + waiting < 1.0 - LEAST_GAIN);
        if is_wanted {
            self.open_account(TOLERANCE * self.seconds);
        }
        is_wanted
    }

    /// Also for a residence that one region has begun by itself.
    pub fn open_account(&mut self, seconds: f64) {
        let seconds = seconds.max(TOLERANCE * self.seconds);
        *self = Self { failures: self.failures, account: (seconds, 4.0 * seconds), ..Self::new() };
    }

    /// `seconds` includes the waits for data since the step before. Returns whether the data should stay.
    pub fn stepped(&mut self, seconds: f64, host_seconds: f64) -> bool {
        let (left, most) = &mut self.account;
        // The bound keeps a long gain from hiding a loop that has begun to lose.
        *left = (*left + host_seconds * (1.0 + TOLERANCE) - seconds).min(most.max(10.0 * host_seconds));
        self.failures += i32::from(*left < 0.0);
        *left >= 0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRICES: Prices = Prices { start: 1.5, fixed_seconds: 0.01, byte: 1e-8 };

    /// The time of a loop whose steps each have one long region and three tiny ones, as a share of the host's.
    fn share_of_host_time(real_speed: f64) -> f64 {
        let (mut time_loop, mut is_away, mut total, mut alone) = (TimeLoop::new(), false, 0.0, 0.0);
        for host_seconds in [0.1, 1e-5, 1e-5, 1e-5].into_iter().cycle().take(40_000) {
            let begins = !is_away && time_loop.wants_trial(PRICES, || 100_000_000, || Some(8.0));
            let seconds = if begins || is_away {
                let seconds = host_seconds / real_speed + 0.001 + f64::from(u8::from(begins));
                is_away = time_loop.stepped(seconds, host_seconds);
                seconds + f64::from(u8::from(!is_away))
            } else {
                time_loop.ran_on_host(host_seconds);
                host_seconds
            };
            (total, alone) = (total + seconds, alone + host_seconds);
        }
        total / alone
    }

    #[test]
    fn tiny_regions_go_along_and_a_slow_cluster_costs_little() {
        let (fast, slow) = (share_of_host_time(8.0), share_of_host_time(0.5));
        assert!(fast < 0.25 && slow < 1.05, "{fast} {slow}");
    }
}
