//! Asks other workers for blocks, pushes changes to them, and serves theirs from the [shelf](crate::shelf).
//!
//! **Invariant.** A peer that fails or is slow costs only time: the caller turns to the host instead.

use std::collections::hash_map::Entry;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::Duration;

use omr_cluster::peers::{Duplex, Endpoint};
use omr_memory::BLOCK_BYTES;
use omr_memory::diff::MOST_ENCODED_BYTES;
use omr_protocol::frame::{self, FrameReader};
use omr_protocol::hub::WorkerId;
use omr_protocol::peers::{Contact, Diff, Meeting, ToPeer};
use omr_protocol::worker::Report;
use omr_support::lock;
use rustc_hash::FxHashMap;
use serde_bytes::Bytes;

use crate::channel::report;
use crate::shelf::{self, shelf};

/// How long a request waits for a block that is still on its way to this worker.
const ARRIVAL: Duration = Duration::from_millis(500);
/// Behind a firewall that drops packets, each attempt takes seconds. So many without a success end the attempts.
const MOST_FAILURES: usize = 3;
const MOST_MESSAGE_BYTES: usize = MOST_ENCODED_BYTES + 64;

static ENDPOINT: OnceLock<&Endpoint> = OnceLock::new();
/// Apart from the connections, so that an order never waits for a peer.
static CONTACTS: LazyLock<Mutex<FxHashMap<WorkerId, Contact>>> = LazyLock::new(Mutex::default);
static BYTES: AtomicU64 = AtomicU64::new(0);

type Connection = FrameReader<Box<dyn Duplex>>;

/// The connections that this worker has opened. `None` stands for one that has failed, and is not tried again.
#[derive(Default)]
pub struct Peers(FxHashMap<WorkerId, Option<Connection>>);

/// If no socket can be opened, the host never hears of this worker's contact, and relays.
pub fn meet(meeting: Meeting) {
    if let Ok((endpoint, contact)) = Endpoint::open(meeting, |stream| drop(serve(stream))) {
        ENDPOINT.get_or_init(|| endpoint);
        report(&Report::Listening(contact));
    }
}

pub fn introduce(contacts: Vec<(WorkerId, Contact)>) {
    lock(&CONTACTS).extend(contacts);
}

/// How long to wait for what a peer has promised.
pub fn patience() -> Duration {
    ENDPOINT.get().map_or(Duration::ZERO, |endpoint| endpoint.meeting().patience)
}

/// What this worker has fetched from peers and pushed to them since the last call.
pub fn take_bytes() -> u64 {
    BYTES.swap(0, Relaxed)
}

fn send(connection: &mut Connection, message: &impl serde::Serialize) -> io::Result<u64> {
    let (frame, stream) = (frame::encode(message), connection.stream());
    stream.write_all(&frame).and_then(|()| stream.flush()).map(|()| frame.len() as u64)
}

fn serve(stream: Box<dyn Duplex>) -> io::Result<()> {
    let mut connection = FrameReader::with_limit(stream, MOST_MESSAGE_BYTES);
    let mut bytes = Box::new([0; BLOCK_BYTES]);
    loop {
        match connection.receive()?.0 {
            ToPeer::Push { step, from, block, diff } => {
                shelf().pushed.insert((step, from, block), diff);
                shelf::announce();
            }
            ToPeer::Blocks { step, blocks } => {
                let mut is_expected = shelf::when(patience() / 2, |shelf| shelf.step >= step).is_some();
                for block in blocks {
                    let shelf =
                        is_expected.then(|| shelf::when(ARRIVAL, |shelf| shelf.present.contains(&block)));
                    let content = shelf.flatten().and_then(|mut shelf| shelf.lend(block, &mut bytes).ok());
                    is_expected = content.is_some();
                    send(&mut connection, &content.map(Bytes::new))?;
                }
            }
        }
    }
}

impl Peers {
    fn with<T>(&mut self, peer: WorkerId, talk: impl FnOnce(&mut Connection) -> io::Result<T>) -> Option<T> {
        let is_walled_in = || self.0.len() >= MOST_FAILURES && self.0.values().all(Option::is_none);
        if !self.0.contains_key(&peer) && is_walled_in() {
            return None;
        }
        if let Entry::Vacant(new) = self.0.entry(peer) {
            let contact = lock(&CONTACTS).get(&peer).cloned()?;
            let stream = ENDPOINT.get()?.connect(peer, &contact);
            log::debug!(
                "worker {peer} {}",
                if stream.is_some() { "is connected" } else { "cannot be reached" }
            );
            new.insert(stream.map(|stream| FrameReader::with_limit(stream, MOST_MESSAGE_BYTES)));
        }
        let connection = self.0.get_mut(&peer)?;
        let answer = talk(connection.as_mut()?).ok();
        connection.take_if(|_| answer.is_none());
        answer
    }

    /// Returns whether the request has left. If so, call [`Self::receive`] once for each block.
    pub fn request(&mut self, peer: WorkerId, step: u64, blocks: Vec<u64>) -> bool {
        self.with(peer, |connection| send(connection, &ToPeer::Blocks { step, blocks })).is_some()
    }

    /// Gives `take` the next block, which is empty if it is all zeros. Returns `None` if the peer does not have it.
    pub fn receive<T>(&mut self, peer: WorkerId, take: impl FnOnce(&[u8]) -> T) -> Option<T> {
        self.with(peer, |connection| {
            let (content, bytes) = connection.receive::<Option<&[u8]>>()?;
            BYTES.fetch_add(bytes, Relaxed);
            Ok(content.map(take))
        })?
    }

    /// Returns whether the diff has left.
    pub fn push(&mut self, peer: WorkerId, step: u64, block: u64, diff: Diff) -> bool {
        let Some(from) = ENDPOINT.get().map(|endpoint| endpoint.meeting().id) else { return false };
        let sent = self.with(peer, |connection| send(connection, &ToPeer::Push { step, from, block, diff }));
        sent.inspect(|&bytes| _ = BYTES.fetch_add(bytes, Relaxed)).is_some()
    }
}
