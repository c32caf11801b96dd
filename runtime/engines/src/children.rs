//! Keeps worker processes out of the way of the program's own `fork` and `wait`.
//!
//! Both can be called where no lock may be taken, so the workers are listed in plain atomics.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

pub const MOST_WORKERS: usize = 1024;

/// Descriptors or process ids. Zero is a free slot.
pub(crate) struct Registry([AtomicI32; 4 * MOST_WORKERS]);

/// The host's ends of the workers' sockets. A worker ends when they close.
pub(crate) static SOCKETS: Registry = Registry([const { AtomicI32::new(0) }; _]);
/// The sockets to helpers and to a hub's workers, none of which is a child of the program.
pub(crate) static CLUSTER_SOCKETS: Registry = Registry([const { AtomicI32::new(0) }; _]);
/// The workers that are not yet reaped.
pub(crate) static WORKERS: Registry = Registry([const { AtomicI32::new(0) }; _]);

impl Registry {
    fn replace(&self, old: i32, new: i32) -> bool {
        self.0.iter().any(|slot| {
            slot.load(Relaxed) == old && slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
        })
    }

    pub fn add(&self, number: i32) {
        self.replace(0, number);
    }

    /// Returns whether it was listed.
    pub fn remove(&self, number: i32) -> bool {
        self.replace(number, 0)
    }

    fn all(&self) -> impl Iterator<Item = i32> {
        self.0.iter().map(|slot| slot.load(Relaxed)).filter(|&number| number != 0)
    }
}

/// Call in the child of a fork, which must not use or drop its parent's engine afterwards.
pub fn disown_workers() {
    for sockets in [&SOCKETS, &CLUSTER_SOCKETS] {
        for descriptor in sockets.all().filter(|&descriptor| sockets.remove(descriptor)) {
            // SAFETY: its owner is never used again in this process.
            unsafe { libc::close(descriptor) };
        }
    }
    WORKERS.0.iter().for_each(|slot| slot.store(0, Relaxed));
}

/// `waitpid` as if there were no workers. A wait for any child would never end while they live, so before one
/// blocks they are told to go, if `are_idle`. The next entry starts new ones.
///
/// # Safety
/// `status` is null or writable.
pub unsafe fn wait_for_own_child(
    id: libc::pid_t,
    status: *mut c_int,
    options: c_int,
    are_idle: bool,
) -> libc::pid_t {
    let wait = |options: c_int| loop {
        // SAFETY: by the contract above.
        let child = unsafe { libc::wait4(id, status, options, std::ptr::null_mut()) };
        if id > 0 || child <= 0 || !WORKERS.remove(child) {
            break child;
        }
    };
    if id <= 0 && options & libc::WNOHANG == 0 && are_idle {
        match wait(options | libc::WNOHANG) {
            0 => {}
            child => return child,
        }
        for descriptor in SOCKETS.all() {
            // SAFETY: leaves the descriptor open for its owner.
            unsafe { libc::shutdown(descriptor, libc::SHUT_RDWR) };
        }
    }
    wait(options)
}
