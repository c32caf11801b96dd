//! Starts OpenMR's executables on this machine.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};

use omr_support::executables::Executable::{Hub, StoreHelper, Worker};
use omr_support::executables::{HUB, InMemory, STORE_HELPER, Source, WORKER, pack};
use omr_support::machine::{self, Machine};
use rustix::net::SocketType;

use crate::Channel;
use crate::launch::go_between;
use crate::launch::socket::Socket;

/// Debian's, with its cross-built libraries.
const AARCH64_EMULATOR: &str = "qemu-aarch64 -L /usr/aarch64-linux-gnu";

#[derive(Clone, Copy)]
pub struct Spawner {
    pub source: Source,
    /// This process is the user's program, which must not see OpenMR's processes as its children.
    pub is_in_program: bool,
}

impl Spawner {
    pub(crate) fn worker(self, machine: Machine) -> io::Result<InMemory> {
        InMemory::new(WORKER, &(self.source)(Worker(machine))?)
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
        let packed = [Hub, Worker(Machine::X86_64), Worker(Machine::Aarch64)];
        let file = InMemory::new(HUB, &pack(self.source, &packed)?)?;
        self.start_daemon(&file, &[], socket, Stdio::null())
    }

    pub(crate) fn start_stager(self, orders: OwnedFd, memory: OwnedFd) -> io::Result<()> {
        let packed = Machine::ALL.map(|machine| [StoreHelper(machine), Worker(machine)]);
        let file = InMemory::new(STORE_HELPER, &pack(self.source, packed.as_flattened())?)?;
        self.start_daemon(&file, &["stager"], orders, memory.into())
    }

    /// Starts a store helper, which reads and fills `memory`, and ends when the returned channel closes.
    pub fn start_store_helper(self, memory: File) -> io::Result<Channel> {
        let (socket, theirs) = Socket::pair(SocketType::STREAM)?;
        let file = InMemory::new(STORE_HELPER, &(self.source)(StoreHelper(Machine::THIS))?)?;
        self.start_daemon(&file, &["store"], theirs, memory.into()).map(|()| socket.channel())
    }

    /// Starts a process that detaches itself by forking at once, and that ends when its socket closes.
    fn start_daemon(
        self,
        file: &InMemory,
        arguments: &[&str],
        stdin: OwnedFd,
        stdout: Stdio,
    ) -> io::Result<()> {
        let mut command = file.command(None);
        // The process itself is not emulated, but the workers that it starts may inherit its environment.
        command.envs(machine::emulator().map(|emulator| (machine::EMULATOR, emulator)));
        command.args(arguments).stdin(stdin).stdout(stdout).stderr(Stdio::null());
        if let (_, Some(mut child)) = self.spawn(command)? {
            let _ = child.wait();
        }
        Ok(())
    }
}
