//! Writes workers' changes into the host's memory.
//!
//! Each batch returns, for every block that it wrote, the bytes that differ from the host's. They come in *lines* of 64
//! bytes, each with a mask of the changed ones. Batches may change neighbouring bytes of one line. They conflict if
//! they change the same byte, or two bytes of one *word*, which is what a single store writes.
//!
//! **Invariant.** Nothing is written until all changes have been checked: only [`Mergeable::check`] makes a
//! [`Mergeable`]. Checked changes do not overlap, so the order of the batches does not matter, and threads can merge
//! different blocks at the same time.

use omr_abi::bundle::Word;
use omr_engines::{Batch, in_parallel};
use omr_memory::diff;
use omr_memory::diff::{BlockChanges, LINE_BYTES, LINES_PER_BLOCK, Line};
use omr_memory::{MemoryMap, PAGE_BYTES, block_start};
use omr_task::effects::ranges::Ranges;
use omr_task::effects::undo::Undo;

#[derive(Debug, PartialEq)]
pub enum Obstacle {
    /// Two batches changed the word at this address.
    Conflict(u64),
    Malformed,
}

/// Describes which neighbouring bytes a single store may have written. Merging parts of two such stores would make a
/// value that no task wrote.
pub struct Words<'a> {
    /// Every store was aligned and at least so wide.
    pub least_bytes: u8,
    /// For each store that may be wider than that, its width and the addresses that it wrote.
    pub wider: Vec<(Word, &'a Ranges)>,
}

impl Words<'_> {
    /// The offset of a byte in `new` that shares a word with one in `taken`. Both are masks of the line at `start`.
    fn shared(&self, start: u64, taken: u64, new: u64) -> Option<u32> {
        let among = |mask: u64| (0..u64::BITS).filter(move |bit| mask >> bit & 1 != 0);
        let twice = Some(spread(taken, self.least_bytes) & new).filter(|&twice| twice != 0);
        let by_wider = |&(word, ranges): &(Word, &Ranges)| {
            if word.is_aligned {
                let covers =
                    |bit: &u32| ranges.overlaps(&(start + u64::from(*bit)..start + u64::from(*bit) + 1));
                return Some(spread(taken, word.bytes) & new)
                    .filter(|&near| near != 0)
                    .and_then(|near| among(near).find(covers));
            }
            // It is not known where the words of a packed array begin. Only a range of exactly one word shows its
            // bounds.
            let alone = ranges.iter().filter(|range| range.end - range.start == u64::from(word.bytes));
            let mut masks = alone
                .filter(|range| range.start < start + LINE_BYTES as u64 && start < range.end)
                .map(|range| {
                    let [first, end] = [range.start, range.end]
                        .map(|address| address.saturating_sub(start).min(LINE_BYTES as u64));
                    ((1u128 << end) - (1u128 << first)) as u64
                });
            masks.find(|mask| mask & taken != 0 && mask & new != 0).map(u64::trailing_zeros)
        };
        twice.map(u64::trailing_zeros).or_else(|| self.wider.iter().find_map(by_wider))
    }
}

/// Widens a mask of bytes to whole aligned words of `bytes` each.
fn spread(mut mask: u64, bytes: u8) -> u64 {
    const LOWER_HALVES: [(u8, u64); 3] =
        [(1, 0x5555_5555_5555_5555), (2, 0x3333_3333_3333_3333), (4, 0x0f0f_0f0f_0f0f_0f0f)];
    for (half, lower) in LOWER_HALVES.into_iter().filter(|&(half, _)| half < bytes) {
        mask |= (mask & lower) << half | (mask & !lower) >> half;
    }
    mask
}

/// Fewer bytes of changes than this are not worth starting a thread for.
const BYTES_PER_THREAD: usize = 2 << 20;

/// Changes that are well formed, do not overlap, and lie in writable memory.
pub struct Mergeable<'a> {
    /// Indexed by merging thread, then by block. The innermost list has one block's changes from all batches.
    shares: Vec<Vec<Vec<&'a BlockChanges>>>,
}

pub fn line_start(block: u64, line: &Line) -> u64 {
    block_start(block) + (line.index * LINE_BYTES) as u64
}

fn check_block(same_block: &[&BlockChanges], map: &MemoryMap, words: &Words<'_>) -> Result<(), Obstacle> {
    let block = Some(same_block[0].block).filter(|block| block >> 47 == 0).ok_or(Obstacle::Malformed)?;
    debug_assert!(same_block.iter().all(|changes| changes.block == block));
    let writable = map.pages(block).writable;
    let (mut taken, mut obstacle) = ([0u64; LINES_PER_BLOCK], None);
    for changes in same_block {
        let decoded = diff::decode(&changes.encoded.bytes(), |line| {
            let (start, earlier) = (line_start(block, line), taken[line.index]);
            taken[line.index] |= line.mask;
            if writable >> (line.index * LINE_BYTES / PAGE_BYTES) & 1 == 0 {
                obstacle = Some(Obstacle::Malformed);
            } else if earlier != 0
                && let Some(offset) = words.shared(start, earlier, line.mask)
            {
                obstacle.get_or_insert(Obstacle::Conflict(start + u64::from(offset)));
            }
        });
        decoded.map_err(|_| Obstacle::Malformed)?;
    }
    obstacle.map_or(Ok(()), Err)
}

