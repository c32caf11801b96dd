//! Which tasks are still to run, which have reported, which are accepted, and which have failed how often.

use std::collections::{BTreeMap, BTreeSet};

use omr_format::protocol::Span;
use rustc_hash::FxHashMap;

/// A task that crashes this many times is given up on. A worker that vanishes under it counts half.
pub const MOST_CRASHES: u32 = 4;
const CRASH: u32 = 2;
/// A span that crashed is cut into so many, to close in on the task.
const PIECES: u32 = 8;

/// Cuts tasks into spans: large ones first, to save round trips, and single tasks last, to finish together.
#[derive(Debug, Clone, Copy)]
pub struct Spans {
    pub next: u32,
    pub end: u32,
}

impl Spans {
    pub fn cut(&mut self, slots: u32) -> Option<Span> {
        self.cut_by(|left| guided(left, slots))
    }

    /// `size` is given the number of tasks left.
    pub(crate) fn cut_by(&mut self, size: impl FnOnce(u32) -> u32) -> Option<Span> {
        let left = self.end.checked_sub(self.next).filter(|&left| left > 0)?;
        let first = self.next;
        self.next += size(left).clamp(1, left);
        Some(Span { first, end: self.next })
    }
}

pub fn guided(left: u32, slots: u32) -> u32 {
    left / slots.saturating_mul(4).max(1)
}

#[derive(Clone, Default)]
struct Record {
    strikes: u32,
    /// Of the last strike.
    node: String,
}

pub struct Ledger {
    pub tasks: u32,
    fresh: Spans,
    /// Cut, and held by no worker.
    waiting: BTreeSet<Span>,
    /// Runs after all others are accepted.
    last: Option<Span>,
    /// The first tasks and ends of the spans whose logs were passed on.
    reported: BTreeMap<u32, u32>,
    pub reported_tasks: u32,
    accepted: u32,
    failed: FxHashMap<Span, Record>,
    /// The earliest task that has ended the program.
    ending: Option<u32>,
}

impl Ledger {
    pub fn new(tasks: u32, last_task_waits: bool) -> Self {
        let last = (last_task_waits && tasks > 0).then(|| Span { first: tasks - 1, end: tasks });
        let fresh = Spans { next: 0, end: last.map_or(tasks, |last| last.first) };
        let (waiting, reported, failed) = Default::default();
        Self { tasks, fresh, waiting, last, reported, reported_tasks: 0, accepted: 0, failed, ending: None }
    }

    /// Adds a span to those that wait.
    pub fn cut(&mut self, size: impl FnOnce(u32) -> u32) -> Option<Span> {
        let is_turn_of_last = self.accepted + 1 == self.tasks;
        let span = self.fresh.cut_by(size).or_else(|| self.last.take_if(|_| is_turn_of_last))?;
        self.waiting.insert(span);
        Some(span)
    }

    /// Takes back the waiting spans at the end, to be cut anew.
    pub fn uncut(&mut self) {
        while let Some(&span) = self.waiting.last()
            && span.end == self.fresh.next
            && self.ending.is_none()
            && !self.reported.contains_key(&span.first)
            && !self.has_failed(span)
        {
            self.waiting.pop_last();
            self.fresh.next = span.first;
        }
    }

    pub fn waiting(&self) -> &BTreeSet<Span> {
        &self.waiting
    }

    pub fn take(&mut self, span: Span) {
        self.waiting.remove(&span);
    }

    /// Returns whether it is the first time. A span's log is the same each time that it runs.
    pub fn report(&mut self, span: Span) -> bool {
        let is_first = self.reported.insert(span.first, span.end).is_none();
        self.reported_tasks += if is_first { span.size() } else { 0 };
        is_first
    }

    pub fn accept(&mut self, span: Span) {
        self.accepted += span.size();
    }

    /// Once a task has ended the program, only the logs of earlier ones are of use.
    pub fn is_wanted(&self, span: Span) -> bool {
        self.ending.is_none_or(|ending| span.first < ending && !self.reported.contains_key(&span.first))
    }

    /// For a span that no worker holds. Once its log is out, its bounds must stay.
    pub fn put_back(&mut self, span: Span, in_pieces: bool) {
        if !self.is_wanted(span) {
        } else if in_pieces && !self.reported.contains_key(&span.first) {
            let (record, mut whole) = (self.failed.remove(&span), Spans { next: span.first, end: span.end });
            while let Some(piece) = whole.cut_by(|_| span.size().div_ceil(PIECES)) {
                self.failed.extend(record.clone().map(|record| (piece, record)));
                self.waiting.insert(piece);
            }
        } else {
            self.waiting.insert(span);
        }
    }

    /// Returns whether the span may be tried again.
    pub fn blame(&mut self, span: Span, node: &str, has_crashed: bool) -> bool {
        let record = self.failed.entry(span).or_default();
        *record = Record { strikes: record.strikes + if has_crashed { CRASH } else { 1 }, node: node.into() };
        record.strikes < MOST_CRASHES * CRASH
    }

    pub fn has_failed(&self, span: Span) -> bool {
        self.failed.contains_key(&span)
    }

    /// For a span that has failed so often that it must run alone, the node that it last failed on.
    pub fn suspect_on(&self, span: Span) -> Option<&str> {
        self.failed.get(&span).filter(|record| record.strikes >= 2 * CRASH).map(|record| record.node.as_str())
    }

    /// Returns whether no earlier task is known to end the program.
    pub fn end_at(&mut self, span: Span) -> bool {
        let is_earliest = self.ending.is_none_or(|ending| span.first < ending);
        if is_earliest {
            (self.ending, self.fresh.end, self.last) = (Some(span.first), 0, None);
            self.waiting = self.waiting.iter().copied().filter(|&span| self.is_wanted(span)).collect();
        }
        is_earliest
    }

    pub fn has_reported_all_before(&self, span: Span) -> bool {
        self.reported.range(..span.first).map(|(first, end)| end - first).sum::<u32>() == span.first
    }

    pub fn is_finished(&self) -> bool {
        self.accepted == self.tasks
    }
}
