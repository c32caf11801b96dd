//! What a region's earlier entries have shown.

use omr_support::message::{Number, Reason};

use crate::placement::Costs;

#[derive(Default)]
pub struct History {
    pub costs: Costs,
    failures: u32,
    /// Why the last attempt to run tasks failed, and how many more entries run as plain OpenMP before the next attempt.
    resting: Option<(Reason, u32)>,
    said: Vec<Number>,
}

impl History {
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
