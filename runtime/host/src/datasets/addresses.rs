//! Which addresses belong to datasets. Asked in signal handlers and around every `read`, so it takes no lock.

use std::ops::Range;
use std::sync::OnceLock;

use omr_memory::BLOCK_BYTES;

const RESERVING: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

struct Known {
    range: Range<u64>,
    next: OnceLock<Box<Known>>,
}

static FIRST: OnceLock<Box<Known>> = OnceLock::new();

fn all() -> impl Iterator<Item = &'static Known> {
    std::iter::successors(FIRST.get(), |known| known.next.get()).map(Box::as_ref)
}

pub fn is_empty() -> bool {
    FIRST.get().is_none()
}

pub fn contains(address: u64) -> bool {
    all().any(|known| known.range.contains(&address))
}

/// Reserves the ranges again in a forked child. It inherits holes there, which other mappings could fill.
pub fn reserve_again() {
    for Known { range, .. } in all() {
        let bytes = (range.end - range.start) as usize;
        // SAFETY: the range is set aside for a dataset, of which the child has no blocks.
        unsafe {
            libc::mmap(range.start as *mut _, bytes, libc::PROT_NONE, RESERVING | libc::MAP_FIXED, -1, 0)
        };
    }
}

/// # Safety
/// No dataset is used again.
pub unsafe fn release_all() {
    for Known { range, .. } in all() {
        // SAFETY: by the contract above.
        unsafe { libc::munmap(range.start as *mut _, (range.end - range.start) as usize) };
    }
}

/// Reserves whole blocks until the runtime is unloaded, with a gap on each side. Calls must not run concurrently.
pub fn reserve(bytes: u64) -> Option<Range<u64>> {
    let block = BLOCK_BYTES as u64;
    let bytes = bytes.max(1).next_multiple_of(block);
    // SAFETY: a new mapping, where the kernel likes.
    let mapped = unsafe {
        libc::mmap(std::ptr::null_mut(), (bytes + 3 * block) as usize, libc::PROT_NONE, RESERVING, -1, 0)
    };
    let start = (mapped != libc::MAP_FAILED).then(|| (mapped as u64 + block).next_multiple_of(block))?;
    let last = all().last().map_or(&FIRST, |known| &known.next);
    Some(
        last.get_or_init(|| Box::new(Known { range: start..start + bytes, next: OnceLock::new() }))
            .range
            .clone(),
    )
}
