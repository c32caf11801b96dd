//! Turns a task's page faults into fetches, and its crashes into reports.
//!
//! The handler locks and allocates. That is safe because only a touch of the host's memory leads there, and
//! neither the allocator nor the holders of those locks touch what is not yet fetched.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::time::{Duration, Instant};

use omr_paging::Forecast;
use omr_protocol::worker::Report;
use omr_task::module::backtrace;

use crate::host_memory::HOST_MEMORY;
use crate::{channel, job};

const CRASHES: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT, libc::SIGTRAP];

thread_local! {
    static WAITED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static HAS_CRASHED: Cell<bool> = const { Cell::new(false) };
}

/// How long this thread has waited for data since the last call.
pub fn take_waited() -> Duration {
    WAITED.take()
}

pub fn install() {
    // SAFETY: the action is zeroed, then given a handler of the form that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = enter as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER;
        for signal in CRASHES {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

unsafe extern "C" fn enter(signal: c_int, details: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel's own arguments.
    unsafe { omr_task::cpu::call_handler(signal, details, context, handle) }
}

unsafe extern "C" fn handle(signal: c_int, details: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both, and `errno` is this thread's.
    let (address, context, errno) = unsafe {
        ((*details).si_addr() as u64, &mut *context.cast::<libc::ucontext_t>(), *libc::__errno_location())
    };
    let (started, waited) = (Instant::now(), WAITED.get());
    if signal != libc::SIGSEGV || !resolve(address, context) {
        crash(signal, *omr_task::cpu::next_instruction(context));
    }
    WAITED.set(waited + started.elapsed());
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

fn crash(signal: c_int, instruction: u64) -> ! {
    if HAS_CRASHED.replace(true) {
        channel::exit();
    }
    channel::report_and_exit_after(&Report::Crashed { tasks: omr_task::current_tasks(), signal }, || {
        backtrace::has_lines().then(|| Report::Backtrace(backtrace::describe_crash(instruction)))
    })
}

fn resolve(address: u64, context: &mut libc::ucontext_t) -> bool {
    let Some(host_memory) = HOST_MEMORY.get().filter(|host_memory| host_memory.is_host_address(address))
    else {
        return false;
    };
    let next_instruction = omr_task::cpu::next_instruction(context);
    if *next_instruction == address {
        // A library called through a pointer or vtable of the host's.
        return job::translate(address).map(|here| *next_instruction = here as u64).is_some();
    }
    let writes = omr_task::cpu::is_write(context);
    if channel::or_give_up(host_memory.mirror().fault(address, writes)) {
        return true;
    }
    let checked = host_memory.with_pager(|pager| Ok(pager.forecast(address))).map(Forecast::check);
    host_memory.with_pager(|pager| pager.fault(address, writes, checked.unwrap_or_default()))
}
