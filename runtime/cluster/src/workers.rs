//! The executable for each kind of node, and the script that picks and starts one there.

use std::io;

use omr_support::executables::{Executable, from_own_file};
use omr_support::machine::Machine;

/// Runs on a node, with a [`NodeFiles::list`], a role and its arguments. Finds a private folder, fetches the node's
/// worker from standard input unless that folder holds it, and starts it. If the script is preceded by a value for
/// `omr_piece`, it asks for so many bytes at a time.
pub const BOOTSTRAP: &str = include_str!("bootstrap.sh");
/// The size to which the script at the start of an archive is padded.
const HEADER_BYTES: usize = 4096;

pub struct NodeFile {
    pub machine: &'static str,
    pub bytes: &'static [u8],
    hash: String,
}

pub struct NodeFiles(pub Vec<NodeFile>);

/// SHA-256, which any node can check.
pub fn hash(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

impl NodeFiles {
    /// For each kind of node that this process's file has a worker for, the file that `make` gives.
    pub fn new(make: impl Fn(Machine) -> io::Result<Vec<u8>>) -> io::Result<Self> {
        let mut files = Vec::new();
        for machine in Machine::ALL {
            if !from_own_file(Executable::Worker(machine))?.is_empty() {
                let bytes = make(machine)?.leak();
                files.push(NodeFile { machine: machine.name(), bytes, hash: hash(bytes) });
            }
        }
        Ok(Self(files))
    }

    /// Describes the files to the bootstrap script, so that a node can ask for the one that fits its machine.
    pub fn list(&self) -> String {
        self.describe(|_| 0)
    }

    /// The bytes that the bootstrap script asks for with `worker? MACHINE`, or with `worker? MACHINE OFFSET COUNT`.
    pub fn answer(&self, request: &str) -> Option<&'static [u8]> {
        let mut words = request.strip_prefix("worker? ")?.split(' ');
        let machine = words.next()?;
        let bytes = self.0.iter().find(|worker| worker.machine == machine)?.bytes;
        let mut number = || words.next()?.parse::<usize>().ok();
        bytes.get(number().unwrap_or(0)..).and_then(|rest| rest.get(..number().unwrap_or(rest.len())))
    }

    fn describe(&self, mut offset: impl FnMut(&NodeFile) -> usize) -> String {
        let describe = |worker: &NodeFile| {
            format!("{}:{}:{}:{}", worker.machine, offset(worker), worker.bytes.len(), worker.hash)
        };
        self.0.iter().map(describe).collect::<Vec<_>>().join(",")
    }

    /// Makes one executable archive of all the files, for nodes that have no hub to ask. It takes a role and its
    /// arguments. Also returns the list with which the bootstrap script reads the archive from standard input.
    pub fn archive(&self) -> (Vec<u8>, String) {
        let mut end = HEADER_BYTES;
        let list = self.describe(|worker| {
            end += worker.bytes.len();
            end - worker.bytes.len()
        });
        let script = format!("#!/bin/sh\nomr_archive=$0\nset -- {list} \"$@\"\n{BOOTSTRAP}");
        let mut archive = format!("{script:\n<HEADER_BYTES$}").into_bytes();
        self.0.iter().for_each(|worker| archive.extend(worker.bytes));
        (archive, list)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn an_archive_starts_the_worker_for_its_machine() {
        let folder = tempfile::tempdir().unwrap();
        let worker = |machine, bytes: &'static [u8]| NodeFile { machine, bytes, hash: hash(bytes) };
        let workers =
            NodeFiles(vec![worker("x86_64", b"echo first $1 $3"), worker("aarch64", b"echo second $1 $3")]);
        let (archive, uname) = (folder.path().join("archive"), folder.path().join("uname"));
        std::fs::write(&archive, workers.archive().0).unwrap();
        for (machine, wanted) in [("x86_64", "first map x\n"), ("aarch64", "second map x\n"), ("riscv64", "")]
        {
            std::fs::write(&uname, format!("#!/bin/sh\necho {machine}")).unwrap();
            std::fs::set_permissions(&uname, std::fs::Permissions::from_mode(0o700)).unwrap();
            let path = format!("{}:/usr/bin:/bin", folder.path().display());
            let output = Command::new("sh")
                .arg(&archive)
                .args(["map", "x"])
                .env("PATH", path)
                .env("TMPDIR", folder.path())
                .output()
                .unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), wanted);
            assert_eq!(
                String::from_utf8_lossy(&output.stderr).contains("no worker for riscv64"),
                wanted.is_empty()
            );
        }
    }
}
