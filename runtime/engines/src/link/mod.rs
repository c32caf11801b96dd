//! The host's side of the connection to one worker.
//!
//! A [`Link`] has two threads. One forwards the worker's reports to the pool's inbox. The other answers the worker's
//! requests for memory, and records the fingerprint of each block that it sends. Orders are written by the thread that
//! runs the entry.
//!
//! **Invariant.** A block is read only while [`Served::entry`] is set, and under the lock that clears it, so no read
//! outlasts the entry. When an entry begins, [`Served::held`] has a fingerprint for every block that the worker has
//! cached, so every block that has changed on the host is named as stale.

pub mod staleness;
pub mod store_helpers;

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard};

use omr_memory::{BLOCK_BYTES, fingerprint, is_zero};
use omr_protocol::frame::{FrameReader, FrameWriter};
use omr_protocol::hub::WorkerId;
use omr_protocol::questions::MOST_PATH_BYTES;
use omr_protocol::worker::{
    Block, MOST_BLOCKS_PER_REQUEST, MOST_LEASES_PER_REQUEST, Order, Report, Request, content_hash,
};
use omr_support::lock;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_bytes::Bytes;

use crate::link::staleness::HostFingerprints;
use crate::link::store_helpers::StoreHelpers;
use crate::threads::spawn_quietly;
use crate::{BlockSource, Channel, Connection, Event, Job};

pub const MOST_SLOTS: u32 = 1 << 16;
const MOST_REQUEST_BYTES: usize = MOST_PATH_BYTES + 64;

/// What a worker may ask for during an entry.
#[derive(Clone)]
pub struct Offer {
    source: Arc<dyn BlockSource>,
    bundle: &'static [u8],
}

/// The state that the thread which serves memory shares with the thread which runs the entry.
#[derive(Default)]
pub struct Served {
    /// Present only while the worker takes part in an entry.
    pub entry: Option<Offer>,
    /// The fingerprints of the blocks that the worker holds.
    pub held: FxHashMap<u64, u128>,
}

#[derive(Default)]
struct Shared {
    served: Mutex<Served>,
    bytes_sent: AtomicU64,
    was_heard: AtomicBool,
}

pub struct Link {
    pub node: String,
    /// Zero until the worker has said hello.
    pub slots: u32,
    pub gpu: Option<String>,
    /// The keys of the regions for which the worker has been sent `Order::Load`.
    loaded: FxHashSet<u64>,
    /// `None` after a failed write.
    orders: Option<FrameWriter<Box<dyn Write + Send>>>,
    shared: Arc<Shared>,
    /// Posts [`Event::Gone`] for this worker.
    give_up: Box<dyn Fn() + Send>,
    _worker: Box<dyn Send>,
}

impl Link {
    pub fn open(
        connection: Connection,
        inbox: Sender<Event>,
        store_helpers: Arc<StoreHelpers>,
    ) -> io::Result<Self> {
        let Connection { id, node, orders, memory, worker } = connection;
        let shared = Arc::<Shared>::default();
        let (serving, reports) = (Arc::clone(&shared), Watched(orders.reader, Arc::clone(&shared)));
        let also_inbox = inbox.clone();
        let give_up = move || drop(also_inbox.send(Event::Gone(id)));
        let give_up_serving = give_up.clone();
        spawn_quietly("omr-reports", move || listen(id, reports, &inbox))?;
        spawn_quietly("omr-memory", move || {
            // Only invalid data is reported here. `listen` reports a broken connection, after the worker's last
            // reports.
            if serve(memory, &serving, &store_helpers)
                .is_err_and(|error| error.kind() == io::ErrorKind::InvalidData)
            {
                give_up_serving();
            }
        })?;
        Ok(Self {
            node,
            slots: 0,
            gpu: None,
            loaded: FxHashSet::default(),
            orders: Some(FrameWriter::new(orders.writer)),
            shared,
            give_up: Box::new(give_up),
            _worker: worker,
        })
    }

