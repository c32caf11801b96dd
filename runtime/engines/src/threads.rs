//! The threads that OpenMR leaves running in a program that knows nothing of them.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::thread::JoinHandle;

use omr_support::lock;

struct Unjoined {
    process: u32,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

/// A forked child starts afresh: it has none of its parent's threads, and one of them may have held the lock.
fn unjoined() -> &'static Mutex<Vec<JoinHandle<()>>> {
    static CURRENT: AtomicPtr<Unjoined> = AtomicPtr::new(std::ptr::null_mut());
    let process = std::process::id();
    loop {
        let current = CURRENT.load(Ordering::Acquire);
        // SAFETY: null, or a box that is never freed.
        if let Some(own) = unsafe { current.as_ref() }.filter(|list| list.process == process) {
            return &own.threads;
        }
        let new = Box::into_raw(Box::new(Unjoined { process, threads: Mutex::default() }));
        let _ = CURRENT.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire);
    }
}

/// Starts a thread with every signal blocked, since the program's handlers must not run on it.
pub fn spawn_quietly(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    spawn_joinable(name, work).map(join_later)
}

/// Like [`spawn_quietly`], for a caller that joins the thread or hands it to [`join_later`].
pub fn spawn_joinable(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    // SAFETY: both sets are initialised before use, and this thread's mask is put back.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned
    }
}

pub fn join_later(spawned: JoinHandle<()>) {
    let mut threads = lock(unjoined());
    threads.extract_if(.., |thread| thread.is_finished()).for_each(|thread| drop(thread.join()));
    threads.push(spawned);
}

/// Joins every thread that was handed to [`join_later`]. Every engine and channel must have been dropped first.
pub fn join_all() {
    let threads = std::mem::take(&mut *lock(unjoined()));
    threads.into_iter().for_each(|thread| drop(thread.join()));
}
