//! Free slots take the next span, so faster workers take more.

use std::collections::BTreeSet;
use std::time::Duration;

use omr_format::hub::{Command, WorkerId};
use omr_format::protocol::Span;

use super::Scheduler;
use crate::board::{Assignment, Board};
use crate::ledger::guided;
use crate::pool::Status;

/// Short enough that a slow node holds little, and long enough to hide a round trip.
const LONGEST_SPAN: Duration = Duration::from_secs(2);
/// Until the pace is known, a span is at most this fraction of a slot's share.
const FIRST_SPANS_PER_SLOT: u32 = 32;

pub struct Queue {
    pub has_unequal_nodes: bool,
    /// Workers begin with the tasks whose blocks they hold from earlier entries.
    pub has_homes: bool,
}

impl Queue {
    fn next_for(&self, worker: WorkerId, board: &mut Board, slots: u32) -> Option<Span> {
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
        // A GPU may be a hundred times as fast as the mean, and a CPU beside it as slow.
        let (most, speed) = match part.pace().zip(board.pace()) {
            _ if !self.has_unequal_nodes => (u32::MAX, 1.0),
            Some((own, mean)) => (LONGEST_SPAN.div_duration_f64(own) as u32, mean.div_duration_f64(own)),
            None => (board.ledger.tasks / slots.saturating_mul(FIRST_SPANS_PER_SLOT), 1.0),
        };
        let equals = ((f64::from(slots) / speed) as u32).max(part.slots);
        let home = self.has_homes.then(|| board.home(worker));
        board.ledger.cut(home, |left| guided(left, equals).min(most))
    }
}

impl Scheduler for Queue {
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
