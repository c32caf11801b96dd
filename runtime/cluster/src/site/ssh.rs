//! How `ssh` is called. Everything that is not set here comes from the user's own configuration.

use std::process::Command;

/// The caller adds options, the node and the command.
pub fn command() -> Command {
    let mut ssh = Command::new("ssh");
    // Nobody is there to answer a question, so an unknown host key is an error. Standard input carries binary data, which
    // a terminal or an escape character would change.
    ssh.args(["-T", "-x", "-e", "none", "-o", "BatchMode=yes", "-o", "RemoteCommand=none"]);
    ssh
}

/// What to do about a line with which `ssh` has failed.
pub fn remedy(cause: &str) -> &'static str {
    if cause.contains("Host key") || cause.contains("IDENTIFICATION") {
        "log in once with `ssh`, to check and accept the host key"
    } else if cause.contains("Permission denied") {
        "set up a login without a password, with `ssh-copy-id` or `ssh-add`"
    } else {
        "check the name, and that `ssh` can log in there"
    }
}