impl<'a> Mergeable<'a> {
    pub fn check(
        batches: &'a [Batch],
        map: &MemoryMap,
        words: &Words<'_>,
        cores: usize,
    ) -> Result<Self, Obstacle> {
        let mut all: Vec<&BlockChanges> = batches.iter().flatten().collect();
        all.sort_by_key(|changes| changes.block);
        let threads = (all.iter().map(|changes| changes.encoded.size()).sum::<usize>() / BYTES_PER_THREAD)
            .min(cores)
            .max(1);
        let blocks: Vec<Vec<&BlockChanges>> =
            all.chunk_by(|a, b| a.block == b.block).map(<[_]>::to_vec).collect();
        let shares: Vec<Vec<_>> =
            blocks.chunks(blocks.len().div_ceil(threads).max(1)).map(<[_]>::to_vec).collect();
        let checked =
            in_parallel(&shares, |share| share.iter().try_for_each(|block| check_block(block, map, words)));
        checked.into_iter().collect::<Result<(), _>>().map(|()| Self { shares })
    }

    /// Returns how to take the changes back, if `is_provisional`.
    ///
    /// # Safety
    /// The map that these were checked against must still be this process's.
    pub unsafe fn apply(self, is_provisional: bool) -> Vec<Undo> {
        in_parallel(&self.shares, |share| {
            let mut undo = Undo::default();
            for changes in share.iter().flatten() {
                let _ = diff::decode(&changes.encoded.bytes(), |line| {
                    let start = line_start(changes.block, line) as usize;
                    // SAFETY: the line is writable memory, by the contract above.
                    unsafe {
                        if is_provisional {
                            undo.save_line(start, line.mask);
                        }
                        write(start as *mut u8, line);
                    }
                });
            }
            undo
        })
    }
}

/// Leaves the unchanged bytes alone: another thread of the program may be using them.
unsafe fn write(target: *mut u8, line: &Line) {
    for (index, (mask, word)) in
        line.mask.to_le_bytes().into_iter().zip(line.bytes.as_chunks::<8>().0).enumerate()
    {
        // SAFETY: the caller passes a writable line.
        unsafe {
            let target = target.add(8 * index);
            match mask {
                0 => {}
                u8::MAX => target.cast::<[u8; 8]>().write(*word),
                // Which bytes of a number change is unpredictable, so a branch here would be slow.
                _ => {
                    let mut discarded = 0;
                    for (offset, &byte) in word.iter().enumerate() {
                        let is_changed = mask >> offset & 1 != 0;
                        std::hint::select_unpredictable(is_changed, target.add(offset), &raw mut discarded)
                            .write_volatile(byte);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use omr_memory::{BLOCK_BYTES, Mapping, block_of};

    use super::*;

    const BYTES: Words<'static> = Words { least_bytes: 1, wider: Vec::new() };

    fn batch(block: u64, writes: &[(usize, u8)]) -> Batch {
        let (old, mut new, mut encoded) = (vec![0; BLOCK_BYTES], vec![0; BLOCK_BYTES], Vec::new());
        writes.iter().for_each(|&(offset, byte)| new[offset] = byte);
        diff::encode(&old, &new, &mut encoded);
        vec![BlockChanges { block, fingerprint: 0, encoded: encoded.as_slice().into() }]
    }

    fn map(block: u64, writable: bool) -> MemoryMap {
        MemoryMap(vec![Mapping { start: block_start(block), end: block_start(block + 1), writable }])
    }

    #[test]
    fn neighbouring_bytes_merge() {
        let mut memory = vec![7u8; 2 * BLOCK_BYTES];
        let block = block_of(memory.as_mut_ptr() as u64) + 1;
        let batches = [batch(block, &[(100, 1), (103, 3)]), batch(block, &[(101, 2)])];
        // SAFETY: the block lies within `memory`.
        unsafe { Mergeable::check(&batches, &map(block, true), &BYTES, 2).unwrap().apply(false) };
        let offset = (block_start(block) - memory.as_ptr() as u64) as usize;
        assert_eq!(memory[offset + 99..offset + 105], [7, 1, 2, 7, 3, 7]);
    }

    #[test]
    fn the_same_byte_conflicts_even_with_the_same_value() {
        let batches = [batch(5, &[(100, 1)]), batch(5, &[(99, 1), (100, 1)])];
        assert_eq!(
            Mergeable::check(&batches, &map(5, true), &BYTES, 2).err(),
            Some(Obstacle::Conflict(block_start(5) + 100))
        );
    }

    #[test]
    fn two_bytes_of_one_word_conflict() {
        let conflicts = |words: &Words<'_>, other: usize| {
            Mergeable::check(&[batch(5, &[(100, 1)]), batch(5, &[(other, 1)])], &map(5, true), words, 2)
                .is_err()
        };
        let ints = Words { least_bytes: 4, wider: Vec::new() };
        assert_eq!([99, 102, 104].map(|other| conflicts(&ints, other)), [false, true, false]);
        for (first, is_aligned, wanted) in
            [(100, true, [false, true]), (200, true, [false, false]), (98, false, [true, false])]
        {
            let mut ranges = Ranges::default();
            ranges.add(block_start(5) + first..block_start(5) + first + 4);
            let mixed = Words { least_bytes: 1, wider: vec![(Word { bytes: 4, is_aligned }, &ranges)] };
            assert_eq!([99, 102].map(|other| conflicts(&mixed, other)), wanted);
        }
    }

    #[test]
    fn only_writable_memory_can_change() {
        for map in [map(5, false), map(6, true)] {
            assert_eq!(
                Mergeable::check(&[batch(5, &[(0, 1)])], &map, &BYTES, 2).err(),
                Some(Obstacle::Malformed)
            );
        }
    }
}
