//! Which worker holds which spans of an entry, and which of them lag.
//!
//! A worker's open batch counts whole or not at all, since its tasks share one address space. Two workers may
//! hold the same span, and the first batch that is sealed rules out the other.
//!
//! **Invariant.** `holders` lists a worker under a span exactly while the span is in that worker's open batch and has
//! not been accepted. A span with no holder is in the ledger's care.

use std::collections::BTreeMap;
use std::time::Duration;

use omr_abi::span::Span;
use omr_protocol::hub::WorkerId;
use omr_protocol::worker::Allocations;
use rustc_hash::FxHashMap;

use crate::Batch;
use crate::schedule::ledger::Ledger;
use crate::schedule::profile::Profile;

/// Bounds the work that a lost worker takes with it.
const LONGEST_BATCH: Duration = Duration::from_secs(60);
/// A worker that has been silent for this long gets no new work.
const SILENCE: Duration = Duration::from_secs(3);
/// The margin beyond twice a span's expected time before the span counts as late.
const GRACE: Duration = Duration::from_secs(2);
const MOST_HOLDERS: usize = 2;

/// What one worker is doing in an entry. Times are on the board's clock, [`Board::now`].
#[derive(Default)]
pub struct WorkerState {
    pub node: String,
    pub slots: u32,
    /// Whether the worker has been sent `Order::Begin` for this entry.
    pub has_begun: bool,
    pub uses_gpu: bool,
    pub last_heard: Duration,
    /// The spans that the worker is running, each with the time at which it started.
    pub running: Vec<(Span, Duration)>,
    /// The finished spans of the open batch.
    pub done: Vec<Span>,
    pub last_done: Duration,
    /// The summed running time of the spans in `done`, which is lost if the batch is.
    invested: Duration,
    /// The summed running time and the number of tasks of all the spans that the worker has finished in this entry.
    measured: (Duration, u32),
    /// When the open batch got its first span. `None` if there is no open batch.
    pub opened: Option<Duration>,
    /// The *straggler*, or late worker, whose spans the open batch duplicates. Such a batch takes no other spans, since
    /// it is discarded whole if the straggler seals first.
    copying: Option<WorkerId>,
    /// In a step: it will get no more.
    pub has_all_spans: bool,
    pub sealing: bool,
    pub changes: Batch,
    pub allocations: Allocations,
    /// The blocks that the worker's sealed batches changed. The worker drops them when it starts another batch.
    pub tainted: Vec<u64>,
    /// A task has ended the program, and keeps its slot for ever.
    pub is_blocked: bool,
    /// The tasks that crashed, if they are known, and the signal.
    pub crash: Option<(Option<Span>, i32)>,
    pub backtrace: String,
    /// Whether the worker's own memory lay at addresses that the host uses.
    pub clashed: bool,
}

impl WorkerState {
    /// The mean time of a task on this worker.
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
    /// If the span is a copy, the straggler that also holds it.
    pub copy_of: Option<WorkerId>,
}

pub struct Board {
    pub ledger: Ledger,
    /// Every worker that has said hello and is not in `unfit`.
    pub workers: BTreeMap<WorkerId, WorkerState>,
    /// The number of slots of each worker that cannot run this region.
    pub unfit: BTreeMap<WorkerId, u32>,
    /// The time since the entry began. It barely advances while the host is stopped, so Ctrl-Z makes no worker look
    /// dead.
    pub now: Duration,
    /// The accepted spans, each with the worker that ran it.
    pub accepted: Vec<(Span, WorkerId)>,
    /// A batch is sealed at this age.
    pub longest_batch: Duration,
    pub profile: Profile,
    holders: FxHashMap<Span, Vec<WorkerId>>,
    /// The summed running time and the number of tasks of all finished spans.
    measured: (Duration, u32),
}

impl Board {
    pub fn new(ledger: Ledger) -> Self {
        let (workers, unfit, now, accepted, holders, measured) = Default::default();
        let profile = Profile::new(ledger.end());
        Self {
            ledger,
            profile,
            workers,
            unfit,
            now,
            accepted,
            longest_batch: LONGEST_BATCH,
            holders,
            measured,
        }
    }

    pub fn join(&mut self, worker: WorkerId, node: &str, slots: u32, is_fit: bool) {
        if is_fit {
            self.workers.insert(
                worker,
                WorkerState { node: node.into(), slots, last_heard: self.now, ..WorkerState::default() },
            );
        } else {
            self.unfit.insert(worker, slots);
        }
    }

    pub fn slots(&self) -> u32 {
        self.workers.values().map(|state| state.slots).sum()
    }

