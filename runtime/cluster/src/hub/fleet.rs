//! Keeps an agent on each node of a list. Each has a launcher of its own, because `srun` and `mpirun` end
//! all their processes when one node fails.

use std::io;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use omr_protocol::hub::Notice;
use omr_support::lock;
use tokio::task::JoinSet;

use super::Hub;
use super::launcher::LaunchProcess;
use super::roster::Roster;
use crate::Backoff;
use crate::cause::Cause;
use crate::folder::log;
use crate::site::Node;

const REVIEW: Duration = Duration::from_millis(250);
/// The most by which the pause between launches is stretched when many nodes fail.
const MOST_STRETCH: u32 = 24;

/// What starts a command on a node.
pub trait Starter: Send + Sync + 'static {
    /// Prepares to run [`crate::workers::BOOTSTRAP`] with these arguments.
    fn start(&self, hub: &Hub, node: &Node, arguments: Vec<String>) -> io::Result<Start>;

    /// Whether the node is a job, which waits in a queue and then runs on any machine.
    fn is_queued(&self, _: &Node) -> bool {
        false
    }

    /// What the user should do about a launcher that has failed with this line.
    fn remedy(&self, cause: &str) -> &'static str;
}

pub struct Start {
    pub command: Command,
    /// The first bytes of its standard input.
    pub input: Option<String>,
}

struct Fleet<S> {
    hub: Arc<Hub>,
    starter: S,
    roster: Mutex<Roster>,
}

/// Runs until the hub ends. `nodes` is called repeatedly, so that nodes can join later.
pub async fn run(hub: &Arc<Hub>, starter: impl Starter, nodes: impl Fn() -> Vec<Node>) {
    let fleet = Arc::new(Fleet { hub: Arc::clone(hub), starter, roster: Mutex::default() });
    let (most, mut keepers) = (hub.setup.most_nodes.map_or(usize::MAX, |most| most as usize), JoinSet::new());
    let remedy = &|cause: &str| fleet.starter.remedy(cause);
    let tell = |absence| hub.host.tell(Notice::Absent(absence));
    loop {
        for node in nodes() {
            let mut roster = lock(&fleet.roster);
            if roster.size() < most && roster.offer(&node.name, fleet.starter.is_queued(&node)) {
                hub.host.tell(Notice::Nodes(roster.size() as u32));
                keepers.spawn(Arc::clone(&fleet).keep(node));
            }
        }
        if tokio::time::timeout(REVIEW, hub.ended()).await.is_ok() {
            keepers.join_all().await;
            return lock(&fleet.roster).take_rest(remedy).into_iter().for_each(tell);
        }
        lock(&fleet.roster).take_overdue(hub.setup.timeouts.node, remedy).into_iter().for_each(tell);
    }
}

impl<S: Starter> Fleet<S> {
    async fn keep(self: Arc<Self>, node: Node) {
        let (hub, mut backoff) = (&self.hub, Backoff::default());
        loop {
            let started = Instant::now();
            let (had_worker, cause) =
                self.launch(&node).await.unwrap_or_else(|error| (false, Cause::of(&error.to_string())));
            if *hub.ending.borrow() {
                return;
            }
            let text = format!("the launcher for {} has ended: {}", node.name, cause.line);
            log(&format!("omr: {text}"));
            let failing = {
                let mut roster = lock(&self.roster);
                if !had_worker {
                    roster.failed(&node.name, cause);
                }
                let text = roster.summary(&|cause| self.starter.remedy(cause)).unwrap_or(text);
                hub.host.tell(if roster.is_hopeless() {
                    Notice::Failed(text)
                } else {
                    Notice::Trouble(text)
                });
                roster.failing()
            };
            // A scheduler may limit the rate of a user's requests, which dead nodes must not use up.
            let pause = backoff.next(started.elapsed());
            let pause = pause * if pause == Backoff::LONGEST { failing.clamp(1, MOST_STRETCH) } else { 1 };
            tokio::select! { () = tokio::time::sleep(pause) => {}, () = hub.ended() => return }
        }
    }

    /// Runs one launcher to its end. Returns whether it produced a worker, and its most telling error message.
    async fn launch(&self, node: &Node) -> io::Result<(bool, Cause)> {
        let (hub, is_queued) = (&self.hub, self.starter.is_queued(node));
        let (launch, started) = (hub.sessions.new_launch(), Instant::now());
        // Without a name, the agent gives its machine's.
        let name = if is_queued { String::new() } else { node.name.clone() };
        let mut arguments = hub.bootstrap_arguments();
        arguments.extend([launch.to_string(), name, node.cores.unwrap_or(0).to_string()]);
        let Start { command, input } = self.starter.start(hub, node, arguments)?;
        let mut launcher = LaunchProcess::start(hub, command.into(), &node.name)?;
        input.into_iter().for_each(|input| launcher.write(input));
        lock(&self.roster).launched(&node.name, launcher.cause());

        let has_had_worker = || {
            let absence = hub.sessions.absence(launch);
            absence.inspect(|_| lock(&self.roster).joined(&node.name))
        };
        // A launcher may wait for ever for a node that died without a word. But while other nodes keep arriving, it may
        // only be waiting for its turn, as under Slurm's limit on the rate of requests.
        let timeouts = hub.setup.timeouts;
        let is_overdue = || match has_had_worker() {
            Some(absence) => absence > timeouts.node,
            None => {
                let last_progress =
                    lock(&self.roster).last_arrival.map_or(started, |arrival| arrival.max(started));
                !is_queued && last_progress.elapsed() > timeouts.cluster.max(timeouts.node)
            }
        };
        let mut is_hung = false;
        tokio::select! {
            () = async { while launcher.message().await.is_some() {} } => {}
            () = async { while !is_overdue() { tokio::time::sleep(REVIEW).await } } => is_hung = true,
            () = hub.ended() => {}
        }
        let had_worker = has_had_worker().is_some();
        hub.sessions.dismiss(launch);
        let said = lock(&launcher.cause()).clone();
        // What a launcher says about being ended is no cause.
        lock(&self.roster).launched(&node.name, Arc::new(said.clone().into()));
        let ending = launcher.end(had_worker).await;
        Ok((
            had_worker,
            if !is_hung {
                ending
            } else if said.names_a_failure() {
                said
            } else {
                Cause::of("no answer has come")
            },
        ))
    }
}
