//! The threads that OpenMR leaves running in a program that knows nothing of them.

use std::ffi::{CString, c_int, c_void};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use omr_support::lock;
use omr_support::machine::has_main_thread_ended;

use crate::heap;

const STACK_BYTES: usize = 2 << 20;
/// The program's exit handlers may run on the watcher, so it gets a stack of the size that they are used to.
const WATCHER_STACK_BYTES: usize = 8 << 20;
const IDLE_PATIENCE: Duration = Duration::from_secs(1);
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
struct Threads {
    process: u32,
    unjoined: Mutex<Vec<JoinHandle<()>>>,
    running: Mutex<Vec<Running>>,
    background: Mutex<Background>,
    /// Tells the watcher that no background thread is left.
    all_done: Condvar,
    /// Tells of a change to `idle`, `waiting` or `is_held`.
    turnover: Condvar,
}

struct Running {
    id: i32,
    stack: Range<u64>,
    control: [Range<u64>; 2],
}

/// The threads of [`spawn_quietly`]. While this is locked, each one that it counts is alive.
#[derive(Default)]
struct Background {
    count: u64,
    has_watcher: bool,
    /// No thread may start or end, so one that has done its work waits for more.
    is_held: bool,
    /// How many do, beyond the work that is `waiting` for them.
    idle: usize,
    waiting: Vec<(CString, Box<dyn FnOnce() + Send>)>,
    /// Work has been refused for want of an idle thread.
    has_run_short: bool,
}

/// A forked child starts afresh: it has none of its parent's threads, and one of them may have held a lock.
fn threads() -> &'static Threads {
    static CURRENT: AtomicPtr<Threads> = AtomicPtr::new(std::ptr::null_mut());
    let process = std::process::id();
    loop {
        let current = CURRENT.load(Ordering::Acquire);
        // SAFETY: null, or a box that is never freed.
        if let Some(own) = unsafe { current.as_ref() }.filter(|list| list.process == process) {
            return own;
        }
        let new = Box::into_raw(Box::new(Threads { process, ..Threads::default() }));
        let _ = CURRENT.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire);
    }
}

/// The size of the program's thread-local data, which glibc takes out of every thread's stack. Libraries that were
/// opened later need no room there, so counting them only errs on the safe side.
fn thread_local_bytes() -> usize {
    unsafe extern "C" fn add(file: *mut libc::dl_phdr_info, _: usize, total: *mut c_void) -> c_int {
        // SAFETY: the C library describes a loaded file, and the number is the one below.
        unsafe {
            let segments = std::slice::from_raw_parts((*file).dlpi_phdr, (*file).dlpi_phnum.into());
            for segment in segments.iter().filter(|segment| segment.p_type == libc::PT_TLS) {
                // Both the data and the stack below it are aligned.
                *total.cast::<usize>() += (segment.p_memsz + 2 * segment.p_align) as usize;
            }
        }
        0
    }
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    let mut total = KNOWN.load(Ordering::Relaxed);
    if total == 0 {
        // SAFETY: the callback takes this number.
        unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut total).cast()) };
        KNOWN.store(total, Ordering::Relaxed);
    }
    total
}

/// Every thread in the program's process must be made from this, or it may be left with no stack.
pub(crate) fn builder() -> Builder {
    Builder::new().stack_size(STACK_BYTES + thread_local_bytes())
}

/// Starts a background thread. It has every signal blocked, since the program's handlers must not run on it, and it does
/// not keep the program from ending.
pub fn spawn_quietly(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let background = lock(&threads().background);
    if !background.is_held {
        return start_background(background, name, work);
    }
    // The threads of a worker that has just been dropped are about to become idle.
    let waited =
        threads().turnover.wait_timeout_while(background, IDLE_PATIENCE, |background| background.idle == 0);
    let mut background = waited.unwrap_or_else(PoisonError::into_inner).0;
    background.has_run_short |= background.idle == 0;
    background.idle = background.idle.checked_sub(1).ok_or(io::ErrorKind::WouldBlock)?;
    background.waiting.push((CString::new(name)?, Box::new(work)));
    threads().turnover.notify_all();
    Ok(())
}

/// Until [`release`], no background thread starts or ends, since the C library would use the program's heap for that. So many spare
/// ones are started first.
pub fn hold(spare: usize) -> io::Result<()> {
    lock(&threads().background).is_held = true;
    let started =
        (0..spare).try_for_each(|_| start_background(lock(&threads().background), "omr-spare", || ()));
    let waited = threads()
        .turnover
        .wait_while(lock(&threads().background), |background| started.is_ok() && background.idle < spare);
    drop(waited);
    started.inspect_err(|_| release())
}

pub fn release() {
    let mut background = lock(&threads().background);
    (background.is_held, background.has_run_short) = (false, false);
    threads().turnover.notify_all();
}

/// Whether a worker has been turned away since [`hold`].
pub fn has_run_short() -> bool {
    lock(&threads().background).has_run_short
}

