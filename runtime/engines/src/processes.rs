//! Workers as child processes of the host, started from the copy of `omr-worker` that the program carries.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;

use crate::children::{SOCKETS, WORKERS};
use crate::{Channel, Connection, Launcher, Process};

struct Registered(UnixStream);

impl Registered {
    fn new(socket: UnixStream) -> Arc<Self> {
        SOCKETS.add(socket.as_raw_fd());
        Arc::new(Self(socket))
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        SOCKETS.remove(self.0.as_raw_fd());
    }
}

struct Socket(Arc<Registered>);

impl Read for Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        (&self.0.0).read(bytes)
    }
}

impl Write for Socket {
    /// A dead worker must not raise SIGPIPE in the user's program.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the pointer and length are a slice's.
        let sent = unsafe {
            libc::send(self.0.0.as_raw_fd(), bytes.as_ptr().cast(), bytes.len(), libc::MSG_NOSIGNAL)
        };
        usize::try_from(sent).map_err(|_| io::Error::last_os_error())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Worker {
    child: Child,
    sockets: [Arc<Registered>; 2],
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
        for socket in &self.sockets {
            let _ = socket.0.shutdown(Shutdown::Both);
        }
    }
}

pub struct Processes {
    image: &'static [u8],
    /// A memory file, so that nothing is left on disk however the host ends.
    executable: Option<File>,
    workers: usize,
    slots: usize,
}

impl Processes {
    pub fn new(image: &'static [u8], workers: usize, slots: usize) -> Self {
        Self { image, executable: None, workers, slots }
    }

    fn executable(&mut self) -> io::Result<String> {
        if self.executable.is_none() {
            // SAFETY: the name is terminated.
            let descriptor = unsafe { libc::memfd_create(c"omr-worker".as_ptr(), libc::MFD_CLOEXEC) };
            if descriptor < 0 {
                return Err(io::Error::last_os_error());
            }
            // SAFETY: just opened, and owned by nothing else.
            let mut file = unsafe { File::from_raw_fd(descriptor) };
            file.write_all(self.image)?;
            // A copy lies above the standard descriptors, even if the program has closed those.
            self.executable = Some(file.try_clone()?);
        }
        Ok(format!("/proc/self/fd/{}", self.executable.as_ref().map_or(-1, File::as_raw_fd)))
    }
}

impl Launcher for Processes {
    fn size(&self) -> usize {
        self.workers
    }

    fn launch(&mut self) -> io::Result<Connection> {
        let pair = || {
            UnixStream::pair().and_then(|(ours, theirs)| {
                Ok((Registered::new(ours.try_clone()?), OwnedFd::from(theirs.try_clone()?)))
            })
        };
        let ((orders, their_orders), (memory, their_memory)) = (pair()?, pair()?);
        let child = Command::new(self.executable()?)
            .arg0("omr-worker")
            .args(["--slots", &self.slots.to_string()])
            .stdin(their_orders)
            .stdout(their_memory)
            .spawn()?;
        WORKERS.add(child.id() as i32);
        let channel = |socket: &Arc<Registered>| Channel {
            reader: Box::new(Socket(Arc::clone(socket))),
            writer: Box::new(Socket(Arc::clone(socket))),
        };
        Ok(Connection {
            orders: channel(&orders),
            memory: channel(&memory),
            process: Box::new(Worker { child, sockets: [orders, memory] }),
        })
    }
}
