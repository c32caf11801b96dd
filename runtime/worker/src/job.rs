//! The entry that the worker takes part in, and what its tasks need of this process.

use std::sync::atomic::AtomicI32;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

use omr_abi::log::{Log, Stream};
use omr_abi::span::Span;
use omr_protocol::worker::{Ending, Entry, Report};
use omr_support::lock;
use omr_support::message::Reason;
use omr_task::{Mapper, Node};

use crate::channel::{or_exit, or_refuse, refuse, report};
use crate::host_memory::HostMemory;
use crate::vouched::Twins;

pub static CURRENT: Mutex<Option<Arc<Job>>> = Mutex::new(None);
static HELD_LOCKS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
static LOCK_RELEASED: Condvar = Condvar::new();
pub static IDLE_CORES: AtomicI32 = AtomicI32::new(0);

pub struct Job {
    pub host_memory: &'static HostMemory,
    pub mapper: Arc<Mapper>,
    pub entry: Entry,
    /// The host's clock, and this machine's at the same moment.
    pub clocks: (f64, Instant),
    pub twins: Twins,
    /// Its changes stay on the nodes.
    pub is_step: bool,
}

/// What to run in place of the host's code at `address`.
pub fn translate(address: u64) -> Option<usize> {
    let (job, address) = (lock(&CURRENT).clone()?, address as usize);
    let known = job.mapper.translate(address, || None).ok().map(|function| function.here);
    known
        .or_else(|| job.twins.translate(address as u64, job.host_memory))
        .or_else(|| Some(or_refuse(job.mapper.translate(address, || job.function_name(address))).here))
}

impl Node for Job {
    fn is_host(&self) -> bool {
        false
    }

    fn is_host_address(&self, address: usize) -> bool {
        self.host_memory.is_host_address(address as u64)
    }

    fn function_name(&self, address: usize) -> Option<String> {
        or_exit(self.host_memory.mirror().source().ok()?.function_name(address as u64))
    }

    fn finish_files(&self, log: &mut Log) {
        crate::files::finish_task(log);
    }

    fn copy_error(&self, task: u32, stream: Stream, text: &[u8]) {
        crate::early_errors::copy(task, stream, text);
    }

    fn flush_files(&self) {
        crate::files::flush_all();
    }

    fn clock(&self) -> f64 {
        self.clocks.0 + self.clocks.1.elapsed().as_secs_f64()
    }

    fn poll(&self, address: u64, value: &mut [u8]) -> bool {
        crate::flags::poll(self.host_memory, self.clocks.1, address, value)
    }

    fn idle_cores(&self) -> &AtomicI32 {
        &IDLE_CORES
    }

    fn lock(&self, address: usize) {
        let free = LOCK_RELEASED.wait_while(lock(&HELD_LOCKS), |held| held.contains(&address));
        free.unwrap_or_else(PoisonError::into_inner).push(address);
    }

    fn unlock(&self, address: usize) {
        lock(&HELD_LOCKS).retain(|&held| held != address);
        LOCK_RELEASED.notify_all();
    }

    fn refuse(&self, reason: &Reason) {
        refuse(reason.clone());
    }

    /// Parks this slot for ever. The other slots go on, since the host prints the output of earlier tasks before it
    /// exits.
    fn end(&self, span: Span, log: Log, ending: Ending) -> ! {
        report(&Report::Ended { span, log, ending });
        loop {
            std::thread::park();
        }
    }
}
