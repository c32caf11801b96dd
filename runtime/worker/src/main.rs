//! `omr-worker`: picks a variant, maps the host's memory, runs tasks and returns what they changed.
//!
//! On a cluster the same file first runs as the node's agent, which connects to the hub and keeps a worker running.

mod allocator;
mod batch;
mod binding;
mod cache;
mod cards;
mod channel;
mod datasets;
mod early_errors;
mod escapes;
mod faults;
mod files;
mod flags;
mod host_memory;
mod job;
mod layout;
mod leases;
mod mirror;
mod offload;
mod peers;
mod process;
mod questions;
mod session;
mod shelf;
mod slots;
mod vouched;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use omr_support::executables::WORKER;
use omr_support::{daemon, signals};

/// Returns `None` for arguments that OpenMR never gives.
fn run(arguments: &[OsString]) -> Option<io::Result<()>> {
    match (arguments.first()?.to_str()?, &arguments[1..]) {
        ("node", options) => {
            signals::survive();
            omr_cluster::node::Options::parse(options).map(omr_cluster::node::run)
        }
        ("--slots", [slots, cache @ ..]) if cache.len() <= 1 => {
            let (slots, cache) = (slots.to_str()?.parse().ok()?, cache.first().map(Into::into));
            let served = process::prepare().and_then(|sockets| session::serve(sockets, slots, cache));
            Some(served.map(|never| match never {}))
        }
        _ => None,
    }
}

fn main() -> ExitCode {
    daemon::main(WORKER, run)
}
