//! `omr-worker`: picks a variant, maps the host's memory, runs tasks and returns what they changed.
//!
//! The same file is a cluster's hub and a node's agent, so that programs carry, and nodes receive, only one.

mod allocator;
mod bundles;
mod channel;
mod escapes;
mod faults;
mod mirror;
mod process;
mod session;
mod slots;
mod window;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

/// Returns `None` for arguments that OpenMR never gives.
fn run(arguments: &[OsString]) -> Option<io::Result<()>> {
    match (arguments.first()?.to_str()?, &arguments[1..]) {
        ("hub", []) => Some(omr_cluster::hub::run()),
        ("node", options) => omr_cluster::node::Options::parse(options).map(omr_cluster::node::run),
        ("--slots", [slots, cache @ ..]) if cache.len() <= 1 => {
            let (slots, cache) = (slots.to_str()?.parse().ok()?, cache.first().map(Into::into));
            let served = process::prepare().and_then(|sockets| session::serve(sockets, slots, cache));
            Some(served.map(|never| match never {}))
        }
        _ => None,
    }
}

fn main() -> ExitCode {
    match run(&std::env::args_os().skip(1).collect::<Vec<_>>()) {
        Some(Ok(())) => ExitCode::SUCCESS,
        Some(Err(error)) => {
            eprintln!("omr-worker: {error}");
            ExitCode::FAILURE
        }
        None => {
            eprintln!("omr-worker runs tasks for a program built with omr-cc, which starts it by itself.");
            eprintln!("To use it, run that program with OMR_ENGINE=processes.");
            ExitCode::from(2)
        }
    }
}
