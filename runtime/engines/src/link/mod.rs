//! The host's side of the connection to one worker.
//!
//! A [`Link`] has two threads. One forwards the worker's reports to the pool's inbox. The other answers the worker's
//! requests for memory, and records the fingerprint of each block that it sends. Orders are written through [`remote`].
//!
//! **Invariant.** A block is read only while [`Served::entry`] is set, and under the lock that clears it, so no read
//! outlasts the entry. When an entry begins, [`Served::held`] has a fingerprint for every block that the worker has
//! cached, so every block that has changed on the host is named as stale.

pub mod commons;
pub mod remote;
pub mod staleness;
pub mod store_helpers;
pub mod supply;

use std::borrow::Cow;
use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard};

use omr_memory::BLOCK_BYTES;
use omr_protocol::commons::{Place, STRIPE_BLOCKS};
use omr_protocol::frame::{FrameReader, FrameWriter};
use omr_protocol::hub::WorkerId;
use omr_protocol::questions::MOST_PATH_BYTES;
use omr_protocol::worker::{
    MOST_BLOCKS_PER_REQUEST, MOST_LEASES_PER_REQUEST, Order, Report, Request, content_hash,
};
use omr_support::lock;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_bytes::Bytes;

use crate::link::commons::{Commons, Loans};
use crate::link::remote::{Remote, Remotes};
use crate::link::staleness::HostFingerprints;
use crate::link::store_helpers::StoreHelpers;
use crate::link::supply::{Asked, Chains, Router, Supplier};
use crate::threads::spawn_quietly;
use crate::{BlockSource, Channel, Connection, Event, Job};

pub const MOST_SLOTS: u32 = 1 << 16;
const MOST_REQUEST_BYTES: usize = MOST_PATH_BYTES + 64;

/// What a worker may ask for during an entry.
#[derive(Clone)]
pub struct Offer {
    /// Differs from that of every other entry.
    pub serial: u64,
    pub source: Arc<dyn BlockSource>,
    pub bundle: &'static [u8],
    /// Present where nodes pass blocks on to each other.
    pub chains: Option<Arc<Chains>>,
    /// Present in a step.
    pub router: Option<Arc<dyn Router>>,
}

impl Offer {
    pub fn new(job: &Job<'_>) -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Self {
            serial: LAST.fetch_add(1, Relaxed) + 1,
            source: Arc::clone(&job.memory),
            bundle: job.bundle,
            chains: None,
            router: None,
        }
    }
}

/// The state that the thread which serves memory shares with the thread which runs the entry.
#[derive(Default)]
pub struct Served {
    /// Present only while the worker takes part in an entry.
    pub entry: Option<Offer>,
    /// The fingerprints of the blocks that the worker holds. Empty while a residence's directory keeps track of them.
    pub held: FxHashMap<u64, u128>,
    /// Present where workers share a machine with the host.
    pub loans: Option<Loans>,
}

impl Served {
    fn offer(&self) -> io::Result<Offer> {
        self.entry.clone().ok_or_else(|| refused("a request outside an entry"))
    }
}

