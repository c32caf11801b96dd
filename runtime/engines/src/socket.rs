//! The host's end of a socket to a worker, in a process whose other code knows nothing of it.

use std::io::{self, Read, Write};
use std::os::fd::{IntoRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use crate::children::SOCKETS;

/// The program may close the descriptor and get its number again for a file of its own.
struct Descriptor {
    number: RawFd,
    identity: Option<(u64, u64)>,
}

fn identity(descriptor: RawFd) -> Option<(u64, u64)> {
    // SAFETY: the call fills in a plain structure.
    unsafe {
        let mut status = std::mem::zeroed();
        (libc::fstat(descriptor, &mut status) == 0).then_some((status.st_dev, status.st_ino))
    }
}

impl Descriptor {
    fn if_still_ours(&self) -> io::Result<RawFd> {
        if identity(self.number) == self.identity {
            Ok(self.number)
        } else {
            Err(io::ErrorKind::NotConnected.into())
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        SOCKETS.remove(self.number);
        if let Ok(number) = self.if_still_ours() {
            // SAFETY: owned, and not used again.
            unsafe { libc::close(number) };
        }
    }
}

#[derive(Clone)]
pub struct Socket(Arc<Descriptor>);

fn count(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

impl Socket {
    /// With the worker's end. Both lie above the standard descriptors, even if the program has closed those.
    pub fn pair() -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        let (theirs, number) = (theirs.try_clone()?, ours.try_clone()?.into_raw_fd());
        SOCKETS.add(number);
        Ok((Self(Arc::new(Descriptor { number, identity: identity(number) })), theirs))
    }

    /// Wakes the threads that read it.
    pub fn shut_down(&self) {
        if let Ok(number) = self.0.if_still_ours() {
            // SAFETY: takes no pointers.
            unsafe { libc::shutdown(number, libc::SHUT_RDWR) };
        }
    }
}

impl Read for Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the pointer and length are a slice's.
        count(unsafe { libc::recv(self.0.if_still_ours()?, bytes.as_mut_ptr().cast(), bytes.len(), 0) })
    }
}

impl Write for Socket {
    /// A dead worker must not raise SIGPIPE in the program.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the pointer and length are a slice's.
        count(unsafe {
            libc::send(self.0.if_still_ours()?, bytes.as_ptr().cast(), bytes.len(), libc::MSG_NOSIGNAL)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
