//! One entry on a pool: passes the scheduler's choices to the workers, until all tasks are accepted.
//!
//! **Invariant.** Each task is in exactly one accepted batch, and each span's log is passed on exactly once. The
//! crate's `README.md` has the states of a span and of a worker, the races, and why a lost batch cannot count twice.

pub mod held_logs;
mod losses;
pub mod recorder;
pub mod reducing;
mod reports;
pub mod spool;
mod traps;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use omr_abi::log::Log;
use omr_abi::span::Span;
use omr_protocol::hub::WorkerId;
use omr_protocol::peers::{Outline, Settlement};
use omr_protocol::worker::{Ending, Order};
use omr_support::message::{Number, Reason};
use rustc_hash::FxHashMap;

use crate::link::Offer;
use crate::link::staleness::HostFingerprints;
use crate::link::supply::Router;
use crate::pool::Peers;
use crate::recovery::blame::FailedStarts;
use crate::run::held_logs::HeldLogs;
use crate::run::recorder::Recorder;
use crate::run::reducing::Reducing;
use crate::run::spool::Spool;
use crate::schedule::affinity::Affinity;
use crate::schedule::board::{Assignment, Board};
use crate::schedule::ledger::Ledger;
use crate::schedule::shares::Shares;
use crate::schedule::{self, Scheduler};
use crate::{Batch, Engine, Job, Outcome, Policy, Pool, Progress, Usage};

const TICK: Duration = Duration::from_millis(250);
/// How long a task that ends the program waits for earlier ones. They may never end, as in a search.
const PATIENCE_AT_END: Duration = Duration::from_secs(10);
/// The most that the board's clock advances at once. A longer gap means that the host was stopped or busy, which must
/// not count against the workers.
const LONGEST_STEP: Duration = Duration::from_secs(1);
/// How long the first workers on one machine wait for the rest.
const START_TOGETHER: Duration = Duration::from_secs(2);

impl Engine for Pool {
    fn prepare(&mut self) -> Result<Option<u32>, Reason> {
        self.catch_up()
    }

    fn run(
        &mut self,
        job: &Job<'_>,
        results: &mut dyn FnMut(Span, Log) -> Result<(), Reason>,
        usage: &mut Usage,
    ) -> Result<Outcome, Reason> {
        self.summons.release().inspect(|command| self.supply.command(command));
        let scheduler =
            schedule::for_entry(self.policy, self.is_adverse, self.affinities.get(&job.program.key), job);
        Run::new(self, job, scheduler, None, results, usage).finish()
    }

    fn as_pool(&mut self) -> Option<&mut Pool> {
        Some(self)
    }
}

impl Pool {
    /// As [`Engine::run`], but fails as soon as a member is lost, refuses the region, or lags for too long.
    pub(crate) fn run_step(
        &mut self,
        job: &Job<'_>,
        shares: Shares,
        staying: &mut Staying<'_>,
        results: &mut dyn FnMut(Span, Log) -> Result<(), Reason>,
        usage: &mut Usage,
    ) -> Result<Outcome, Reason> {
        for &member in &staying.members {
            self.links
                .get(&member)
                .ok_or_else(lost_data)?
                .queue(&Order::Settle((staying.settlement)(member)));
        }
        self.summon_executors();
        Run::new(self, job, Box::new(shares), Some(staying), results, usage).finish()
    }
}

/// What makes an entry a step, whose changes stay on the nodes.
pub(crate) struct Staying<'a> {
    pub router: Arc<dyn Router>,
    /// The workers that hold data.
    pub members: Vec<WorkerId>,
    pub settlement: &'a dyn Fn(WorkerId) -> Settlement,
    /// From this age of the step on, a straggler fails it. Only an entry whose changes come home can copy its tasks.
    pub patience: Duration,
    pub outlines: Vec<(WorkerId, Outline)>,
    /// How long each worker's slots have computed on average.
    pub busy: FxHashMap<WorkerId, Duration>,
}

pub(crate) fn lost_data() -> Reason {
    Number::ENGINE.because("a node that held data was lost; check the nodes and their memory")
}

struct Run<'a, 'b> {
    staying: Option<&'a mut Staying<'b>>,
    offer: Offer,
    pool: &'a mut Pool,
    job: &'a Job<'a>,
    results: &'a mut dyn FnMut(Span, Log) -> Result<(), Reason>,
    usage: &'a mut Usage,
    board: Board,
    scheduler: Box<dyn Scheduler>,
    recorder: Recorder,
    batches: Vec<Batch>,
    held_logs: HeldLogs,
    spool: Spool,
    reducing: Reducing,
    ended: Option<(Span, Log, Ending)>,
    fingerprints: HostFingerprints<'a>,
    failed_starts: FailedStarts,
    /// When the board's clock was last moved.
    clock_updated: Instant,
    next_tick: Duration,
    /// When any worker last had work, on the board's clock.
    last_busy: Duration,
}

