//! Workers on a cluster, which a hub process starts and hands over.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use omr_protocol::hub;
use omr_protocol::hub::{Absence, Command, Notice, Setup, WorkerId};
use omr_support::executables::Source;
use omr_support::message::Reason;
use rustix::net::{Shutdown, SocketType};

use crate::launch::processes::cannot_start;
use crate::launch::socket::Socket;
use crate::threads::spawn_quietly;
use crate::{Connection, Event, Spawner, Supply};

/// How long the program's end waits for the hub to end the cluster's job.
const LONGEST_END: Duration = Duration::from_secs(10);
/// Each hub numbers its workers in a range of this size, so that a new hub never reuses a dead hub's ids.
const IDS_PER_HUB: WorkerId = 1 << 32;

pub struct Cluster {
    spawner: Spawner,
    setup: Setup,
    name_absent: fn(Absence),
    /// The running hub, and a channel that closes when the hub has ended.
    hub: Option<(Arc<Hub>, Receiver<()>)>,
}

struct Hub {
    socket: Socket,
    inbox: Sender<Event>,
    is_gone: AtomicBool,
    patience: Duration,
}

struct RemoteWorker {
    id: WorkerId,
    hub: Arc<Hub>,
    sockets: Vec<Socket>,
}

impl Drop for RemoteWorker {
    fn drop(&mut self) {
        self.hub.send(&Command::EndWorker(self.id));
        self.sockets.iter().for_each(|socket| socket.shut_down(Shutdown::Both));
    }
}

impl Hub {
    fn send(&self, command: &Command) {
        if self.socket.borrow().and_then(|socket| hub::send(socket, command, &[])).is_err() {
            self.report_gone();
        }
    }

    fn report_gone(&self) {
        if !self.is_gone.swap(true, Ordering::Relaxed) {
            self.socket.shut_down(Shutdown::Write);
            let _ = self.inbox.send(Event::HubGone);
        }
    }

    fn listen(self: Arc<Self>, name_absent: fn(Absence)) {
        while let Ok((notice, sockets)) = self.socket.borrow().and_then(hub::receive) {
            let event = match notice {
                Notice::Joined { worker, node } => self.connect(worker, node, sockets).map_or_else(
                    |error| Event::Notice(Notice::Trouble(cannot_start("connection to a node", &error).text)),
                    Event::Joined,
                ),
                // The pool reads its inbox only around entries, and not at all once the program is ending.
                Notice::Absent(absence) => {
                    name_absent(absence);
                    continue;
                }
                notice => Event::Notice(notice),
            };
            if !self.is_gone.load(Ordering::Relaxed) {
                let _ = self.inbox.send(event);
            }
        }
        self.report_gone();
    }

    fn connect(
        self: &Arc<Self>,
        id: WorkerId,
        node: String,
        sockets: Vec<OwnedFd>,
    ) -> io::Result<Connection> {
        let mut worker = RemoteWorker { id, hub: Arc::clone(self), sockets: Vec::new() };
        for socket in sockets {
            worker.sockets.push(Socket::adopt(socket)?);
        }
        let [orders, memory] = worker.sockets.as_slice() else { return Err(rustix::io::Errno::MFILE.into()) };
        orders.limit_writes_to(self.patience)?;
        Ok(Connection {
            id,
            node,
            orders: orders.channel(),
            memory: memory.channel(),
            worker: Box::new(worker),
        })
    }
}

impl Cluster {
    /// `name_absent` tells the user of nodes that have not joined. A background thread calls it.
    pub fn new(spawner: Spawner, setup: Setup, name_absent: fn(Absence)) -> Self {
        Self { spawner, setup, name_absent, hub: None }
    }

    fn start_hub(&self, inbox: &Sender<Event>) -> io::Result<(Arc<Hub>, Receiver<()>)> {
        let (socket, theirs) = Socket::pair(SocketType::SEQPACKET)?;
        let patience = self.setup.timeouts.node;
        socket.limit_writes_to(patience)?;
        self.spawner.start_hub(theirs)?;
        hub::send(socket.borrow()?, &self.setup, &[])?;

        let hub = Arc::new(Hub { socket, inbox: inbox.clone(), is_gone: false.into(), patience });
        let (listening, (alive, ended)) = (Arc::clone(&hub), mpsc::channel());
        let name_absent = self.name_absent;
        spawn_quietly("omr-notices", move || {
            listening.listen(name_absent);
            drop(alive);
        })?;
        Ok((hub, ended))
    }
}

impl Supply for Cluster {
    fn executables(&self) -> Option<Source> {
        Some(self.spawner.source)
    }

    fn fill(&mut self, _: usize, inbox: &Sender<Event>) -> Result<Vec<Connection>, Reason> {
        if self.hub.is_none() {
            self.hub = Some(self.start_hub(inbox).map_err(|error| cannot_start("hub", &error))?);
            self.setup.last_worker += IDS_PER_HUB;
        }
        Ok(Vec::new())
    }

    fn command(&mut self, command: &Command) {
        if let Some((hub, _)) = &self.hub {
            hub.send(command);
        }
    }

    fn forget_hub(&mut self) {
        self.hub = None;
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some((hub, ended)) = self.hub.take() {
            hub.report_gone();
            let _ = ended.recv_timeout(LONGEST_END);
        }
    }
}
