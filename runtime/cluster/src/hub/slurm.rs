//! One job step on each node of the allocation, and one job for each further node that is asked for.

use std::io;
use std::sync::Arc;

use omr_protocol::hub::WorkerJobs;

use super::Hub;
use super::fleet::{self, Start, Starter};
use crate::site::slurm::{self, JobNode, REMEDY};
use crate::site::{self, Node};
use crate::workers::BOOTSTRAP;
use omr_protocol::store::is_of_this_machine;

pub async fn run(hub: &Arc<Hub>, jobs: &WorkerJobs) -> io::Result<()> {
    let mut allocation = tokio::select! {
        listed = tokio::task::spawn_blocking(slurm::allocation) => listed??,
        () = hub.ended() => return Ok(()),
    };
    if allocation.is_empty() && jobs.count == 0 {
        return Err(io::Error::other(format!("there is no Slurm allocation; {REMEDY}")));
    }
    site::find("srun", REMEDY)?;
    // Parts of a heterogeneous job may share a node, which still gets one worker.
    allocation.sort_by_key(|node| std::cmp::Reverse(node.cores));
    let names = allocation.iter().map(|node| node.name.clone());
    let nodes =
        Vec::from_iter(names.chain((1..=jobs.count).map(|job| format!("worker job {job}"))).map(Node::whole));
    fleet::run(hub, Srun { allocation, jobs: jobs.clone() }, || nodes.clone()).await;
    Ok(())
}

struct Srun {
    allocation: Vec<JobNode>,
    jobs: WorkerJobs,
}

impl Srun {
    fn allocated(&self, node: &Node) -> Option<&JobNode> {
        self.allocation.iter().find(|allocated| allocated.name == node.name)
    }
}

impl Starter for Srun {
    fn start(&self, _: &Hub, node: &Node, arguments: Vec<String>) -> io::Result<Start> {
        let mut command = match self.allocated(node) {
            Some(node) => slurm::step(node),
            None => slurm::step_in_new_job(&self.jobs.name, &self.jobs.options),
        };
        // `srun` hands all its variables to the node.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_of_this_machine))
        {
            command.env_remove(name);
        }
        // The node may lack the program's folder.
        command
            .args(["--job-name=omr", "--cpu-bind=none", "--chdir=/", "/bin/sh", "-c", BOOTSTRAP, "sh"])
            .args(arguments);
        Ok(Start { command, input: None })
    }

    fn is_queued(&self, node: &Node) -> bool {
        self.allocated(node).is_none()
    }

    fn remedy(&self, _: &str) -> &'static str {
        "check the options for Slurm, and the nodes' state in `sinfo`"
    }
}
