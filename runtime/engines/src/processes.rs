//! Workers as child processes of the host.

use std::io;
use std::process::Child;
use std::sync::mpsc::Sender;
use std::time::Duration;

use omr_format::hub::WorkerId;
use omr_format::message::{Number, Reason};
use rustix::net::{Shutdown, SocketType};

use crate::children::{SOCKETS, WORKERS};
use crate::executable::Executable;
use crate::socket::Socket;
use crate::{Connection, Event, Image, Supply};

struct Worker {
    child: Child,
    sockets: [Socket; 2],
}

impl Drop for Worker {
    fn drop(&mut self) {
        // If the program has reaped the worker itself, the id may be another process's by now.
        if WORKERS.remove(self.child.id() as i32) && matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
        self.sockets.iter().for_each(|socket| socket.shut_down(Shutdown::Both));
    }
}

pub struct Processes {
    image: Image,
    workers: usize,
    /// Of each worker.
    slots: usize,
    patience: Duration,
    last_worker: WorkerId,
    /// Shared by the workers that start together.
    executable: Option<Executable>,
}

impl Processes {
    pub fn new(image: Image, workers: usize, slots: usize, patience: Duration) -> Self {
        Self { image, workers, slots, patience, last_worker: 0, executable: None }
    }

    fn launch(&mut self) -> io::Result<Connection> {
        let opened = self.executable.take().map_or_else(|| self.image.open(), Ok)?;
        let mut command = self.executable.insert(opened).command();
        let pair = || Socket::pair(SocketType::STREAM, &SOCKETS);
        let ((orders, their_orders), (memory, their_memory)) = (pair()?, pair()?);
        orders.limit_writes_to(self.patience)?;
        let child = command
            .args(["--slots", &self.slots.to_string()])
            .stdin(their_orders)
            .stdout(their_memory)
            .spawn()?;
        WORKERS.add(child.id() as i32);
        self.last_worker += 1;
        Ok(Connection {
            id: self.last_worker,
            node: format!("worker process {}", child.id()),
            orders: orders.channel(),
            memory: memory.channel(),
            worker: Box::new(Worker { child, sockets: [orders, memory] }),
        })
    }
}

impl Supply for Processes {
    /// Fails only if there are none at all.
    fn fill(&mut self, workers: usize, _: &Sender<Event>) -> Result<Vec<Connection>, Reason> {
        let (mut new, mut failure) = (Vec::new(), None);
        while workers + new.len() < self.workers && failure.is_none() {
            failure = self.launch().map(|connection| new.push(connection)).err();
        }
        self.executable.take_if(|executable| !executable.is_emulated());
        match failure.filter(|_| workers + new.len() == 0) {
            Some(error) if matches!(self.image, Image::Emulated(_)) => Err(Number::ENGINE.because(format!(
                "no aarch64 worker can be started: {error}; install qemu-user and libc6-arm64-cross, or set OMR_EMULATOR"
            ))),
            Some(error) => Err(cannot_start("worker", &error)),
            None => Ok(new),
        }
    }
}

pub(crate) fn cannot_start(what: &str, error: &io::Error) -> Reason {
    Number::ENGINE
        .because(format!("no {what} can be started: {error}; check the limits on processes and open files"))
}
