//! The agent on a node: connects to the hub, and keeps one worker running until the host is gone.

mod dial;
mod launcher;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use omr_protocol::frame;
use omr_protocol::hub::Timeouts;
use omr_protocol::worker::Report;
use omr_support::executables::WORKER;
use omr_support::machine;
use rustix::process::Signal;
use tokio::process::{Child, Command};

use self::dial::Dialer;
use self::launcher::LauncherPipe;
use crate::Backoff;
use crate::wire::{self, Connection, Origin, ToNode};

/// How long the relays stay open after the worker dies, so that its last reports reach the hub.
const FAREWELL: Duration = Duration::from_secs(2);
/// After so long without the host, Spark's tasks fail, so that Spark tries them elsewhere.
const CLAIMS_WAIT: Duration = Duration::from_secs(5);

pub struct Options {
    cache: PathBuf,
    /// The hub's Unix socket, which exists only on the hub's own machine.
    socket: PathBuf,
    timeouts: Timeouts,
    origin: Origin,
    slots: u32,
    /// A socket that `ssh` forwards to the hub's.
    tunnel: Option<PathBuf>,
}

impl Options {
    /// `CACHE SOCKET NODE-TIMEOUT CLUSTER-TIMEOUT LAUNCH NAME SLOTS [TUNNEL]`, with times in seconds. An empty name stands
    /// for Slurm's name of this machine, and no slots for all its cores.
    pub fn parse(arguments: &[OsString]) -> Option<Self> {
        let [cache, socket, node, cluster, launch, name, slots, tunnel @ ..] = arguments else { return None };
        let number = |text: &OsString| text.to_str()?.parse::<u64>().ok();
        let seconds = |text| number(text).map(Duration::from_secs);
        let name = match name.to_string_lossy().into_owned() {
            name if name.is_empty() => std::env::var("SLURMD_NODENAME").ok()?,
            name => name,
        };
        Some(Self {
            cache: cache.into(),
            socket: socket.into(),
            timeouts: Timeouts { node: seconds(node)?, cluster: seconds(cluster)? },
            origin: Origin { node: name, launch: number(launch)? },
            slots: number(slots).filter(|&slots| slots > 0).unwrap_or_else(cores) as u32,
            tunnel: tunnel.first().map(PathBuf::from),
        })
    }
}

/// The number of cores to use. Slurm's allocation is checked too, since not every Slurm confines a job to it.
pub fn cores() -> u64 {
    let allocated = std::env::var("SLURM_CPUS_ON_NODE").ok().and_then(|count| count.parse().ok());
    let usable = std::thread::available_parallelism().map_or(1, |count| count.get() as u64);
    usable.min(allocated.unwrap_or(usable)).max(1)
}

pub fn run(options: Options) -> io::Result<()> {
    rustix::thread::set_name(c"omr-node")?;
    // `sshd` leaves its socket behind.
    let tunnel = options.tunnel.clone();
    let clean_up = move || tunnel.iter().for_each(|socket| drop(std::fs::remove_file(socket)));
    let outcome = crate::block_on(async {
        let mut launcher = LauncherPipe::listen(clean_up.clone())?;
        let mut dialer = Dialer::new(&options);
        let (mut last_contact, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let started = Instant::now();
            match dialer.open_session(&mut launcher).await {
                Ok(connections) => {
                    if serve(&options, connections, &mut launcher).await? == Parting::ForGood {
                        return Ok(());
                    }
                    launcher.fail_claims("the worker or its connection was lost");
                    last_contact = Instant::now();
                    // The host bounds how often a task may crash, so a worker that ran is replaced at once.
                    backoff = Backoff(Duration::from_millis(50));
                }
                Err(_) if dialer.is_hub_gone() => return Ok(()),
                Err(error) => {
                    let text = format!(
                        "{} cannot reach the host: {error}; check OMR_ADDRESS, OMR_PORTS and the firewall",
                        options.origin.node
                    );
                    if last_contact.elapsed() > options.timeouts.cluster {
                        return Err(io::Error::other(text));
                    }
                    launcher.complain(&text);
                    if last_contact.elapsed() > CLAIMS_WAIT {
                        launcher.fail_claims(&text);
                    }
                }
            }
            backoff.pause(started.elapsed()).await;
        }
    });
    clean_up();
    outcome
}

#[derive(PartialEq)]
enum Parting {
    ForNow,
    ForGood,
}

async fn serve(
    options: &Options,
    connections: [Connection; 3],
    launcher: &mut LauncherPipe,
) -> io::Result<Parting> {
    let [mut control, orders, memory] = connections;
    let is_remote = matches!(control, Connection::Remote(_));
    let ((orders, relay_orders), (memory, relay_memory)) = (orders.into_plain()?, memory.into_plain()?);
    let mut last_words = File::from(orders.try_clone()?);
    let mut worker = start_worker(options, orders, memory)?;

    let mut parting = Parting::ForNow;
    let (claims, answer) = launcher.claims();
    let conversation =
        wire::exchange_messages(control.stream(), options.timeouts.node, claims, |message| match message {
            ToNode::Answer(claim) => answer(claim),
            ToNode::Dismissed => parting = Parting::ForGood,
        });
    let death = async {
        // A worker cannot report that it was killed, as it is when memory runs out.
        if let Some(signal) = worker.wait().await.ok().and_then(|status| status.signal()) {
            let _ = last_words.write_all(&frame::encode(&Report::Crashed { tasks: None, signal }));
        }
        drop(last_words);
        if is_remote {
            tokio::time::sleep(FAREWELL).await;
        }
    };
    let relays = async {
        tokio::join!(relay_orders, relay_memory);
    };
    tokio::select! { biased; _ = conversation => {}, () = death => {}, () = relays => {} }
    let _ = worker.kill().await;
    Ok(parting)
}

fn start_worker(options: &Options, orders: OwnedFd, memory: OwnedFd) -> io::Result<Child> {
    let mut command =
        Command::from(machine::command(&machine::own_file(), WORKER, machine::emulator().as_deref()));
    command.args(["--slots", &options.slots.to_string()]).arg(&options.cache).stdin(orders).stdout(memory);
    // SAFETY: makes one system call.
    unsafe { command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)) };
    command.spawn()
}