    /// If the worker has died, the failure is left for `listen` to report, so that the worker's last reports come
    /// first.
    pub fn send(&mut self, order: &Order<'_>) {
        match self.orders.as_mut().map(|orders| orders.send(order)) {
            None => {}
            Some(Ok(bytes)) => drop(self.shared.bytes_sent.fetch_add(bytes, Relaxed)),
            Some(Err(error)) => {
                self.orders = None;
                if !matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) {
                    (self.give_up)();
                }
            }
        }
    }

    /// Lets the worker take part in an entry.
    pub fn begin(&mut self, job: &Job<'_>, fingerprints: &mut HostFingerprints<'_>) {
        let stale = fingerprints.take_stale(&mut self.served().held);
        self.served().entry = Some(Offer { source: Arc::clone(&job.memory), bundle: job.bundle });
        if self.loaded.insert(job.program.key) {
            self.send(&Order::Load(Cow::Borrowed(job.program)));
        }
        let (entry, surroundings) = (Cow::Borrowed(job.entry), Cow::Borrowed(job.surroundings));
        self.send(&Order::Begin { key: job.program.key, entry, surroundings, stale });
    }

    pub fn served(&self) -> MutexGuard<'_, Served> {
        lock(&self.shared.served)
    }

    /// The bytes sent to the worker since the last call.
    pub fn take_bytes_sent(&self) -> u64 {
        self.shared.bytes_sent.swap(0, Relaxed)
    }

    /// Whether any bytes have come from the worker since the last call.
    pub fn was_heard(&self) -> bool {
        self.shared.was_heard.swap(false, Relaxed)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.served().entry = None;
    }
}

/// A reader that counts any received byte as a sign of life, since one long report can hold up the heartbeat.
struct Watched(Box<dyn Read + Send>, Arc<Shared>);

impl Read for Watched {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes).inspect(|_| self.1.was_heard.store(true, Relaxed))
    }
}

fn listen(id: WorkerId, reports: Watched, inbox: &Sender<Event>) {
    let mut reports = FrameReader::new(reports);
    while let Ok((report, bytes)) = reports.receive() {
        if !matches!(report, Report::Alive) && inbox.send(Event::Report(id, report, bytes)).is_err() {
            return;
        }
    }
    let _ = inbox.send(Event::Gone(id));
}

fn serve(channel: Channel, shared: &Shared, store_helpers: &StoreHelpers) -> io::Result<()> {
    let mut requests = FrameReader::with_limit(channel.reader, MOST_REQUEST_BYTES);
    let (mut answers, mut bytes) = (FrameWriter::new(channel.writer), Box::new([0; BLOCK_BYTES]));
    let refused = |why: &str| io::Error::new(io::ErrorKind::InvalidData, why);
    let entry = |served: &Served| served.entry.clone().ok_or_else(|| refused("a request outside an entry"));
    loop {
        let request = requests.receive()?.0;
        log::trace!("a worker asks for {request:?}");
        let Offer { source, bundle } = entry(&lock(&shared.served))?;
        let allocator = || source.allocator().ok_or_else(|| refused("a lease that was not offered"));
        match request {
            Request::FunctionName(address) => drop(answers.send(&source.function_name(address))?),
            Request::Word(address) => drop(answers.send(&source.current_word(address & !7))?),
            Request::Lease(layout, count) => {
                let blocks = allocator()?.lend(layout, count.min(MOST_LEASES_PER_REQUEST));
                shared.bytes_sent.fetch_add(answers.send(&blocks)?, Relaxed);
            }
            Request::GiveBack(address) => allocator()?.take_back(address),
            Request::SizeOf(address) => {
                // The lock keeps the entry from ending, after which the program may free the block.
                let served = lock(&shared.served);
                let bytes = entry(&served).and_then(|_| allocator())?.size_of(address);
                drop(served);
                answers.send(&bytes)?;
            }
            Request::Question(question) => {
                // The lock keeps the entry from ending, after which the program may change its time zone.
                let served = lock(&shared.served);
                let answer = entry(&served)?.source.answer(&question);
                drop(served);
                shared.bytes_sent.fetch_add(answers.send(&answer)?, Relaxed);
            }
            Request::Bundle => drop(shared.bytes_sent.fetch_add(answers.send(&bundle)?, Relaxed)),
            Request::StoreHelper(machine) => {
                answers.send(&store_helpers.get(machine).map(Bytes::new))?;
            }
            Request::StoreHelperHash(machine) => {
                answers.send(&store_helpers.get(machine).map(content_hash))?;
            }
            Request::Blocks { first, count, for_writing, needed }
                if count <= MOST_BLOCKS_PER_REQUEST && first >> 47 == 0 =>
            {
                for block in first..first + u64::from(count) {
                    if needed.is_some_and(|needed| needed != block) && !source.is_at_hand(block) {
                        answers.send(&None::<Block>)?;
                        continue;
                    }
                    // The lock keeps the entry from ending during the read.
                    let mut served = lock(&shared.served);
                    let source = entry(&served)?.source;
                    if for_writing && count > 1 {
                        source.expect_changes(block);
                    }
                    let pages = source.read(block, &mut bytes);
                    served.held.insert(block, fingerprint(pages, &*bytes));
                    drop(served);

                    let sent = answers
                        .send(&Some(Block { pages, bytes: if is_zero(&*bytes) { &[] } else { &*bytes } }))?;
                    shared.bytes_sent.fetch_add(sent, Relaxed);
                }
            }
            Request::Blocks { .. } => return Err(refused("a request for too much")),
        }
    }
}
