//! A barrier that can be called off, which libomp's cannot. That is needed because a thread whose task is refused never
//! arrives.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

/// Waking a thread costs about as much as this.
const SPIN: Duration = Duration::from_micros(200);

pub struct Barrier {
    threads: u64,
    /// Counts the arrivals over all uses of the barrier, and is never reset.
    arrivals: AtomicU64,
    is_called_off: AtomicBool,
    sleepers: (Mutex<()>, Condvar),
}

/// Waits for a short while without sleeping, and lets other threads have the core. Returns whether the wait is over.
pub fn spin_until(patience: Duration, is_over: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !is_over() && started.elapsed() < patience {
        std::thread::yield_now();
    }
    is_over()
}

impl Barrier {
    pub fn new(threads: u32) -> Self {
        let (arrivals, is_called_off, sleepers) = Default::default();
        Self { threads: threads.into(), arrivals, is_called_off, sleepers }
    }

    /// Returns false if it was called off.
    pub fn wait(&self) -> bool {
        let own = self.arrivals.fetch_add(1, SeqCst) + 1;
        let everyone = own.next_multiple_of(self.threads);
        let is_over = || self.arrivals.load(SeqCst) >= everyone || self.is_called_off.load(SeqCst);
        if own == everyone {
            self.wake();
        } else if !spin_until(SPIN, is_over) {
            drop(self.sleepers.1.wait_while(omr_support::lock(&self.sleepers.0), |()| !is_over()));
        }
        !self.is_called_off.load(SeqCst)
    }

    pub fn call_off(&self) {
        self.is_called_off.store(true, SeqCst);
        self.wake();
    }

    /// Taking the lock keeps a thread from missing this between its test and its sleep.
    fn wake(&self) {
        drop(omr_support::lock(&self.sleepers.0));
        self.sleepers.1.notify_all();
    }
}
