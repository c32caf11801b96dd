//! The host's memory, which the worker shows at the host's addresses and fetches when it is touched.

use std::sync::Mutex;

use omr_memory::{MemoryMap, PAGE_BYTES};

/// Returns false, and reads nothing, unless all of the range is mapped.
pub fn read(map: &MemoryMap, address: u64, bytes: &mut [u8]) -> bool {
    let (mut next, end) = (address, address.saturating_add(bytes.len() as u64));
    while let Some(mapping) = map.find(next).filter(|_| next < end) {
        next = mapping.end;
    }
    if next >= end && !bytes.is_empty() {
        // SAFETY: the range is mapped.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, bytes.len()) };
    }
    next >= end
}

/// Writes the bytes in which `after` differs from `before`. The others may have been changed by other iterations.
///
/// # Safety
/// `before` must have been read from `address`, and no task may be running.
pub unsafe fn apply(address: u64, before: &[u8], after: &[u8]) {
    // Unchanged bytes are written back too, which would undo what another GPU's iterations wrote meanwhile.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let parts = before.chunks(PAGE_BYTES).zip(after.chunks(PAGE_BYTES)).zip((address..).step_by(PAGE_BYTES));
    for ((before, after), address) in parts.filter(|((before, after), _)| before != after) {
        // SAFETY: by the contract above. Where the memory is read-only, a task would have crashed too.
        let now = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, after.len()) };
        if now == before {
            // The part may reach into a page that is read-only.
            let first = before.iter().zip(after).position(|(old, new)| old != new).unwrap_or(0);
            let last = before.iter().zip(after).rposition(|(old, new)| old != new).unwrap_or(0);
            now[first..=last].copy_from_slice(&after[first..=last]);
        } else {
            let changed = now.iter_mut().zip(before.iter().zip(after)).filter(|(_, (old, new))| old != new);
            changed.for_each(|(now, (_, new))| *now = *new);
        }
    }
}
