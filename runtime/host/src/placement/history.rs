//! What a region's earlier entries have shown.

use std::sync::Mutex;
use std::time::Duration;

use omr_support::lock;
use omr_support::message::{Number, Reason};

use crate::placement::{Costs, Prices};
use crate::settings::{Residence, settings};

/// Less than this is mostly the stack and small objects, which come home in any case.
const LEAST_KEPT_BYTES: u64 = 1 << 20;
/// A region that is entered so often pays for a residence with less.
const MANY_ENTRIES: u32 = 32;
const LEAST_MOVING_SHARE: f64 = 0.02;

/// The entries of all regions that have brought their changes home, with their bytes and time. The first time step of a large program
/// has dozens, and enters no region twice.
static ALL_SENT: Mutex<(u32, u64, Duration)> = Mutex::new((0, 0, Duration::ZERO));

#[derive(Default)]
pub struct History {
    pub costs: Costs,
    failures: u32,
    /// Why the last attempt to run tasks failed, and how many more entries run as plain OpenMP before the next attempt.
    resting: Option<(Reason, u32)>,
    said: Vec<Number>,
    /// How many entries have run wholly on workers and brought their changes home.
    sent: u32,
    /// The most that one of them moved, and how long the last took.
    moved: (u64, Duration),
    /// How often it has failed as a step for a reason of its own. The first may have been set-up that needs the host.
    failed_steps: u32,
}

impl History {
    pub fn was_sent(&mut self, bytes: u64, time: Duration) {
        let all = &mut *lock(&ALL_SENT);
        *all = (all.0.saturating_add(1), all.1 + bytes, all.2 + time);
        (self.sent, self.moved) = (self.sent.saturating_add(1), (self.moved.0.max(bytes), time));
    }

    /// `has_libraries` says that its first entry must check the workers' libraries, which a step does not.
    pub fn may_step(&self, has_libraries: bool) -> bool {
        self.failed_steps < 2 && (self.sent > 0 || !has_libraries)
    }

    pub fn fail_as_step(&mut self, is_due_to_node: bool) {
        self.failed_steps += u32::from(!is_due_to_node);
    }

    /// What an entry moves and takes, if that is enough to begin a residence for. Otherwise it is better off with workers that steal freely,
    /// and whose loss costs only their own tasks.
    pub fn worth_keeping(&self) -> Option<(u64, Duration)> {
        let pays = |(bytes, time): (u64, Duration)| {
            bytes as f64 * Prices::of_engine().byte >= LEAST_MOVING_SHARE * time.as_secs_f64()
        };
        let is_repeated = self.sent >= 2 && self.moved.0 >= LEAST_KEPT_BYTES
            || self.sent >= MANY_ENTRIES && self.moved.0 >= LEAST_KEPT_BYTES / 4;
        let (entries, bytes, time) = *lock(&ALL_SENT);
        if settings().residence == Residence::Always {
            return (entries > 0).then_some(self.moved);
        }
        let in_all = (entries >= 4 && bytes >= 64 * LEAST_KEPT_BYTES)
            .then(|| (bytes / u64::from(entries), time / entries));
        is_repeated.then_some(self.moved).filter(|&moved| pays(moved)).or(in_all.filter(|&mean| pays(mean)))
    }

    /// A failure may depend on the data, so later entries try again, at intervals that double.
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
