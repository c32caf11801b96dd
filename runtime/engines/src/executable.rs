//! Starts `omr-worker`, in one of its roles.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::SocketType;

use crate::Channel;
use crate::children::CLUSTER_SOCKETS;
use crate::socket::Socket;

#[derive(Clone, Copy)]
pub enum Image {
    /// The copy that the program carries.
    Embedded(&'static [u8]),
    /// This process is `omr-worker` itself.
    Own,
}

pub struct Executable(Option<File>);

impl Image {
    /// As a memory file, so that nothing is left on disk however the host ends.
    pub(crate) fn open(self) -> io::Result<Executable> {
        let Self::Embedded(image) = self else { return Ok(Executable(None)) };
        // A copy lies above the standard descriptors, which the child replaces.
        let mut file = File::from(memfd_create(c"omr-worker", MemfdFlags::CLOEXEC)?).try_clone()?;
        file.write_all(image).map(|()| Executable(Some(file)))
    }

    /// For a role that forks at once, so that the program's own `wait` never meets it.
    pub(crate) fn start_detached(self, role: &str, stdin: OwnedFd, stdout: Stdio) -> io::Result<()> {
        let _ = self
            .open()?
            .command()
            .arg(role)
            .stdin(stdin)
            .stdout(stdout)
            .stderr(Stdio::null())
            .spawn()?
            .wait();
        Ok(())
    }

    /// The helper reads and fills `memory`, and ends when the channel closes.
    pub fn start_store_helper(self, memory: File) -> io::Result<Channel> {
        let (socket, theirs) = Socket::pair(SocketType::STREAM, &CLUSTER_SOCKETS)?;
        self.start_detached("store", theirs, memory.into()).map(|()| socket.channel())
    }
}

impl Executable {
    pub fn command(&self) -> Command {
        let path = self
            .0
            .as_ref()
            .map_or("/proc/self/exe".into(), |file| format!("/proc/self/fd/{}", file.as_raw_fd()));
        let mut command = Command::new(path);
        // A preloaded allocator would hide what tasks leave behind.
        command.arg0("omr-worker").env_remove("LD_PRELOAD");
        command
    }
}
