//! Runs child processes, and passes signals on to them.

use crate::error::{Context, Result};
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Output};
use std::sync::Once;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

static RUNNING_CHILD: AtomicI32 = AtomicI32::new(0);
static RECEIVED_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Runs `command` to its end. After a signal this fails, so that callers unwind and clean up.
pub fn run(command: &mut Command) -> Result<Output> {
    let output = run_through_signals(command);
    check_signals().context(format_args!("run {}", command.get_program().display()))?;
    output
}

/// Runs `command` to its end, and leaves it to the command what a signal means.
pub fn run_through_signals(command: &mut Command) -> Result<Output> {
    defer_signals();
    let mut run = || {
        check_signals()?;
        let child = command.spawn()?;
        RUNNING_CHILD.store(child.id() as i32, SeqCst);
        let output = child.wait_with_output();
        RUNNING_CHILD.store(0, SeqCst);
        output
    };
    run().context(format_args!("run {}", command.get_program().display()))
}

/// Passes on what a child wrote while its output was held back.
pub fn release(output: &Output) -> Result<ExitStatus> {
    let _ = io::stderr().write_all(&output.stderr);
    match io::stdout().write_all(&output.stdout).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ExitStatus::from_raw(libc::SIGPIPE)),
        written => written.map(|()| output.status).context("write to standard output"),
    }
}

/// The status as a shell reports it.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8
}

/// From now on a terminating signal goes to the running child, and waits for `die_if_signalled`.
pub fn defer_signals() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
            // SAFETY: the handler only touches atomics and calls `kill`, which is async-signal-safe.
            unsafe {
                if libc::signal(signal, forward_signal as *const () as usize) == libc::SIG_IGN {
                    libc::signal(signal, libc::SIG_IGN);
                }
            }
        }
    });
}

/// Ends this process by the deferred signal, if there was one, as build tools expect.
pub fn die_if_signalled() {
    let signal = RECEIVED_SIGNAL.load(SeqCst);
    if signal != 0 {
        // SAFETY: neither call takes a pointer to memory.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

fn check_signals() -> io::Result<()> {
    if RECEIVED_SIGNAL.load(SeqCst) == 0 { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
}

extern "C" fn forward_signal(signal: i32) {
    RECEIVED_SIGNAL.store(signal, SeqCst);
    let child = RUNNING_CHILD.load(SeqCst);
    if child != 0 {
        // SAFETY: `kill` takes no pointers.
        unsafe { libc::kill(child, signal) };
    }
}
