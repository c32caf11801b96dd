//! Splits an entry's time into phases that add up to it.

use crate::timeline::Activity;
use crate::{Line, TimedSpan};

/// In seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Phases {
    pub start_up: f64,
    pub transfer: f64,
    pub compute: f64,
    pub merge: f64,
    pub idle: f64,
    /// The part of `idle` that went to tasks whose results did not count.
    pub lost: f64,
}

impl Phases {
    pub fn of(entry: &Line) -> Self {
        let first = entry.spans.first().map_or(0.0, |span| span.from);
        let last = entry.spans.iter().map(|span| span.to).fold(first, f64::max);
        let (window, rest) = (last - first, entry.seconds - last);
        // A worker that returns its changes holds up all its slots.
        let width = |span: &TimedSpan| match span.activity {
            Activity::Return => entry.machines[span.machine].slots.max(1).into(),
            _ => 1.0,
        };
        let (mut transfer, mut compute, mut lost) = (0.0, 0.0, 0.0);
        for span in &entry.spans {
            let taken = (span.to - span.from) * width(span);
            if span.lost {
                lost += taken;
            } else {
                (transfer, compute) = (transfer + taken - span.compute, compute + span.compute);
            }
        }
        let slots = f64::from(entry.slots.max(1)).max((transfer + compute + lost) / window);
        let (transfer, compute, lost) = (transfer / slots, compute / slots, lost / slots);
        let idle = (window - transfer - compute).max(0.0);
        // Plain OpenMP leaves no spans.
        let (plain, merge) =
            if entry.engine == "off" || entry.spans.is_empty() { (rest, 0.0) } else { (0.0, rest) };
        Self { start_up: first, transfer, compute: compute + plain, merge, idle, lost }
    }

    pub fn add(&mut self, other: Self) {
        self.start_up += other.start_up;
        self.transfer += other.transfer;
        self.compute += other.compute;
        self.merge += other.merge;
        self.idle += other.idle;
        self.lost += other.lost;
    }

    pub fn named(&self) -> [(&'static str, f64); 5] {
        let Self { start_up, transfer, compute, merge, idle, .. } = *self;
        [
            ("start-up", start_up),
            ("transfer", transfer),
            ("compute", compute),
            ("merge", merge),
            ("idle", idle),
        ]
    }

    pub fn total(&self) -> f64 {
        self.named().iter().map(|(_, seconds)| seconds).sum()
    }

    pub fn share(&self, seconds: f64) -> f64 {
        seconds / self.total().max(f64::MIN_POSITIVE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::Machine;

    fn entry(engine: &str) -> Line {
        let span = |activity, from, to, compute, lost| TimedSpan {
            activity,
            from,
            to,
            compute,
            lost,
            ..TimedSpan::default()
        };
        let spans = vec![
            span(Activity::Run, 1.0, 7.0, 4.0, false),
            span(Activity::Run, 1.0, 2.0, 1.0, true),
            span(Activity::Retry, 3.0, 5.0, 2.0, false),
            span(Activity::Return, 7.0, 8.0, 0.0, false),
        ];
        let machines = vec![Machine { slots: 2, ..Machine::default() }];
        Line { engine: engine.into(), seconds: 10.0, slots: 2, machines, spans, ..Line::default() }
    }

    #[test]
    fn the_slots_time_is_shared_out() {
        let wanted = Phases { start_up: 1.0, transfer: 2.0, compute: 3.0, merge: 2.0, idle: 2.0, lost: 0.5 };
        assert_eq!(Phases::of(&entry("mpi")), wanted);
        assert_eq!(Phases::of(&entry("off")), Phases { compute: 5.0, merge: 0.0, ..wanted });
    }

    #[test]
    fn phases_add_up_whatever_is_missing() {
        assert_eq!(Phases::of(&Line { slots: 0, ..entry("mpi") }).total(), 10.0);
        assert_eq!(Phases::of(&Line { spans: Vec::new(), ..entry("mpi") }).total(), 10.0);
    }
}
