//! How long tasks take in each part of a loop, as far as the entry has shown.
//!
//! When each slot has only a few tasks left to run, one long task that starts late sets the entry's time. Neighbouring iterations
//! tend to cost alike, so the parts that have been slow go first, and the quick ones are kept to fill the gaps at the end.

use std::time::Duration;

use omr_abi::span::Span;

const SECTIONS: u32 = u128::BITS;

#[derive(Clone, Copy, Default)]
struct Section {
    /// When its first span started, and that span's size.
    begun: Option<(Duration, u32)>,
    /// The summed running time and the number of its finished tasks.
    measured: (Duration, u32),
}

pub struct Profile {
    /// The tasks in a section.
    width: u32,
    sections: [Section; SECTIONS as usize],
    /// Has a bit for each section in which a task has finished.
    finished: u128,
}

impl Profile {
    /// For tasks that lie before `end`.
    pub fn new(end: u32) -> Self {
        Self { width: end.div_ceil(SECTIONS).max(1), sections: [Section::default(); _], finished: 0 }
    }

    fn section(&mut self, span: Span) -> &mut Section {
        &mut self.sections[(span.first / self.width) as usize]
    }

    pub fn start(&mut self, span: Span, now: Duration) {
        self.section(span).begun.get_or_insert((now, span.size()));
    }

    pub fn finish(&mut self, span: Span, took: Duration) {
        let (time, tasks) = &mut self.section(span).measured;
        (*time, *tasks) = (*time + took, *tasks + span.size());
        self.finished |= 1 << (span.first / self.width);
    }

    /// The time to expect of a task. Where none has finished yet, they are taken to be half-way, and the less so the farther
    /// they lie from any that has.
    pub fn pace_at(&self, task: u32, now: Duration) -> Option<Duration> {
        let known = &self.sections[..=(task / self.width) as usize];
        // A section in which nothing has started is taken to be like the one before.
        let index = known.iter().rposition(|section| section.begun.is_some())? as u32;
        let Section { begun, measured: (time, tasks) } = self.sections[index as usize];
        let distance = (self.finished >> index)
            .trailing_zeros()
            .min((self.finished << (SECTIONS - 1 - index)).leading_zeros());
        let guess =
            |(since, tasks): (Duration, u32)| 2 * (now - since) * (SECTIONS + distance) / SECTIONS / tasks;
        time.checked_div(tasks).or_else(|| begun.map(guess))
    }

    /// The part of these runs whose tasks take longest, and their pace.
    pub fn slowest(&self, runs: &[Span], now: Duration) -> Option<(Span, Duration)> {
        let parts = runs.iter().flat_map(|run| {
            (run.first / self.width..=(run.end - 1) / self.width).map(|section| Span {
                first: run.first.max(section * self.width),
                end: run.end.min((section + 1) * self.width),
            })
        });
        parts.filter_map(|part| Some((part, self.pace_at(part.first, now)?))).max_by_key(|&(_, pace)| pace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_that_is_still_running_can_show_the_slowest_part() {
        let (mut profile, seconds) = (Profile::new(10 * SECTIONS), Duration::from_secs);
        let span = |first, end| Span { first, end };
        let fresh = [span(1, 10), span(21, 30)];
        assert_eq!(profile.slowest(&fresh, seconds(0)), None);
        [span(0, 1), span(20, 21)].into_iter().for_each(|span| profile.start(span, seconds(0)));
        profile.finish(span(0, 1), seconds(3));
        assert!(
            profile
                .slowest(&fresh, seconds(3))
                .is_some_and(|(part, pace)| part == span(21, 30) && pace > seconds(6))
        );
        profile.finish(span(20, 21), seconds(2));
        assert_eq!(profile.slowest(&fresh, seconds(3)), Some((span(1, 10), seconds(3))));
    }
}
