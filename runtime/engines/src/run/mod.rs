//! One entry on a pool: passes the scheduler's choices to the workers, and their reports to the board.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use omr_format::changes::{BlockChanges, MOST_ENCODED_BYTES};
use omr_format::dataset::are_sound;
use omr_format::hub::WorkerId;
use omr_format::log::Log;
use omr_format::message::{Number, Reason};
use omr_format::protocol::{Ending, Order, Report, Span, VERSION};
use omr_format::variant::Variant;

use crate::blame::{self, FailedStarts};
use crate::board::{Assignment, Board};
use crate::ledger::Ledger;
use crate::precedent::Precedent;
use crate::reducing::Reducing;
use crate::schedule::{self, Scheduler};
use crate::spool::Spool;
use crate::staleness::Current;
use crate::{Batch, Event, Job, Outcome, Policy, Pool, Progress, Usage};

const TICK: Duration = Duration::from_millis(250);
/// A longer gap means that the host was stopped or busy, and says nothing of the workers.
const LONGEST_STEP: Duration = Duration::from_secs(1);
/// How long the first workers on one machine wait for the rest.
const START_TOGETHER: Duration = Duration::from_secs(2);
pub const MOST_SLOTS: u32 = 1 << 16;

pub struct Run<'a> {
    pool: &'a mut Pool,
    job: &'a Job<'a>,
    results: &'a mut dyn FnMut(Span, Log) -> Result<(), Reason>,
    usage: &'a mut Usage,
    board: Board,
    scheduler: Box<dyn Scheduler>,
    batches: Vec<Batch>,
    spool: Spool,
    reducing: Reducing,
    ended: Option<(Span, Log, Ending)>,
    current: Current<'a>,
    failed_starts: FailedStarts,
    /// When the board's clock was last moved.
    looked: Instant,
    next_tick: Duration,
    /// When a worker last held a span.
    busy: Duration,
}

impl<'a> Run<'a> {
    pub fn new(
        pool: &'a mut Pool,
        job: &'a Job<'a>,
        results: &'a mut dyn FnMut(Span, Log) -> Result<(), Reason>,
        usage: &'a mut Usage,
    ) -> Self {
        let last = job.entry.tasks.checked_sub(1).filter(|_| job.division.last_task_waits());
        pool.drop_needless_helper();
        let mut board = Board::new(Ledger::new(job.spans, last));
        for (&id, link) in pool.links.iter().filter(|(_, link)| link.slots > 0) {
            board.join(id, &link.node, link.slots, !pool.refusals.contains(job.program.key, &link.node));
        }
        Self {
            scheduler: schedule::for_entry(pool, job),
            pool,
            job,
            results,
            usage,
            board,
            batches: Vec::new(),
            spool: Spool::default(),
            reducing: Reducing::new(job.reduction),
            ended: None,
            current: Current::new(&*job.memory, job.entry.openmp.processors.max(1) as usize),
            failed_starts: FailedStarts::default(),
            looked: Instant::now(),
            next_tick: TICK,
            busy: Duration::ZERO,
        }
    }

    pub fn finish(mut self) -> Result<Outcome, Reason> {
        let outcome = self.work();
        self.scheduler.last_command().inspect(|command| self.pool.supply.command(command));
        for (id, part) in &self.board.parts {
            let Some(link) = self.pool.links.get(id) else { continue };
            link.served().entry = None;
            self.usage.bytes_in += link.take_bytes_sent();
            // Tasks cannot be called back, so a worker in mid-batch is ended.
            if part.opened.is_some() || self.reducing.worker == Some(*id) {
                self.pool.links.remove(id);
            }
        }
        if let Some(pace) = self.board.pace() {
            let (key, owners) = (self.job.program.key, std::mem::take(&mut self.board.accepted));
            let precedent = Precedent::new(
                self.job.division,
                owners,
                pace,
                self.usage.bytes_in,
                self.pool.precedents.get(&key),
            );
            self.pool.precedents.insert(key, precedent);
        }
        outcome
    }