fn work_while_held() -> MutexGuard<'static, Background> {
    loop {
        let mut background = lock(&threads().background);
        background.idle += 1;
        threads().turnover.notify_all();
        let waited = threads()
            .turnover
            .wait_while(background, |background| background.is_held && background.waiting.is_empty());
        let mut background = waited.unwrap_or_else(PoisonError::into_inner);
        let Some((name, work)) = background.waiting.pop() else {
            background.idle -= 1;
            return background;
        };
        drop(background);
        let _ = rustix::thread::set_name(&name);
        work();
    }
}

fn start_background(
    mut background: MutexGuard<'_, Background>,
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    if !background.has_watcher {
        let watcher =
            Builder::new().name("omr-watch".into()).stack_size(WATCHER_STACK_BYTES + thread_local_bytes());
        join_later(without_signals(|mask| spawn_own(watcher, move || exit_after_last_thread(&mask)))?);
        background.has_watcher = true;
    }
    let thread = spawn_joinable(name, || {
        work();
        let mut background = work_while_held();
        background.count -= 1;
        if background.count == 0 {
            threads().all_done.notify_one();
        }
    })?;
    background.count += 1;
    drop(background);
    join_later(thread);
    Ok(())
}

/// Starts a short-lived thread with every signal blocked. The caller joins it, or hands it to [`join_later`].
pub fn spawn_joinable(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    without_signals(|_| crate::cores::unpinned(|| spawn_own(builder().name(name.into()), work)))
}

fn spawn_own(builder: Builder, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    // The new thread inherits the choice.
    heap::replacing_malloc(!heap::is_guarded(), || builder.spawn(|| heap::privately(|| run_listed(work))))
}

fn run_listed(work: impl FnOnce()) {
    let id = rustix::thread::gettid().as_raw_pid();
    let top = &raw const id as u64;
    lock(&threads().running).push(Running {
        id,
        stack: top - STACK_BYTES as u64..top,
        control: control_memory(),
    });
    work();
    lock(&threads().running).retain(|thread| thread.id != id);
}

/// What the kernel and the C library use on behalf of this thread: its thread-local data, its control block, and the table
/// by which a library finds its own thread-local data.
pub fn control_memory() -> [Range<u64>; 2] {
    const CONTROL_BLOCK_BYTES: u64 = 4096;
    /// The C library keeps this much more for libraries that are opened later.
    const SURPLUS_BYTES: u64 = 16 << 10;
    // SAFETY: on x86-64, which alone hosts programs, the control block's second word points to that table.
    let (block, table) =
        unsafe { (libc::pthread_self() as u64, (libc::pthread_self() as *const u64).add(1).read()) };
    [
        block.saturating_sub(thread_local_bytes() as u64 + SURPLUS_BYTES)..block + CONTROL_BLOCK_BYTES,
        table.saturating_sub(16)..table.saturating_add(1024),
    ]
}

/// Whether one of OpenMR's own threads depends on any of these addresses.
pub fn is_used_by_own_thread(addresses: &Range<u64>) -> bool {
    let overlaps = |used: &Range<u64>| used.start < addresses.end && addresses.start < used.end;
    lock(&threads().running)
        .iter()
        .any(|thread| overlaps(&thread.stack) || thread.control.iter().any(overlaps))
}

pub fn is_own_thread(id: i32) -> bool {
    lock(&threads().running).iter().any(|thread| thread.id == id)
}

/// `action` is given the mask that this thread had.
fn without_signals<R>(action: impl FnOnce(libc::sigset_t) -> R) -> R {
    // SAFETY: both sets are initialised before use, and this thread's mask is put back.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = action(before);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}

/// The *watcher*, which runs for as long as there are background threads. If `main` calls `pthread_exit`, the C library
/// calls `exit` when the last thread ends. It would wait for ours too, so the watcher makes that call for it.
///
/// Nothing announces that moment, so it polls. It opens no file, which would take a descriptor's number from the program.
fn exit_after_last_thread(programs_mask: &libc::sigset_t) {
    let mut background = lock(&threads().background);
    while background.count > 0 {
        // The folder has two links, and one for each thread: the ended main thread, the watcher and the others.
        let links = 2 + 2 + background.count;
        if has_main_thread_ended()
            && std::fs::metadata("/proc/self/task").is_ok_and(|folder| folder.nlink() == links)
        {
            drop(background);
            // SAFETY: the mask is initialised, and no thread of the program is left to call `exit` too.
            unsafe {
                libc::pthread_sigmask(libc::SIG_SETMASK, programs_mask, std::ptr::null_mut());
                heap::replacing_malloc(false, || libc::exit(0));
            }
        }
        let woken = threads().all_done.wait_timeout(background, WATCH_INTERVAL);
        background = woken.unwrap_or_else(PoisonError::into_inner).0;
    }
    background.has_watcher = false;
}

pub fn join_later(spawned: JoinHandle<()>) {
    let mut unjoined = lock(&threads().unjoined);
    unjoined.extract_if(.., |thread| thread.is_finished()).for_each(|thread| drop(thread.join()));
    unjoined.push(spawned);
}

/// Joins every thread that was handed to [`join_later`]. Every engine and channel must have been dropped first.
pub fn join_all() {
    let unjoined = std::mem::take(&mut *lock(&threads().unjoined));
    unjoined.into_iter().for_each(|thread| drop(thread.join()));
}
