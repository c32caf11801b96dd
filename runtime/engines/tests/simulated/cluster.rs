//! Workers that are threads, and misbehave to order. A batch's "changes" list the tasks that it ran.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use omr_abi::log::Log;
use omr_abi::span::Span;
use omr_abi::variant::Variant;
use omr_engines::{Channel, Connection, Event, Supply};
use omr_memory::diff::BlockChanges;
use omr_protocol::frame;
use omr_protocol::frame::FrameReader;
use omr_protocol::hub::{Claim, Command, Notice, WorkerId};
use omr_protocol::worker::{Order, Report, Request, VERSION};
use omr_support::message::Reason;

pub const WRITABLE_BLOCK: u64 = 1;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    Die,
    Freeze,
    /// Keeps its heartbeat, and never answers.
    Straggle,
    FlipBit,
    AnswerTwice,
    ChangeReadOnlyMemory,
    AskForTooMuch,
}

#[derive(Default)]
pub struct Script {
    /// One for each order to run or seal, whichever worker gets it.
    pub faults: VecDeque<Fault>,
    pub always_crashes: Option<u32>,
    /// The workers' ends of their memory channels.
    pub memories: Vec<UnixStream>,
    pub jobs: Vec<String>,
    /// For each batch, the worker and its first task.
    pub beginnings: Vec<(WorkerId, u32)>,
    live: Vec<WorkerId>,
}

pub struct Cluster {
    script: Arc<Mutex<Script>>,
    workers: usize,
    slots: u32,
    last_id: u64,
    inbox: Option<Sender<Event>>,
}

struct SimulatedWorker(WorkerId, [UnixStream; 2], Arc<Mutex<Script>>);

impl Drop for SimulatedWorker {
    fn drop(&mut self) {
        self.2.lock().unwrap().live.retain(|&id| id != self.0);
        self.1.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

impl Cluster {
    pub fn new(script: &Arc<Mutex<Script>>, workers: usize, slots: u32) -> Self {
        Self { script: Arc::clone(script), workers, slots, last_id: 0, inbox: None }
    }

    fn launch(&mut self) -> Connection {
        let [(orders, their_orders), (memory, their_memory)] = [(); 2].map(|()| UnixStream::pair().unwrap());
        let channel = |socket: &UnixStream| Channel {
            reader: Box::new(socket.try_clone().unwrap()),
            writer: Box::new(socket.try_clone().unwrap()),
        };
        self.last_id += 1;
        let (id, script, slots) = (self.last_id, Arc::clone(&self.script), self.slots);
        script.lock().unwrap().live.push(id);
        script.lock().unwrap().memories.push(their_memory.try_clone().unwrap());
        std::thread::spawn(move || work(id, &their_orders, &their_memory, slots, &script));
        Connection {
            id,
            node: format!("node{}", id % 3),
            orders: channel(&orders),
            memory: channel(&memory),
            worker: Box::new(SimulatedWorker(id, [orders, memory], Arc::clone(&self.script))),
        }
    }

    fn tell(&self, notice: Notice) {
        self.inbox.as_ref().unwrap().send(Event::Notice(notice)).unwrap();
    }
}

impl Supply for Cluster {
    fn fill(&mut self, workers: usize, inbox: &Sender<Event>) -> Result<Vec<Connection>, Reason> {
        if self.inbox.replace(inbox.clone()).is_none() {
            self.tell(Notice::Slots(self.workers as u32 * self.slots));
        }
        Ok((workers..self.workers).map(|_| self.launch()).collect())
    }

    /// A Spark that starts every task at once, every third one twice, and forgets the job at once.
    fn command(&mut self, command: &Command) {
        let &Command::Submit { job, ref name, partitions } = command else { return };
        self.script.lock().unwrap().jobs.push(name.clone());
        let live = self.script.lock().unwrap().live.clone();
        for (&worker, partition) in
            live.iter().cycle().skip(job as usize).zip((0..partitions).chain((0..partitions).step_by(3)))
        {
            self.last_id += 1;
            self.tell(Notice::Claimed { worker, claim: Claim { id: self.last_id, job, partition } });
        }
        let inbox = self.inbox.clone().unwrap();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(100));
            let _ = inbox.send(Event::Notice(Notice::JobEnded { job, error: None }));
        });
    }
}

pub fn log_of(span: Span) -> Log {
    Log((span.first..span.end).flat_map(u32::to_le_bytes).collect())
}

fn work(
    id: WorkerId,
    mut socket: &UnixStream,
    mut memory: &UnixStream,
    slots: u32,
    script: &Mutex<Script>,
) -> io::Result<()> {
    socket.set_read_timeout(Some(Duration::from_millis(50)))?;
    socket.write_all(&frame::encode(&Report::Hello { version: VERSION, slots }))?;
    let (mut orders, mut batch, mut straggles) = (FrameReader::new(socket), Vec::new(), false);
    loop {
        let span = match orders.receive() {
            Ok((Order::Run { span, .. }, _)) if !straggles => Some(span),
            Ok((Order::Seal, _)) if !straggles => None,
            Ok(_) => continue,
            Err(_) => {
                socket.write_all(&frame::encode(&Report::Alive))?;
                continue;
            }
        };
        let (fault, crashing) = {
            let mut script = script.lock().unwrap();
            (script.faults.pop_front().unwrap_or(Fault::None), script.always_crashes)
        };
        let mut answer = if let Some(span) = span {
            if crashing.is_some_and(|task| (span.first..span.end).contains(&task)) {
                socket.write_all(&frame::encode(&Report::Crashed { tasks: None, signal: 9 }))?;
                return socket.shutdown(Shutdown::Write);
            }
            script.lock().unwrap().beginnings.extend(batch.is_empty().then_some((id, span.first)));
            batch.extend(log_of(span).0);
            frame::encode(&Report::Done {
                span,
                log: log_of(span),
                variant: Variant::ALL[0],
                computing: Default::default(),
            })
        } else {
            let block = WRITABLE_BLOCK + u64::from(fault == Fault::ChangeReadOnlyMemory);
            let changes =
                BlockChanges { block, fingerprint: 0, encoded: std::mem::take(&mut batch)[..].into() };
            [
                frame::encode(&Report::Changes(vec![changes])),
                frame::encode(&Report::Sealed(Default::default())),
            ]
            .concat()
        };
        match fault {
            Fault::None | Fault::ChangeReadOnlyMemory => {}
            Fault::Die => return socket.shutdown(Shutdown::Write),
            Fault::Freeze => return Ok(()),
            Fault::Straggle => (straggles, answer) = (true, Vec::new()),
            Fault::FlipBit => *answer.last_mut().unwrap() ^= 4,
            Fault::AnswerTwice => answer = answer.repeat(2),
            Fault::AskForTooMuch => memory.write_all(&frame::encode(&Request::Blocks {
                is_repeated: false,
                borrows: false,
                first: 0,
                count: 1000,
                for_writing: false,
                needed: None,
            }))?,
        }
        socket.write_all(&answer)?;
    }
}
