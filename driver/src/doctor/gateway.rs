//! Tries to log in to the gateway, as a job's submission would.

use super::Finding;
use omr_protocol::staging::SSH_OPTIONS;
use std::process::{Command, Stdio};

pub fn log_in(gateway: &str) -> Finding<((), String)> {
    let tried =
        Command::new("ssh").args(SSH_OPTIONS).args(["--", gateway, "true"]).stdin(Stdio::null()).output();
    let tried = tried.map_err(|error| format!("ssh cannot be run: {error}; install OpenSSH's client"))?;
    if tried.status.success() {
        return Ok(((), format!("{gateway} lets you in")));
    }
    let complaint = String::from_utf8_lossy(&tried.stderr);
    Err(format!(
        "{}\nmake `ssh {gateway}` work without a question: accept its key once, and use an agent",
        complaint.trim()
    ))
}
