//! `omr-store-helper`: every role that needs the clients for S3 and HDFS. Those are larger than all the rest of a
//! node's code, so a node gets this executable only when it works with the store.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use omr_protocol::staging::Submitter;
use omr_staging::steps::Step;
use omr_support::daemon::{self, detach};
use omr_support::executables::STORE_HELPER;

/// Returns `None` for arguments that OpenMR never gives.
fn run(arguments: &[OsString]) -> Option<io::Result<()>> {
    match (arguments.first()?.to_str()?, &arguments[1..]) {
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
        _ => None,
    }
}

fn main() -> ExitCode {
    daemon::main(STORE_HELPER, run)
}
