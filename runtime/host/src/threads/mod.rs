//! The `threads` engine: tasks run on the program's OpenMP threads, in its live memory.
//!
//! A loop's tasks are handed to the threads in spans, by [`work_queue`]. A region that is split by thread has one task
//! for each thread, and its barriers really wait ([`barrier`]). Plain writes take effect at once. Deferred code and
//! output take effect in one of two ways:
//!
//! - [`in_turn`]: while the entry runs, if the pass has proved that no task touches what deferred code does.
//! - [`speculation`]: otherwise, after a check. If the check fails, the tasks' writes are taken back.
//!
//! **Invariant.** Deferred code takes effect in task order, as on every engine, and [`Threads::run`] fails only if it
//! has left no effects. If a check fails when it is too late to take everything back, the remaining tasks run their
//! deferred code in any order, as plain OpenMP does, and [`Outcome::unordered`] says why. `in_turn` describes the one
//! other exception to the order, for code that the pass has not seen.

mod barrier;
mod home;
mod in_turn;
mod speculation;
pub mod work_queue;

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use omr_abi::bundle::{Loop, Split};
use omr_abi::log::Log;
use omr_abi::span::Span;
use omr_protocol::worker::Entry;
use omr_stats::timeline::{Activity, HOST, Machine, Stretch, Timeline};
use omr_support::lock;
use omr_support::message::{Number, Reason};
use omr_task::{Probe, Runner, Turns};

use self::barrier::Barrier;
use self::home::Standby;
use self::in_turn::{InTurn, or_stop};
use self::speculation::Round;
use self::work_queue::{ByShares, InOrder, Pace, Stops, share};
use crate::commit::{Memory, Pending};
use crate::process::libomp;
use crate::region::Loaded;
use crate::results::Results;
use crate::results::node::{HostNode, Run};
use crate::settings::settings;

/// If the last entry was shorter than this, each thread starts on the same share again, whose data is still in its
/// cache.
const BRIEF: Duration = Duration::from_millis(20);
/// If the last entry was shorter than this, threads do not take from each other's shares, which would cost more than it
/// saves.
const TINY: Duration = Duration::from_micros(50);
/// Replaces [`TINY`] for a loop with a static schedule, whose iterations are taken to be even.
const TINY_IF_STATIC: Duration = Duration::from_millis(1);

/// One entry on the host's threads, or the part of a loop that `results` lacks.
pub struct Threads<'a> {
    pub loaded: &'static Loaded,
    pub entry: &'a Entry,
    pub threads: u32,
    /// What a run with no iterations showed. Present only if the region is split as a loop.
    pub probe: Option<Probe>,
    /// How long the region's last entry took.
    pub last_time: Duration,
    pub stops: Option<Stops<'a>>,
    pub timeline: &'a Mutex<Timeline>,
    /// Counts the bytes of the tasks' logs.
    pub logged: &'a AtomicU64,
    /// Runs if a task ends the program.
    pub before_end: &'a (dyn Fn() + Sync),
}

pub struct Outcome {
    pub pending: Pending,
    /// Present if tasks had to run their deferred code in any order, as plain OpenMP does.
    pub unordered: Option<Reason>,
}

/// How the tasks of one fork take effect.
#[derive(Clone, Copy)]
enum Order<'a> {
    InTurn(&'a InTurn<'a>),
    Speculative(&'a Round),
}

struct Team<'a> {
    run: &'a Threads<'a>,
    order: Order<'a>,
    barrier: Barrier,
    standby: Option<&'a Standby>,
}

