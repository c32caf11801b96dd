//! Makes the kernel hand the program's faults and system calls to the guard, or says why it cannot.
//!
//! **Invariant.** While the switch is on, every thread of the program is *armed*: its system calls raise `SIGSYS`, and it has neither
//! that signal nor `SIGSEGV` blocked, not even in a handler. A call that could change this is unknown, and so ends the residence.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use omr_support::lock;
use omr_support::machine::has_main_thread_ended;

use super::gate::{self, GUARDS_SIGNALS};
use crate::process::{crashes, libomp};

const PR_SET_SYSCALL_USER_DISPATCH: u64 = 59;
const DISPATCH_ON: u64 = 1;
const SA_RESTORER: u64 = 0x0400_0000;
/// The program's own handlers may ask for that stack too.
const SIGNAL_STACK_BYTES: usize = 1 << 20;
const LAST_SIGNAL: c_int = 64;

/// Names in the process's mappings that tell of memory being used behind the program's back, with what to call them.
const UNSEEN_USERS: [(&str, &str); 7] = [
    ("/libmpi", "MPI"),
    ("/libcuda.", "a GPU"),
    ("/libamdhip", "a GPU"),
    ("/libibverbs", "RDMA"),
    ("[io_uring]", "io_uring"),
    ("/[aio]", "asynchronous I/O"),
    ("/vgpreload_", "Valgrind"),
];

pub type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// The kernel's own `struct sigaction`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: u64,
    mask: u64,
}

/// What the program had chosen for `SIGSEGV` and for `SIGSYS`. A handler reads the addresses, so they have no lock.
static DISPLACED_HANDLERS: [AtomicUsize; 2] = [const { AtomicUsize::new(libc::SIG_DFL) }; 2];
static DISPLACED: Mutex<Vec<(c_int, Action, usize)>> = Mutex::new(Vec::new());
static FIRST_STACK: Mutex<Range<u64>> = Mutex::new(0..0);
/// The kernel reads it at each call of a thread that was ever armed, so it must outlast a `dlclose`.
static SWITCH: OnceLock<&AtomicU8> = OnceLock::new();

fn swap_action(signal: c_int, new: Option<&Action>) -> Action {
    let (new, mut old) = (new.map_or(0, |new| std::ptr::from_ref(new) as u64), Action::default());
    // SAFETY: both have the kernel's layout, and a new handler is either the guard's or one that was installed before.
    unsafe { gate::call(libc::SYS_rt_sigaction, [signal as u64, new, &raw mut old as u64, 8]) };
    old
}

pub fn set_switch(is_on: bool) {
    SWITCH.get().inspect(|switch| switch.store(u8::from(is_on), Relaxed));
}

/// Zeros that are never unmapped.
fn map(bytes: usize) -> Result<*mut c_void, String> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
    // SAFETY: a new mapping, where the kernel likes.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        Err("the program has no memory left; raise `ulimit -v`".into())
    } else {
        Ok(start)
    }
}

fn switch() -> Result<&'static AtomicU8, String> {
    if SWITCH.get().is_none() {
        let page = map(1)?;
        // SAFETY: it is never unmapped, and used in no other way.
        SWITCH.get_or_init(|| unsafe { AtomicU8::from_ptr(page.cast()) });
    }
    Ok(SWITCH.wait())
}

/// Gives this thread a stack for signals, unless it has a roomy one. A coroutine's own stack lies in the heap, and may be guarded.
fn signal_stack() -> Result<Range<u64>, String> {
    // SAFETY: the structure is plain data, and a new stack is never unmapped.
    unsafe {
        let mut stack: libc::stack_t = std::mem::zeroed();
        libc::sigaltstack(std::ptr::null(), &mut stack);
        if stack.ss_size < SIGNAL_STACK_BYTES {
            stack =
                libc::stack_t { ss_sp: map(SIGNAL_STACK_BYTES)?, ss_flags: 0, ss_size: SIGNAL_STACK_BYTES };
            libc::sigaltstack(&stack, std::ptr::null_mut());
        }
        Ok(stack.ss_sp as u64..stack.ss_sp as u64 + stack.ss_size as u64)
    }
}

/// Whether the caller runs on the stack on which the residence began, and not in a coroutine.
pub fn is_on_first_stack() -> bool {
    let here = 0u8;
    lock(&FIRST_STACK).contains(&(&raw const here as u64))
}

/// The memory that the kernel uses on behalf of an armed thread, and its stack.
pub type Pinned = Vec<Range<u64>>;

