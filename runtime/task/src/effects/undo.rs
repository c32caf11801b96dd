//! Saves the original value of each byte that is written in the host's live memory, while a check may still fail.

use omr_memory::PAGE_BYTES;
use rustc_hash::FxHashMap;

const LINE_BYTES: usize = u64::BITS as usize;

struct Page {
    start: usize,
    /// One bit per byte.
    saved: [u64; PAGE_BYTES / LINE_BYTES],
    bytes: [u8; PAGE_BYTES],
}

#[derive(Default)]
pub struct Undo {
    pages: Vec<Box<Page>>,
    indices: FxHashMap<usize, usize>,
    latest: usize,
}

impl Undo {
    #[inline]
    fn page(&mut self, start: usize) -> &mut Page {
        if self.pages.get(self.latest).is_none_or(|page| page.start != start) {
            self.latest = *self.indices.entry(start).or_insert_with(|| {
                self.pages.push(Box::new(Page { start, saved: [0; _], bytes: [0; _] }));
                self.pages.len() - 1
            });
        }
        &mut self.pages[self.latest]
    }

    /// Saves the bytes of a 64-byte line whose bits are set in `mask`.
    ///
    /// # Safety
    /// They must be readable, and stay writable until the undo is applied or dropped.
    #[inline]
    pub unsafe fn save_line(&mut self, line: usize, mask: u64) {
        // SAFETY: the caller's line. After a stale pointer this faults, before the line is noted as one to write back.
        unsafe { (line as *const u8).read_volatile() };
        let offset = line % PAGE_BYTES;
        let page = self.page(line - offset);
        let mut fresh = mask & !page.saved[offset / LINE_BYTES];
        page.saved[offset / LINE_BYTES] |= mask;
        while fresh != 0 {
            let first = fresh.trailing_zeros() as usize;
            let count = (fresh >> first).trailing_ones() as usize;
            let (from, to) = ((line + first) as *const u8, &mut page.bytes[offset + first..][..count]);
            // SAFETY: a run of the caller's bytes. The usual size needs no call.
            unsafe {
                match count {
                    8 => to.as_mut_ptr().copy_from_nonoverlapping(from, 8),
                    _ => to.as_mut_ptr().copy_from_nonoverlapping(from, count),
                }
            }
            fresh &= !(u64::MAX >> (LINE_BYTES - count) << first);
        }
    }

    /// # Safety
    /// As for [`Self::save_line`].
    #[inline]
    pub unsafe fn save(&mut self, mut address: usize, bytes: usize) {
        let end = address + bytes;
        while address < end {
            let in_line = address % LINE_BYTES;
            let count = (end - address).min(LINE_BYTES - in_line);
            // SAFETY: within the caller's range.
            unsafe { self.save_line(address - in_line, u64::MAX >> (LINE_BYTES - count) << in_line) };
            address += count;
        }
    }

    pub fn bytes(&self) -> usize {
        self.pages.len() * size_of::<Page>()
    }

    pub fn apply(self) {
        for page in &self.pages {
            for offset in (0..PAGE_BYTES)
                .filter(|offset| page.saved[offset / LINE_BYTES] >> (offset % LINE_BYTES) & 1 != 0)
            {
                // SAFETY: the caller of `save` vouched for this byte.
                unsafe { *((page.start + offset) as *mut u8) = page.bytes[offset] };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_saved_bytes_go_back_to_their_first_value() {
        let mut memory = vec![1u8; 3 * PAGE_BYTES];
        let (start, mut undo) = (memory.as_mut_ptr(), Undo::default());
        for (offset, bytes, value) in [(60, 5000, 2), (4000, 3000, 3), (9000, 1, 4)] {
            // SAFETY: within `memory`.
            unsafe {
                undo.save(start as usize + offset, bytes);
                start.add(offset).write_bytes(value, bytes);
            }
        }
        // SAFETY: within `memory`.
        unsafe { *start.add(59) = 9 };
        undo.apply();
        assert!(memory.iter().enumerate().all(|(offset, &byte)| byte == if offset == 59 { 9 } else { 1 }));
    }
}
