//! The engines that this process has started, and their end.

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, Once};

use omr_engines::Engine;

use crate::vouched::Vouched;

#[derive(Default)]
pub struct Started {
    pub by_destination: [Option<Box<dyn Engine>>; 2],
    pub vouched: Vouched,
}

/// The lock makes entries from several threads take turns.
pub type Engines = Mutex<Started>;

/// A forked child starts afresh, whatever state or lock the parent's were in.
static ENGINES: AtomicPtr<Engines> = AtomicPtr::new(std::ptr::null_mut());

pub fn engines() -> &'static Engines {
    extern "C" fn after_fork() {
        ENGINES.store(Box::into_raw(Box::default()), Ordering::Release);
        omr_engines::forks::disown_workers();
    }
    static FIRST_USE: Once = Once::new();
    FIRST_USE.call_once(|| {
        ENGINES.store(Box::into_raw(Box::default()), Ordering::Release);
        // SAFETY: the C library drops both handlers if this code is unloaded.
        unsafe {
            libc::pthread_atfork(None, None, Some(after_fork));
            libc::atexit(end_workers);
        }
    });
    // SAFETY: a box that is never freed.
    unsafe { &*ENGINES.load(Ordering::Acquire) }
}

/// Workers also end by themselves when the host is gone. This has them gone before it is.
pub extern "C" fn end_workers() {
    // SAFETY: null, or a box that is never freed.
    if let Some(Ok(mut engines)) = unsafe { ENGINES.load(Ordering::Acquire).as_ref() }.map(Mutex::try_lock) {
        *engines = Default::default();
    }
}
