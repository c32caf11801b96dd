//! Handles the crash of a task on the host's own threads: runs its deferred code, prints its output, and gives a
//! backtrace. A debugger cannot give one, since it does not know the mapper's line tables.

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use omr_support::message::{Number, signal_name};
use omr_task::cpu;
use omr_task::module::backtrace;

use crate::process::messages;

const CRASHES: [c_int; 5] = [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];

/// Installs the handler, if a mapper was built with -g or the region `defers` code or output. Signals that the program
/// handles itself are left alone.
pub fn watch(defers: bool) {
    static INSTALL: Once = Once::new();
    if !defers && !backtrace::has_lines() {
        return;
    }
    // SAFETY: the actions are zeroed, and the new one is given a handler of the form that SA_SIGINFO asks for.
    INSTALL.call_once(|| unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        for signal in CRASHES {
            if libc::sigaction(signal, std::ptr::null(), &mut previous) == 0
                && previous.sa_sigaction == libc::SIG_DFL
            {
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    });
}

pub fn stop_watching() {
    // SAFETY: all zeros ask for the default action.
    let default = unsafe { std::mem::zeroed() };
    CRASHES.into_iter().for_each(|signal| give_back(signal, handle as *const () as usize, &default));
}

/// Replaces one of the runtime's handlers with what was there before, unless the program has replaced it since.
pub fn give_back(signal: c_int, own: libc::sighandler_t, previous: &libc::sigaction) {
    // SAFETY: `previous` was valid for this signal.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(signal, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == own {
            libc::sigaction(signal, previous, std::ptr::null_mut());
        }
    }
}

/// Ends the program as the signal would have, once the handler that calls this returns.
///
/// # Safety
/// The arguments must be those of a signal handler.
pub unsafe extern "C" fn handle(signal: c_int, details: *mut libc::siginfo_t, context: *mut c_void) {
    static IS_ENDING: AtomicBool = AtomicBool::new(false);
    // SAFETY: plain system calls, and the kernel's own context.
    unsafe {
        if omr_task::current_tasks().is_some() && (*details).si_code != libc::SI_USER {
            // This may not return, and a second crash must still end the program.
            let mut own: libc::sigset_t = std::mem::zeroed();
            libc::sigaddset(&mut own, signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &own, std::ptr::null_mut());
            omr_task::after_crash();
        }
        if omr_task::current_tasks().is_some() && backtrace::has_lines() && signal != libc::SIGABRT {
            if IS_ENDING.swap(true, Ordering::Relaxed) {
                // Another thread is telling of its crash.
                libc::sleep(backtrace::PATIENCE_SECONDS);
            } else {
                let frames = backtrace::describe_crash(*cpu::next_instruction(&mut *context.cast()));
                let text = format!(
                    "a task crashed with {}; debug it with OMR_ENGINE=off{frames}",
                    signal_name(signal)
                );
                messages::say(None, "error", &Number::TASK_CRASH.because(text));
            }
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
