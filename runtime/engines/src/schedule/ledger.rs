//! Which tasks are still to run, which have reported, which are accepted, and which have failed how often.
//!
//! The ledger knows tasks and no workers. A task is *fresh* until it is cut into a span, which then *waits* until a
//! worker takes it. The span comes back to wait again if its last holder is lost.
//!
//! **Invariant.** Until a task ends the program, each is in one of four places: fresh, waiting, held on the board, or
//! accepted. One that goes home counts as accepted. A span keeps its bounds once its log has been passed on, so a second log for the same tasks is recognised.

use std::collections::{BTreeMap, BTreeSet};

use omr_abi::span::Span;
use rustc_hash::FxHashMap;

/// The entry fails when a task has crashed this many times. The loss of its worker without a crash counts half.
pub const MOST_CRASHES: u32 = 4;
/// The strikes that a crash costs a span. The loss of its worker without a crash costs one.
const CRASH: u32 = 2;
/// A span that crashed is cut into this many pieces, to close in on the faulty task.
const PIECES: u32 = 8;

/// Cuts tasks into spans.
#[derive(Debug, Clone, Copy)]
pub struct Spans {
    pub next: u32,
    pub end: u32,
}

impl Spans {
    /// Cuts the next span. `size` is given the number of tasks left, and chooses the span's size.
    pub fn cut_by(&mut self, size: impl FnOnce(u32) -> u32) -> Option<Span> {
        let left = self.end.checked_sub(self.next).filter(|&left| left > 0)?;
        let first = self.next;
        self.next += size(left).clamp(1, left);
        Some(Span { first, end: self.next })
    }
}

/// Large spans first, to save round trips, and single tasks last, to finish together.
pub fn guided(left: u32, slots: u32) -> u32 {
    left / slots.saturating_mul(4).max(1)
}

#[derive(Clone, Default)]
struct Failures {
    strikes: u32,
    /// The node on which the span last failed.
    node: String,
}

/// A home that covers every task. Given to [`Ledger::cut`], it makes spans be cut in task order.
pub const EVERYTHING: [Span; 1] = [Span { first: 0, end: u32::MAX }];

pub struct Ledger {
    /// How many tasks there are to run.
    pub tasks: u32,
    all: Vec<Span>,
    /// The runs of tasks that are not yet cut into spans, ascending.
    fresh: Vec<Span>,
    /// The spans that are cut but held by no worker.
    waiting: BTreeSet<Span>,
    /// The last task, if it must wait until all the others are accepted.
    last: Option<Span>,
    /// The first tasks and ends of the spans whose logs were passed on.
    reported: BTreeMap<u32, u32>,
    pub reported_tasks: u32,
    accepted: u32,
    failed: FxHashMap<Span, Failures>,
    /// The earliest task that has ended the program.
    ending: Option<u32>,
}

impl Ledger {
    /// The `last` task waits for the others, if it is among them.
    pub fn new(spans: &[Span], last: Option<u32>) -> Self {
        let mut fresh = spans.to_vec();
        let last = fresh.last_mut().filter(|span| Some(span.end - 1) == last).map(|span| {
            span.end -= 1;
            Span { first: span.end, end: span.end + 1 }
        });
        fresh.retain(|span| span.size() > 0);
        let (tasks, all) = (spans.iter().map(|span| span.size()).sum(), spans.to_vec());
        let (waiting, reported, reported_tasks, accepted, failed, ending) = Default::default();
        Self { tasks, all, fresh, waiting, last, reported, reported_tasks, accepted, failed, ending }
    }

    pub fn first(&self) -> u32 {
        self.all.first().map_or(0, |span| span.first)
    }

    pub fn end(&self) -> u32 {
        self.all.last().map_or(0, |span| span.end)
    }

    /// The runs of tasks that are not yet cut.
    pub fn fresh(&self) -> &[Span] {
        &self.fresh
    }

    /// How many tasks are not yet cut.
    pub fn left(&self) -> u32 {
        self.fresh.iter().map(|span| span.size()).sum()
    }

    /// The last task that is not yet cut.
    pub fn last_uncut(&self) -> Option<Span> {
        self.fresh.last().map(|run| Span { first: run.end - 1, end: run.end })
    }

    /// Cuts a span of at most `size` fresh tasks, and adds it to the waiting spans. It comes from the start of the
    /// first of `homes`, the caller's preferred ranges, that has fresh tasks. Failing that, it is stolen from the end
    /// of the longest fresh run: `stealable` is given that run, and returns how many of its tasks may be taken.
    pub fn cut(&mut self, homes: &[Span], size: u32, stealable: impl FnOnce(Span) -> u32) -> Option<Span> {
        let size = size.max(1);
        let at_home = homes.iter().find_map(|home| {
            let index = self.fresh.partition_point(|run| run.end <= home.first);
            let (run, first) = self.fresh.get(index).map(|run| (run, run.first.max(home.first)))?;
            let span = Span { first, end: run.end.min(home.end).min(first.saturating_add(size)) };
            (span.first < span.end).then_some((index, span))
        });
        let stolen = || {
            let (index, &run) = self.fresh.iter().enumerate().max_by_key(|(_, run)| run.size())?;
            let size = size.min(run.size().div_ceil(2)).min(stealable(run));
            (size > 0).then_some((index, Span { first: run.end - size, end: run.end }))
        };
        let span = match at_home.or_else(stolen) {
            Some((index, span)) => {
                let run = self.fresh[index];
                let rest = [Span { end: span.first, ..run }, Span { first: span.end, ..run }];
                self.fresh.splice(index..=index, rest.into_iter().filter(|rest| rest.size() > 0));
                span
            }
            None => self.last.take_if(|_| self.accepted + 1 == self.tasks)?,
        };
        self.waiting.insert(span);
        Some(span)
    }

