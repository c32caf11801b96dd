//! Leaves the signals that go to a whole job for the program to answer.
//!
//! A terminal or a scheduler signals every process of a job. If the program goes on, so must OpenMR's processes. If it
//! dies, its sockets close, and that ends them. SIGKILL, the signals that stop a process, and those of a crash keep
//! their meaning.

use std::ffi::c_int;

use libc::{
    SIGALRM, SIGHUP, SIGINT, SIGIO, SIGPROF, SIGPWR, SIGQUIT, SIGSTKFLT, SIGTERM, SIGUSR1, SIGUSR2,
    SIGVTALRM, SIGXCPU, SIGXFSZ,
};

/// The signals that may be sent to a whole job. SIGPIPE is left out, since every Rust program ignores it.
const JOB_WIDE: [c_int; 14] = [
    SIGALRM, SIGHUP, SIGINT, SIGIO, SIGPROF, SIGPWR, SIGQUIT, SIGSTKFLT, SIGTERM, SIGUSR1, SIGUSR2,
    SIGVTALRM, SIGXCPU, SIGXFSZ,
];

/// Ignores the signals. A worker uses this, since a handler would cut a task's `usleep` short.
pub fn ignore() {
    answer_with(libc::SIG_IGN);
}

/// Handles the signals by doing nothing. A process that starts other programs uses this, since they would inherit
/// ignored signals but do not inherit handlers.
pub fn survive() {
    extern "C" fn do_nothing(_: c_int) {}
    answer_with(do_nothing as *const () as usize);
}

/// The process was started with all signals blocked, so those that came early get this answer too.
fn answer_with(handler: libc::sighandler_t) {
    // SAFETY: the handler touches nothing, and the set is initialised before use.
    unsafe {
        for signal in JOB_WIDE.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX()) {
            libc::signal(signal, handler);
        }
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
    }
}