    fn work(&mut self) -> Result<Outcome, Reason> {
        // Notices the workers that came and went between entries.
        self.hear(Duration::ZERO)?;
        self.pool.fill()?;
        while self.pool.policy == Policy::OneMachine
            && self.board.parts.len() < self.pool.links.len()
            && self.board.now < START_TOGETHER
        {
            self.hear(TICK)?;
        }
        loop {
            let ledger = &self.board.ledger;
            if let Some((span, log, ending)) =
                self.ended.take_if(|(span, ..)| ledger.has_reported_all_before(*span))
            {
                return Ok(Outcome::Ended { span, log, ending });
            } else if ledger.is_finished()
                && let Some(writes) = self.reducing.result(&self.job.surroundings.datasets.views)
            {
                return Ok(Outcome::Finished(std::mem::take(&mut self.batches), writes));
            } else if let Some(reason) = &self.pool.status.lost {
                return Err(reason.clone());
            }
            self.check_fitness()?;
            self.assign();
            self.seal();
            self.reduce()?;
            self.hear(self.next_tick.saturating_sub(self.board.now))?;
            if self.board.now >= self.next_tick {
                self.tick()?;
            }
        }
    }

    /// Fails once no node that can run the region is to be expected.
    fn check_fitness(&self) -> Result<(), Reason> {
        let Some((nodes, reason)) =
            self.pool.refusals.of(self.job.program.key).filter(|_| self.board.parts.is_empty())
        else {
            return Ok(());
        };
        let are_all_unfit = match self.pool.status.spark_slots {
            // In the entry that finds this out, further executors may be on their way.
            Some(slots) => self.usage.warnings.is_empty() && self.board.unfit.values().sum::<u32>() >= slots,
            None => nodes >= self.pool.status.nodes,
        };
        let is_last_tick = self.board.now - self.busy + 2 * LONGEST_STEP > self.pool.timeouts.cluster;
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
        let (Some(link), Some(part)) = (self.pool.links.get_mut(&worker), self.board.parts.get_mut(&worker))
        else {
            return;
        };
        if !std::mem::replace(&mut part.has_begun, true) {
            link.begin(self.job, &mut self.current);
            // Finding the stale blocks takes a while, which says nothing of the tasks.
            self.looked = Instant::now();
        }
        for block in part.tainted.drain(..) {
            link.served().held.remove(&block);
        }
        link.send(&Order::Run { span, singly: self.board.ledger.has_failed(span) });
        self.usage.copies += copy_of.map_or(0, |_| span.size());
        self.busy = self.board.now;
    }

    fn reduce(&mut self) -> Result<(), Reason> {
        let awake = self.board.parts.iter().filter(|(_, part)| !self.board.is_silent(part));
        if self.board.ledger.is_finished()
            && self.reducing.worker.is_none()
            && let Some((&id, _)) = awake.max_by_key(|(_, part)| part.has_begun)
            && let (Some(link), Some(part)) = (self.pool.links.get_mut(&id), self.board.parts.get_mut(&id))
        {
            if !std::mem::replace(&mut part.has_begun, true) {
                link.begin(self.job, &mut self.current);
            }
            link.send(&Order::Reduce(Cow::Borrowed(self.reducing.give_to(id)?)));
        }
        Ok(())
    }

    fn working(&self) -> u32 {
        self.board.parts.values().filter(|part| part.has_begun).count() as u32
    }

    /// Seals the batches that get no more.
    fn seal(&mut self) {
        let complete = self.board.parts.iter().filter(|(_, part)| {
            part.opened.is_some() && !part.sealing && self.scheduler.is_complete(part, &self.board)
        });
        for id in complete.map(|(&id, _)| id).collect::<Vec<_>>() {
            if let (Some(link), Some(part)) = (self.pool.links.get_mut(&id), self.board.parts.get_mut(&id)) {
                part.sealing = true;
                link.send(&Order::Seal);
            }
        }
    }