impl<'a, 'b> Run<'a, 'b> {
    fn new(
        pool: &'a mut Pool,
        job: &'a Job<'a>,
        scheduler: Box<dyn Scheduler>,
        staying: Option<&'a mut Staying<'b>>,
        results: &'a mut dyn FnMut(Span, Log) -> Result<(), Reason>,
        usage: &'a mut Usage,
    ) -> Self {
        let last = job.entry.tasks.checked_sub(1).filter(|_| job.division.last_task_waits());
        if staying.is_none() {
            pool.drop_needless_host_worker();
        }
        let mut board = Board::new(Ledger::new(job.spans, last));
        for (&id, link) in pool.links.iter().filter(|(_, link)| link.slots > 0) {
            board.join(id, &link.node, link.slots, !pool.refusals.contains(job.program.key, &link.node));
        }
        Self {
            offer: Offer {
                chains: (pool.policy != Policy::OneMachine && pool.peers != Peers::Never).then(Arc::default),
                router: staying.as_ref().map(|staying| Arc::clone(&staying.router)),
                ..Offer::new(job)
            },
            staying,
            scheduler,
            pool,
            job,
            results,
            usage,
            board,
            recorder: Recorder::default(),
            batches: Vec::new(),
            held_logs: HeldLogs::default(),
            spool: Spool::default(),
            reducing: Reducing::new(job.reduction),
            ended: None,
            fingerprints: HostFingerprints::new(&*job.memory, job.entry.openmp.processors.max(1) as usize),
            failed_starts: FailedStarts::default(),
            clock_updated: Instant::now(),
            next_tick: TICK,
            last_busy: Duration::ZERO,
        }
    }

    fn finish(mut self) -> Result<Outcome, Reason> {
        let outcome = self.work();
        self.scheduler.last_command().inspect(|command| self.pool.supply.command(command));
        for (id, state) in &self.board.workers {
            let Some(link) = self.pool.links.get(id) else { continue };
            link.served().entry = None;
            self.recorder.leave(*id, link);
            self.usage.bytes_out += link.take_bytes_delivered();
            // Tasks cannot be called back, so a worker in mid-batch is ended.
            if state.opened.is_some() || self.reducing.worker == Some(*id) {
                self.pool.links.remove(id);
            }
        }
        self.recorder.finish(outcome.is_err(), self.usage);
        if let Some(pace) = self.board.pace() {
            let (key, owners) = (self.job.program.key, std::mem::take(&mut self.board.accepted));
            let affinity = Affinity::new(
                self.job.division,
                owners,
                pace,
                self.board.now,
                self.usage.bytes_in,
                self.pool.affinities.get(&key),
            );
            self.pool.affinities.insert(key, affinity);
        }
        self.usage.nodes_offered = self.pool.status.nodes;
        outcome
    }

    fn work(&mut self) -> Result<Outcome, Reason> {
        // Notices the workers that came and went between entries.
        self.handle_events(Duration::ZERO)?;
        self.pool.fill()?;
        let patience = if self.pool.is_adverse { self.pool.timeouts.node / 2 } else { START_TOGETHER };
        while self.pool.policy == Policy::OneMachine
            && self.board.workers.len() < self.pool.links.len()
            && self.board.now < patience
        {
            self.handle_events(TICK)?;
        }
        let mut ended_at = None;
        loop {
            let ledger = &self.board.ledger;
            ended_at = ended_at.or(self.ended.as_ref().map(|_| self.board.now));
            let is_overdue = ended_at.is_some_and(|then| self.board.now > then + PATIENCE_AT_END);
            if let Some((span, log, ending)) =
                self.ended.take_if(|(span, ..)| ledger.has_reported_all_before(*span) || is_overdue)
            {
                self.held_logs.take_any().try_for_each(|(span, log)| (self.results)(span, log))?;
                return Ok(Outcome::Ended { span, log, ending });
            } else if ledger.is_finished()
                && let Some(writes) = self.reducing.result(&self.job.surroundings.datasets.views)
            {
                return Ok(Outcome::Finished(std::mem::take(&mut self.batches), writes));
            } else if let Some(reason) = &self.pool.status.lost {
                return Err(reason.clone());
            }
            self.check_fitness()?;
            self.pool.introduce();
            self.assign();
            self.seal();
            self.reduce()?;
            self.pool.links.values().for_each(|link| link.remote.flush());
            self.handle_events(self.next_tick.saturating_sub(self.board.now))?;
            if self.board.now >= self.next_tick {
                self.tick()?;
            }
        }
    }

    /// Fails once no node that can run the region is to be expected.
    fn check_fitness(&self) -> Result<(), Reason> {
        let Some((nodes, reason)) =
            self.pool.refusals.of(self.job.program.key).filter(|_| self.board.workers.is_empty())
        else {
            return Ok(());
        };
        let are_all_unfit = match self.pool.status.spark_slots {
            // A warning means that a node refused during this entry, when more executors may still be starting.
            Some(slots) => self.usage.warnings.is_empty() && self.board.unfit.values().sum::<u32>() >= slots,
            None => nodes >= self.pool.status.nodes,
        };
        let is_last_tick = self.board.now - self.last_busy + 2 * LONGEST_STEP > self.pool.timeouts.cluster;
        if are_all_unfit || is_last_tick { Err(reason.clone()) } else { Ok(()) }
    }

