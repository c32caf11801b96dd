//! Lets the deferred effects of the host's threads happen while the entry runs, in task order.
//!
//! A span has its *turn* when all earlier spans have taken effect. It *hands over* its log when it ends, or in parts if
//! the log grows long. The log of a span that does not have its turn is stored, and the thread that later advances the
//! turn replays it. A thread thus goes on to its next span without waiting.
//!
//! **Invariant.** Every span before `results.next` has been folded and replayed whole. So has all that the span at
//! `results.next` has handed over, except for parts that came when it could not replay. The logs of later spans wait.
//!
//! Nothing is taken back here. The pass has shown that no task touches what its deferred code does, so this order is
//! one that OpenMP's threads could have had. A task that runs code which the pass has not seen *forces* its log out of
//! turn. The result is then still valid OpenMP, but may differ from run to run.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use omr_abi::log;
use omr_abi::log::{Captured, Log};
use omr_abi::span::Span;
use omr_protocol::worker::Entry;
use omr_support::lock;
use omr_support::message::Reason;
use omr_task::deferred::replay::Replay;
use omr_task::{Reducer, Turns};

use super::barrier::spin_until;
use crate::backlog::Backlog;
use crate::commit;
use crate::process::{messages, output};
use crate::region::Loaded;
use crate::results::node::HostNode;
use crate::results::{Cursor, Effects, Phase, Results};

/// Earlier tasks may never end, as in a search that stops at its first find.
const PATIENCE_AT_END: Duration = Duration::from_secs(2);

const MOST_SPARE_LOGS: usize = 16;

/// What a span has handed over.
#[derive(Default)]
struct Waiting {
    log: Backlog,
    cursor: Cursor,
    may_hold_text: bool,
    /// The end of the span, once it is done.
    end: Option<u32>,
}

struct State {
    results: Results,
    /// By the span's first task.
    waiting: BTreeMap<u32, Waiting>,
}

pub struct InTurn<'a> {
    loaded: &'static Loaded,
    entry: &'a Entry,
    /// Runs if a replay ends the program.
    before_end: &'a (dyn Fn() + Sync),
    /// A replay takes the program's `critical` locks while it holds this one. A task that is inside a `critical`
    /// section must therefore not wait for it.
    state: Mutex<State>,
    /// No other lock is taken under this one.
    printing: Mutex<()>,
    spare_logs: Mutex<Vec<Log>>,
    /// A copy of `results.next`, to be read without the lock.
    turn: AtomicU32,
    /// Set once task order has been given up, to the reason.
    unordered: OnceLock<Reason>,
    /// Threads may meet at a barrier that only libomp knows of, so reductions cannot wait for the phase's end.
    completes_reductions: AtomicBool,
}

/// Stops the program on an error, because tasks have made writes that cannot be taken back. Only invalid OpenMP leads
/// here.
pub fn or_stop<T>(outcome: Result<T, Reason>) -> T {
    outcome.unwrap_or_else(|reason| messages::stop(None, &reason))
}

impl<'a> InTurn<'a> {
    pub fn new(
        loaded: &'static Loaded,
        entry: &'a Entry,
        before_end: &'a (dyn Fn() + Sync),
        results: Results,
    ) -> Self {
        let (turn, state) = (results.next.into(), Mutex::new(State { results, waiting: BTreeMap::new() }));
        Self {
            loaded,
            entry,
            before_end,
            state,
            printing: Mutex::default(),
            spare_logs: Mutex::default(),
            turn,
            unordered: OnceLock::new(),
            completes_reductions: AtomicBool::new(false),
        }
    }

    /// With the reason why order was given up, if it was.
    pub fn into_results(self) -> (Results, Option<Reason>) {
        (self.state.into_inner().unwrap_or_else(PoisonError::into_inner).results, self.unordered.into_inner())
    }

    /// Takes the start of a span's log.
    pub fn relieve(&self, span: Span, log: &mut Log, may_replay: bool) {
        let mut state = lock(&self.state);
        let State { results, waiting } = &mut *state;
        let own = waiting.entry(span.first).or_default();
        if span.first == results.next && (may_replay || own.log.is_empty() && !self.loaded.has_criticals()) {
            self.settle(results, own, log);
        } else {
            own.may_hold_text = true;
            own.log.append(self.exchange(log));
        }
    }