fn refused(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

pub struct Link {
    id: WorkerId,
    pub node: String,
    /// Zero until the worker has said hello.
    pub slots: u32,
    pub gpu: Option<String>,
    /// How many of the pool's contacts the worker has been told. `None` until it has been asked to listen.
    pub introduced: Option<usize>,
    /// Whether its own contact is among them.
    pub is_listed: bool,
    /// The keys of the regions for which the worker has been sent `Order::Load`.
    loaded: FxHashSet<u64>,
    pub remote: Arc<Remote>,
    remotes: Remotes,
    served: Arc<Mutex<Served>>,
    _worker: Box<dyn Send>,
}

impl Link {
    pub fn open(
        connection: Connection,
        inbox: Sender<Event>,
        store_helpers: Arc<StoreHelpers>,
        remotes: Remotes,
    ) -> io::Result<Self> {
        let Connection { id, node, orders, memory, worker } = connection;
        let also_inbox = inbox.clone();
        let remote =
            Arc::new(Remote::new(orders.writer, Box::new(move || drop(also_inbox.send(Event::Gone(id))))));
        let (reports, served) =
            (Watched(orders.reader, Arc::clone(&remote)), Arc::<Mutex<Served>>::default());
        spawn_quietly("omr-reports", move || listen(id, reports, &inbox))?;
        let server = Server {
            id,
            served: Arc::clone(&served),
            remote: Arc::clone(&remote),
            remotes: Arc::clone(&remotes),
            store_helpers,
        };
        spawn_quietly("omr-memory", move || {
            // Only invalid data is reported here. `listen` reports a broken connection, after the worker's last
            // reports.
            if server.serve(memory).is_err_and(|error| error.kind() == io::ErrorKind::InvalidData) {
                (server.remote.give_up)();
            }
        })?;
        lock(&remotes).insert(id, Arc::clone(&remote));
        let (slots, gpu, introduced, is_listed, loaded) = Default::default();
        Ok(Self {
            id,
            node,
            slots,
            gpu,
            introduced,
            is_listed,
            loaded,
            remote,
            remotes,
            served,
            _worker: worker,
        })
    }

    pub fn queue(&self, order: &Order<'_>) {
        self.remote.queue(order);
    }

    pub fn send(&self, order: &Order<'_>) {
        self.remote.queue(order);
        self.remote.flush();
    }

    pub fn share(&self, commons: &Arc<Commons>) {
        self.served().loans = Some(Loans::new(Arc::clone(commons)));
        self.queue(&Order::Share(commons.files.clone()));
    }

    /// Lets the worker take part in an entry.
    pub fn begin(
        &mut self,
        job: &Job<'_>,
        offer: Offer,
        share_end: u32,
        fingerprints: &mut HostFingerprints<'_>,
    ) {
        let stale = fingerprints.take_stale(&mut self.served().held);
        self.served().entry = Some(offer);
        if self.loaded.insert(job.program.key) {
            self.queue(&Order::Load(Cow::Borrowed(job.program)));
        }
        let (entry, surroundings) = (Cow::Borrowed(job.entry), Cow::Borrowed(job.surroundings));
        self.queue(&Order::Begin { key: job.program.key, entry, surroundings, stale, share_end });
    }

    pub fn served(&self) -> MutexGuard<'_, Served> {
        lock(&self.served)
    }

    /// The bytes sent to the worker since the last call.
    pub fn take_bytes_sent(&self) -> u64 {
        self.remote.bytes_sent.swap(0, Relaxed)
    }

    /// The bytes of the blocks that the worker has been asked for since the last call.
    pub fn take_bytes_delivered(&self) -> u64 {
        self.remote.bytes_delivered.swap(0, Relaxed)
    }

    /// Whether any bytes have come from the worker since the last call.
    pub fn was_heard(&self) -> bool {
        self.remote.was_heard.swap(false, Relaxed)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.served().entry = None;
        lock(&self.remotes).remove(&self.id);
    }
}

/// A reader that counts any received byte as a sign of life, since one long report can hold up the heartbeat.
struct Watched(Box<dyn Read + Send>, Arc<Remote>);

impl Read for Watched {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes).inspect(|_| self.1.was_heard.store(true, Relaxed))
    }
}

fn listen(id: WorkerId, reports: Watched, inbox: &Sender<Event>) {
    let (remote, mut reports) = (Arc::clone(&reports.1), FrameReader::new(reports));
    while let Ok((report, bytes)) = reports.receive() {
        match report {
            Report::Alive => {}
            Report::Listening(contact) => {
                let _ = remote.contact.set(contact);
                let _ = inbox.send(Event::Listening);
            }
            Report::Delivered(blocks) => {
                remote.bytes_delivered.fetch_add(bytes, Relaxed);
                let waiting = lock(&remote.waiting).as_mut().and_then(|waiting| waiting.pop_front());
                waiting.map(|waiting| waiting.send(blocks));
            }
            report => drop(inbox.send(Event::Report(id, report, bytes))),
        }
    }
    *lock(&remote.waiting) = None;
    let _ = inbox.send(Event::Gone(id));
}

