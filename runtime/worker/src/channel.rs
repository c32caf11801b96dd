//! The worker's ends of the two channels. A worker without a host has no purpose, so any error ends it.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, OnceLock};

use omr_format::frame::{FrameReader, FrameWriter};
use omr_format::lock;
use omr_format::protocol::{Block, PULSE, Report, Request};

static REPORTS: OnceLock<Mutex<FrameWriter<UnixStream>>> = OnceLock::new();

/// Skips the exit handlers, which could wait for tasks or touch the host's memory.
pub fn exit() -> ! {
    // SAFETY: always allowed.
    unsafe { libc::_exit(0) }
}

pub fn or_exit<T>(result: io::Result<T>) -> T {
    result.unwrap_or_else(|_| exit())
}

pub fn open_reports(socket: UnixStream) {
    REPORTS.get_or_init(|| Mutex::new(FrameWriter::new(socket)));
}

pub fn report(report: &Report) {
    if let Some(reports) = REPORTS.get() {
        or_exit(lock(reports).send(report));
    }
}

/// Lets the host tell a long task from a frozen worker.
pub fn start_pulse() -> io::Result<()> {
    let beat = || loop {
        std::thread::sleep(PULSE);
        report(&Report::Alive);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(beat).map(drop)
}

pub fn report_and_exit(last: &Report) -> ! {
    report_and_exit_after(last, || None)
}

/// `more` may itself crash, which is why it comes second.
pub fn report_and_exit_after(first: &Report, more: impl FnOnce() -> Option<Report>) -> ! {
    let _silenced = REPORTS.get().map(|reports| {
        let mut reports = lock(reports);
        or_exit(reports.send(first));
        more().inspect(|last| drop(reports.send(last)));
        reports
    });
    exit()
}

/// Where the host's memory comes from.
pub struct BlockSource {
    requests: FrameWriter<UnixStream>,
    answers: FrameReader<UnixStream>,
}

impl BlockSource {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        Ok(Self { requests: FrameWriter::new(socket.try_clone()?), answers: FrameReader::new(socket) })
    }

    pub fn request(&mut self, first: u64, count: u32, for_writing: bool, needed: Option<u64>) {
        or_exit(self.requests.send(&Request::Blocks { first, count, for_writing, needed }));
    }

    /// The next of the requested blocks, unless it is withheld.
    pub fn receive(&mut self) -> Option<Block<'_>> {
        or_exit(self.answers.receive()).0
    }

    pub fn bundle(&mut self) -> Vec<u8> {
        or_exit(self.requests.send(&Request::Bundle));
        or_exit(self.answers.receive::<&[u8]>()).0.to_vec()
    }

    pub fn function_name(&mut self, address: u64) -> Option<String> {
        or_exit(self.requests.send(&Request::FunctionName(address)));
        or_exit(self.answers.receive()).0
    }
}
