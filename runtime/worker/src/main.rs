//! `omr-worker`: picks a variant, maps the host's memory, runs tasks and returns what they changed.

mod allocator;
mod channel;
mod escapes;
mod faults;
mod mirror;
mod process;
mod session;
mod slots;
mod window;

use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let slots = match arguments.as_slice() {
        [flag, slots] if flag == "--slots" => slots.to_str().and_then(|slots| slots.parse().ok()),
        _ => None,
    };
    let Some(slots) = slots else {
        eprintln!("omr-worker runs tasks for a program built with omr-cc, which starts it by itself.");
        eprintln!("To use it, run that program with OMR_ENGINE=processes.");
        return ExitCode::from(2);
    };
    match process::prepare().and_then(|sockets| session::serve(sockets, slots)) {
        Ok(never) => match never {},
        Err(error) => {
            eprintln!("omr-worker: {error}");
            ExitCode::FAILURE
        }
    }
}
