//! The worker's reports. A worker without a host has no purpose, so any error ends it.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, OnceLock};

use omr_protocol::frame::FrameWriter;
use omr_protocol::worker::{HEARTBEAT, Report};
use omr_support::lock;
use omr_support::message::{Number, Reason};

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

/// One write, so that the host wakes once.
pub fn report_together(all: &[Report]) {
    if let Some(reports) = REPORTS.get() {
        or_exit(lock(reports).send_together(all));
    }
}

/// Lets the host tell a long task from a frozen worker. `meanwhile` runs at each beat.
pub fn start_heartbeat(meanwhile: fn()) -> io::Result<()> {
    let beat = move || loop {
        std::thread::sleep(HEARTBEAT);
        report(&Report::Alive);
        meanwhile();
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(beat).map(drop)
}

pub fn report_and_exit(last: &Report) -> ! {
    report_and_exit_after(last, || None)
}

/// Sends `first`, then the report that `more` makes, and exits. `more` may itself crash, so it runs after `first` is
/// sent.
pub fn report_and_exit_after(first: &Report, more: impl FnOnce() -> Option<Report>) -> ! {
    let _silenced = REPORTS.get().map(|reports| {
        let mut reports = lock(reports);
        or_exit(reports.send(first));
        more().inspect(|last| drop(reports.send(last)));
        reports
    });
    exit()
}

pub fn or_refuse<T>(result: Result<T, Reason>) -> T {
    result.unwrap_or_else(|reason| refuse(reason))
}

/// Gives up the task that this thread runs, if the host can do what that needs, and otherwise the region.
pub fn refuse(reason: Reason) -> ! {
    let is_for_host = [Number::HOST_BOUND_STATE, Number::ALLOCATION].contains(&reason.number);
    report_and_exit(&match omr_task::current_tasks().filter(|_| is_for_host) {
        Some(tasks) => Report::Trapped { tasks, reason },
        None => Report::Refused(reason),
    })
}

pub fn or_give_up<T>(result: io::Result<T>) -> T {
    if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists) {
        report_and_exit(&Report::Clash);
    }
    or_refuse(result.map_err(|error| {
        Number::ENGINE.because(format!(
            "a worker cannot map the host's memory: {error}; check its free memory, `ulimit -v` and `ulimit -f`"
        ))
    }))
}
