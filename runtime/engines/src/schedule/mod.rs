//! Decides which worker runs which span. The ledger tracks tasks, the board tracks workers, and a scheduler chooses.

mod adverse;
pub mod affinity;
pub mod board;
pub mod ledger;
mod profile;
mod queue;
pub mod shares;
mod spark;
pub mod status;
pub mod summons;

use omr_dataset::Spread;
use omr_protocol::hub::{Command, Notice, WorkerId};

use crate::Job;
use crate::schedule::affinity::Affinity;
use crate::schedule::board::{Assignment, Board, WorkerState};
use crate::schedule::status::Status;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Policy {
    /// Free slots take the next span.
    OneMachine,
    /// As `OneMachine`, but for unequal nodes that come and go: spans stay short, and stragglers' spans are copied.
    Nodes,
    /// A span runs where Spark puts its task.
    Spark,
}

/// Chooses where the spans of one entry run.
pub(crate) trait Scheduler {
    /// Starts on the board what can start now, and returns that. Adds to `commands` what the hub must do.
    fn assign(
        &mut self,
        board: &mut Board,
        status: &mut Status,
        commands: &mut Vec<Command>,
    ) -> Vec<Assignment>;

    /// Whether a worker's open batch will get no more spans. The worker then seals it once its running spans are done.
    fn is_complete(&self, state: &WorkerState, board: &Board) -> bool;

    fn on_notice(&mut self, _: Notice, _: &Board) {}

    fn forget_worker(&mut self, _: WorkerId) {}

    fn forget_hub(&mut self) {}

    /// What the hub must do when the entry is over.
    fn last_command(&self) -> Option<Command> {
        None
    }
}

pub(crate) fn for_entry(
    policy: Policy,
    is_adverse: bool,
    affinity: Option<&Affinity>,
    job: &Job<'_>,
) -> Box<dyn Scheduler> {
    match policy {
        Policy::Spark => {
            let has_homes = job.surroundings.datasets.views.iter().any(|view| view.spread != Spread::Whole);
            Box::new(spark::Claims::new(
                job.name,
                affinity.map(|affinity| affinity.pace_for(job.division)),
                has_homes,
            ))
        }
        _ if is_adverse => Box::<adverse::Adverse>::default(),
        policy => Box::new(queue::Queue::new(
            policy == Policy::Nodes,
            affinity.filter(|affinity| affinity.fits(job.division)).cloned(),
        )),
    }
}