    /// Takes the rest of a span's log. At a barrier, the last span to have its turn ends the phase.
    pub fn finish(&self, span: Span, log: &mut Log, is_at_barrier: bool) {
        let mut state = lock(&self.state);
        let State { results, waiting } = &mut *state;
        debug_assert!(span.first >= results.next, "a span finished after its turn had passed");
        let mut own = waiting.remove(&span.first).unwrap_or_default();
        if span.first != results.next {
            if self.is_unordered() && !self.loaded.code.traits.is_ordered {
                // Replay now. The thread that later advances the turn may be inside a `critical` section by then.
                self.settle(results, &mut own, log);
            }
            own.log.append(self.exchange(log));
            waiting.insert(span.first, Waiting { end: Some(span.end), ..own });
            return;
        }
        self.settle(results, &mut own, log);
        results.next = span.end;
        loop {
            // Workers have run the spans between the tasks that came home.
            if let Some((span, log)) = results.take_due() {
                self.settle(results, &mut Waiting { log, ..Waiting::default() }, &mut Log::default());
                results.next = span.end;
                continue;
            }
            let Some(next) = waiting.get_mut(&results.next) else { break };
            self.settle(results, next, &mut Log::default());
            let Some(end) = next.end else { break };
            waiting.remove(&std::mem::replace(&mut results.next, end));
        }
        if is_at_barrier && results.next == self.entry.tasks {
            or_stop(commit::end_phase(self.loaded, self.entry, &std::mem::take(&mut results.phases)));
            results.next = 0;
        }
        self.turn.store(results.next, Ordering::Release);
    }

    /// For a task that ends the program: the exit handlers see all that came before.
    pub fn end(&self, span: Span, mut log: Log) {
        // Earlier tasks print first, and may end the program first. At a barrier they would wait for this one.
        let started = Instant::now();
        while !self.loaded.code.traits.has_barriers
            && !self.has_turn(span)
            && started.elapsed() < PATIENCE_AT_END
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.force(span, &mut log);
        let mut phases = std::mem::take(&mut lock(&self.state).results.phases);
        phases.iter_mut().for_each(|phase| (phase.partials, phase.closing) = Default::default());
        or_stop(commit::end_phase(self.loaded, self.entry, &phases));
    }

    fn deliver(&self, bytes: &[u8]) {
        let _printing = lock(&self.printing);
        output::deliver(&self.loaded.ostreams, bytes);
    }

    /// Takes a log that must wait, and leaves an empty one in its place, reusing a spare one's memory if there is one.
    fn exchange(&self, log: &mut Log) -> Log {
        std::mem::replace(log, lock(&self.spare_logs).pop().unwrap_or_default())
    }

    /// Lets what a span has handed over take effect, and then `log`, which is left empty.
    fn settle(&self, results: &mut Results, span: &mut Waiting, log: &mut Log) {
        let (loaded, cursor) = (self.loaded, &mut span.cursor);
        let mut settle = |bytes: &[u8]| {
            let mut task = cursor.task;
            if !results.fold(self.entry, bytes, cursor, Effects::Callers)? {
                return Ok(());
            } else if !loaded.has_criticals() {
                self.deliver(bytes);
                return Ok(());
            }
            let phases = &results.phases;
            let before_end = || {
                phases.iter().for_each(|phase| commit::update_before_end(loaded, self.entry, phase));
                (self.before_end)();
            };
            let node = HostNode { before_end: &before_end, ..HostNode::alone(loaded) };
            let mut replay = Replay::new(&node, loaded.modules(), self.entry, &loaded.locks, false);
            replay.run_log(bytes, &mut task, |kind| !kind.ends_phase())?;
            self.deliver(&replay.take_output().0);
            Ok(())
        };
        let earlier = std::mem::take(&mut span.log);
        or_stop(earlier.try_read(&mut settle).and_then(|()| settle(&log.0)));
        if !earlier.is_empty() {
            let mut spare = lock(&self.spare_logs);
            spare.extend(earlier.into_spare_logs());
            spare.truncate(MOST_SPARE_LOGS);
        }
        log.0.clear();
        if self.is_unordered() {
            self.update_now(results);
        }
        self.reduce_if_due(results);
    }

