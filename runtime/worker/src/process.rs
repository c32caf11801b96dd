//! Sets the worker's process apart from the host's.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use omr_protocol::worker::Report;
use omr_support::daemon::start_afresh;
use omr_support::machine::EMULATOR;
use omr_support::message::{Number, panic_text};
use omr_support::signals;

use crate::channel;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// The sockets to the host, which the worker is given as its standard input and output.
pub struct Sockets {
    pub orders: UnixStream,
    pub memory: UnixStream,
}

pub fn prepare() -> io::Result<Sockets> {
    signals::ignore();
    // On aarch64 a process lies above all of x86-64's addresses. An emulator has a layout of its own.
    if cfg!(target_arch = "x86_64") && std::env::var_os(EMULATOR).is_none() {
        move_out_of_the_way();
    }
    let (orders, memory) = start_afresh(c"omr-worker")?;
    // So that a library cannot read from the protocol, or print into it.
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    // A worker ends without flushing, so a library's lines must leave as they are printed.
    // SAFETY: the C library's own stream, which nothing has used yet.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
    std::panic::set_hook(Box::new(|panic| {
        let text =
            format!("a worker met a fault in OpenMR: {}; please report it", panic_text(panic.payload()));
        channel::report_and_exit(&Report::Refused(Number::RUNTIME_FAULT.because(text)));
    }));
    Ok(Sockets { orders: orders.into(), memory: memory.into() })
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
