//! Sets the worker's process apart from the host's.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;

use omr_protocol::worker::Report;
use omr_support::daemon::start_afresh;
use omr_support::machine::{EMULATOR, Share};
use omr_support::message::{Number, panic_text};
use omr_support::signals;

use crate::{channel, layout};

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
        layout::move_out_of_the_way();
    }
    // Read now, since tasks see the host's environment.
    Share::own();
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
