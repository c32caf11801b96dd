//! What the runtime says on standard error.

use std::io::Write;

use omr_abi::bundle::Place;
use omr_support::file_size::without_signal;
use omr_support::message::Reason;

/// One write, so that messages from several threads or processes stay whole.
pub fn say(place: Option<&Place>, severity: &str, text: &dyn std::fmt::Display) {
    let place = place.map_or_else(String::new, |place| format!("{place}: "));
    let line = format!("omr: {place}{severity}: {text}\n");
    let _ = without_signal(|| std::io::stderr().write_all(line.as_bytes()));
}

/// Keeps what the program has printed, but runs none of its exit handlers, which might save unfinished results.
pub fn stop(place: Option<&Place>, reason: &Reason) -> ! {
    crate::process::output::flush_all();
    say(place, "error", reason);
    exit()
}

/// As [`stop`], on a thread for which the program waits, perhaps with a stream locked.
pub fn stop_beside_program(reason: &Reason) -> ! {
    say(None, "error", reason);
    if omr_engines::spawn_joinable("omr-flush", || {
        crate::process::output::flush_all();
        exit()
    })
    .is_ok()
    {
        std::thread::sleep(std::time::Duration::from_secs(2));
    }
    exit()
}

fn exit() -> ! {
    crate::process::engines::end_workers();
    // SAFETY: always allowed.
    unsafe { libc::_exit(1) }
}
