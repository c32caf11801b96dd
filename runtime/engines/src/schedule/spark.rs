//! The scheduler for Spark, which decides itself where work runs.
//!
//! An entry is submitted as a Spark job with one partition for each span. A Spark task computes nothing: it sends a
//! *claim*, which asks that the worker on its executor run the partition's span. The host *answers* the claim once the
//! span is done, and that ends the Spark task.
//!
//! Spark therefore counts a task as done before its batch is sealed. Spans that are lost after that, or that are stuck
//! on an executor which Spark believes to be healthy, go into a further job.
//!
//! **Invariant.** Only the board and the ledger decide what has run. A claim starts its span only if the span is
//! waiting or the board allows a copy, so Spark's own retries cannot make a task count twice.

use std::collections::BTreeMap;
use std::time::Duration;

use omr_abi::span::Span;
use omr_protocol::hub::{Command, Notice, WorkerId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Scheduler;
use crate::launch::host_worker::is_host_worker;
use crate::schedule::board::{Assignment, Board, WorkerState};
use crate::schedule::ledger::EVERYTHING;
use crate::schedule::status::Status;

/// Spans are cut for at least this many slots in a region's first entry, when executors may still be starting.
const FEWEST_SLOTS: u32 = 4;
/// Spark spends some milliseconds on each task.
const SHORTEST_SPAN: Duration = Duration::from_millis(20);
/// A slot idles between two Spark tasks, so spans grow towards this length if the time of a task is known.
const LONG_SPAN: Duration = Duration::from_secs(1);
/// Spark refills a slot within this, if it has a task for it.
const NEXT_CLAIM: Duration = Duration::from_millis(200);
/// How long a slot may idle while spans wait, before they are submitted again. It doubles with each such stall.
const FIRST_STALL: Duration = Duration::from_secs(3);
/// An executor with no worker yet gets this many times as long, since its first task must start the agent.
const STALLS_PER_START: u32 = 5;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

struct Claim {
    worker: WorkerId,
    id: u64,
    span: Span,
}

#[derive(Default)]
pub struct Claims {
    name: String,
    /// The mean time of a task, estimated from the region's last entry.
    pace: Option<Duration>,
    /// Whether a dataset is scattered over the workers, so that each should run its own share of the loop.
    has_homes: bool,
    /// The job and partition of every claim that `trade` has seen.
    claimed: FxHashSet<(u64, usize)>,
    /// The number of slots that the spans were cut for.
    cut_for: u32,
    jobs: BTreeMap<u64, Vec<Span>>,
    /// The spans that a Spark task may still claim, each with its job.
    offered: FxHashMap<Span, u64>,
    unanswered: Vec<Claim>,
    last_news: Duration,
    stalls: u32,
    paused_until: Duration,
}

impl Claims {
    pub fn new(name: &str, pace: Option<Duration>, has_homes: bool) -> Self {
        Self { name: name.into(), pace, has_homes, ..Self::default() }
    }

    fn cut(&mut self, board: &mut Board, spark_slots: u32) {
        let fewest = if self.pace.is_some() && spark_slots > 0 { 1 } else { FEWEST_SLOTS };
        let (slots, tasks) = (spark_slots.max(fewest), board.ledger.tasks);
        if slots >= 2 * self.cut_for {
            board.ledger.uncut();
            self.cut_for = slots;
        }
        let per_slot = |spans: u32| tasks.div_ceil(slots.saturating_mul(spans));
        let worth_a_task = self.pace.map_or(0, |pace| SHORTEST_SPAN.div_duration_f64(pace) as u32);
        let smallest = per_slot(32).max(worth_a_task.min(tasks.div_ceil(spark_slots.max(2))));
        let largest = self
            .pace
            .map_or(0, |pace| LONG_SPAN.div_duration_f64(pace) as u32)
            .clamp(per_slot(16), per_slot(4));
        let size = |left: u32| (left / slots / 2).min(largest).max(smallest);
        while board.ledger.cut(&EVERYTHING, size(board.ledger.left()), |_| 0).is_some() {}
    }

    fn serve_claims(&mut self, board: &mut Board, commands: &mut Vec<Command>) -> Vec<Assignment> {
        let mut started = Vec::new();
        self.unanswered.retain(|&Claim { worker, id, span }| {
            if board.unfit.contains_key(&worker) {
                // Leave the claim unanswered. Its task then keeps the slot until the entry ends, so Spark puts the next
                // one elsewhere.
                self.offered.remove(&span);
                return false;
            }
            let Some(state) = board.workers.get(&worker) else { return true };
            let next = if board.ledger.waiting().contains(&span) {
                board.may_take(state, span).then_some(Assignment { worker, span, copy_of: None })
            } else if is_settled(board, worker, span) {
                self.offered.remove(&span);
                commands.push(Command::Answer { worker, claim: id });
                return false;
            } else {
                board.copy(worker, span)
            };
            next.inspect(|&assignment| board.start(assignment));
            started.extend(next);
            true
        });
        started
    }

    /// Spark knows nothing of what workers hold, so a partition that is claimed for the first time trades its span for
    /// one of the worker's own share.
    fn trade(&mut self, job: u64, partition: usize, home: Span) {
        let Some(spans) = self.jobs.get_mut(&job).filter(|spans| partition < spans.len()) else { return };
        let is_at_home = |span: &Span| (home.first..home.end).contains(&span.first);
        if self.claimed.insert((job, partition)) && !is_at_home(&spans[partition]) {
            let other = (0..spans.len())
                .filter(|&other| is_at_home(&spans[other]) && !self.claimed.contains(&(job, other)));
            other
                .min_by_key(|&other| spans[other])
                .into_iter()
                .for_each(|other| spans.swap(partition, other));
        }
    }

    fn is_stalled(&self, board: &Board, spark_slots: u32) -> bool {
        let (quiet, patience) = (board.now - self.last_news, FIRST_STALL * (1 << self.stalls.min(5)));
        let is_idle = |(&worker, state): (&WorkerId, &WorkerState)| {
            board.has_room(state)
                && self.unanswered.iter().filter(|claim| claim.worker == worker).count()
                    < state.slots as usize
        };
        quiet > patience && board.workers.iter().any(is_idle)
            || quiet > patience * STALLS_PER_START && spark_slots > board.slots()
    }

    fn submit(&mut self, spans: Vec<Span>, status: &mut Status) -> Command {
        status.last_job += 1;
        let name =
            if self.jobs.is_empty() { self.name.clone() } else { format!("{} (continued)", self.name) };
        let (job, partitions) = (status.last_job, spans.len() as u32);
        self.offered.extend(spans.iter().map(|&span| (span, job)));
        self.jobs.insert(job, spans);
        Command::Submit { job, name, partitions }
    }
}

/// Whether `worker`'s claim of a span that is not waiting can be answered, because nothing is left to run for it.
fn is_settled(board: &Board, worker: WorkerId, span: Span) -> bool {
    board.holders(span).next().is_none()
        || board
            .holders(span)
            .any(|(id, holder)| !holder.runs(span) && (id == worker || !board.is_late(holder)))
}

impl Scheduler for Claims {
    fn assign(
        &mut self,
        board: &mut Board,
        status: &mut Status,
        commands: &mut Vec<Command>,
    ) -> Vec<Assignment> {
        self.cut(board, status.spark_slots.unwrap_or(0));
        let mut started = self.serve_claims(board, commands);
        // Spark begins with the first partitions, so the host worker takes spans from the end.
        while let Some((&worker, state)) =
            board.workers.last_key_value().filter(|(worker, _)| is_host_worker(**worker))
            && let Some(&span) = board.ledger.waiting().last().filter(|&&span| board.may_take(state, span))
        {
            started.push(Assignment { worker, span, copy_of: None });
            board.start(started[started.len() - 1]);
        }
        if let Some(spark_slots) = status.spark_slots.filter(|_| board.now >= self.paused_until) {
            let waiting = board.ledger.waiting().iter().copied();
            let is_stalled = self.is_stalled(board, spark_slots);
            let spans: Vec<Span> = if is_stalled {
                waiting.chain(board.late_spans()).collect()
            } else {
                waiting.filter(|span| !self.offered.contains_key(span)).collect()
            };
            if !spans.is_empty() {
                (self.last_news, self.stalls) = (board.now, self.stalls + u32::from(is_stalled));
                commands.push(self.submit(spans, status));
            }
        }
        started
    }

    fn is_complete(&self, state: &WorkerState, board: &Board) -> bool {
        let expects_more = !board.ledger.waiting().is_empty()
            && board.takes_new_work(state)
            && board.now - state.last_done < NEXT_CLAIM;
        state.running.is_empty() && !expects_more
    }

    fn on_notice(&mut self, notice: Notice, board: &Board) {
        match notice {
            // The hub answers the claims of earlier entries.
            Notice::Claimed { worker, claim } => {
                if self.has_homes {
                    self.trade(claim.job, claim.partition as usize, board.home(worker));
                }
                let span = self.jobs.get(&claim.job).and_then(|spans| spans.get(claim.partition as usize));
                self.unanswered.extend(span.map(|&span| Claim { worker, id: claim.id, span }));
                self.last_news = board.now;
            }
            Notice::JobEnded { job, error } if self.jobs.contains_key(&job) => {
                self.offered.retain(|_, offered_in| *offered_in != job);
                if error.is_some() {
                    self.paused_until = board.now + PAUSE_AFTER_FAILURE;
                }
            }
            Notice::Slots(_) => self.last_news = board.now,
            _ => {}
        }
    }

    fn forget_worker(&mut self, worker: WorkerId) {
        self.unanswered.retain(|claim| claim.worker != worker);
    }

    fn forget_hub(&mut self) {
        self.offered.clear();
    }

    fn last_command(&self) -> Option<Command> {
        Some(Command::Retire)
    }
}