impl Threads<'_> {
    /// On an error the program's memory is as it was.
    pub fn run(&self, mut results: Results) -> Result<Outcome, Reason> {
        let (traits, first) = (&self.loaded.code.traits, results.next);
        self.add_machine();
        let mut unordered = None;
        match traits.split {
            Split::Team if traits.speculates => {
                let round = Round::default();
                self.run_team(Order::Speculative(&round))?;
                match round.into_pending(self.entry, results.copy()) {
                    Err(reason) if is_trap(&reason) => unordered = Some(reason),
                    pending => return Ok(Outcome { pending: pending?, unordered }),
                }
            }
            Split::Loop(shape) if traits.speculates => match self.run_rounds(shape, &mut results) {
                Ok(()) => {
                    return Ok(Outcome { pending: Pending { results, memory: Memory::Written }, unordered });
                }
                Err(reason) if results.next == 0 && !is_trap(&reason) => return Err(reason),
                // Earlier rounds may have taken effect, so the original region cannot run instead.
                Err(reason) => unordered = Some(reason),
            },
            _ => {}
        }
        let (next, is_whole) = (results.next, first == 0 && unordered.is_none());
        let in_turn = InTurn::new(self.loaded, self.entry, self.before_end, results);
        unordered.into_iter().for_each(|why| in_turn.give_up_order(why));
        match traits.split {
            Split::Team => self.run_team(Order::InTurn(&in_turn))?,
            Split::Loop(shape) => drop(self.run_loop(shape, next, is_whole, Order::InTurn(&in_turn))),
        }
        let (results, unordered) = in_turn.into_results();
        Ok(Outcome { pending: Pending { results, memory: Memory::Written }, unordered })
    }

    fn add_machine(&self) {
        if settings().stats.is_none() {
            return;
        }
        let (mut timeline, variant) = (lock(self.timeline), Some(self.loaded.mapper.variant.name().into()));
        if timeline.machines.is_empty() {
            timeline.add_machine(Machine {
                name: HOST.into(),
                slots: self.threads,
                variant,
                ..Machine::default()
            });
        }
    }

    fn run_rounds(&self, shape: Loop, results: &mut Results) -> Result<(), Reason> {
        let mut is_stopped = false;
        while results.next < self.entry.tasks && !is_stopped {
            let round = Round::default();
            is_stopped = self.run_loop(shape, results.next, false, Order::Speculative(&round));
            round.settle(self.loaded, self.entry, results)?;
        }
        Ok(())
    }

    fn team<'a>(&'a self, order: Order<'a>) -> Team<'a> {
        Team { run: self, order, barrier: Barrier::new(self.entry.tasks), standby: None }
    }

    /// Runs a region that is split by thread. If it fails, no task has run.
    fn run_team(&self, order: Order<'_>) -> Result<(), Reason> {
        let (team, tasks, is_too_small) = (self.team(order), self.entry.tasks, std::sync::OnceLock::new());
        let (node, traits) = (team.node(), &self.loaded.code.traits);
        libomp::parallel(tasks, |thread, size| {
            // A barrier needs a thread for each task, and so does thread-local data. Code that is called through a pointer may ask libomp for the
            // team's size, which must then be the task's.
            if (traits.has_barriers || traits.calls_by_pointer || !traits.thread_locals.is_empty())
                && size != tasks
            {
                is_too_small.get_or_init(|| ());
            } else {
                team.work(&node, &Cell::default(), (thread..tasks).step_by(size as usize).map(single));
            }
        });
        let text = "OpenMP gave it fewer threads than its barriers or its calls through pointers need; unset OMP_DYNAMIC";
        is_too_small.get().map_or(Ok(()), |()| Err(Number::BARRIER.because(text)))
    }

    /// Runs the tasks from `first` on, as far as a round has room. Returns whether `stops` has left some.
    fn run_loop(&self, shape: Loop, first: u32, is_whole: bool, order: Order<'_>) -> bool {
        let Some(probe) = self.probe.filter(|_| self.entry.tasks > 0) else { return false };
        let (team, traits) = (self.team(order), &self.loaded.code.traits);
        let (node, working) = (team.node(), self.threads.min(self.entry.tasks));
        let end = self.entry.tasks - u32::from(shape.last_task_waits);
        let is_full = || matches!(order, Order::Speculative(round) if round.is_full(working));
        let pace = Pace {
            is_even: probe.is_static,
            logs: traits.logs || traits.defers,
            partial_bytes: probe.partial_bytes,
        };
        let in_order = InOrder::new(Span { first: first.min(end), end }, pace, self.stops);

        let last_time = if is_whole && self.stops.is_none() { self.last_time } else { Duration::MAX };
        if last_time < if probe.is_static { TINY_IF_STATIC } else { TINY } {
            self.fork(working, |thread, size| {
                team.work(&node, &Cell::default(), share(end, thread, size).into_iter())
            });
        } else if last_time < BRIEF && pace.is_even && !pace.logs {
            let shares = ByShares::new(end, working);
            self.fork(working, |thread, size| team.work(&node, &Cell::default(), shares.spans(thread, size)));
        } else {
            self.fork(working, |_, size| {
                let logged = Cell::default();
                let mut spans = in_order.spans(size, &logged);
                team.work(&node, &logged, std::iter::from_fn(|| if is_full() { None } else { spans.next() }));
            });
        }
        if shape.last_task_waits && !in_order.is_stopped() && !is_full() {
            self.fork(1, |_, _| team.work(&node, &Cell::default(), std::iter::once(single(end))));
        }
        in_order.is_stopped()
    }

    /// Runs `work` on `working` threads. If tasks call through pointers, the whole team is forked even so, since the
    /// called code may ask libomp for its size.
    fn fork(&self, working: u32, work: impl Fn(u32, u32) + Sync) {
        let threads = if self.loaded.code.traits.calls_by_pointer { self.threads } else { working };
        libomp::parallel(threads, |thread, size| {
            if thread < working {
                work(thread, size.min(working));
            }
        });
    }
}

