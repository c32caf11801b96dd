//! The host's side of one worker: a thread that hears its reports, and one that serves it memory.

use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use omr_format::frame::{FrameReader, FrameWriter};
use omr_format::memory::{BLOCK_BYTES, fingerprint, is_zero};
use omr_format::protocol::{Block, MOST_BLOCKS_PER_REQUEST, Order, Report, Request};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{BlockSource, Channel, Connection, Process};

/// Never used twice, so that a late report cannot be taken for a newer worker's.
pub type WorkerId = u64;

/// A report and its size, or `None` when the worker is gone.
pub type Heard = (WorkerId, Option<(Report, u64)>);

#[derive(Default)]
pub struct Served {
    /// Present only while the worker takes part in an entry.
    pub source: Option<Arc<dyn BlockSource>>,
    /// The fingerprints of the blocks that the worker holds.
    pub held: FxHashMap<u64, u128>,
}

#[derive(Default)]
struct Shared {
    served: Mutex<Served>,
    bytes_sent: AtomicU64,
}

impl Shared {
    fn served(&self) -> MutexGuard<'_, Served> {
        self.served.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Link {
    pub process: Box<dyn Process>,
    /// Zero until the worker has said hello.
    pub slots: u32,
    /// The keys of the programs that it has.
    pub loaded: FxHashSet<u64>,
    orders: FrameWriter<Box<dyn Write + Send>>,
    shared: Arc<Shared>,
    /// Has the worker treated as gone.
    give_up: Box<dyn Fn() + Send>,
}

impl Link {
    pub fn open(id: WorkerId, connection: Connection, heard: Sender<Heard>) -> io::Result<Self> {
        let Connection { orders, memory, process } = connection;
        let shared = Arc::<Shared>::default();
        let serving = Arc::clone(&shared);
        let also_heard = heard.clone();
        let give_up = move || drop(also_heard.send((id, None)));
        let give_up_serving = give_up.clone();
        spawn_quietly("omr-reports", move || listen(id, orders.reader, &heard))?;
        spawn_quietly("omr-memory", move || {
            // A broken connection is left to the listener, which first passes on the worker's last words.
            if serve(memory, &serving).is_err_and(|error| error.kind() == io::ErrorKind::InvalidData) {
                give_up_serving();
            }
        })?;
        Ok(Self {
            process,
            slots: 0,
            loaded: FxHashSet::default(),
            orders: FrameWriter::new(orders.writer),
            shared,
            give_up: Box::new(give_up),
        })
    }

    /// Where the worker has died, the listener tells of it, after the worker's last words.
    pub fn send(&mut self, order: &Order<'_>) {
        match self.orders.send(order) {
            Ok(bytes) => {
                self.shared.bytes_sent.fetch_add(bytes, Ordering::Relaxed);
            }
            Err(error) if error.kind() == io::ErrorKind::NotConnected => (self.give_up)(),
            Err(_) => {}
        }
    }

    pub fn served(&self) -> MutexGuard<'_, Served> {
        self.shared.served()
    }

    /// Since the last call.
    pub fn take_bytes_sent(&self) -> u64 {
        self.shared.bytes_sent.swap(0, Ordering::Relaxed)
    }
}

/// The program's signal handlers must not run on threads that it does not know of.
fn spawn_quietly(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // SAFETY: both sets are initialised before use, and this thread's mask is put back.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned.map(drop)
    }
}

fn listen(id: WorkerId, reports: Box<dyn Read + Send>, heard: &Sender<Heard>) {
    let mut reports = FrameReader::new(reports);
    while let Ok(report) = reports.receive() {
        if heard.send((id, Some(report))).is_err() {
            return;
        }
    }
    let _ = heard.send((id, None));
}

fn serve(channel: Channel, shared: &Shared) -> io::Result<()> {
    let (mut requests, mut answers) = (FrameReader::new(channel.reader), FrameWriter::new(channel.writer));
    let mut bytes = Box::new([0; BLOCK_BYTES]);
    let refused = |why: &str| io::Error::new(io::ErrorKind::InvalidData, why);
    loop {
        let request = requests.receive()?.0;
        let source = shared.served().source.clone().ok_or_else(|| refused("a request outside an entry"))?;
        match request {
            Request::FunctionName(address) => drop(answers.send(&source.function_name(address))?),
            Request::Blocks { first, count, for_writing }
                if count <= MOST_BLOCKS_PER_REQUEST && first >> 47 == 0 =>
            {
                for block in first..first + u64::from(count) {
                    if for_writing && count > 1 {
                        source.expect_changes(block);
                    }
                    let pages = source.read(block, &mut bytes);
                    shared.served().held.insert(block, fingerprint(pages, &*bytes));

                    let sent = answers
                        .send(&Block { pages, bytes: if is_zero(&*bytes) { &[] } else { &*bytes } })?;
                    shared.bytes_sent.fetch_add(sent, Ordering::Relaxed);
                }
            }
            Request::Blocks { .. } => return Err(refused("a request for too much")),
        }
    }
}
