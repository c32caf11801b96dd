//! Free slots take the next span of their worker's own share, and then from others', so faster workers take more.

use std::collections::BTreeSet;
use std::time::Duration;

use omr_abi::span::Span;
use omr_protocol::hub::{Command, WorkerId};
use rustc_hash::FxHashMap;

use super::Scheduler;
use crate::schedule::affinity::Affinity;
use crate::schedule::board::{Assignment, Board, Part};
use crate::schedule::ledger::{EVERYTHING, guided};
use crate::schedule::status::Status;

/// Short enough that a slow node holds little, and long enough to hide a round trip.
const LONGEST_SPAN: Duration = Duration::from_secs(2);
/// Until the pace is known, a span is at most this fraction of a slot's share.
const FIRST_SPANS_PER_SLOT: u32 = 32;

/// A span should outweigh its round trip: on one machine, and between nodes.
const SHORTEST_SPAN: [Duration; 2] = [Duration::from_micros(500), Duration::from_millis(2)];
/// Tasks stay where their data is, unless that worker needs longer than this for them.
const WORTH_STEALING: Duration = Duration::from_millis(30);

pub struct Queue {
    has_unequal_nodes: bool,
    affinity: Option<Affinity>,
    /// Each worker's share, as it was when the worker first asked.
    homes: FxHashMap<WorkerId, Vec<Span>>,
}

impl Queue {
    pub fn new(has_unequal_nodes: bool, affinity: Option<Affinity>) -> Self {
        Self { has_unequal_nodes, affinity, homes: FxHashMap::default() }
    }

    /// How many tasks are worth a round trip.
    fn least(&self) -> u32 {
        let shortest = SHORTEST_SPAN[usize::from(self.has_unequal_nodes)];
        self.affinity.as_ref().map_or(1, |affinity| shortest.div_duration_f64(affinity.pace) as u32)
    }

    fn homes_of(&self, worker: WorkerId, board: &Board) -> Vec<Span> {
        match &self.affinity {
            _ if self.least() >= board.ledger.tasks && self.affinity.is_some() => EVERYTHING.into(),
            Some(affinity) => {
                affinity.owners.iter().filter(|(_, owner)| *owner == worker).map(|(span, _)| *span).collect()
            }
            None => vec![board.home(worker)],
        }
    }

    /// For the workers whose tasks are far quicker than when they fetched their data: the time of a task, and the
    /// part of their tasks that another worker could fetch and run as soon.
    fn warm_owners(&self, board: &Board) -> FxHashMap<WorkerId, (Duration, f64)> {
        let cold_pace = self.affinity.as_ref().and_then(|affinity| affinity.cold_pace);
        let Some(cold_pace) = cold_pace.filter(|_| board.now < LONGEST_SPAN || board.pace().is_some()) else {
            return FxHashMap::default();
        };
        let warmth = |(&worker, part): (&WorkerId, &Part)| {
            let pace = part.pace().or(board.pace()).unwrap_or_default();
            let fraction = pace.div_duration_f64(cold_pace);
            (fraction < 0.5 && !board.is_late(part) && board.takes_work_soon(part))
                .then_some((worker, (pace / part.slots, fraction / 2.0)))
        };
        board.parts.iter().filter_map(warmth).collect()
    }

    fn next_for(&mut self, worker: WorkerId, board: &mut Board, slots: u32) -> Option<Span> {
        let part = board.parts.get(&worker).filter(|part| board.takes_new_work(part))?;
        // The node may be at fault, not the task.
        let is_better_elsewhere = |span| {
            board.ledger.suspect_on(span) == Some(&part.node)
                && board
                    .parts
                    .values()
                    .any(|other| other.node != part.node && !other.is_blocked && !board.is_late(other))
        };
        let mut again = board.ledger.waiting().iter().copied();
        if let Some(span) = again.find(|&span| board.may_take(part, span) && !is_better_elsewhere(span)) {
            return Some(span);
        }
        // A GPU may be a hundred times as fast as the mean. A CPU that seems so has only had cheap tasks.
        let (most, speed) = match part.pace().zip(board.pace()) {
            _ if !self.has_unequal_nodes => (u32::MAX, 1.0),
            Some((own, mean)) if part.uses_gpu => {
                (LONGEST_SPAN.div_duration_f64(own) as u32, mean.div_duration_f64(own))
            }
            Some((own, mean)) => {
                (LONGEST_SPAN.div_duration_f64(own.max(mean)) as u32, mean.div_duration_f64(own).min(1.0))
            }
            None => (board.ledger.tasks / slots.saturating_mul(FIRST_SPANS_PER_SLOT), 1.0),
        };
        let equals = ((f64::from(slots) / speed) as u32).max(part.slots);
        let size = guided(board.ledger.left(), equals).min(most).max(self.least());
        if !self.homes.contains_key(&worker) {
            self.homes.insert(worker, self.homes_of(worker, board));
        }
        let homes = &self.homes[&worker];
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
    fn is_complete(&self, part: &Part, board: &Board) -> bool {
        // Sealing right behind the last span saves a round trip. A copy may be followed by more of its straggler's.
        part.running.is_empty() || !board.ledger.has_unassigned() && board.takes_work_soon(part)
    }

    fn assign(&mut self, board: &mut Board, status: &mut Status, _: &mut Vec<Command>) -> Vec<Assignment> {
        // Leaves work for the nodes that are still starting.
        let joined = board.parts.len() as u32;
        let slots = board.slots().saturating_mul(status.nodes.max(joined)) / joined.max(1);

        // One span for each worker in turn.
        let with_room = board.parts.iter().filter(|(_, part)| board.has_room(part));
        let mut turns: BTreeSet<_> = with_room.map(|(&worker, part)| (part.running.len(), worker)).collect();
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