/// Whether a task has met what cannot be taken back. It can go on if it defers nothing.
fn is_trap(reason: &Reason) -> bool {
    reason.number == Number::HOST_BOUND_STATE
}

fn single(task: u32) -> Span {
    Span { first: task, end: task + 1 }
}

impl Team<'_> {
    fn node(&self) -> HostNode<'_> {
        let idle_cores = AtomicI32::new(self.run.threads.saturating_sub(self.run.entry.tasks) as i32);
        HostNode { idle_cores, run: Some(self), ..HostNode::alone(self.run.loaded) }
    }

    fn timed<T>(&self, span: Span, run: impl FnOnce() -> T) -> T {
        if settings().stats.is_none() {
            return run();
        }
        let (start, outcome, end) = (SystemTime::now(), run(), SystemTime::now());
        let (activity, computing) = (Activity::Run, end.duration_since(start).unwrap_or_default());
        let stretch = Stretch { machine: 0, activity, span, start, end, computing, is_lost: false };
        lock(self.run.timeline).stretches.push(stretch);
        outcome
    }

    /// `logged` is told the size of each span's log.
    fn work(&self, node: &HostNode<'_>, logged: &Cell<usize>, spans: impl Iterator<Item = Span>) {
        let run = || self.run_spans(node, logged, spans);
        if node.may_run_unseen_code() { libomp::in_task_group(run) } else { run() }
    }

    fn run_spans(&self, node: &HostNode<'_>, logged: &Cell<usize>, mut spans: impl Iterator<Item = Span>) {
        let (mut runner, mut saved) = (Runner::new(node, &self.run.loaded.mapper, self.run.entry), 0);
        let is_refused = || matches!(self.order, Order::Speculative(round) if round.refusal.get().is_some());
        while let Some(span) = spans.next().filter(|_| !is_refused()) {
            match (self.timed(span, || runner.run(span, false)), self.order) {
                (Err(reason), Order::Speculative(round)) => {
                    round.refusal.get_or_init(|| reason);
                    self.barrier.call_off();
                }
                (outcome, order) => {
                    let (mut log, newly_saved) = (or_stop(outcome), runner.saved_bytes() - saved);
                    saved += newly_saved;
                    logged.set(runner.logged_bytes(&log) + newly_saved);
                    self.run.logged.fetch_add(runner.logged_bytes(&log) as u64, Relaxed);
                    match order {
                        Order::InTurn(in_turn) => in_turn.finish(span, &mut log, false),
                        Order::Speculative(round) => round.keep(span, &mut log, newly_saved),
                    }
                    runner.recycle(log);
                }
            }
        }
        node.idle_cores.fetch_add(1, Relaxed);
        if let Order::Speculative(round) = self.order {
            round.keep_undos(runner.take_undos());
        }
    }
}

impl Run for Team<'_> {
    fn turns(&self) -> Option<&dyn Turns> {
        if let Order::InTurn(in_turn) = self.order { Some(in_turn) } else { None }
    }

    fn barrier(&self, span: Span, log: &mut Log) -> bool {
        if let Some(standby) = self.standby {
            standby.meet(span.first);
            return true;
        }
        if let Order::InTurn(in_turn) = self.order {
            in_turn.finish(span, log, true);
        }
        self.barrier.wait()
    }

    fn relieve(&self, span: Span, log: &mut Log, may_replay: bool) {
        match self.order {
            Order::InTurn(in_turn) => in_turn.relieve(span, log, may_replay),
            Order::Speculative(round) => round.keep(span, log, 0),
        }
    }

    fn may_wait(&self) {
        self.standby.inspect(|standby| standby.call());
    }

    fn end(&self, span: Span, log: Log) {
        // A task that speculates is refused instead.
        if let Order::InTurn(in_turn) = self.order {
            in_turn.end(span, log);
        }
        (self.run.before_end)();
    }
}