    fn assign(&mut self) {
        let mut commands = Vec::new();
        let assignments = self.scheduler.assign(&mut self.board, &mut self.pool.status, &mut commands);
        assignments.into_iter().for_each(|assignment| self.start(assignment));
        commands.iter().for_each(|command| self.pool.supply.command(command));
        self.usage.slots = self.usage.slots.max(self.board.slots());
        self.usage.workers = self.usage.workers.max(self.working());
    }

    fn start(&mut self, Assignment { worker, span, copy_of }: Assignment) {
        let has_datasets = !self.job.surroundings.datasets.views.is_empty();
        let share_end = has_datasets.then(|| self.board.home(worker).end);
        let (Some(link), Some(state)) =
            (self.pool.links.get_mut(&worker), self.board.workers.get_mut(&worker))
        else {
            return;
        };
        log::debug!("worker {worker} gets {span:?}{}", copy_of.map_or("", |_| ", as a copy"));
        self.recorder.start_tasks(worker, link, span, copy_of.is_some());
        if !std::mem::replace(&mut state.has_begun, true) {
            if let Some(staying) = self.staying.as_mut().filter(|staying| !staying.members.contains(&worker))
            {
                link.queue(&Order::Settle((staying.settlement)(worker)));
                staying.members.push(worker);
            }
            link.begin(
                self.job,
                self.offer.clone(),
                share_end.unwrap_or(self.job.entry.tasks),
                &mut self.fingerprints,
            );
            // Finding the stale blocks takes a while, which must not count as the tasks' running time.
            self.clock_updated = Instant::now();
        }
        for block in state.tainted.drain(..) {
            link.served().held.remove(&block);
        }
        link.queue(&Order::Run { span, singly: self.job.singly || self.board.ledger.has_failed(span) });
        // Hashing the next worker's blocks would hold this one up.
        if self.staying.is_none() {
            link.remote.flush();
        }
        self.usage.copies += copy_of.map_or(0, |_| span.size());
        self.last_busy = self.board.now;
    }

    fn reduce(&mut self) -> Result<(), Reason> {
        let awake = self.board.workers.iter().filter(|(_, state)| !self.board.is_silent(state));
        if self.board.ledger.is_finished()
            && self.reducing.worker.is_none()
            && let Some((&id, _)) = awake.max_by_key(|(_, state)| state.has_begun)
            && let (Some(link), Some(state)) = (self.pool.links.get_mut(&id), self.board.workers.get_mut(&id))
        {
            if !std::mem::replace(&mut state.has_begun, true) {
                link.begin(self.job, self.offer.clone(), self.job.entry.tasks, &mut self.fingerprints);
            }
            link.send(&Order::Reduce(Cow::Borrowed(self.reducing.give_to(id)?)));
        }
        Ok(())
    }

    fn working(&self) -> u32 {
        self.board.workers.values().filter(|state| state.has_begun).count() as u32
    }

    /// Orders a seal of each open batch to which the scheduler will add no more spans.
    fn seal(&mut self) {
        let complete = self.board.workers.iter().filter(|(_, state)| {
            state.opened.is_some() && !state.sealing && self.scheduler.is_complete(state, &self.board)
        });
        for id in complete.map(|(&id, _)| id).collect::<Vec<_>>() {
            if let (Some(link), Some(state)) = (self.pool.links.get_mut(&id), self.board.workers.get_mut(&id))
            {
                state.sealing = true;
                self.recorder.start_return(id, link);
                link.queue(&Order::Seal);
            }
        }
    }

    fn tick(&mut self) -> Result<(), Reason> {
        let (now, timeouts) = (self.board.now, self.pool.timeouts);
        self.next_tick = now + TICK;
        let wants_slots = self.board.ledger.has_unassigned();
        let (mut silent, mut blocked) = (Vec::new(), Vec::new());
        for (&id, state) in &mut self.board.workers {
            if self.pool.links.get(&id).is_some_and(|link| link.was_heard()) {
                state.last_heard = now;
            }
            if state.opened.is_some() || self.reducing.worker == Some(id) {
                self.last_busy = now;
            }
            if now - state.last_heard > timeouts.node {
                silent.push(id);
            } else if state.is_blocked && wants_slots {
                blocked.push(id);
            }
        }
        silent.into_iter().try_for_each(|id| self.lose(id))?;
        blocked.into_iter().try_for_each(|id| self.dismiss(id, &[]))?;
        if now - self.last_busy > timeouts.cluster {
            return Err(self.pool.time_out());
        }
        self.check_stragglers()?;
        let (done, retries) = (self.board.ledger.reported_tasks, self.usage.retries);
        (self.job.show)(Progress { done, nodes: self.working(), retries });
        Ok(())
    }
}