    fn tick(&mut self) -> Result<(), Reason> {
        let (now, timeouts) = (self.board.now, self.pool.timeouts);
        self.next_tick = now + TICK;
        let wants_slots = self.board.ledger.has_unassigned();
        let (mut silent, mut blocked) = (Vec::new(), Vec::new());
        for (&id, part) in &mut self.board.parts {
            if self.pool.links.get(&id).is_some_and(|link| link.was_heard()) {
                part.heard = now;
            }
            if part.opened.is_some() || self.reducing.worker == Some(id) {
                self.busy = now;
            }
            if now - part.heard > timeouts.node {
                silent.push(id);
            } else if part.is_blocked && wants_slots {
                blocked.push(id);
            }
        }
        silent.into_iter().try_for_each(|id| self.lose(id))?;
        blocked.into_iter().try_for_each(|id| self.dismiss(id, &[]))?;
        if now - self.busy > timeouts.cluster {
            return Err(self.pool.time_out());
        }
        let (done, retries) = (self.board.ledger.reported_tasks, self.usage.retries);
        (self.job.show)(Progress { done, nodes: self.working(), retries });
        Ok(())
    }

    /// Waits for an event, and handles all that there are.
    fn hear(&mut self, patience: Duration) -> Result<(), Reason> {
        let mut next = self.pool.hear(patience);
        let now = Instant::now();
        self.board.now += (now - std::mem::replace(&mut self.looked, now)).min(LONGEST_STEP);
        while let Some(event) = next {
            match event {
                Event::Joined(connection) => self.pool.admit(connection)?,
                Event::Gone(id) => self.lose(id)?,
                Event::Report(id, report, bytes) if self.pool.links.contains_key(&id) => {
                    self.usage.bytes_out += bytes;
                    if !self.handle(id, report)? {
                        self.lose(id)?;
                    }
                }
                Event::Report(..) => {}
                Event::Notice(notice) => {
                    self.pool.note(&notice);
                    self.scheduler.hear(notice, &self.board);
                }
                Event::HubGone => self.replace_hub()?,
            }
            next = self.pool.hear(Duration::ZERO);
        }
        Ok(())
    }

