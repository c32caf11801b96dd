//! Keeps an agent on each node of a list. Each has a launcher of its own, because `srun` and `mpirun` end
//! all their processes when one node fails.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use omr_protocol::hub::Notice;
use omr_support::lock;
use tokio::process::Command;
use tokio::task::JoinSet;

use super::Hub;
use super::launcher::LaunchProcess;
use crate::Backoff;
use crate::folder::log;
use crate::workers::BOOTSTRAP;

const REVIEW: Duration = Duration::from_secs(1);
/// If every node's first launches fail, waiting longer will not help.
const HOPELESS_LAUNCHES: u32 = 3;

/// What starts a command on a node.
pub struct Starter {
    pub program: PathBuf,
    pub prepare: fn(&mut Command, &str),
}

pub fn find(program: &str, remedy: &str) -> io::Result<PathBuf> {
    which::which(program).map_err(|_| io::Error::other(format!("`{program}` is not on the PATH; {remedy}")))
}

/// For each node, how many launches have failed. `None` once any launch there has produced a worker.
type Failures = Arc<Mutex<BTreeMap<String, Option<u32>>>>;

/// Runs until the hub ends. `nodes` is called repeatedly, so that nodes can join later.
pub async fn run(hub: &Arc<Hub>, starter: Starter, nodes: impl Fn() -> Vec<String>) {
    let (starter, failures, mut keepers) = (Arc::new(starter), Failures::default(), JoinSet::new());
    let most = hub.setup.most_nodes.map_or(usize::MAX, |most| most as usize);
    loop {
        for node in nodes() {
            let mut known = lock(&failures);
            if known.len() < most && !known.contains_key(&node) {
                known.insert(node.clone(), Some(0));
                hub.host.tell(Notice::Nodes(known.len() as u32));
                keepers.spawn(keep(Arc::clone(hub), Arc::clone(&starter), node, Arc::clone(&failures)));
            }
        }
        if tokio::time::timeout(REVIEW, hub.ended()).await.is_ok() {
            keepers.join_all().await;
            return;
        }
    }
}

async fn keep(hub: Arc<Hub>, starter: Arc<Starter>, node: String, failures: Failures) {
    let mut backoff = Backoff::default();
    loop {
        let started = Instant::now();
        let (had_worker, complaint) = launch(&hub, &starter, &node).await;
        if *hub.ending.borrow() {
            return;
        }
        let text = format!("{} ended on {node}: {complaint}", starter.program.display());
        log(&format!("omr: {text}"));
        hub.host.tell(Notice::Trouble(text.clone()));
        {
            let mut failures = lock(&failures);
            failures
                .entry(node.clone())
                .and_modify(|count| *count = count.filter(|_| !had_worker).map(|n| n + 1));
            if failures.values().all(|&count| count >= Some(HOPELESS_LAUNCHES)) {
                hub.host.tell(Notice::Failed(format!("no node can be started: {text}")));
            }
        }
        tokio::select! { () = backoff.pause(started.elapsed()) => {}, () = hub.ended() => return }
    }
}

/// Runs one launcher to its end. Returns whether it produced a worker, and its most telling error message.
async fn launch(hub: &Arc<Hub>, starter: &Starter, node: &str) -> (bool, String) {
    let (launch, started) = (hub.sessions.new_launch(), Instant::now());
    let mut command = Command::new(&starter.program);
    (starter.prepare)(&mut command, node);
    command.args(["/bin/sh", "-c", BOOTSTRAP, "sh"]).args(hub.bootstrap_arguments());
    command.args([&launch.to_string(), node]);
    let mut launcher = LaunchProcess::start(hub, command, node);
    if let Ok(launcher) = &mut launcher {
        // A launcher may wait for ever for a node that died without a word.
        let timeouts = hub.setup.timeouts;
        let is_overdue = || match hub.sessions.absence(launch) {
            Some(absence) => absence > timeouts.node,
            None => started.elapsed() > timeouts.cluster.max(timeouts.node),
        };
        tokio::select! {
            () = async { while launcher.message().await.is_some() {} } => {}
            () = async { while !is_overdue() { tokio::time::sleep(REVIEW).await } } => {}
            () = hub.ended() => {}
        }
    }
    let had_worker = hub.sessions.absence(launch).is_some();
    hub.sessions.dismiss(launch);
    match launcher {
        Ok(launcher) => (had_worker, launcher.end().await),
        Err(error) => (had_worker, error.to_string()),
    }
}
