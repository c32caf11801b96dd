//! Which worker holds which spans of an entry, and which of them lag.
//!
//! A worker's open batch counts whole or not at all, since its tasks share one address space. Two workers may
//! hold the same span, and the first batch that is sealed rules out the other.
//!
//! **Invariant.** `holders` lists a worker under a span exactly while the span is in that worker's open batch and has not
//! been accepted. A span with no holder is in the ledger's care.

use std::collections::BTreeMap;
use std::time::Duration;

use omr_abi::span::Span;
use omr_protocol::hub::WorkerId;
use rustc_hash::FxHashMap;

use crate::Batch;
use crate::schedule::ledger::Ledger;

/// A batch is sealed at this age, which bounds the work that a lost worker takes with it.
const LONGEST_BATCH: Duration = Duration::from_secs(60);
/// A worker that has missed so much of its heartbeat gets no new work.
const SILENCE: Duration = Duration::from_secs(3);
/// A span is late at twice its expected time and this.
const GRACE: Duration = Duration::from_secs(2);
const MOST_HOLDERS: usize = 2;

/// A worker's part in an entry. Times are on the board's clock.
#[derive(Default)]
pub struct Part {
    pub node: String,
    pub slots: u32,
    pub has_begun: bool,
    pub uses_gpu: bool,
    pub heard: Duration,
    /// With their starts.
    pub running: Vec<(Span, Duration)>,
    /// Done, in the open batch.
    pub done: Vec<Span>,
    pub last_done: Duration,
    /// What the done spans took, over all slots.
    invested: Duration,
    /// The same over the whole entry, with their tasks.
    measured: (Duration, u32),
    pub opened: Option<Duration>,
    /// The straggler whose spans make up the open batch. Mixing in others would put them at risk too.
    copying: Option<WorkerId>,
    pub sealing: bool,
    pub changes: Batch,
    /// Changed by its sealed batches. It drops them when it starts another.
    pub tainted: Vec<u64>,
    /// A task has ended the program, and keeps its slot for ever.
    pub is_blocked: bool,
    pub crash: Option<(Option<Span>, i32)>,
    pub backtrace: String,
    pub clashed: bool,
}

impl Part {
    /// The mean time of a task here.
    pub fn pace(&self) -> Option<Duration> {
        self.measured.0.checked_div(self.measured.1)
    }

    pub fn runs(&self, span: Span) -> bool {
        self.running.iter().any(|&(running, _)| running == span)
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> {
        self.running.iter().map(|&(span, _)| span).chain(self.done.iter().copied())
    }
}

#[derive(Clone, Copy)]
pub struct Assignment {
    pub worker: WorkerId,
    pub span: Span,
    /// The straggler that holds it too.
    pub copy_of: Option<WorkerId>,
}

pub struct Board {
    pub ledger: Ledger,
    /// Of every worker that has said hello.
    pub parts: BTreeMap<WorkerId, Part>,
    /// The slots of the workers that cannot run this region, and have no part.
    pub unfit: BTreeMap<WorkerId, u32>,
    /// Stands still while the host does, so that Ctrl-Z makes no worker look dead.
    pub now: Duration,
    /// With the workers whose batches counted.
    pub accepted: Vec<(Span, WorkerId)>,
    holders: FxHashMap<Span, Vec<WorkerId>>,
    /// The time that done spans took, and their tasks.
    measured: (Duration, u32),
}

impl Board {
    pub fn new(ledger: Ledger) -> Self {
        let (parts, unfit, now, accepted, holders, measured) = Default::default();
        Self { ledger, parts, unfit, now, accepted, holders, measured }
    }

    pub fn join(&mut self, worker: WorkerId, node: &str, slots: u32, is_fit: bool) {
        if is_fit {
            self.parts.insert(worker, Part { node: node.into(), slots, heard: self.now, ..Part::default() });
        } else {
            self.unfit.insert(worker, slots);
        }
    }

    pub fn slots(&self) -> u32 {
        self.parts.values().map(|part| part.slots).sum()
    }

    /// A worker's even share of the tasks. It is the same part of each loop, and so of each scattered dataset, for as
    /// long as the workers stay.
    pub fn home(&self, worker: WorkerId) -> Span {
        let before: u32 = self.parts.range(..worker).map(|(_, part)| part.slots).sum();
        let own = self.parts.get(&worker).map_or(0, |part| part.slots);
        let share = |slots: u32| {
            self.ledger.first()
                + (u64::from(self.ledger.tasks) * u64::from(slots) / u64::from(self.slots().max(1))) as u32
        };
        Span { first: share(before), end: share(before + own) }
    }

    /// The mean time of a task.
    pub fn pace(&self) -> Option<Duration> {
        self.measured.0.checked_div(self.measured.1)
    }

    pub fn is_silent(&self, part: &Part) -> bool {
        self.now - part.heard > SILENCE
    }

    pub fn is_due(&self, part: &Part) -> bool {
        part.opened.is_some_and(|opened| self.now - opened >= LONGEST_BATCH)
    }

