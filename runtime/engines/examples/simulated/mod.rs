//! A pool whose nodes are threads, each at the far end of two sockets.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use omr_engines::{Channel, Connection, Engine, Event, Policy, Pool, Supply};
use omr_protocol::hub::{Notice, Timeouts};
use omr_protocol::worker::Program;
use omr_support::message::Reason;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub const ROUND_TRIP: Duration = Duration::from_micros(500);

/// Plays a node, given its channels for orders and for memory.
type Play = dyn Fn(UnixStream, UnixStream) -> io::Result<()> + Send + Sync;

struct Nodes {
    count: u32,
    started: u64,
    play: Arc<Play>,
}

struct HangUp([UnixStream; 2]);

impl Drop for HangUp {
    fn drop(&mut self) {
        self.0.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

fn channel(socket: &UnixStream) -> io::Result<Channel> {
    Ok(Channel { reader: Box::new(socket.try_clone()?), writer: Box::new(socket.try_clone()?) })
}

impl Nodes {
    fn start(&mut self) -> io::Result<Connection> {
        let ((orders, their_orders), (memory, their_memory)) = (UnixStream::pair()?, UnixStream::pair()?);
        let play = Arc::clone(&self.play);
        std::thread::spawn(move || play(their_orders, their_memory));
        self.started += 1;
        Ok(Connection {
            id: self.started,
            node: format!("node{}", self.started),
            orders: channel(&orders)?,
            memory: channel(&memory)?,
            worker: Box::new(HangUp([orders, memory])),
        })
    }
}

impl Supply for Nodes {
    fn fill(&mut self, workers: usize, inbox: &Sender<Event>) -> Result<Vec<Connection>, Reason> {
        let _ = inbox.send(Event::Notice(Notice::Nodes(self.count)));
        Ok((workers..self.count as usize)
            .map(|_| self.start().expect("too few open files; raise `ulimit -n`"))
            .collect())
    }
}

/// Returns once all nodes have said hello, each with so many slots.
pub fn pool(count: u32, slots: u32, play: Arc<Play>) -> Result<Pool, Reason> {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let timeouts = Timeouts { node: Duration::from_secs(60), cluster: Duration::from_secs(60) };
    let mut pool = Pool::new(Box::new(Nodes { count, started: 0, play }), Policy::Nodes, timeouts);
    while pool.prepare()? < Some(count * slots) {
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(pool)
}

pub fn program() -> Program {
    Program {
        key: 0,
        bundle_hash: 0,
        addresses: Vec::new(),
        libraries: Vec::new(),
        new_functions: Vec::new(),
    }
}
