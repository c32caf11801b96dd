//! Brings Spark's new executors into a time loop.
//!
//! An executor starts its worker with its first Spark task, and a step is no job of Spark's. So while Spark has more slots than
//! the workers do, a job with one task for each slot is submitted. Its claims go unanswered, so that its tasks must spread over all executors.
//!
//! **Invariant.** That job is [released](Summons::release) before an entry submits one that needs the slots.

use std::time::{Duration, Instant};

use omr_protocol::hub::Command;

use crate::schedule::status::Status;

/// How long executors get to start their workers before the job is submitted again. It doubles each time.
const FIRST_WAIT: Duration = Duration::from_secs(15);

/// The job that is under way, if any: when it was submitted, and how many were before it.
#[derive(Default)]
pub struct Summons(Option<(Instant, u32)>);

impl Summons {
    /// Returns what the hub must do, given the slots of the executors' workers.
    pub fn review(&mut self, status: &mut Status, working: u32, now: Instant) -> Vec<Command> {
        let Some(partitions) = status.spark_slots.filter(|&slots| slots > working) else {
            return Vec::from_iter(self.release());
        };
        let earlier = match self.0 {
            Some((since, earlier)) if now - since < FIRST_WAIT * (1 << earlier.min(8)) => return Vec::new(),
            Some((_, earlier)) => earlier + 1,
            None => 0,
        };
        let mut commands = Vec::from_iter(self.release());
        (self.0, status.last_job) = (Some((now, earlier)), status.last_job + 1);
        commands.push(Command::Submit { job: status.last_job, name: "starting workers".into(), partitions });
        commands
    }

    pub fn release(&mut self) -> Option<Command> {
        self.0.take().map(|_| Command::Retire)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_job_holds_all_slots_until_each_has_a_worker() {
        let (mut summons, start) = (Summons::default(), Instant::now());
        let mut status = Status { spark_slots: Some(4), ..Status::default() };
        let mut review =
            |working, seconds| summons.review(&mut status, working, start + Duration::from_secs(seconds));
        assert!(review(4, 0).is_empty());
        assert!(matches!(review(2, 1)[..], [Command::Submit { job: 1, partitions: 4, .. }]));
        assert!(review(2, 10).is_empty());
        assert!(matches!(review(2, 20)[..], [Command::Retire, Command::Submit { job: 2, .. }]));
        assert!(review(2, 40).is_empty());
        assert!(matches!(review(4, 41)[..], [Command::Retire]));
        assert!(review(4, 42).is_empty());
    }
}
