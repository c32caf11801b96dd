//! The hub: starts a cluster's agents, and hands their workers to the host.

mod fleet;
mod host;
mod launcher;
mod listener;
mod mpi;
mod roster;
mod sessions;
mod slurm;
mod spark;
mod ssh;

use std::io;
use std::sync::Arc;

use omr_protocol::hub::{Command, Manager, Notice, Setup};
use omr_support::executables::{Executable, from_own_file};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::watch;

use self::host::Host;
use self::listener::Listener;
use self::sessions::Sessions;
use crate::folder::RunFolder;
use crate::workers::NodeFiles;

/// What the hub's parts share.
struct Hub {
    setup: Setup,
    host: Host,
    folder: RunFolder,
    listener: Listener,
    sessions: Arc<Sessions>,
    workers: NodeFiles,
    ending: watch::Sender<bool>,
}

impl Hub {
    /// The arguments of [`crate::workers::BOOTSTRAP`] that come before the launch's number.
    fn bootstrap_arguments(&self) -> Vec<String> {
        vec![
            self.workers.list(),
            "node".into(),
            self.folder.socket().display().to_string(),
            self.setup.timeouts.node.as_secs().to_string(),
            self.setup.timeouts.cluster.as_secs().to_string(),
        ]
    }

    async fn ended(&self) {
        let _ = self.ending.subscribe().wait_for(|&ending| ending).await;
    }
}

pub fn run() -> io::Result<()> {
    let (setup, host, commands) = host::attach()?;
    crate::block_on(async {
        let (jobs, submitted) = unbounded_channel();
        let hub = start(setup, host.clone());
        let hub = hub.inspect_err(|error| host.tell(Notice::Failed(error.to_string()))).ok();
        let manage = async {
            let Some(hub) = &hub else { return };
            let managed = match &hub.setup.manager {
                Manager::Slurm(jobs) => slurm::run(hub, jobs).await,
                Manager::Mpi(hosts) => mpi::run(hub, hosts.as_ref()).await,
                Manager::Ssh(hosts) => ssh::run(hub, hosts.as_ref()).await,
                Manager::Spark { master, arguments } => {
                    spark::run(hub, master.as_deref(), arguments, submitted).await
                }
            };
            if let Err(error) = managed {
                host.tell(Notice::Failed(error.to_string()));
            }
        };
        tokio::join!(manage, handle_commands(hub.as_deref(), commands, |job| drop(jobs.send(job))));
        hub.inspect(|hub| hub.folder.remove());
        host.flush();
        Ok(())
    })
}

fn start(setup: Setup, host: Host) -> io::Result<Arc<Hub>> {
    let folder = RunFolder::create()?;
    let sessions = Arc::new(Sessions::new(host.clone(), &setup));
    let open = || -> io::Result<_> {
        let log = folder.open_log(setup.log.as_deref(), &setup.program_name)?;
        host.tell(Notice::Log(log.display().to_string()));
        let workers = NodeFiles::new(|machine| from_own_file(Executable::Worker(machine)))?;
        Ok((Listener::open(&folder.socket(), Arc::clone(&sessions))?, workers))
    };
    let (listener, workers) = open().inspect_err(|_| folder.remove())?;
    Ok(Arc::new(Hub { setup, host, folder, listener, sessions, workers, ending: Default::default() }))
}

/// Returns when the host is gone.
async fn handle_commands(
    hub: Option<&Hub>,
    mut commands: UnboundedReceiver<Command>,
    submit: impl Fn(spark::Job),
) {
    let mut last_job = 0;
    while let Some(command) = commands.recv().await {
        let Some(Hub { sessions, .. }) = hub else { continue };
        match command {
            Command::EndWorker(worker) => sessions.end(worker),
            Command::Answer { worker, claim } => sessions.answer(worker, claim),
            Command::Retire => sessions.retire(last_job),
            Command::Submit { job, name, partitions } => {
                last_job = job;
                submit(spark::Job { number: job, name, partitions });
            }
        }
    }
    if let Some(hub) = hub {
        hub.sessions.dismiss_all();
        hub.ending.send_replace(true);
    }
}
