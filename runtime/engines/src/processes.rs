//! Workers as child processes of the host, started from the copy of `omr-worker` that the program carries.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use crate::children::WORKERS;
use crate::socket::Socket;
use crate::{Channel, Connection, Launcher, Process};

struct Worker {
    child: Child,
    sockets: [Socket; 2],
}

impl Process for Worker {
    fn name(&self) -> String {
        format!("worker process {}", self.child.id())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // If the program has reaped the worker itself, the id may be another process's by now.
        if WORKERS.remove(self.child.id() as i32) && matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
        self.sockets.iter().for_each(Socket::shut_down);
    }
}

pub struct Processes {
    /// The executable.
    pub image: &'static [u8],
    pub workers: usize,
    /// Of each worker.
    pub slots: usize,
}

/// A memory file, so that nothing is left on disk however the host ends.
fn executable(image: &[u8]) -> io::Result<File> {
    // SAFETY: the name is terminated.
    let descriptor = unsafe { libc::memfd_create(c"omr-worker".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: just opened, and owned by nothing else.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(image)?;
    // A copy lies above the standard descriptors, which the child replaces.
    file.try_clone()
}

impl Launcher for Processes {
    fn size(&self) -> usize {
        self.workers
    }

    fn launch(&mut self) -> io::Result<Connection> {
        let ((orders, their_orders), (memory, their_memory)) = (Socket::pair()?, Socket::pair()?);
        let executable = executable(self.image)?;
        let child = Command::new(format!("/proc/self/fd/{}", executable.as_raw_fd()))
            .arg0("omr-worker")
            .args(["--slots", &self.slots.to_string()])
            // A preloaded allocator would hide what tasks leave behind.
            .env_remove("LD_PRELOAD")
            .stdin(OwnedFd::from(their_orders))
            .stdout(OwnedFd::from(their_memory))
            .spawn()?;
        WORKERS.add(child.id() as i32);
        let channel =
            |socket: &Socket| Channel { reader: Box::new(socket.clone()), writer: Box::new(socket.clone()) };
        Ok(Connection {
            orders: channel(&orders),
            memory: channel(&memory),
            process: Box::new(Worker { child, sockets: [orders, memory] }),
        })
    }
}
