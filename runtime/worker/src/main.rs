//! `omr-worker`: picks a variant, maps the host's memory, runs tasks and returns what they changed.
//!
//! The same file plays every helper's role too, so that programs carry, and nodes receive, only one.

mod allocator;
mod bundles;
mod channel;
mod datasets;
mod detach;
mod escapes;
mod faults;
mod flags;
mod host_memory;
mod job;
mod mirror;
mod offload;
mod process;
mod session;
mod signals;
mod slots;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use omr_protocol::staging::Submitter;
use omr_staging::steps::Step;

use crate::detach::detach;

/// Returns `None` for arguments that OpenMR never gives.
fn run(arguments: &[OsString]) -> Option<io::Result<()>> {
    match (arguments.first()?.to_str()?, &arguments[1..]) {
        ("hub", []) => Some(detach(c"omr-hub").and_then(|_| omr_cluster::hub::run())),
        ("store", []) => Some(detach(c"omr-store").and_then(|(socket, memory)| {
            let socket = UnixStream::from(socket);
            omr_store::helper::serve(&socket, &socket, memory.into())
        })),
        ("stager", []) => Some(detach(c"omr-stager").and_then(|(orders, memory)| {
            // Its children must not hold the program's sockets.
            let null = File::options().read(true).write(true).open("/dev/null")?;
            rustix::stdio::dup2_stdin(&null).and_then(|()| rustix::stdio::dup2_stdout(&null))?;
            omr_staging::stager::run(orders.into(), memory.into())
        })),
        (step @ ("map" | "reduce"), [_cache, manager]) => {
            let submitter = match manager.to_str()? {
                "hadoop" => Submitter::Hadoop,
                "spark" => Submitter::Spark,
                "slurm" => Submitter::Slurm,
                _ => return None,
            };
            Some(omr_staging::steps::run(if step == "map" { Step::Map } else { Step::Reduce }, &submitter))
        }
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
