//! What else in the process bears on its datasets: its forks, and other copies of this runtime.

use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use omr_support::message::{Number, Reason};
use rustix::fs::{MemfdFlags, memfd_create};

use super::addresses;

/// The name of a mapping by which copies of the runtime find each other in `/proc/thread-self/maps`, even if they share no
/// symbols.
const MARKER: &str = "omr-datasets";

static MARKER_MAPPING: AtomicPtr<libc::c_void> = AtomicPtr::new(libc::MAP_FAILED);
static HAS_CHILD: AtomicBool = AtomicBool::new(false);
static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// Makes this the one copy that has datasets. Two would not see each other's writes.
pub fn claim() -> Result<(), Reason> {
    let mappings = std::fs::read("/proc/thread-self/maps").unwrap_or_default();
    if String::from_utf8_lossy(&mappings).contains(&format!("/memfd:{MARKER}")) {
        return Err(Number::DATASET.because(
            "two libraries have datasets, and each its own copy of OpenMR; link them into one, or load the first with RTLD_GLOBAL",
        ));
    }
    extern "C" fn in_parent() {
        HAS_CHILD.store(true, Relaxed);
    }
    extern "C" fn in_child() {
        IS_CHILD.store(true, Relaxed);
        addresses::reserve_again();
    }
    // SAFETY: a new mapping where the kernel likes, and handlers that the C library drops if this code is unloaded.
    unsafe {
        if let Ok(file) = memfd_create(MARKER, MemfdFlags::CLOEXEC) {
            let mapping =
                libc::mmap(std::ptr::null_mut(), 1, libc::PROT_NONE, libc::MAP_PRIVATE, file.as_raw_fd(), 0);
            MARKER_MAPPING.store(mapping, Relaxed);
        }
        libc::pthread_atfork(None, Some(in_parent), Some(in_child));
    }
    Ok(())
}

/// Lets another copy have datasets.
pub fn give_up_claim() {
    let mapping = MARKER_MAPPING.swap(libc::MAP_FAILED, Relaxed);
    if mapping != libc::MAP_FAILED {
        // SAFETY: `claim` mapped it, and nothing points into it.
        unsafe { libc::munmap(mapping, 1) };
    }
}

pub fn has_child() -> bool {
    HAS_CHILD.load(Relaxed)
}

pub fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}
