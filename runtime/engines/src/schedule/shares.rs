//! The scheduler for steps, whose data stays on the nodes.
//!
//! Each worker runs the same fraction of every loop, so that the different regions of a time step meet the same data.
//!
//! **Invariant.** A worker has one batch, since it writes the blocks that it owns in place. No span is copied, and a step
//! that loses a worker fails.

use std::time::Duration;

use omr_abi::span::Span;
use omr_protocol::hub::{Command, WorkerId};
use rustc_hash::FxHashMap;

use super::Scheduler;
use crate::schedule::board::{Assignment, Board, WorkerState};
use crate::schedule::status::Status;

/// A share that takes less is handed out at once, which saves the round trips. A longer one goes in spans of at least this
/// length, which evens out the slots and leaves something to steal.
const SPAN: Duration = Duration::from_millis(25);
/// Where tasks have so little data that stealing them pays, spans shrink to this as a share runs out.
const STEALABLE_SPAN: Duration = Duration::from_millis(1);
const SPANS_PER_SLOT: u32 = 16;

pub struct Shares {
    /// The spans of a step that is replayed, which must keep their bounds.
    fixed: Option<Vec<Span>>,
    /// The mean time of a task, as the region's last entry showed it.
    pace: Duration,
    /// What it takes to move one task's data to a thief, and back for the next step.
    moving: Duration,
    weights: FxHashMap<WorkerId, f64>,
    /// What each worker has left of its share, once there are workers. A worker without an entry gets nothing more.
    left: Option<FxHashMap<WorkerId, Span>>,
}

impl Shares {
    pub fn new(
        fixed: Option<Vec<Span>>,
        pace: Duration,
        moving: Duration,
        weights: FxHashMap<WorkerId, f64>,
    ) -> Self {
        Self { fixed, pace, moving, weights, left: None }
    }

    fn divide(&self, board: &Board) -> FxHashMap<WorkerId, Span> {
        let weight = |(id, state): (&WorkerId, &WorkerState)| {
            f64::from(state.slots) * self.weights.get(id).unwrap_or(&1.0)
        };
        let (total, mut before, mut first) = (board.workers.iter().map(weight).sum::<f64>(), 0.0, 0);
        let share = |worker: (&WorkerId, &WorkerState)| {
            before += weight(worker);
            let mut end = (f64::from(board.ledger.tasks) * before / total).round() as u32;
            if let Some(fixed) = &self.fixed {
                end = fixed.get(fixed.partition_point(|span| span.end < end)).map_or(end, |span| span.end);
            }
            (*worker.0, Span { first: std::mem::replace(&mut first, end), end })
        };
        board.workers.iter().map(share).collect()
    }

    fn tasks_in(&self, time: Duration) -> u32 {
        time.div_duration_f64(self.pace).clamp(1.0, f64::from(u32::MAX / 4)) as u32
    }

    fn steals(&self) -> bool {
        self.fixed.is_none() && self.moving < self.pace
    }

    fn fewest_tasks(&self) -> u32 {
        self.tasks_in(if self.steals() { STEALABLE_SPAN } else { SPAN })
    }

    fn next_for(
        &mut self,
        worker: WorkerId,
        state: &WorkerState,
        all_slots: u32,
        tasks: u32,
    ) -> Option<Span> {
        let (least, steals) = (self.fewest_tasks(), self.steals());
        let most = self.tasks_in(SPAN).max(tasks / all_slots.saturating_mul(SPANS_PER_SLOT));
        let left = self.left.as_mut()?;
        let own = left.get_mut(&worker)?;
        if own.size() > 0 {
            let free = state.slots - state.running.len() as u32;
            let size = match &self.fixed {
                Some(fixed) => fixed[fixed.partition_point(|span| span.end <= own.first)].size(),
                None if own.size() <= 2 * least.saturating_mul(free).min(u32::MAX / 2) => {
                    own.size().div_ceil(free)
                }
                None => (own.size() / (2 * state.slots)).clamp(least, most).min(own.size()),
            };
            own.first += size;
            return Some(Span { first: own.first - size, end: own.first });
        }
        let victim = left
            .values_mut()
            .max_by_key(|share| share.size())
            .filter(|share| steals && share.size() >= 2 * least)?;
        let size = least.max(victim.size() / (4 * state.slots));
        victim.end -= size;
        Some(Span { first: victim.end, end: victim.end + size })
    }
}

impl Scheduler for Shares {
    fn is_complete(&self, state: &WorkerState, _: &Board) -> bool {
        state.has_all_spans
    }

    fn assign(&mut self, board: &mut Board, _: &mut Status, _: &mut Vec<Command>) -> Vec<Assignment> {
        if self.left.is_none() && !board.workers.is_empty() {
            self.left = Some(self.divide(board));
        }
        // A worker that joins in mid-step has no share, but may steal.
        for (&worker, _) in board.workers.iter().filter(|(_, state)| !state.has_all_spans) {
            self.left.get_or_insert_default().entry(worker).or_insert(Span { first: 0, end: 0 });
        }
        let (mut started, all_slots) = (Vec::new(), board.slots());
        for worker in Vec::from_iter(board.workers.keys().copied()) {
            while let state = &board.workers[&worker]
                && state.running.len() < state.slots as usize
                && let Some(span) = self.next_for(worker, state, all_slots, board.ledger.tasks)
            {
                let cut = board.ledger.cut(&[span], span.size(), |_| 0);
                debug_assert_eq!(cut, Some(span), "shares overlap");
                started.push(Assignment { worker, span, copy_of: None });
                board.start(started[started.len() - 1]);
            }
        }
        let (least, steals) = (self.fewest_tasks(), self.steals());
        if let Some(left) = &mut self.left {
            let has_loot = steals && left.values().any(|share| share.size() >= 2 * least);
            for (worker, _) in left.extract_if(|_, share| share.size() == 0 && !has_loot) {
                board.workers.entry(worker).and_modify(|state| state.has_all_spans = true);
            }
        }
        started
    }
}
