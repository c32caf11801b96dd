//! A descriptor of OpenMR's, in a process whose other code knows nothing of it.

use std::io;
use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd, RawFd};

use crate::launch::forks;

/// The program may close it and reuse the number for a file of its own, so its identity is checked before each use.
pub struct Descriptor {
    number: RawFd,
    identity: (u64, u64),
}

fn identity(descriptor: RawFd) -> io::Result<(u64, u64)> {
    // SAFETY: the call fills in a plain structure.
    unsafe {
        let mut status = std::mem::zeroed();
        match libc::fstat(descriptor, &mut status) {
            0 => Ok((status.st_dev, status.st_ino)),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Descriptor {
    /// Moves it above the standard descriptors, even if the program has closed those.
    pub fn adopt(file: OwnedFd) -> io::Result<Self> {
        let number = file.try_clone()?.into_raw_fd();
        forks::add(number);
        Ok(Self { number, identity: identity(number)? })
    }

    /// Its device and inode.
    pub fn identity(&self) -> (u64, u64) {
        self.identity
    }

    /// By which another process of this user can open the file.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.number)
    }

    pub fn if_still_ours(&self) -> io::Result<RawFd> {
        if identity(self.number).is_ok_and(|now| now == self.identity) {
            Ok(self.number)
        } else {
            Err(io::ErrorKind::NotConnected.into())
        }
    }

    pub fn borrow(&self) -> io::Result<BorrowedFd<'_>> {
        // SAFETY: open, and closed by us only when `self` is dropped.
        self.if_still_ours().map(|number| unsafe { BorrowedFd::borrow_raw(number) })
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        forks::remove(self.number);
        if let Ok(number) = self.if_still_ours() {
            // SAFETY: owned, and not used again.
            unsafe { libc::close(number) };
        }
    }
}
