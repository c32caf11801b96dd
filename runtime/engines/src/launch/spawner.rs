//! Starts OpenMR's executables on this machine.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};

use omr_support::executables::{Executables, HUB, STORE_HELPER, Unpacked, WORKER};
use omr_support::machine::{self, Machine};
use rustix::net::SocketType;

use crate::Channel;
use crate::launch::go_between;
use crate::launch::socket::Socket;

/// Debian's, with its cross-built libraries.
const AARCH64_EMULATOR: &str = "qemu-aarch64 -L /usr/aarch64-linux-gnu";

#[derive(Clone, Copy)]
pub struct Spawner {
    pub executables: Executables<'static>,
    /// This process is the user's program, which must not see OpenMR's processes as its children.
    pub is_in_program: bool,
}

impl Spawner {
    pub(crate) fn unpack_worker(self, machine: Machine) -> io::Result<Unpacked> {
        Unpacked::new(WORKER, &self.executables.workers[machine as usize].unpack()?)
    }

    /// What a worker for `machine` runs under. On the host, `OMR_EMULATOR` is meant for other machines' workers only.
    pub(crate) fn emulator(self, machine: Machine) -> Option<String> {
        match machine {
            _ if !self.is_in_program => machine::emulator(),
            Machine::X86_64 => None,
            Machine::Aarch64 => machine::emulator().or(Some(AARCH64_EMULATOR.into())),
        }
    }

    /// Returns the process's id, and the process if it is a child.
    pub(crate) fn spawn(self, mut command: Command) -> io::Result<(u32, Option<Child>)> {
        match self.is_in_program {
            true => go_between::spawn(command).map(|id| (id, None)),
            false => command.spawn().map(|child| (child.id(), Some(child))),
        }
    }

    pub(crate) fn start_hub(self, socket: OwnedFd) -> io::Result<()> {
        let for_nodes = Executables { workers: self.executables.workers, ..Executables::default() };
        let file = Unpacked::new(HUB, &for_nodes.append_to(self.executables.hub.unpack()?))?;
        self.start_daemon(&file, &[], socket, Stdio::null())
    }

    pub(crate) fn start_stager(self, orders: OwnedFd, memory: OwnedFd) -> io::Result<()> {
        let file = Unpacked::new(STORE_HELPER, &self.executables.append_to(self.store_helper()?))?;
        self.start_daemon(&file, &["stager"], orders, memory.into())
    }

    /// The helper reads and fills `memory`, and ends when the channel closes.
    pub fn start_store_helper(self, memory: File) -> io::Result<Channel> {
        let (socket, theirs) = Socket::pair(SocketType::STREAM)?;
        let file = Unpacked::new(STORE_HELPER, &self.store_helper()?)?;
        self.start_daemon(&file, &["store"], theirs, memory.into()).map(|()| socket.channel())
    }

    fn store_helper(self) -> io::Result<Vec<u8>> {
        self.executables.store_helpers[Machine::THIS as usize].unpack()
    }

    /// For a process that forks at once, and ends by itself when its socket closes.
    fn start_daemon(
        self,
        file: &Unpacked,
        arguments: &[&str],
        stdin: OwnedFd,
        stdout: Stdio,
    ) -> io::Result<()> {
        let mut command = file.command(None);
        // It runs on this CPU, but the nodes that it starts may inherit its environment.
        command.envs(machine::emulator().map(|emulator| (machine::EMULATOR, emulator)));
        command.args(arguments).stdin(stdin).stdout(stdout).stderr(Stdio::null());
        if let (_, Some(mut child)) = self.spawn(command)? {
            let _ = child.wait();
        }
        Ok(())
    }
}
