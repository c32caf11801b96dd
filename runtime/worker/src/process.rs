//! Sets the worker's process apart from the host's.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use omr_format::machine::EMULATOR;
use omr_format::message::{Number, panic_text};
use omr_format::protocol::Report;

use crate::channel;

/// The launcher passes them as standard input and output.
pub struct Sockets {
    pub orders: UnixStream,
    pub memory: UnixStream,
}

pub fn prepare() -> io::Result<Sockets> {
    // On aarch64 a process lies above all of x86-64's addresses. An emulator has a layout of its own.
    if cfg!(target_arch = "x86_64") && std::env::var_os(EMULATOR).is_none() {
        move_out_of_the_way();
    }
    // SAFETY: plain system calls, made while nothing owns a descriptor above 2 and no other thread runs.
    unsafe {
        // The host's pipes must not stay open here.
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        libc::prctl(libc::PR_SET_NAME, c"omr-worker".as_ptr());
        // The terminal signals the whole process group. The host decides, and the worker ends with it.
        libc::signal(libc::SIGINT, libc::SIG_IGN);
        libc::signal(libc::SIGQUIT, libc::SIG_IGN);
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
    }
    let orders = io::stdin().as_fd().try_clone_to_owned()?.into();
    let memory = io::stdout().as_fd().try_clone_to_owned()?.into();
    // SAFETY: replaces descriptors that have been copied, so that a library cannot print into the protocol.
    unsafe {
        let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY);
        libc::dup2(null, libc::STDIN_FILENO);
        libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
    }
    std::panic::set_hook(Box::new(|panic| {
        let text =
            format!("a worker met a fault in OpenMR: {}; please report it", panic_text(panic.payload()));
        channel::report_and_exit(&Report::Refused(Number::RUNTIME_FAULT.because(text)));
    }));
    Ok(Sockets { orders, memory })
}

/// Starts again with the kernel's other address layout, in which libraries lie far from the host's. Where that
/// is refused, randomisation alone keeps clashes rare.
fn move_out_of_the_way() {
    // SAFETY: this value only asks.
    let current = unsafe { libc::personality(0xffff_ffff) };
    let wanted = current & !libc::ADDR_NO_RANDOMIZE | libc::ADDR_COMPAT_LAYOUT;
    const RESTARTED: &str = "OMR_WORKER_RESTARTED";
    if current != wanted
        && std::env::var_os(RESTARTED).is_none()
// SAFETY: changes nothing until the next exec.
        && unsafe { libc::personality(wanted as _) } != -1
    {
        let _ = Command::new("/proc/self/exe")
            .arg0("omr-worker")
            .args(std::env::args_os().skip(1))
            .env(RESTARTED, "1")
            .exec();
    }
}
