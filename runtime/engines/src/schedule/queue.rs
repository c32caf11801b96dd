//! The work-stealing scheduler, for every engine but Spark.
//!
//! Each worker has a *home*: the tasks that it ran in the region's last entry, whose data it has cached, or else an
//! even share of the loop. A free slot takes the first of these that exists:
//!
//! 1. a span that must run again;
//! 2. near the end, a span from the part of the loop whose tasks take much longer than those at home;
//! 3. a new span from its worker's home;
//! 4. a span stolen from the end of the longest run of tasks left, unless moving its data would cost too much;
//! 5. on a cluster, a copy of a straggler's span.
//!
//! Spans shrink as the tasks run out, so that workers finish together. A *pace* is the mean time of a task.
//!
//! **Invariant.** Homes and paces affect only speed. Every new span is cut by the ledger and started on the board, so
//! two workers hold the same task only where [`Board::copy`] has allowed it.

use std::collections::BTreeSet;
use std::time::Duration;

use omr_abi::span::Span;
use omr_protocol::hub::{Command, WorkerId};
use rustc_hash::FxHashMap;

use super::Scheduler;
use crate::schedule::affinity::Affinity;
use crate::schedule::board::{Assignment, Board, WorkerState};
use crate::schedule::ledger::{EVERYTHING, guided};
use crate::schedule::status::Status;

/// The target length of a span on a cluster: short enough that a slow node holds little, and long enough to hide a
/// round trip.
const LONGEST_SPAN: Duration = Duration::from_secs(2);
/// Until the pace is known, a slot's share on a cluster is cut into at least this many spans.
const FIRST_SPANS_PER_SLOT: u32 = 32;

/// The shortest span that is worth a round trip: first on one machine, then between nodes.
const SHORTEST_SPAN: [Duration; 2] = [Duration::from_micros(500), Duration::from_millis(2)];
/// Tasks are not stolen from a worker that has their data cached, unless it needs longer than this to run them.
const WORTH_STEALING: Duration = Duration::from_millis(30);
/// The slowest tasks go first once each slot has only so many left,
const FEW_TASKS_PER_SLOT: u32 = 8;
/// if each takes at least this long,
const LONG_TASK: Duration = Duration::from_millis(50);
/// and so many times as long as those at home.
const MUCH_SLOWER: f64 = 1.15;

pub struct Queue {
    has_unequal_nodes: bool,
    affinity: Option<Affinity>,
    /// Each worker's home, fixed when the worker first asks for a new span.
    homes: FxHashMap<WorkerId, Vec<Span>>,
}

impl Queue {
    pub fn new(has_unequal_nodes: bool, affinity: Option<Affinity>) -> Self {
        Self { has_unequal_nodes, affinity, homes: FxHashMap::default() }
    }

    /// How many tasks are worth a round trip.
    fn shortest_span(&self) -> u32 {
        let shortest = SHORTEST_SPAN[usize::from(self.has_unequal_nodes)];
        self.affinity.as_ref().map_or(1, |affinity| shortest.div_duration_f64(affinity.pace) as u32)
    }

    fn homes_of(&self, worker: WorkerId, board: &Board) -> Vec<Span> {
        match &self.affinity {
            _ if self.shortest_span() >= board.ledger.tasks && self.affinity.is_some() => EVERYTHING.into(),
            Some(affinity) => {
                affinity.owners.iter().filter(|(_, owner)| *owner == worker).map(|(span, _)| *span).collect()
            }
            None => vec![board.home(worker)],
        }
    }

    /// Finds the *warm* workers, whose tasks run over twice as fast as when their data had to be fetched. For each,
    /// returns the time per task with all its slots busy, and the fraction of its tasks that is worth stealing.
    fn warm_owners(&self, board: &Board) -> FxHashMap<WorkerId, (Duration, f64)> {
        let cold_pace = self.affinity.as_ref().and_then(|affinity| affinity.cold_pace);
        let Some(cold_pace) = cold_pace.filter(|_| board.now < LONGEST_SPAN || board.pace().is_some()) else {
            return FxHashMap::default();
        };
        let warmth = |(&worker, state): (&WorkerId, &WorkerState)| {
            let pace = state.pace().or(board.pace()).unwrap_or_default();
            let fraction = pace.div_duration_f64(cold_pace);
            (fraction < 0.5 && !board.is_late(state) && board.takes_work_soon(state))
                .then_some((worker, (pace / state.slots, fraction / 2.0)))
        };
        board.workers.iter().filter_map(warmth).collect()
    }

