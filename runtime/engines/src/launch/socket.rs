//! The host's end of a socket to a worker or a hub.

use std::io::{self, Read, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, Shutdown, SocketFlags, SocketType, shutdown, socketpair};

use crate::Channel;
use crate::launch::descriptor::Descriptor;

#[derive(Clone)]
pub struct Socket(Arc<Descriptor>);

fn count(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

impl Socket {
    /// Returns the host's end and the other end. Both lie above the standard descriptors, even if the program has
    /// closed those.
    pub(crate) fn pair(kind: SocketType) -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = socketpair(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
        Ok((Self::adopt(ours)?, theirs.try_clone()?))
    }

    pub(crate) fn adopt(socket: OwnedFd) -> io::Result<Self> {
        Descriptor::adopt(socket).map(|descriptor| Self(Arc::new(descriptor)))
    }

    pub fn borrow(&self) -> io::Result<BorrowedFd<'_>> {
        self.0.borrow()
    }

    /// Makes a write fail after `patience`, so that a frozen worker cannot hold up the host.
    pub fn limit_writes_to(&self, patience: Duration) -> io::Result<()> {
        Ok(set_socket_timeout(self.borrow()?, Timeout::Send, Some(patience))?)
    }

    pub fn channel(&self) -> Channel {
        Channel { reader: Box::new(self.clone()), writer: Box::new(self.clone()) }
    }

    /// Waits until no process has the other end. Returns false if one still does after `patience`.
    pub fn is_abandoned_within(&self, patience: Duration) -> bool {
        let started = Instant::now();
        while let Ok(number) = self.0.if_still_ours() {
            let left = patience.saturating_sub(started.elapsed());
            // SAFETY: one entry. Without any events, only a hang-up or an error is reported.
            match unsafe {
                libc::poll(
                    &mut libc::pollfd { fd: number, events: 0, revents: 0 },
                    1,
                    left.as_millis() as i32,
                )
            } {
                1.. => break,
                _ if left.is_zero() => return false,
                _ => {}
            }
        }
        true
    }

    /// Waits until this socket or `other` has data or has ended. Returns whether this one does.
    pub(crate) fn is_readable_before(&self, other: &Self) -> io::Result<bool> {
        // The program may give these numbers to files of its own meanwhile, so they are checked again now and then.
        const RECHECK_MILLISECONDS: i32 = 1000;
        loop {
            let numbers = [self.0.if_still_ours()?, other.0.if_still_ours()?];
            let mut both = numbers.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            // SAFETY: two entries.
            if count(unsafe { libc::poll(both.as_mut_ptr(), 2, RECHECK_MILLISECONDS) } as isize)? > 0 {
                return Ok(both[0].revents != 0);
            }
        }
    }

    /// Wakes the threads that read it, at the other end or at both.
    pub fn shut_down(&self, how: Shutdown) {
        if let Ok(socket) = self.borrow() {
            let _ = shutdown(socket, how);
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
