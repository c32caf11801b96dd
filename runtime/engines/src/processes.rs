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
}

impl Processes {
    pub fn new(image: Image, workers: usize, slots: usize, patience: Duration) -> Self {
        Self { image, workers, slots, patience, last_worker: 0 }
    }

    /// `executable` is opened at first, and shared by the workers that start together.
    fn launch(&mut self, executable: &mut Option<Executable>) -> io::Result<Connection> {
        let opened = executable.take().map_or_else(|| self.image.open(), Ok)?;
        let mut command = executable.insert(opened).command();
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
        let (mut new, mut executable) = (Vec::new(), None);
        while workers + new.len() < self.workers {
            match self.launch(&mut executable) {
                Ok(connection) => new.push(connection),
                Err(_) if workers + new.len() > 0 => break,
                Err(error) => return Err(cannot_start("worker", &error)),
            }
        }
        Ok(new)
    }
}

pub(crate) fn cannot_start(what: &str, error: &io::Error) -> Reason {
    Number::ENGINE
        .because(format!("no {what} can be started: {error}; check the limits on processes and open files"))
}
