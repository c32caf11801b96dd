//! Beginning and ending a residence each cost about as much as an entry whose changes come home. So after one that did not last,
//! ever more entries go by before the next.

use super::keeper::{Cause, Interlude};

/// A residence of fewer steps has not paid.
const LASTING_STEPS: u64 = 8;
const FIRST_WAIT: u32 = 2;
/// The user hears of an obstacle once the entries that had to do without have moved this much.
const NOTABLE_BYTES: u64 = 256 << 20;

pub struct Patience {
    /// Of the current residence.
    steps: u64,
    /// How many residences in a row did not last, or could not begin.
    failures: u32,
    entries_to_wait: u32,
    bytes_meanwhile: u64,
    discards: u32,
    has_said: bool,
}

impl Patience {
    pub const fn new() -> Self {
        Self { steps: 0, failures: 0, entries_to_wait: 0, bytes_meanwhile: 0, discards: 0, has_said: false }
    }

    /// Counts an entry that wants a residence, and that will move about so many bytes without one.
    pub fn is_over(&mut self, bytes: u64) -> bool {
        self.bytes_meanwhile += if self.failures > 0 { bytes } else { 0 };
        let is_over = self.entries_to_wait == 0;
        self.entries_to_wait = self.entries_to_wait.saturating_sub(1);
        is_over
    }

    pub fn wait_longer(&mut self) {
        (self.entries_to_wait, self.failures) = (FIRST_WAIT << self.failures.min(20), self.failures + 1);
    }

    pub fn count_step(&mut self) {
        self.steps += 1;
    }

    pub fn is_news(&mut self) -> bool {
        self.bytes_meanwhile >= NOTABLE_BYTES && !std::mem::replace(&mut self.has_said, true)
    }

    /// Returns how often the program has unmapped blocks that were away, and why a residence did not last, with the remedy.
    pub fn learn(&mut self, interlude: &Interlude) -> (u32, Option<String>) {
        self.discards += interlude.discards;
        let Some(cause) = interlude.ended else { return (self.discards, None) };
        if std::mem::take(&mut self.steps) >= LASTING_STEPS {
            (self.failures, self.bytes_meanwhile) = (0, 0);
            return (self.discards, None);
        }
        self.wait_longer();
        let why = match cause {
            Cause::Call(number) => format!("the program keeps making system call {number}, which may touch any memory; make it less often"),
            Cause::Fork => "the program keeps starting processes; do that less often".into(),
            Cause::Entry => "a region of the time loop reads a clock, a file or a `volatile`, or keeps what it allocates; move that out of it".into(),
            Cause::Scattered => "tasks use much memory on a stack or in a mapped file, or very many small pieces; allocate the arrays whole, with `malloc`".into(),
            Cause::Failure | Cause::Choice => return (self.discards, None),
        };
        (self.discards, Some(why))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attempts_grow_rarer_until_one_lasts() {
        let (mut patience, ended) =
            (Patience::new(), Interlude { ended: Some(Cause::Fork), ..Interlude::default() });
        let attempts =
            Vec::from_iter((0..40).filter(|_| patience.is_over(1) && patience.learn(&ended).1.is_some()));
        assert_eq!(attempts, [0, 3, 8, 17, 34]);
        while !patience.is_over(1) {}
        (0..LASTING_STEPS).for_each(|_| patience.count_step());
        assert!(patience.learn(&ended).1.is_none() && patience.is_over(1));
    }
}
