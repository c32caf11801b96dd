//! The parts of LLVM's OpenMP runtime that the host uses.

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{LazyLock, Once, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use omr_abi::bundle::NestedTeams;
use omr_abi::lock::LockKind;
use omr_protocol::worker::{OpenMpState, Places};

/// libomp's `ident_t`.
#[repr(C)]
struct Location([i32; 4], *const c_char);

// SAFETY: it points to a literal.
unsafe impl Sync for Location {}

static LOCATION: Location = Location([0, 2, 0, 22], c";unknown;unknown;0;0;;".as_ptr());

type Microtask = unsafe extern "C" fn(*const i32, *const i32, *const c_void);

unsafe extern "C" {
    safe fn __kmpc_global_thread_num(location: &Location) -> i32;
    safe fn __kmpc_push_num_threads(location: &Location, thread: i32, count: i32);
    safe fn __kmpc_taskgroup(location: &Location, thread: i32);
    safe fn __kmpc_end_taskgroup(location: &Location, thread: i32);

    fn __kmpc_critical(location: &Location, thread: i32, lock: usize);
    fn omp_set_lock(lock: usize);
    fn omp_test_lock(lock: usize) -> i32;
    fn omp_test_nest_lock(lock: usize) -> i32;
    fn omp_unset_lock(lock: usize);
    fn omp_set_nest_lock(lock: usize);
    fn omp_unset_nest_lock(lock: usize);
    fn __kmpc_end_critical(location: &Location, thread: i32, lock: usize);
    fn __kmpc_fork_call(location: &Location, arguments: i32, microtask: Microtask, ...);
    safe fn omp_get_active_level() -> i32;
    pub safe fn omp_get_cancellation() -> i32;
    safe fn omp_get_level() -> i32;
    safe fn omp_get_max_active_levels() -> i32;
    pub safe fn omp_get_max_threads() -> i32;
    safe fn omp_get_num_places() -> i32;
    safe fn omp_get_num_procs() -> i32;
    safe fn omp_get_place_num_procs(place: i32) -> i32;
    fn omp_get_place_proc_ids(place: i32, cpus: *mut i32);
    safe fn omp_get_proc_bind() -> i32;
    safe fn omp_get_num_teams() -> i32;
    safe fn omp_get_num_threads() -> i32;
    safe fn omp_get_schedule(kind: &mut u32, chunk: &mut i32);
    safe fn omp_get_teams_thread_limit() -> i32;
    safe fn omp_get_thread_limit() -> i32;
    safe fn omp_get_thread_num() -> i32;
    pub safe fn omp_get_wtime() -> f64;
}

/// What OpenMP would answer in a region with this team.
pub fn state(team: u32) -> OpenMpState {
    let mut schedule = (0, 0);
    omp_get_schedule(&mut schedule.0, &mut schedule.1);
    OpenMpState {
        max_threads: max_threads_within(1),
        nested_max_threads: max_threads_within(2),
        is_active: team > 1 || omp_get_active_level() > 0,
        processors: omp_get_num_procs(),
        level: omp_get_level(),
        schedule,
    }
}

/// The kind of place that the program's threads are pinned to, if they are.
pub fn places() -> Option<Places> {
    let named = std::env::var("OMP_PLACES").unwrap_or_default().trim().to_ascii_lowercase();
    (omp_get_proc_bind() != 0).then(|| match named.split('(').next() {
        Some("" | "cores") => Places::Cores,
        Some("sockets" | "ll_caches" | "numa_domains") => Places::Sockets,
        // A list names the host's CPUs, which say nothing about a node's.
        _ => Places::Threads,
    })
}

/// Tells the engines which cores the program has, if libomp has pinned its threads to single ones.
pub fn tell_of_places() {
    static TOLD: Once = Once::new();
    let cpus = |place| {
        let mut cpus = vec![0; omp_get_place_num_procs(place).max(0) as usize];
        // SAFETY: there is room for all of the place's CPUs.
        unsafe { omp_get_place_proc_ids(place, cpus.as_mut_ptr()) };
        cpus.into_iter().map(|cpu| cpu as usize)
    };
    TOLD.call_once(|| {
        if omp_get_proc_bind() != 0 {
            omr_engines::cores::set_given((0..omp_get_num_places()).flat_map(cpus));
        }
    });
}

/// What `omp_get_max_threads` answers so many levels further in.
fn max_threads_within(levels: u32) -> i32 {
    static DIFFERS_BY_LEVEL: LazyLock<bool> =
        LazyLock::new(|| std::env::var("OMP_NUM_THREADS").is_ok_and(|list| list.contains(',')));
    let inner = AtomicI32::new(omp_get_max_threads());
    if *DIFFERS_BY_LEVEL && levels > 0 {
        parallel(1, |_, _| inner.store(max_threads_within(levels - 1), Relaxed));
    }
    inner.into_inner()
}

/// Whether libomp may give more than one thread to a `parallel` inside a region with this team.
pub fn may_nest(team: u32, state: OpenMpState, nested: NestedTeams) -> bool {
    let wants_threads =
        nested == NestedTeams::SeenWithSize || nested == NestedTeams::Seen && state.max_threads > 1;
    wants_threads && omp_get_active_level() + i32::from(team > 1) < omp_get_max_active_levels()
}

/// The team that `parallel` would get here. `requested` is its `num_threads`, or zero.
pub fn team_size(requested: i32) -> u32 {
    if omp_get_active_level() >= omp_get_max_active_levels() {
        return 1;
    }
    let wanted = if requested > 0 { requested } else { omp_get_max_threads() };
    let size = AtomicI32::new(wanted.min(omp_get_thread_limit()).max(1));
    // Other teams then count against the limits, so only a fork can tell.
    if omp_get_active_level() > 0 || may_be_in_teams() {
        parallel(wanted as u32, |_, got| size.store(got as i32, Relaxed));
    }
    size.into_inner() as u32
}

/// Whether this thread may be inside a `teams` construct, which OpenMP has no call to ask. With a single team, libomp
/// still counts the threads that it holds ready for it, which gives it away unless there is room for only one.
fn may_be_in_teams() -> bool {
    omp_get_num_teams() > 1
        || omp_get_num_threads() > 1
        || omp_get_num_procs() == 1
        || omp_get_teams_thread_limit() == 1
}

pub fn in_task_group(work: impl FnOnce()) {
    let thread = __kmpc_global_thread_num(&LOCATION);
    __kmpc_taskgroup(&LOCATION, thread);
    work();
    __kmpc_end_taskgroup(&LOCATION, thread);
}

/// Only within [`in_task_group`]. Waits for its tasks so far, and theirs.
pub fn await_task_group() {
    let thread = __kmpc_global_thread_num(&LOCATION);
    __kmpc_end_taskgroup(&LOCATION, thread);
    __kmpc_taskgroup(&LOCATION, thread);
}

/// `lock` is the address of the variable that clang made for a critical section's name.
pub fn lock(lock: usize) {
    // SAFETY: the pass has told the kind of the program's own lock.
    unsafe {
        match LockKind::split(lock) {
            (LockKind::Named, lock) => __kmpc_critical(&LOCATION, __kmpc_global_thread_num(&LOCATION), lock),
            (LockKind::Mutex, lock) => drop(libc::pthread_mutex_lock(lock as _)),
            (LockKind::OpenMp, lock) => omp_set_lock(lock),
            (LockKind::NestedOpenMp, lock) => omp_set_nest_lock(lock),
        }
    }
}

/// Returns false if it would have to wait, or cannot know.
pub fn try_lock(lock: usize) -> bool {
    // SAFETY: as for `lock`.
    unsafe {
        match LockKind::split(lock) {
            (LockKind::Named, _) => false,
            (LockKind::Mutex, lock) => libc::pthread_mutex_trylock(lock as _) == 0,
            (LockKind::OpenMp, lock) => omp_test_lock(lock) != 0,
            (LockKind::NestedOpenMp, lock) => omp_test_nest_lock(lock) != 0,
        }
    }
}

pub fn unlock(lock: usize) {
    // SAFETY: as for `lock`, which this thread has called.
    unsafe {
        match LockKind::split(lock) {
            (LockKind::Named, lock) => {
                __kmpc_end_critical(&LOCATION, __kmpc_global_thread_num(&LOCATION), lock)
            }
            (LockKind::Mutex, lock) => drop(libc::pthread_mutex_unlock(lock as _)),
            (LockKind::OpenMp, lock) => omp_unset_lock(lock),
            (LockKind::NestedOpenMp, lock) => omp_unset_nest_lock(lock),
        }
    }
}

/// A thread that holds a lock until this is dropped.
pub struct Proxy(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Drop for Proxy {
    /// Waits for the thread, which must not call libomp once the program's exit has shut that down.
    fn drop(&mut self) {
        if let Some((holder, thread)) = self.0.take() {
            drop(holder);
            drop(thread.join());
        }
    }
}

/// Has a thread of its own hold a lock until the result is dropped. libomp has no way to give up waiting, but the caller
/// can: it then gets `None`, and that thread lets go as soon as it has the lock.
pub fn lock_by_proxy(address: usize) -> Option<Proxy> {
    const PATIENCE: Duration = Duration::from_secs(1);
    let ((tell, has_lock), (holder, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let hold = move || {
        lock(address);
        let _ = tell.send(()).map(|()| released.recv());
        unlock(address);
    };
    let thread = omr_engines::spawn_joinable("omr-lock", hold).ok()?;
    if has_lock.recv_timeout(PATIENCE).is_err() {
        omr_engines::join_later(thread);
        return None;
    }
    Some(Proxy(Some((holder, thread))))
}

/// Runs `work(thread number, team size)` on the program's own OpenMP threads, with their binding and stacks.
pub fn parallel<F: Fn(u32, u32) + Sync>(threads: u32, work: F) {
    unsafe extern "C" fn microtask<F: Fn(u32, u32)>(_: *const i32, _: *const i32, work: *const c_void) {
        // SAFETY: `parallel` passes its closure, and waits for the team.
        let work = unsafe { &*work.cast::<F>() };
        work(omp_get_thread_num() as u32, omp_get_num_threads() as u32);
    }
    __kmpc_push_num_threads(&LOCATION, __kmpc_global_thread_num(&LOCATION), threads as i32);
    // SAFETY: the microtask takes this one argument.
    unsafe { __kmpc_fork_call(&LOCATION, 1, microtask::<F>, &raw const work) };
}