    /// The tasks that a worker should run before those of its home, which could otherwise end last.
    fn urgent(&self, worker: WorkerId, board: &Board, slots: u32) -> Option<Span> {
        let (fresh, pace_at) = (board.ledger.fresh(), |task| board.profile.pace_at(task, board.now));
        (board.ledger.left() / slots.max(1) < FEW_TASKS_PER_SLOT).then_some(())?;
        let (slowest, pace) =
            board.profile.slowest(fresh, board.now).filter(|&(_, pace)| pace >= LONG_TASK)?;
        let homes = &self.homes[&worker];
        let next_at_home = homes.iter().find_map(|home| {
            let run = fresh.get(fresh.partition_point(|run| run.end <= home.first))?;
            Some(run.first.max(home.first)).filter(|&task| task < home.end)
        });
        // One slot keeps going at home. A task there may end the program, while the slowest ones never end.
        let works_at_home = || {
            let is_at_home =
                |span: &Span| homes.iter().any(|home| (home.first..home.end).contains(&span.first));
            board.workers[&worker].running.iter().any(|(span, _)| is_at_home(span))
        };
        let is_urgent = next_at_home.is_none_or(|task| {
            pace_at(task).is_some_and(|own| pace > own.mul_f64(MUCH_SLOWER)) && works_at_home()
        });
        (is_urgent && self.warm_owners(board).is_empty()).then_some(slowest)
    }

    fn next_for(&mut self, worker: WorkerId, board: &mut Board, slots: u32) -> Option<Span> {
        let state = board.workers.get(&worker).filter(|state| board.takes_new_work(state))?;
        // A span that keeps failing on this node should go to another, since the node may be at fault.
        let is_better_elsewhere = |span| {
            board.ledger.suspect_on(span) == Some(&state.node)
                && board
                    .workers
                    .values()
                    .any(|other| other.node != state.node && !other.is_blocked && !board.is_late(other))
        };
        let mut again = board.ledger.waiting().iter().copied();
        if let Some(span) = again.find(|&span| board.may_take(state, span) && !is_better_elsewhere(span)) {
            return Some(span);
        }
        // Only a GPU gets larger spans for being fast. A CPU that seems faster than the mean may just have had cheap
        // tasks.
        let (most, speed) = match state.pace().zip(board.pace()) {
            _ if !self.has_unequal_nodes => (u32::MAX, 1.0),
            Some((own, mean)) if state.uses_gpu => {
                (LONGEST_SPAN.div_duration_f64(own) as u32, mean.div_duration_f64(own))
            }
            Some((own, mean)) => {
                (LONGEST_SPAN.div_duration_f64(own.max(mean)) as u32, mean.div_duration_f64(own).min(1.0))
            }
            None => (board.ledger.tasks / slots.saturating_mul(FIRST_SPANS_PER_SLOT), 1.0),
        };
        let equals = ((f64::from(slots) / speed) as u32).max(state.slots);
        let size = guided(board.ledger.left(), equals).min(most).max(self.shortest_span());
        if !self.homes.contains_key(&worker) {
            self.homes.insert(worker, self.homes_of(worker, board));
        }
        let homes = &self.homes[&worker];
        if let Some(urgent) = self.urgent(worker, board, slots) {
            return board.ledger.cut(&[urgent], size, |_| 0);
        }
        board.ledger.cut(homes, size, |_| 0).or_else(|| {
            let warm = self.warm_owners(board);
            board.ledger.cut(&[], size, |run| {
                match self.affinity.as_ref().and_then(|affinity| warm.get(&affinity.owner(run.end - 1)?)) {
                    Some(&(pace, _)) if pace * run.size() < WORTH_STEALING => 0,
                    Some(&(_, fraction)) => (f64::from(run.size()) * fraction) as u32,
                    None => u32::MAX,
                }
            })
        })
    }
}

impl Scheduler for Queue {
    fn is_complete(&self, state: &WorkerState, board: &Board) -> bool {
        // Ordering the seal while the last spans run saves a round trip. A batch of copies waits instead, since more of
        // the straggler's spans may follow.
        state.running.is_empty() || !board.ledger.has_unassigned() && board.takes_work_soon(state)
    }

    fn assign(&mut self, board: &mut Board, status: &mut Status, _: &mut Vec<Command>) -> Vec<Assignment> {
        // Leaves work for the nodes that are still starting.
        let joined = board.workers.len() as u32;
        let slots = board.slots().saturating_mul(status.nodes.max(joined)) / joined.max(1);

        // One span for each worker in turn.
        let with_room = board.workers.iter().filter(|(_, state)| board.has_room(state));
        let mut turns: BTreeSet<_> =
            with_room.map(|(&worker, state)| (state.running.len(), worker)).collect();
        let (mut started, mut late) = (Vec::new(), None);
        while let Some((running, worker)) = turns.pop_first() {
            let fresh =
                self.next_for(worker, board, slots).map(|span| Assignment { worker, span, copy_of: None });
            let copy = || {
                late.get_or_insert_with(|| board.late_spans())
                    .iter()
                    .find_map(|&span| board.copy(worker, span))
            };
            if let Some(assignment) = fresh.or_else(|| self.has_unequal_nodes.then(copy)?) {
                board.start(assignment);
                started.push(assignment);
                turns.insert((running + 1, worker));
            }
        }
        started
    }
}
