//! Workers as processes on the host's machine.

use std::io;
use std::process::Child;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use omr_protocol::hub::WorkerId;
use omr_support::executables::{InMemory, Source};
use omr_support::machine::{Machine, Share};
use omr_support::message::{Number, Reason};
use rustix::net::{Shutdown, SocketType};
use rustix::process::{Pid, Signal, kill_process};

use crate::launch::relay::Relay;
use crate::launch::socket::Socket;
use crate::{Channel, Connection, Event, Spawner, Supply};

/// How long a killed worker may take to give back its memory.
const LONGEST_END: Duration = Duration::from_secs(5);

struct WorkerProcess {
    id: u32,
    child: Option<Child>,
    sockets: [Socket; 2],
    _share: Arc<()>,
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        // Kill by process id only while the worker still holds its socket. After that, the id may have been reused.
        let [orders, _] = &self.sockets;
        if let Some(child) = &mut self.child {
            let _ = child.kill().and_then(|()| child.wait());
        } else if !orders.is_abandoned_within(Duration::ZERO)
            && Pid::from_raw(self.id as i32).is_some_and(|id| kill_process(id, Signal::KILL).is_ok())
        {
            orders.is_abandoned_within(LONGEST_END);
        }
        self.sockets.iter().for_each(|socket| socket.shut_down(Shutdown::Both));
    }
}

pub struct Processes {
    spawner: Spawner,
    machine: Machine,
    workers: usize,
    /// How many spans each worker runs at once.
    slots: usize,
    patience: Duration,
    last_worker: WorkerId,
    /// The worker's executable, shared by workers that start together. It stays open if an emulator runs them, since
    /// the emulator may open it at any later time.
    executable: Option<InMemory>,
    /// One for each worker's share of the machine. The worker that has the share holds a clone.
    shares: Vec<Arc<()>>,
}

impl Processes {
    pub fn new(spawner: Spawner, machine: Machine, workers: usize, slots: usize, patience: Duration) -> Self {
        let shares = (0..workers).map(|_| Arc::default()).collect();
        Self { spawner, machine, workers, slots, patience, last_worker: 0, executable: None, shares }
    }

    fn launch(&mut self) -> io::Result<Connection> {
        let opened = self.executable.take().map_or_else(|| self.spawner.worker(self.machine), Ok)?;
        let mut command =
            self.executable.insert(opened).command(self.spawner.emulator(self.machine).as_deref());
        let pair = || Socket::pair(SocketType::STREAM);
        let ((orders, their_orders), (memory, their_memory)) = (pair()?, pair()?);
        orders.limit_writes_to(self.patience)?;
        command.args(["--slots", &self.slots.to_string()]).stdin(their_orders).stdout(their_memory);
        let index = self.shares.iter().position(|share| Arc::strong_count(share) == 1).unwrap_or(0);
        Share { index: index as u32, workers: self.workers as u32 }.pass_to(&mut command);
        let mut relay = Relay { reports: orders.clone(), text: None };
        if self.spawner.is_in_program {
            let (text, their_text) = pair()?;
            command.stderr(their_text);
            relay.text = Some(text);
        }
        let (id, child) = self.spawner.spawn(command)?;
        self.last_worker += 1;
        Ok(Connection {
            id: self.last_worker,
            node: format!("worker process {id}"),
            orders: Channel { reader: Box::new(relay), ..orders.channel() },
            memory: memory.channel(),
            worker: Box::new(WorkerProcess {
                id,
                child,
                sockets: [orders, memory],
                _share: Arc::clone(&self.shares[index]),
            }),
        })
    }
}

impl Supply for Processes {
    fn executables(&self) -> Option<Source> {
        Some(self.spawner.source)
    }

    /// Fails only if the pool would be left with no worker at all.
    fn fill(&mut self, workers: usize, _: &Sender<Event>) -> Result<Vec<Connection>, Reason> {
        let (mut new, mut failure) = (Vec::new(), None);
        while workers + new.len() < self.workers && failure.is_none() {
            failure = self.launch().map(|connection| new.push(connection)).err();
        }
        self.executable.take_if(|_| self.spawner.emulator(self.machine).is_none());
        match failure.filter(|_| workers + new.len() == 0) {
            Some(error) if self.machine != Machine::THIS && !matches!(error.kind(), io::ErrorKind::FileTooLarge | io::ErrorKind::OutOfMemory) => Err(Number::ENGINE.because(format!(
                "no aarch64 worker can be started: {error}; install qemu-user and libc6-arm64-cross, or set OMR_EMULATOR"
            ))),
            Some(error) => Err(cannot_start("worker", &error)),
            None => Ok(new),
        }
    }
}

pub(crate) fn cannot_start(what: &str, error: &io::Error) -> Reason {
    let limits = match error.kind() {
        io::ErrorKind::FileTooLarge => "`ulimit -f`",
        io::ErrorKind::PermissionDenied => "the machine's security settings, or use OMR_ENGINE=threads",
        io::ErrorKind::OutOfMemory => "the free memory and `ulimit -v`",
        _ => "the limits on processes, open files and memory",
    };
    Number::ENGINE.because(format!("no {what} can be started: {error}; check {limits}"))
}