    pub fn has_room(&self, part: &Part) -> bool {
        part.running.len() < part.slots as usize
            && !(part.sealing || self.is_due(part) || self.is_silent(part))
            && part.running.first().is_none_or(|&(span, _)| self.ledger.suspect_on(span).is_none())
    }

    fn fits(&self, part: &Part, span: Span) -> bool {
        self.has_room(part) && (part.running.is_empty() || self.ledger.suspect_on(span).is_none())
    }

    pub fn takes_new_work(&self, part: &Part) -> bool {
        part.copying.is_none() && self.has_room(part)
    }

    /// Whether it takes new work once a slot is free.
    pub fn takes_work_soon(&self, part: &Part) -> bool {
        part.copying.is_none() && !part.is_blocked && !self.is_silent(part)
    }

    pub fn may_take(&self, part: &Part, span: Span) -> bool {
        part.copying.is_none() && self.fits(part, span)
    }

    /// Whether running its whole batch again is likely to be quicker than waiting.
    pub fn is_late(&self, part: &Part) -> bool {
        let redo = part.invested / part.slots;
        let is_overdue = |&(span, started): &(Span, Duration)| {
            self.pace().is_some_and(|pace| self.now - started > 2 * pace * span.size() + redo + GRACE)
        };
        part.opened.is_some() && self.now - part.heard > SILENCE + redo || part.running.iter().any(is_overdue)
    }

    pub fn holders(&self, span: Span) -> impl Iterator<Item = (WorkerId, &Part)> {
        self.holders.get(&span).into_iter().flatten().filter_map(|&id| Some((id, self.parts.get(&id)?)))
    }

    /// The spans of stragglers, those that still run first.
    pub fn late_spans(&self) -> Vec<Span> {
        let late = self.parts.values().filter(|part| self.is_late(part)).flat_map(Part::spans);
        late.filter(|&span| self.wants_copy(span)).collect()
    }

    fn wants_copy(&self, span: Span) -> bool {
        self.ledger.is_wanted(span)
            && self.holders(span).all(|(_, holder)| self.is_late(holder))
            && self.holders(span).filter(|(_, holder)| !self.is_silent(holder)).count() < MOST_HOLDERS
    }

    pub fn copy(&self, worker: WorkerId, span: Span) -> Option<Assignment> {
        let part = self.parts.get(&worker).filter(|part| self.fits(part, span))?;
        let straggler =
            self.holders(span).find(|&(id, _)| part.opened.is_none() || part.copying == Some(id))?.0;
        (self.holders(span).all(|(id, _)| id != worker) && self.wants_copy(span)).then_some(Assignment {
            worker,
            span,
            copy_of: Some(straggler),
        })
    }

    pub fn start(&mut self, Assignment { worker, span, copy_of }: Assignment) {
        let Some(part) = self.parts.get_mut(&worker) else { return };
        part.opened.get_or_insert(self.now);
        part.running.push((span, self.now));
        part.copying = copy_of;
        self.ledger.take(span);
        self.holders.entry(span).or_default().push(worker);
    }

    pub fn finish(&mut self, worker: WorkerId, span: Span) {
        let Some(part) = self.parts.get_mut(&worker) else { return };
        for (_, started) in part.running.extract_if(.., |(running, _)| *running == span) {
            part.invested += self.now - started;
            for measured in [&mut self.measured, &mut part.measured] {
                *measured = (measured.0 + (self.now - started), measured.1 + span.size());
            }
        }
        part.done.push(span);
        part.last_done = self.now;
    }

    /// Accepts a sealed batch. Returns its number of tasks, and the workers that must now be removed.
    pub fn accept(&mut self, worker: WorkerId) -> (u32, Vec<WorkerId>) {
        let (mut tasks, mut rivals) = (0, Vec::new());
        if let Some(part) = self.parts.get_mut(&worker) {
            (part.sealing, part.opened, part.copying, part.invested) = Default::default();
            for span in part.done.drain(..) {
                debug_assert!(
                    self.holders.get(&span).is_some_and(|holders| holders.contains(&worker)),
                    "{span:?} is accepted from a worker that does not hold it"
                );
                self.ledger.accept(span);
                self.accepted.push((span, worker));
                tasks += span.size();
                rivals.extend(self.holders.remove(&span).into_iter().flatten().filter(|&id| id != worker));
            }
        }
        (tasks, rivals)
    }

    /// Discards its open batch. Returns how many tasks must run again.
    pub fn remove(&mut self, worker: WorkerId, crashed: &[Span]) -> u32 {
        let mut lost = 0;
        self.unfit.remove(&worker);
        for span in self.parts.remove(&worker).unwrap_or_default().spans() {
            // An accepted span has no holders left.
            let Some(holders) = self.holders.get_mut(&span) else { continue };
            holders.retain(|&id| id != worker);
            if holders.is_empty() {
                self.holders.remove(&span);
                lost += if self.ledger.is_wanted(span) { span.size() } else { 0 };
                self.ledger.put_back(span, crashed.contains(&span));
            }
        }
        lost
    }
}