    /// Returns false if the report makes no sense now.
    fn handle(&mut self, id: WorkerId, report: Report) -> Result<bool, Reason> {
        let Some(link) = self.pool.links.get_mut(&id) else { return Ok(false) };
        let views = &self.job.surroundings.datasets.views;
        match (report, self.board.parts.get_mut(&id)) {
            (Report::Hello { version: VERSION, slots: slots @ 1..=MOST_SLOTS }, None) => {
                link.slots = slots;
                self.board.join(
                    id,
                    &link.node,
                    slots,
                    !self.pool.refusals.contains(self.job.program.key, &link.node),
                );
            }
            (Report::Refused(reason), _) if self.pool.policy == Policy::OneMachine => return Err(reason),
            (Report::Refused(reason), _) => {
                let reason = reason.number.because(format!("{} (on {})", reason.text, link.node));
                if reason.number != Number::NO_CODE {
                    return Err(reason);
                }
                self.usage
                    .warnings
                    .push(reason.number.because(format!("a node is left out: {}", reason.text)));
                self.pool.refusals.add(self.job.program.key, &link.node, reason);
                self.dismiss(id, &[])?;
            }
            (Report::Warning(reason), Some(_)) if !self.usage.warnings.contains(&reason) => {
                self.usage.warnings.push(reason)
            }
            (Report::Warning(_), Some(_)) => {}
            (Report::Done { span, log, variant }, Some(part)) if part.runs(span) => {
                part.uses_gpu = variant == Variant::Nvptx64;
                self.board.finish(id, span);
                if !self.usage.variants.contains(&variant) {
                    self.usage.variants.push(variant);
                }
                if self.board.ledger.report(span) {
                    (self.results)(span, log)?;
                }
            }
            (Report::Changes(mut changes), Some(part)) if part.sealing => {
                // This bounds what a worker can make the host keep. The merge checks each line.
                let is_plausible = |changes: &BlockChanges| {
                    changes.encoded.size() <= MOST_ENCODED_BYTES
                        && changes.block >> 47 == 0
                        && self.job.surroundings.map.pages(changes.block).writable != 0
                };
                let ascends =
                    part.changes.last().into_iter().chain(&changes).is_sorted_by(|a, b| a.block < b.block);
                if !(ascends && changes.iter().all(is_plausible)) {
                    return Ok(false);
                }
                changes.iter_mut().for_each(|changes| self.spool.keep(changes));
                part.changes.extend(changes);
            }
            (Report::Reduced(log, writes), _)
                if self.reducing.worker == Some(id) && are_sound(&writes, views) =>
            {
                self.reducing.finish(writes);
                if !self.job.reduction.log.0.is_empty() {
                    (self.results)(self.job.division.left(), log)?;
                }
            }
            (Report::Sealed(writes), Some(part)) if part.sealing && are_sound(&writes, views) => {
                self.reducing.add(writes);
                let changes = std::mem::take(&mut part.changes);
                link.served().held.extend(changes.iter().map(|changes| (changes.block, changes.fingerprint)));
                part.tainted.extend(changes.iter().map(|changes| changes.block));
                self.batches.push(changes);
                let (tasks, rivals) = self.board.accept(id);
                *self.usage.nodes.entry(link.node.clone()).or_default() += tasks;
                rivals.into_iter().try_for_each(|rival| self.dismiss(rival, &[]))?;
            }
            (Report::Ended { span, log, ending }, Some(part)) if part.runs(span) => {
                part.is_blocked = true;
                if self.board.ledger.end_at(span) {
                    self.ended = Some((span, log, ending));
                }
            }
            (Report::Crashed { tasks, signal }, Some(part)) => {
                part.crash = part.crash.or(Some((tasks, signal)))
            }
            (Report::Clash, Some(part)) => part.clashed = true,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// For a worker that has died, gone silent or spoken nonsense.
    fn lose(&mut self, id: WorkerId) -> Result<(), Reason> {
        if !self.pool.links.contains_key(&id) {
            return Ok(());
        }
        let others = self.board.parts.iter().any(|(&other, part)| other != id && part.opened.is_some());
        let crashed = match self.board.parts.get(&id) {
            Some(part) if !part.clashed => {
                blame::judge(part, &mut self.board.ledger, self.pool.policy, self.job.division)?
            }
            part => {
                self.failed_starts.count(part.is_some(), self.pool.links.len(), others)?;
                Vec::new()
            }
        };
        self.dismiss(id, &crashed)
    }

    /// Ends a worker, discards its open batch whole, and has another started.
    fn dismiss(&mut self, id: WorkerId, crashed: &[Span]) -> Result<(), Reason> {
        let Some(link) = self.pool.links.remove(&id) else { return Ok(()) };
        self.usage.bytes_in += link.take_bytes_sent();
        let is_no_fault = self.board.parts.get(&id).is_some_and(|part| part.clashed)
            || self.pool.refusals.contains(self.job.program.key, &link.node);
        let lost = self.board.remove(id, crashed);
        self.usage.retries += if is_no_fault { 0 } else { lost };
        self.scheduler.forget_worker(id);
        self.reducing.worker.take_if(|worker| *worker == id);
        drop(link);
        self.pool.fill()
    }

    fn replace_hub(&mut self) -> Result<(), Reason> {
        self.pool.forget_hub();
        self.scheduler.forget_hub();
        if !self.failed_starts.may_start_hub() {
            let text = "the hub process keeps ending; check the limits on memory, processes and open files";
            return Err(Number::ENGINE.because(text));
        }
        self.pool
            .links
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|id| self.dismiss(id, &[]))?;
        self.pool.fill()
    }
}
