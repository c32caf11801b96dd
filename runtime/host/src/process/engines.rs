//! The engines that this process has started, and their end.

use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, Once, TryLockError};
use std::time::Duration;

use omr_engines::{Engine, heap};
use omr_support::message::{Number, Reason};

use crate::process::vouched::Vouched;

#[derive(Default)]
pub struct Started {
    pub by_destination: [Option<Box<dyn Engine>>; 2],
    pub vouched: Vouched,
}

/// Whether the entry that has the engines polls a flag.
static IS_POLLING: AtomicBool = AtomicBool::new(false);

/// Locks the engines. Waits for another thread's entry to end, unless that entry polls a flag, which this thread might
/// be the one to set. `polls` says whether the caller's own entry does so.
pub fn take_turn(polls: bool) -> Result<MutexGuard<'static, Started>, Reason> {
    let started = loop {
        match engines().try_lock() {
            Ok(started) => break started,
            Err(TryLockError::Poisoned(poisoned)) => break poisoned.into_inner(),
            Err(TryLockError::WouldBlock) if IS_POLLING.load(Ordering::Relaxed) => {
                return Err(Number::NO_CODE.because(
                    "another thread's region has the workers, and waits for a `volatile`; enter them one after the other",
                ));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(200)),
        }
    };
    IS_POLLING.store(polls, Ordering::Relaxed);
    Ok(started)
}

/// The lock makes entries from several threads take turns.
pub type Engines = Mutex<Started>;

/// A forked child starts afresh, whatever state or lock the parent's were in.
static ENGINES: AtomicPtr<Engines> = AtomicPtr::new(std::ptr::null_mut());

fn start_afresh() {
    ENGINES.store(heap::privately(|| Box::into_raw(Box::default())), Ordering::Release);
}

pub fn engines() -> &'static Engines {
    extern "C" fn after_fork() {
        // SAFETY: the fork was made with the lock held.
        unsafe { heap::unlock() };
        start_afresh();
        omr_engines::launch::forks::disown_workers();
    }
    static FIRST_USE: Once = Once::new();
    FIRST_USE.call_once(|| {
        start_afresh();
        // SAFETY: the C library drops both handlers if this code is unloaded.
        unsafe {
            libc::pthread_atfork(Some(heap::lock), Some(heap::unlock), Some(after_fork));
            libc::atexit(end_workers);
        }
    });
    // SAFETY: a box that is never freed.
    unsafe { &*ENGINES.load(Ordering::Acquire) }
}

/// Ends the workers before the host exits. Otherwise they would end by themselves, but only afterwards.
pub extern "C" fn end_workers() {
    // Later exit handlers may need what they hold. The guard ends them at the very last.
    if heap::is_guarded() {
        return;
    }
    // SAFETY: null, or a box that is never freed.
    if let Some(Ok(mut engines)) = unsafe { ENGINES.load(Ordering::Acquire).as_ref() }.map(Mutex::try_lock) {
        *engines = Default::default();
    }
}
