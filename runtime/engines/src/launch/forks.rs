//! Closes OpenMR's sockets in a child that the program forks. OpenMR's other processes end when the host's end of their
//! socket closes, so a child that held a copy would keep them alive.
//!
//! No lock may be taken after a fork, so the sockets are listed in plain atomics.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::MOST_WORKERS;

/// The descriptors of the host's ends of the sockets. Zero marks an unused element.
static SOCKETS: [AtomicI32; 8 * MOST_WORKERS] = [const { AtomicI32::new(0) }; _];

fn replace(old: RawFd, new: RawFd) {
    let _ = SOCKETS
        .iter()
        .any(|slot| slot.load(Relaxed) == old && slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok());
}

pub fn add(socket: RawFd) {
    replace(0, socket);
}

pub fn remove(socket: RawFd) {
    replace(socket, 0);
}

pub fn is_listed(descriptor: RawFd) -> bool {
    descriptor > 0 && SOCKETS.iter().any(|slot| slot.load(Relaxed) == descriptor)
}

/// Call in the child of a fork, which must not use or drop its parent's engine afterwards.
pub fn disown_workers() {
    for slot in SOCKETS.iter().filter(|slot| slot.load(Relaxed) != 0) {
        // SAFETY: its owner is never used again in this process.
        unsafe { libc::close(slot.swap(0, Relaxed)) };
    }
}