    /// A worker's even share of the tasks. It is the same part of each loop, and so of each scattered dataset, for as
    /// long as the workers stay.
    pub fn home(&self, worker: WorkerId) -> Span {
        let before: u32 = self.workers.range(..worker).map(|(_, state)| state.slots).sum();
        let own = self.workers.get(&worker).map_or(0, |state| state.slots);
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

    /// How long the spans of a worker's open batch have run, added up.
    pub fn invested_by(&self, state: &WorkerState) -> Duration {
        state.invested + state.running.iter().map(|&(_, started)| self.now - started).sum::<Duration>()
    }

    pub fn is_silent(&self, state: &WorkerState) -> bool {
        self.now - state.last_heard > SILENCE
    }

    pub fn is_due(&self, state: &WorkerState) -> bool {
        state.opened.is_some_and(|opened| self.now - opened >= self.longest_batch)
    }

    pub fn has_room(&self, state: &WorkerState) -> bool {
        state.running.len() < state.slots as usize
            && !(state.sealing || self.is_due(state) || self.is_silent(state))
            && state.running.first().is_none_or(|&(span, _)| self.ledger.suspect_on(span).is_none())
    }

    fn fits(&self, state: &WorkerState, span: Span) -> bool {
        self.has_room(state) && (state.running.is_empty() || self.ledger.suspect_on(span).is_none())
    }

    pub fn takes_new_work(&self, state: &WorkerState) -> bool {
        state.copying.is_none() && self.has_room(state)
    }

    /// Whether the worker will take new work once it has a free slot.
    pub fn takes_work_soon(&self, state: &WorkerState) -> bool {
        state.copying.is_none() && !state.is_blocked && !self.is_silent(state)
    }

    pub fn may_take(&self, state: &WorkerState, span: Span) -> bool {
        state.copying.is_none() && self.fits(state, span)
    }

    /// Whether the worker is a straggler: running its whole batch again is likely to be quicker than waiting.
    pub fn is_late(&self, state: &WorkerState) -> bool {
        let redo = state.invested / state.slots;
        let is_overdue = |&(span, started): &(Span, Duration)| {
            self.pace().is_some_and(|pace| self.now - started > 2 * pace * span.size() + redo + GRACE)
        };
        state.opened.is_some() && self.now - state.last_heard > SILENCE + redo
            || state.running.iter().any(is_overdue)
    }

    pub fn holders(&self, span: Span) -> impl Iterator<Item = (WorkerId, &WorkerState)> {
        self.holders.get(&span).into_iter().flatten().filter_map(|&id| Some((id, self.workers.get(&id)?)))
    }

    /// The stragglers' spans that should be copied. Each straggler's running spans come before its finished ones.
    pub fn late_spans(&self) -> Vec<Span> {
        let late = self.workers.values().filter(|state| self.is_late(state)).flat_map(WorkerState::spans);
        late.filter(|&span| self.wants_copy(span)).collect()
    }

    fn wants_copy(&self, span: Span) -> bool {
        self.ledger.is_wanted(span)
            && self.holders(span).all(|(_, holder)| self.is_late(holder))
            && self.holders(span).filter(|(_, holder)| !self.is_silent(holder)).count() < MOST_HOLDERS
    }

    /// Proposes that `worker` runs a copy of a straggler's span, if the span needs one and the worker may take it.
    pub fn copy(&self, worker: WorkerId, span: Span) -> Option<Assignment> {
        let state = self.workers.get(&worker).filter(|state| self.fits(state, span))?;
        let straggler =
            self.holders(span).find(|&(id, _)| state.opened.is_none() || state.copying == Some(id))?.0;
        (self.holders(span).all(|(id, _)| id != worker) && self.wants_copy(span)).then_some(Assignment {
            worker,
            span,
            copy_of: Some(straggler),
        })
    }

    pub fn start(&mut self, Assignment { worker, span, copy_of }: Assignment) {
        let Some(state) = self.workers.get_mut(&worker) else { return };
        state.opened.get_or_insert(self.now);
        state.running.push((span, self.now));
        state.copying = copy_of;
        self.ledger.take(span);
        self.profile.start(span, self.now);
        self.holders.entry(span).or_default().push(worker);
    }

    pub fn finish(&mut self, worker: WorkerId, span: Span) {
        let Some(state) = self.workers.get_mut(&worker) else { return };
        for (_, started) in state.running.extract_if(.., |(running, _)| *running == span) {
            state.invested += self.now - started;
            self.profile.finish(span, self.now - started);
            for measured in [&mut self.measured, &mut state.measured] {
                *measured = (measured.0 + (self.now - started), measured.1 + span.size());
            }
        }
        state.done.push(span);
        state.last_done = self.now;
    }

    /// Accepts a sealed batch. Returns its number of tasks, and the workers that must now be removed.
    pub fn accept(&mut self, worker: WorkerId) -> (u32, Vec<WorkerId>) {
        let (mut tasks, mut rivals) = (0, Vec::new());
        if let Some(state) = self.workers.get_mut(&worker) {
            (state.sealing, state.opened, state.copying, state.invested) = Default::default();
            for span in state.done.drain(..) {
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

    /// Removes a worker and discards its open batch. Returns how many tasks must run again.
    pub fn remove(&mut self, worker: WorkerId, crashed: &[Span]) -> u32 {
        let mut lost = 0;
        self.unfit.remove(&worker);
        for span in self.workers.remove(&worker).unwrap_or_default().spans() {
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
