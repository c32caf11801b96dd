//! Writes workers' changes into the host's memory, once it is certain that no two changed the same byte.

use omr_engines::{Batch, in_parallel};
use omr_format::changes::{self, BlockChanges, LINE_BYTES, LINES_PER_BLOCK, Line};
use omr_format::memory::{MemoryMap, PAGE_BYTES, block_start};
use omr_task::undo::Undo;

#[derive(Debug, PartialEq)]
pub enum Obstacle {
    /// Two batches changed the byte at this address.
    Conflict(u64),
    Malformed,
}

/// Less than this is not worth a thread.
const BYTES_PER_THREAD: usize = 2 << 20;

/// Changes that are well formed, do not overlap, and lie in writable memory.
pub struct Mergeable<'a> {
    /// Each thread's blocks, and each block's changes.
    shares: Vec<Vec<Vec<&'a BlockChanges>>>,
}

pub fn line_start(block: u64, line: &Line) -> u64 {
    block_start(block) + (line.index * LINE_BYTES) as u64
}

fn check_block(same_block: &[&BlockChanges], map: &MemoryMap) -> Result<(), Obstacle> {
    let block = Some(same_block[0].block).filter(|block| block >> 47 == 0).ok_or(Obstacle::Malformed)?;
    let writable = map.pages(block).writable;
    let (mut taken, mut obstacle) = ([0u64; LINES_PER_BLOCK], None);
    for changes in same_block {
        let decoded = changes::decode(&changes.encoded.bytes(), |line| {
            let twice = taken[line.index] & line.mask;
            taken[line.index] |= line.mask;
            if writable >> (line.index * LINE_BYTES / PAGE_BYTES) & 1 == 0 {
                obstacle = Some(Obstacle::Malformed);
            } else if twice != 0 {
                let address = line_start(block, line) + u64::from(twice.trailing_zeros());
                obstacle.get_or_insert(Obstacle::Conflict(address));
            }
        });
        decoded.map_err(|_| Obstacle::Malformed)?;
    }
    obstacle.map_or(Ok(()), Err)
}

impl<'a> Mergeable<'a> {
    pub fn check(batches: &'a [Batch], map: &MemoryMap, cores: usize) -> Result<Self, Obstacle> {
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
            in_parallel(&shares, |share| share.iter().try_for_each(|block| check_block(block, map)));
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
                let _ = changes::decode(&changes.encoded.bytes(), |line| {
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
                // Which bytes of a number change is as good as random, so this must not branch.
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
    use omr_format::memory::{BLOCK_BYTES, Mapping, block_of};

    use super::*;

    fn batch(block: u64, writes: &[(usize, u8)]) -> Batch {
        let (old, mut new, mut encoded) = (vec![0; BLOCK_BYTES], vec![0; BLOCK_BYTES], Vec::new());
        writes.iter().for_each(|&(offset, byte)| new[offset] = byte);
        changes::encode(&old, &new, &mut encoded);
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
        unsafe { Mergeable::check(&batches, &map(block, true), 2).unwrap().apply(false) };
        let offset = (block_start(block) - memory.as_ptr() as u64) as usize;
        assert_eq!(memory[offset + 99..offset + 105], [7, 1, 2, 7, 3, 7]);
    }

    #[test]
    fn the_same_byte_conflicts_even_with_the_same_value() {
        let batches = [batch(5, &[(100, 1)]), batch(5, &[(99, 1), (100, 1)])];
        assert_eq!(
            Mergeable::check(&batches, &map(5, true), 2).err(),
            Some(Obstacle::Conflict(block_start(5) + 100))
        );
    }

    #[test]
    fn only_writable_memory_can_change() {
        for map in [map(5, false), map(6, true)] {
            assert_eq!(Mergeable::check(&[batch(5, &[(0, 1)])], &map, 2).err(), Some(Obstacle::Malformed));
        }
    }
}