    fn reduce_if_due(&self, results: &mut Results) {
        if !self.completes_reductions.load(Ordering::Relaxed) {
            return;
        }
        let reductions = |phase: &mut Phase| Phase {
            partials: std::mem::take(&mut phase.partials),
            closing: std::mem::take(&mut phase.closing),
            ..Phase::default()
        };
        let phases =
            results.phases.iter_mut().filter(|phase| !phase.partials.is_empty() || !phase.closing.is_empty());
        or_stop(commit::end_phase(self.loaded, self.entry, &phases.map(reductions).collect::<Vec<_>>()));
    }

    /// Updates otherwise wait for the phase's end, but code that runs in any order may read their targets.
    fn update_now(&self, results: &mut Results) {
        let updates =
            |phase: &mut Phase| Phase { updates: std::mem::take(&mut phase.updates), ..Phase::default() };
        let phases = results.phases.iter_mut().filter(|phase| !phase.updates.bounds().is_empty());
        or_stop(commit::end_phase(self.loaded, self.entry, &phases.map(updates).collect::<Vec<_>>()));
    }
}

impl Turns for InTurn<'_> {
    fn reducer(&self) -> &Reducer {
        &self.loaded.reducer
    }

    fn locks(&self) -> &[usize] {
        &self.loaded.locks
    }

    fn has_turn(&self, span: Span) -> bool {
        self.turn.load(Ordering::Acquire) == span.first
    }

    fn force(&self, span: Span, log: &mut Log) {
        let mut state = lock(&self.state);
        let State { results, waiting } = &mut *state;
        self.settle(results, waiting.entry(span.first).or_default(), log);
    }

    fn print(&self, span: Span, log: &mut Log) {
        let mut state = lock(&self.state);
        let own = state.waiting.entry(span.first).or_default();
        let mut rest = Log::default();
        let mut print = |bytes: &[u8]| rest.0.extend(self.print_now(bytes).0);
        if std::mem::take(&mut own.may_hold_text) {
            std::mem::take(&mut own.log).read(&mut print);
        }
        print(&log.0);
        own.log.append(rest);
        log.0.clear();
    }

    fn print_now(&self, bytes: &[u8]) -> Log {
        self.deliver(bytes);
        let mut rest = Log::default();
        log::events(bytes).flatten().filter(|event| !event.is_output()).for_each(|event| rest.push(&event));
        rest
    }

    fn fold(&self, span: Span, log: &mut Log, site: usize, objects: &[Captured<'_>]) -> bool {
        // Two copies of the partial results would take about this long.
        let patience =
            Duration::from_nanos(objects.iter().map(|object| object.bytes.len() as u64).sum::<u64>() / 2);
        spin_until(patience, || self.has_turn(span)) && {
            let mut state = lock(&self.state);
            let State { results, waiting } = &mut *state;
            let own = waiting.entry(span.first).or_default();
            self.settle(results, own, log);
            or_stop(results.fold_partial(self.entry, &mut own.cursor, site, objects, true));
            self.reduce_if_due(results);
            true
        }
    }

    fn complete_reductions(&self) {
        let mut state = lock(&self.state);
        self.completes_reductions.store(true, Ordering::Relaxed);
        self.reduce_if_due(&mut state.results);
    }

    fn is_unordered(&self) -> bool {
        self.unordered.get().is_some()
    }

    fn give_up_order(&self, why: Reason) {
        self.unordered.get_or_init(|| why);
        let State { results, waiting } = &mut *lock(&self.state);
        // Replay all waiting logs now. The caller may go on to take one of the program's locks, and must not replay
        // other tasks' `critical` sections while it holds that.
        let may_pass_turn = !self.loaded.code.traits.is_ordered;
        waiting
            .values_mut()
            .filter(|_| may_pass_turn)
            .for_each(|span| self.settle(results, span, &mut Log::default()));
        self.update_now(results);
    }
}