fn arm_this_thread(switch: &AtomicU8, is_first: bool) -> Result<(i32, Pinned), String> {
    let (gate, here) = (gate::addresses(), 0u8);
    // SAFETY: each call is given structures of its own type, and the switch is never unmapped.
    unsafe {
        let (mut mask, mut attributes): (u64, libc::pthread_attr_t) = std::mem::zeroed();
        gate::call(libc::SYS_rt_sigprocmask, [0, 0, &raw mut mask as u64, 8]);
        if mask & GUARDS_SIGNALS != 0 {
            return Err("the program blocks SIGSEGV or SIGSYS; leave those two out of its mask".into());
        }
        let (mut stack, mut bytes) = (std::ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut stack, &mut bytes);
            libc::pthread_attr_destroy(&mut attributes);
        }
        let stack = stack as u64..stack as u64 + bytes as u64;
        if !stack.contains(&(&raw const here as u64)) {
            return Err("the region is entered on a stack that is not its thread's own; enter it outside the coroutine".into());
        }
        let arguments = [
            PR_SET_SYSCALL_USER_DISPATCH,
            DISPATCH_ON,
            gate.start,
            gate.end - gate.start,
            switch.as_ptr() as u64,
        ];
        if gate::call(libc::SYS_prctl, arguments) != 0 {
            return Err("the kernel cannot hand over the program's system calls; use Linux 5.11 or later, and allow `prctl`".into());
        }
        if is_first {
            *lock(&FIRST_STACK) = stack.clone();
        }
        let other_stack = signal_stack()?;
        let pinned = [stack, other_stack].into_iter().chain(omr_engines::threads::control_memory()).collect();
        Ok((rustix::thread::gettid().as_raw_pid(), pinned))
    }
}

fn program_threads() -> Vec<i32> {
    let names = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let ids = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    // A main thread that has ended is still listed.
    let ended = has_main_thread_ended().then(|| std::process::id() as i32);
    ids.filter(|&id| Some(id) != ended && !omr_engines::threads::is_own_thread(id)).collect()
}

fn check_process() -> Result<(), String> {
    let read = |name| {
        String::from_utf8_lossy(&std::fs::read(format!("/proc/thread-self/{name}")).unwrap_or_default())
            .into_owned()
    };
    let (mappings, status) = (read("maps"), read("status"));
    if let Some((_, user)) = UNSEEN_USERS.iter().find(|(name, _)| mappings.contains(name)) {
        return Err(format!(
            "the program uses {user}, which cannot wait for a block; keep that in another process"
        ));
    }
    let is_zero = |field: &str| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(field))
            .is_some_and(|value| value.split_whitespace().next() == Some("0"))
    };
    if !is_zero("TracerPid:") {
        return Err("a debugger or a tracer is attached; run without it".into());
    }
    if !is_zero("VmPin:") || !is_zero("VmLck:") {
        return Err("the program has locked or pinned memory; do not lock it".into());
    }
    Ok(())
}

/// Arms all threads, with the switch still off. Must be called outside any `parallel`.
pub fn arm(on_fault: Handler, on_call: Handler) -> Result<Pinned, String> {
    check_process()?;
    let (switch, threads, armed) = (switch()?, program_threads(), Mutex::new(Vec::new()));
    // Only libomp's threads can be reached, and only they are known to be idle while a step runs.
    libomp::parallel((threads.len() as i32).min(libomp::omp_get_max_threads()).max(1) as u32, |thread, _| {
        let outcome = arm_this_thread(switch, thread == 0);
        lock(&armed).push(outcome);
    });
    let (ids, pinned): (Vec<i32>, Vec<Pinned>) =
        std::mem::take(&mut *lock(&armed)).into_iter().collect::<Result<_, _>>()?;
    if threads.is_empty() || program_threads().iter().any(|id| !ids.contains(id)) {
        return Err("the program has threads that are not OpenMP's; end them before the time loop, or set OPENBLAS_NUM_THREADS=1 if they are that library's".into());
    }
    for signal in 1..=LAST_SIGNAL {
        let action = swap_action(signal, None);
        if action.handler > libc::SIG_IGN && action.mask & GUARDS_SIGNALS != 0 {
            swap_action(signal, Some(&Action { mask: action.mask & !GUARDS_SIGNALS, ..action }));
        }
    }
    for (index, (signal, handler)) in
        [(libc::SIGSEGV, on_fault), (libc::SIGSYS, on_call)].into_iter().enumerate()
    {
        let flags = (libc::SA_SIGINFO | libc::SA_NODEFER | libc::SA_ONSTACK) as u64 | SA_RESTORER;
        let own = Action { handler: handler as usize, flags, restorer: gate::restorer(), mask: 0 };
        let displaced = swap_action(signal, Some(&own));
        if displaced.handler != own.handler {
            DISPLACED_HANDLERS[index].store(displaced.handler, Relaxed);
            let mut all = lock(&DISPLACED);
            all.retain(|&(other, ..)| other != signal);
            all.push((signal, displaced, own.handler));
        }
    }
    let switch = switch.as_ptr() as u64;
    Ok(pinned.into_iter().flatten().chain(std::iter::once(switch..switch + 1)).collect())
}

/// The handlers stay when a residence ends, since a signal may still be on its way. This takes them away.
pub fn remove_handlers() {
    for (signal, displaced, own) in lock(&DISPLACED).drain(..) {
        if swap_action(signal, None).handler == own {
            swap_action(signal, Some(&displaced));
        }
    }
}

/// Passes on a signal that is not the guard's.
///
/// # Safety
/// The arguments must be those of a signal handler.
pub unsafe fn pass_on(signal: c_int, details: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: a handler that was installed for this signal ignores the arguments that it does not take.
    unsafe {
        match DISPLACED_HANDLERS[usize::from(signal == libc::SIGSYS)].load(Relaxed) {
            libc::SIG_IGN if (*details).si_code <= 0 => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                // The program ends, so nothing needs to come home for the calls that end it.
                set_switch(false);
                crashes::handle(signal, details, context)
            }
            handler => std::mem::transmute::<usize, Handler>(handler)(signal, details, context),
        }
    }
}
