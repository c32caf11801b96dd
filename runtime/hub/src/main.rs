//! `omr-hub`: runs beside the program, starts a cluster's workers and holds the connections to them.

use std::process::ExitCode;

use omr_support::daemon::{self, detach};
use omr_support::executables::HUB;

fn main() -> ExitCode {
    daemon::main(HUB, |_| Some(detach(c"omr-hub").and_then(|_| omr_cluster::hub::run())))
}
