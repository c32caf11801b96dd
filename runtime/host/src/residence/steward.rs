//! The thread that does all the work of a residence. The program's threads ask it, and wait.
//!
//! They may ask from a signal handler, with any lock held, so asking takes no lock and allocates nothing: the request lies on the
//! asker's stack, in a list that is changed with atomics.
//!
//! **Invariant.** The steward touches no memory that may be guarded. It uses the [private heap](omr_engines::heap), the runtime's
//! and the C library's variables, and stacks. Requests run one at a time, in the order in which they came.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicPtr, AtomicU32};

use super::gate;
use super::keeper::Keeper;

struct Request<'a> {
    /// Returns whether the steward should go on.
    work: &'a mut dyn FnMut(&mut Keeper) -> bool,
    is_done: AtomicU32,
    earlier: *mut Request<'static>,
}

/// The process in which the steward runs. A forked child has none.
static PROCESS: AtomicI64 = AtomicI64::new(0);
static LATEST: AtomicPtr<Request<'static>> = AtomicPtr::new(null_mut());
/// Counts the requests, so that the steward can sleep until there is another.
static POSTED: AtomicU32 = AtomicU32::new(0);

fn futex(word: *const AtomicU32, operation: i32, value: u32) {
    // SAFETY: waiting only reads the word, and waking does not touch it.
    unsafe {
        gate::call(
            libc::SYS_futex,
            [word as u64, (operation | libc::FUTEX_PRIVATE_FLAG) as u64, value.into()],
        )
    };
}

fn process() -> i64 {
    // SAFETY: takes no arguments.
    unsafe { gate::call(libc::SYS_getpid, []) }
}

fn is_running() -> bool {
    PROCESS.load(Acquire) == process()
}

/// Only one thread may call this at a time.
pub fn start() -> std::io::Result<()> {
    if !is_running() {
        LATEST.store(null_mut(), Relaxed);
        omr_engines::heap::privately(|| omr_engines::spawn_quietly("omr-steward", serve))?;
        PROCESS.store(process(), Release);
        // It is known as one of OpenMR's own threads only once it runs.
        ask(|_| ());
    }
    Ok(())
}

/// No other thread may be asking.
pub fn stop() {
    if is_running() {
        post(&mut |_| false);
        PROCESS.store(0, Release);
    }
}

/// Returns `None` if there is no steward. `work` must touch only what the steward may.
pub fn ask<R>(work: impl FnOnce(&mut Keeper) -> R) -> Option<R> {
    let (mut work, mut answer) = (Some(work), None);
    if is_running() {
        post(&mut |keeper| {
            answer = work.take().map(|work| work(keeper));
            true
        });
    }
    answer
}

fn post(work: &mut dyn FnMut(&mut Keeper) -> bool) {
    let mut request = Request { work, is_done: AtomicU32::new(0), earlier: null_mut() };
    let request = &raw mut request;
    // SAFETY: the steward uses the request only until it sets `is_done`, and this frame lasts until then.
    unsafe {
        let _ = LATEST.fetch_update(AcqRel, Acquire, |earlier| {
            (*request).earlier = earlier;
            Some(request.cast())
        });
        POSTED.fetch_add(1, Release);
        futex(&raw const POSTED, libc::FUTEX_WAKE, 1);
        while (*request).is_done.load(Acquire) == 0 {
            futex(&raw const (*request).is_done, libc::FUTEX_WAIT, 0);
        }
    }
}

fn serve() {
    let (mut keeper, mut goes_on, mut requests) = (Keeper::default(), true, Vec::new());
    while goes_on {
        let (posted, mut latest) = (POSTED.load(Acquire), LATEST.swap(null_mut(), Acquire));
        // SAFETY: each asker keeps its request alive, and leaves it alone, until `is_done` is set.
        unsafe {
            while !latest.is_null() {
                requests.push(latest);
                latest = (*latest).earlier;
            }
            while let Some(request) = requests.pop() {
                goes_on &= ((*request).work)(&mut keeper);
                let is_done = &raw const (*request).is_done;
                (*is_done).store(1, Release);
                futex(is_done, libc::FUTEX_WAKE, 1);
            }
        }
        if goes_on {
            futex(&raw const POSTED, libc::FUTEX_WAIT, posted);
        }
    }
}