/// What the thread that answers a worker's requests works with.
struct Server {
    id: WorkerId,
    served: Arc<Mutex<Served>>,
    remote: Arc<Remote>,
    remotes: Remotes,
    store_helpers: Arc<StoreHelpers>,
}

impl Server {
    fn serve(&self, channel: Channel) -> io::Result<()> {
        let mut requests = FrameReader::with_limit(channel.reader, MOST_REQUEST_BYTES);
        let (mut answers, mut bytes) = (FrameWriter::new(channel.writer), Box::new([0; BLOCK_BYTES]));
        loop {
            let request = requests.receive()?.0;
            log::trace!("a worker asks for {request:?}");
            if let Request::Release(first, count) = request {
                let blocks =
                    (0..STRIPE_BLOCKS.min(count.into())).map(|index| first.block.wrapping_add(index));
                let places = blocks.map(|block| Place { block, ..first });
                lock(&self.served)
                    .loans
                    .as_mut()
                    .ok_or_else(|| refused("no loan"))?
                    .release(places.collect());
                continue;
            }
            let Offer { source, bundle, .. } = lock(&self.served).offer()?;
            let allocator = || source.allocator().ok_or_else(|| refused("a lease that was not offered"));
            match request {
                Request::FunctionName(address) => drop(answers.send(&source.function_name(address))?),
                Request::Word(address) => drop(answers.send(&source.current_word(address & !7))?),
                Request::Lease(layout, count) => {
                    let blocks = allocator()?.lend(layout, count.min(MOST_LEASES_PER_REQUEST));
                    self.remote.bytes_sent.fetch_add(answers.send(&blocks)?, Relaxed);
                }
                Request::GiveBack(address) => allocator()?.take_back(address),
                Request::SizeOf(address) => {
                    // The lock keeps the entry from ending, after which the program may free the block.
                    let served = lock(&self.served);
                    let bytes = served.offer().and_then(|_| allocator())?.size_of(address);
                    drop(served);
                    answers.send(&bytes)?;
                }
                Request::Question(question) => {
                    // The lock keeps the entry from ending, after which the program may change its time zone.
                    let served = lock(&self.served);
                    let answer = served.offer()?.source.answer(&question);
                    drop(served);
                    self.remote.bytes_sent.fetch_add(answers.send(&answer)?, Relaxed);
                }
                Request::Bundle => drop(self.remote.bytes_sent.fetch_add(answers.send(&bundle)?, Relaxed)),
                Request::StoreHelper(machine) => {
                    answers.send(&self.store_helpers.get(machine).map(Bytes::new))?;
                }
                Request::StoreHelperHash(machine) => {
                    answers.send(&self.store_helpers.get(machine).map(content_hash))?;
                }
                Request::Blocks { first, count, for_writing, needed, is_repeated, borrows }
                    if count <= MOST_BLOCKS_PER_REQUEST && first >> 47 == 0 =>
                {
                    let asked = Asked {
                        worker: self.id,
                        blocks: first..first + u64::from(count),
                        for_writing,
                        needed,
                        is_repeated,
                        borrows,
                    };
                    let mut supplier = Supplier {
                        served: &self.served,
                        remotes: &self.remotes,
                        answers: &mut answers,
                        bytes: &mut bytes,
                    };
                    self.remote.bytes_sent.fetch_add(supplier.supply(&asked)?, Relaxed);
                }
                Request::Blocks { .. } | Request::Release(..) => {
                    return Err(refused("a request for too much"));
                }
            }
        }
    }
}
