//! A scheduler for tests, which exposes dependences between tasks. Each task is a batch of its own, and so sees no
//! other task's writes. The last task goes first, and neighbours go to different workers.

use omr_abi::span::Span;
use omr_protocol::hub::{Command, WorkerId};

use super::Scheduler;
use crate::schedule::board::{Assignment, Board, WorkerState};
use crate::schedule::ledger::EVERYTHING;
use crate::schedule::status::Status;

#[derive(Default)]
pub struct Adverse {
    /// The worker that got the latest task.
    latest: Option<WorkerId>,
}

impl Adverse {
    /// The worker whose turn it is, once its batch is sealed. Waiting for it keeps a quick one from taking all.
    fn next_worker(&self, board: &Board) -> Option<WorkerId> {
        let usable = || board.workers.iter().filter(|(_, state)| board.takes_work_soon(state));
        let (&worker, state) =
            usable().find(|&(&id, _)| Some(id) > self.latest).or_else(|| usable().next())?;
        state.opened.is_none().then_some(worker)
    }
}

fn next_span(board: &mut Board) -> Option<Span> {
    let ledger = &mut board.ledger;
    // Each task that ends the program costs a worker. Only the earliest matters, and no memory is merged then.
    let home = ledger.last_uncut().filter(|_| !ledger.has_ending()).map_or(EVERYTHING, |last| [last]);
    ledger.waiting().last().copied().or_else(|| ledger.cut(&home, 1, |_| 0))
}

impl Scheduler for Adverse {
    fn is_complete(&self, _: &WorkerState, _: &Board) -> bool {
        true
    }

    fn assign(&mut self, board: &mut Board, _: &mut Status, _: &mut Vec<Command>) -> Vec<Assignment> {
        std::iter::from_fn(|| {
            let assignment =
                Assignment { worker: self.next_worker(board)?, span: next_span(board)?, copy_of: None };
            board.start(assignment);
            self.latest = Some(assignment.worker);
            Some(assignment)
        })
        .collect()
    }
}
