//! A shell on the machine that submits jobs: this one, or the gateway by the system's `ssh` and `sftp`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use omr_protocol::staging::SSH_OPTIONS;

const SSH_FAILED: i32 = 255;

#[derive(Clone)]
pub struct Shell {
    pub gateway: Option<String>,
    /// A private folder on this machine. Without a gateway it stands in for the home folder.
    pub folder: PathBuf,
}

pub enum Failure {
    /// Trying again may help.
    Connection(String),
    Other(String),
}

fn feed(command: &mut Command, input: &str) -> io::Result<Output> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // If it ends early, its own error says more.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    child.wait_with_output()
}

impl Shell {
    fn finish(&self, mut command: Command, input: &str) -> Result<String, Failure> {
        let program = command.get_program().display().to_string();
        let output = feed(command.current_dir(&self.folder), input)
            .map_err(|error| Failure::Other(format!("`{program}` cannot be run: {error}; install it")))?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let errors = String::from_utf8_lossy(&output.stderr);
        omr_cluster::folder::log(errors.trim_end());
        let last = omr_cluster::cause::quote(
            errors.lines().rfind(|line| *line != "Connection closed").unwrap_or_default(),
        );
        let Some(gateway) = &self.gateway else { return Err(Failure::Other(last)) };
        let text = format!(
            "{program} to {gateway} fails: {last}; check that `ssh {gateway}` works without a question"
        );
        let is_final =
            ["Host key verification", "Permission denied", "Bad "].iter().any(|words| errors.contains(words));
        Err(if output.status.code() == Some(SSH_FAILED) && !is_final {
            Failure::Connection(text)
        } else {
            Failure::Other(text)
        })
    }

    /// The script goes by standard input, so the user's login shell parses nothing of it.
    pub fn run(&self, script: &str) -> Result<String, Failure> {
        let mut command = Command::new(if self.gateway.is_some() { "ssh" } else { "sh" });
        if let Some(gateway) = &self.gateway {
            command.args(SSH_OPTIONS).args(["-T", "--", gateway, "sh"]);
        }
        self.finish(command, &format!("{{ umask 077\n{script}\n}} </dev/null\n"))
    }

    /// Each file of `folder` is copied to a path from the home folder. All of these names are OpenMR's own.
    pub fn upload(&self, files: &[(String, String)]) -> Result<(), Failure> {
        let Some(gateway) = &self.gateway else {
            let link = |(from, to): &(String, String)| std::fs::hard_link(self.path(from), self.path(to));
            return files.iter().try_for_each(link).map_err(|error| Failure::Other(error.to_string()));
        };
        let mut sftp = Command::new("sftp");
        sftp.args(SSH_OPTIONS).args(["-b", "-", "--", gateway]);
        self.finish(sftp, &files.iter().map(|(from, to)| format!("put {from} {to}\n")).collect::<String>())
            .map(drop)
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join(name)
    }
}
