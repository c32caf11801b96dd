//! What any thread may do with a worker: send it orders, and ask it for blocks.

use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use omr_memory::spillable::Kept;
use omr_protocol::frame;
use omr_protocol::hub::WorkerId;
use omr_protocol::peers::{Contact, Wanted};
use omr_protocol::worker::{HEARTBEAT, Order};
use omr_support::lock;
use rustc_hash::FxHashMap;

/// The workers of a pool.
pub type Remotes = Arc<Mutex<FxHashMap<WorkerId, Arc<Remote>>>>;

pub struct Remote {
    /// `None` after a failed write.
    orders: Mutex<Option<BufWriter<Box<dyn Write + Send>>>>,
    /// Those who wait for blocks, in the order of their requests. `None` once the worker is gone.
    pub(super) waiting: Mutex<Option<VecDeque<Sender<Vec<Kept>>>>>,
    pub contact: OnceLock<Contact>,
    pub(super) bytes_sent: AtomicU64,
    pub(super) bytes_delivered: AtomicU64,
    pub(super) was_heard: AtomicBool,
    /// Posts `Event::Gone` for this worker.
    pub(super) give_up: Box<dyn Fn() + Send + Sync>,
}

/// Blocks that have been asked for.
pub struct Delivery {
    remote: Arc<Remote>,
    count: usize,
    answer: Receiver<Vec<Kept>>,
}

impl Remote {
    pub(super) fn new(orders: Box<dyn Write + Send>, give_up: Box<dyn Fn() + Send + Sync>) -> Self {
        let (contact, bytes_sent, bytes_delivered, was_heard) = Default::default();
        let (orders, waiting) = (Mutex::new(Some(BufWriter::new(orders))), Mutex::new(Some(VecDeque::new())));
        Self { orders, waiting, contact, bytes_sent, bytes_delivered, was_heard, give_up }
    }

    /// If the worker has died, the failure is left for the reader of its reports to tell, so that the last ones come first.
    fn write(&self, action: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let mut orders = lock(&self.orders);
        if let Some(Err(error)) = orders.as_mut().map(|orders| action(orders)) {
            // Dropping the buffer would try the write again.
            drop(orders.take().map(BufWriter::into_parts));
            if !matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) {
                (self.give_up)();
            }
        }
    }

    fn encode(&self, order: &Order<'_>) -> Vec<u8> {
        let frame = frame::encode(order);
        self.bytes_sent.fetch_add(frame.len() as u64, Relaxed);
        frame
    }

    /// The order leaves with the next [`Self::flush`] at the latest. Each write costs the worker a wake-up.
    pub fn queue(&self, order: &Order<'_>) {
        self.write(|orders| orders.write_all(&self.encode(order)));
    }

    pub fn flush(&self) {
        self.write(|orders| orders.flush());
    }

    pub fn ask(self: &Arc<Self>, blocks: &[u64], wanted: Wanted) -> Delivery {
        let (sender, answer) = mpsc::channel();
        self.write(|orders| {
            lock(&self.waiting).iter_mut().for_each(|waiting| waiting.push_back(sender.clone()));
            orders.write_all(&self.encode(&Order::Deliver(blocks.to_vec(), wanted)))?;
            orders.flush()
        });
        Delivery { remote: Arc::clone(self), count: blocks.len(), answer }
    }
}

impl Delivery {
    /// Returns `None` if the worker is gone. Without `patience`, another thread must be watching that it lives.
    pub fn wait(self, patience: Option<Duration>) -> Option<Vec<Kept>> {
        // Counting beats, and not time, keeps a stop of this process from looking like the worker's.
        let mut silence = Duration::ZERO;
        while patience.is_none_or(|patience| silence < patience) {
            match self.answer.recv_timeout(HEARTBEAT) {
                Err(RecvTimeoutError::Timeout) => {
                    let is_alive = patience.is_some() && self.remote.was_heard.swap(false, Relaxed);
                    silence = if is_alive { Duration::ZERO } else { silence + HEARTBEAT };
                }
                answer => return answer.ok().filter(|blocks| blocks.len() == self.count),
            }
        }
        None
    }
}