    /// Makes fresh again the waiting spans that have neither reported nor failed, so that they can be cut anew.
    pub fn uncut(&mut self) {
        let is_untried =
            |span: &Span| !self.reported.contains_key(&span.first) && !self.failed.contains_key(span);
        self.fresh.extend(self.waiting.extract_if(.., is_untried));
        self.fresh.sort_unstable();
        self.fresh.dedup_by(|next, run| (run.end == next.first).then(|| run.end = next.end).is_some());
    }

    pub fn has_unassigned(&self) -> bool {
        !self.waiting.is_empty() || !self.fresh.is_empty()
    }

    pub fn waiting(&self) -> &BTreeSet<Span> {
        &self.waiting
    }

    pub fn take(&mut self, span: Span) {
        self.waiting.remove(&span);
    }

    /// Records that a span's log has arrived. Returns false if one had arrived before.
    pub fn report(&mut self, span: Span) -> bool {
        debug_assert!(
            self.reported
                .range(..span.end)
                .next_back()
                .is_none_or(|(&first, &end)| end <= span.first || span == Span { first, end }),
            "{span:?} overlaps a span whose log is out"
        );
        let is_first = self.reported.insert(span.first, span.end).is_none();
        self.reported_tasks += if is_first { span.size() } else { 0 };
        is_first
    }

    pub fn accept(&mut self, span: Span) {
        debug_assert!(self.reported.contains_key(&span.first), "{span:?} is accepted without its log");
        self.accepted += span.size();
        debug_assert!(self.accepted <= self.tasks, "a task is accepted twice");
    }

    /// Once a task has ended the program, only the logs of earlier ones are of use.
    pub fn is_wanted(&self, span: Span) -> bool {
        self.ending.is_none_or(|ending| span.first < ending && !self.reported.contains_key(&span.first))
    }

    /// Makes a span wait again after its last holder is lost. It is cut `in_pieces` only if its log has not been passed
    /// on, since logs are recognised by their span's bounds.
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

    pub fn has_reported(&self, span: Span) -> bool {
        self.reported.contains_key(&span.first)
    }

    /// Takes a task out of a waiting span, and counts it as done. The rest of the span goes on waiting.
    pub fn leave_out(&mut self, span: Span, task: Span) {
        debug_assert!(self.waiting.contains(&span), "{span:?} is not waiting");
        self.waiting.remove(&span);
        let rest = [Span { end: task.first, ..span }, Span { first: task.end, ..span }];
        self.waiting.extend(rest.into_iter().filter(|rest| rest.size() > 0));
        self.report(task);
        self.accept(task);
    }

    /// Returns whether the span may be tried again.
    pub fn blame(&mut self, span: Span, node: &str, has_crashed: bool) -> bool {
        let record = self.failed.entry(span).or_default();
        *record =
            Failures { strikes: record.strikes + if has_crashed { CRASH } else { 1 }, node: node.into() };
        record.strikes < MOST_CRASHES * CRASH
    }

    pub fn has_failed(&self, span: Span) -> bool {
        self.failed.contains_key(&span)
    }

    /// For a span that has failed so often that it must run alone, the node that it last failed on.
    pub fn suspect_on(&self, span: Span) -> Option<&str> {
        self.failed.get(&span).filter(|record| record.strikes >= 2 * CRASH).map(|record| record.node.as_str())
    }

    /// Records that a task of `span` ended the program. Returns false if an earlier task is known to have done so.
    pub fn end_at(&mut self, span: Span) -> bool {
        let is_earliest = self.ending.is_none_or(|ending| span.first < ending);
        if is_earliest {
            (self.ending, self.last) = (Some(span.first), None);
            self.fresh.retain(|run| run.first < span.first);
            self.waiting = self.waiting.iter().copied().filter(|&span| self.is_wanted(span)).collect();
        }
        is_earliest
    }

    pub fn ends_before(&self, span: Span) -> bool {
        self.ending.is_some_and(|ending| ending <= span.first)
    }

    pub fn has_ending(&self) -> bool {
        self.ending.is_some()
    }

    pub fn has_reported_all_before(&self, span: Span) -> bool {
        let before = self.all.iter().map(|run| run.end.min(span.first).saturating_sub(run.first));
        self.reported.range(..span.first).map(|(first, end)| end - first).sum::<u32>() == before.sum()
    }

    pub fn is_finished(&self) -> bool {
        self.accepted == self.tasks
    }
}
