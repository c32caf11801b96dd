//! Starts `omr-worker`, in one of its roles.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::{Child, Command, Stdio};

use omr_support::file_size::without_signal;
use omr_support::machine;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::SocketType;

use crate::Channel;
use crate::launch::go_between;
use crate::launch::socket::Socket;

/// Debian's, with its cross-built libraries.
const AARCH64_EMULATOR: &str = "qemu-aarch64 -L /usr/aarch64-linux-gnu";

#[derive(Clone, Copy)]
pub enum Image {
    /// The copy for this machine that the program carries.
    Embedded(&'static [u8]),
    /// The program's copy for aarch64.
    Emulated(&'static [u8]),
    /// All of the program's copies, for a role that hands them to nodes.
    Packed([&'static [u8]; 2]),
    /// This process is `omr-worker` itself.
    Own,
}

pub struct Executable(Image, Option<File>);

impl Image {
    /// As a memory file, so that nothing is left on disk however the host ends.
    pub(crate) fn open(self) -> io::Result<Executable> {
        // A copy lies above the standard descriptors, which the child replaces.
        let create = || File::from(memfd_create(c"omr-worker", MemfdFlags::CLOEXEC)?).try_clone();
        let file = match self {
            Self::Own => return Ok(Executable(self, None)),
            Self::Emulated([]) => {
                return Err(io::Error::other("this OpenMR was built without the aarch64 worker"));
            }
            Self::Embedded(image) | Self::Emulated(image) => {
                create().and_then(|mut file| without_signal(|| file.write_all(image)).map(|()| file))
            }
            Self::Packed(images) => create().and_then(|mut file| {
                machine::pack(images, &mut |part| without_signal(|| file.write_all(part))).map(|()| file)
            }),
        };
        file.map(|file| Executable(self, Some(file)))
    }

    /// Returns the process's id, and the process if it is a child. Only a program must not see its children.
    pub(crate) fn spawn(self, mut command: Command) -> io::Result<(u32, Option<Child>)> {
        match self {
            Self::Own => command.spawn().map(|child| (child.id(), Some(child))),
            _ => go_between::spawn(command).map(|id| (id, None)),
        }
    }

    /// For a role that forks at once, and ends by itself when its socket closes.
    pub(crate) fn start_detached(self, role: &str, stdin: OwnedFd, stdout: Stdio) -> io::Result<()> {
        let executable = self.open()?;
        let mut command = executable.command();
        command.arg(role).stdin(stdin).stdout(stdout).stderr(Stdio::null());
        if let (_, Some(mut child)) = self.spawn(command)? {
            let _ = child.wait();
        }
        Ok(())
    }

    /// The helper reads and fills `memory`, and ends when the channel closes.
    pub fn start_store_helper(self, memory: File) -> io::Result<Channel> {
        let (socket, theirs) = Socket::pair(SocketType::STREAM)?;
        self.start_detached("store", theirs, memory.into()).map(|()| socket.channel())
    }
}

impl Executable {
    /// An emulator opens the file by name, so `self` must outlive the worker.
    pub fn is_emulated(&self) -> bool {
        matches!(self.0, Image::Emulated(_))
    }

    pub fn command(&self) -> Command {
        let Some(file) = self.1.as_ref().map(File::as_raw_fd) else { return machine::own_command() };
        if self.is_emulated() {
            return machine::worker_command(
                format!("/proc/{}/fd/{file}", std::process::id()).as_ref(),
                Some(AARCH64_EMULATOR),
            );
        }
        let mut command = machine::native_command(format!("/proc/self/fd/{file}").as_ref());
        if !matches!(self.0, Image::Packed(_)) {
            command.env_remove(machine::EMULATOR);
        }
        command
    }
}
