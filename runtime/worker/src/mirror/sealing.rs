//! Finds the bytes that a batch has changed.

use std::io;
use std::ops::Range;

use omr_memory::diff;
use omr_memory::diff::BlockChanges;
use omr_memory::{BLOCK_BYTES, block_of, block_start, fingerprint};
use omr_paging::Access;

use super::{Cached, Mirror, ZEROS, ranges};

/// The most of a pointer that can lie on one side of a boundary.
const SEAM_BYTES: usize = 7;

impl Mirror {
    /// Forgets this batch's writes to a range that no task uses.
    pub fn revert(&self, range: Range<u64>) {
        for block in block_of(range.start)..=block_of(range.end - 1) {
            let Some(Cached { twin: Some(twin), pages, .. }) = self.blocks.get(&block) else { continue };
            for writable in ranges(block, pages.writable) {
                let (start, end) = (range.start.max(writable.start), range.end.min(writable.end));
                if start < end {
                    let old = &(if twin.is_empty() { &ZEROS[..] } else { twin })
                        [(start - block_start(block)) as usize..];
                    // SAFETY: a block with a twin is open for writing.
                    unsafe {
                        (start as *mut u8).copy_from_nonoverlapping(old.as_ptr(), (end - start) as usize)
                    };
                }
            }
        }
    }

    /// Shows a block's new content with its old one, if that is known, and the words that straddle its ends.
    pub(super) fn inspect_block(
        &self,
        block: u64,
        now: &[u8],
        before: &[u8],
        inspect: impl Fn(&[u8], &[u8]),
    ) -> io::Result<()> {
        inspect(now, before);
        for end in [block, block + 1].map(block_start) {
            let mut seam = [0; 2 * SEAM_BYTES];
            self.window.read(end.saturating_sub(SEAM_BYTES as u64), &mut seam)?;
            inspect(&seam, &[]);
        }
        Ok(())
    }

    /// Ends a batch, while no task runs. `inspect` sees each changed block.
    pub fn seal(
        &mut self,
        inspect: Option<impl Fn(&[u8], &[u8])>,
        mut changed: impl FnMut(BlockChanges),
    ) -> io::Result<()> {
        let (mut written, mut overwritten) =
            (std::mem::take(&mut self.written), std::mem::take(&mut self.overwritten));
        overwritten.sort_unstable_by_key(|range| range.start);
        written.sort_unstable();
        let (mut partial, mut encoded, mut undone) = (Vec::new(), Vec::new(), Vec::new());
        for &block in &written {
            let Some(cached) = self.blocks.get_mut(&block) else { continue };
            let mut twin = cached.twin.take().unwrap_or_default();
            let now = if cached.pages.readable == u16::MAX {
                // SAFETY: the whole block is mapped and readable, and nothing writes to it now.
                unsafe { std::slice::from_raw_parts(block_start(block) as *const u8, BLOCK_BYTES) }
            } else {
                partial.resize(BLOCK_BYTES, 0);
                self.window.read(block_start(block), &mut partial)?;
                &partial
            };
            if cached.is_blank {
                twin = self.spare_twins.pop().unwrap_or_else(|| vec![0; BLOCK_BYTES]);
                invert_within(&overwritten, block, now, &mut twin);
            }
            encoded.clear();
            diff::encode(if twin.is_empty() { &ZEROS } else { &twin }, now, &mut encoded);
            if !encoded.is_empty() {
                self.last_version += 1;
                (cached.is_zero, cached.is_blank, cached.version) = (false, false, self.last_version);
                let fingerprint = fingerprint(cached.pages, now);
                inspect.iter().try_for_each(|inspect| self.inspect_block(block, now, &twin, inspect))?;
                changed(BlockChanges { block, fingerprint, encoded: encoded.as_slice().into() });
                if self.step == 0 {
                    self.tainted.push(block);
                } else {
                    // The host sends the changes back, with its own and the other workers'.
                    undone.push((block, std::mem::take(&mut twin)));
                }
            }
            self.spare_twins.extend(Some(twin).filter(|copy| !copy.is_empty()));
        }
        for (block, twin) in undone {
            self.window.fill(block_start(block), if twin.is_empty() { &ZEROS } else { &twin })?;
            self.spare_twins.extend(Some(twin).filter(|copy| !copy.is_empty()));
        }
        self.window.allow(
            written.iter().flat_map(|&block| ranges(block, self.blocks[&block].pages.writable)),
            Access::Read,
            false,
        )?;
        debug_assert!(
            self.blocks.values().all(|cached| cached.twin.is_none()),
            "a written block was not compared"
        );
        // Drop the blocks that are still blank. The host has no fingerprint of them, so it would never call them stale.
        written.retain(|block| self.blocks[block].is_blank);
        self.forget(written)
    }
}

/// Makes a twin for a blank block, which differs from `now` in exactly the bytes that the ascending `ranges` cover.
fn invert_within(ranges: &[Range<u64>], block: u64, now: &[u8], twin: &mut [u8]) {
    twin.copy_from_slice(now);
    let (start, end) = (block_start(block), block_start(block + 1));
    for range in ranges[ranges.partition_point(|range| range.end <= start)..]
        .iter()
        .take_while(|range| range.start < end)
    {
        let part = range.start.saturating_sub(start) as usize..(range.end.min(end) - start) as usize;
        twin[part.clone()].iter_mut().zip(&now[part]).for_each(|(twin, now)| *twin = !now);
    }
}
