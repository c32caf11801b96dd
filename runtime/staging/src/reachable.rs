//! Guesses what a region's pointers lead to. A wrong guess costs time, since the rest is staged on demand.

use std::collections::BTreeSet;

use omr_memory::{BLOCK_BYTES, MemoryMap, block_of, block_start};
use rustc_hash::FxHashMap;

use crate::vault::Result;

const WORD: u64 = 8;
/// What is taken around a pointer that is not to the start of an allocation.
const NEARBY_BYTES: u64 = 256;
const MOST_CACHED_BLOCKS: usize = 256;

struct Memory<F> {
    /// Reads a block. It returns no bytes for a block of zeros.
    fetch: F,
    cached: FxHashMap<u64, Vec<u8>>,
}

impl<F: FnMut(u64) -> Result<Vec<u8>>> Memory<F> {
    fn block(&mut self, block: u64) -> Result<&[u8]> {
        if !self.cached.contains_key(&block) {
            if self.cached.len() >= MOST_CACHED_BLOCKS {
                self.cached.clear();
            }
            self.cached.insert(block, (self.fetch)(block)?);
        }
        Ok(&self.cached[&block])
    }

    /// Guesses the range that `pointer` leads to, from the size that the C library keeps in the word before an
    /// allocation.
    fn extent(&mut self, pointer: u64, map: &MemoryMap) -> Result<Option<(u64, u64)>> {
        let Some(mapping) = map.find(pointer) else { return Ok(None) };
        let header = pointer.wrapping_sub(WORD);
        let mut size = 0;
        if mapping.writable && pointer.is_multiple_of(16) && header >= mapping.start {
            let word = self
                .block(block_of(header))?
                .get(header as usize % BLOCK_BYTES..)
                .and_then(<[u8]>::first_chunk);
            size = word.map_or(0, |word| u64::from_ne_bytes(*word) & !7);
        }
        let is_allocation = size >= 32 && size.is_multiple_of(16) && size - 16 <= mapping.end - pointer;
        Ok(Some((pointer, mapping.end.min(pointer + if is_allocation { size - WORD } else { NEARBY_BYTES }))))
    }
}

/// The blocks that the ranges cover. A range may be wrong, so each is clipped to the mapping in which it starts.
pub fn blocks_of(ranges: &[(u64, u64)], map: &MemoryMap) -> BTreeSet<u64> {
    clipped(ranges, map).flat_map(|(start, end)| block_of(start)..=block_of(end - 1)).collect()
}

fn clipped<'a>(ranges: &'a [(u64, u64)], map: &'a MemoryMap) -> impl Iterator<Item = (u64, u64)> + 'a {
    let within = |&(start, end): &(u64, u64)| {
        let end = end.min(map.find(start)?.end);
        (start < end).then_some((start, end))
    };
    ranges.iter().filter_map(within)
}

pub fn reachable(
    roots: &[(u64, u64)],
    map: &MemoryMap,
    fetch: impl FnMut(u64) -> Result<Vec<u8>>,
) -> Result<BTreeSet<u64>> {
    let mut memory = Memory { fetch, cached: FxHashMap::default() };
    // One bit for each word that has been looked at.
    let mut seen = FxHashMap::<u64, [u64; BLOCK_BYTES / 512]>::default();
    let mut waiting: Vec<_> = clipped(roots, map).collect();
    while let Some((start, end)) = waiting.pop() {
        let block = block_of(start);
        let stop = end.min(block_start(block + 1));
        waiting.extend((stop < end).then_some((stop, end)));
        let (seen, words) = (seen.entry(block).or_insert([0; _]), memory.block(block)?.as_chunks::<8>().0);
        let index = |address: u64| ((address - block_start(block)) / WORD) as usize;
        let mut pointers = Vec::new();
        for (index, word) in words.iter().enumerate().take(index(stop)).skip(index(start)) {
            let (bit, word) = (1 << (index % 64), u64::from_ne_bytes(*word));
            if seen[index / 64] & bit == 0 && word >> 47 == 0 && map.find(word).is_some() {
                pointers.push(word);
            }
            seen[index / 64] |= bit;
        }
        for pointer in pointers {
            waiting.extend(memory.extent(pointer, map)?);
        }
    }
    Ok(seen.into_keys().collect())
}

#[cfg(test)]
mod tests {
    use omr_memory::Mapping;

    use super::*;

    #[test]
    fn whole_allocations_are_followed_and_other_memory_is_not() {
        let map = MemoryMap(vec![Mapping { start: block_start(1), end: block_start(20), writable: true }]);
        let at = |block: u64, offset: u64| block_start(block) + offset;
        // A variable points to an allocation of three blocks, whose end points to a loop. Its neighbour is no root.
        let words = [
            (at(1, 0), at(3, 16)),
            (at(1, 8), at(15, 0)),
            (at(3, 8), at(2, 64) | 1),
            (at(5, 24), at(9, 8)),
            (at(9, 8), at(9, 8)),
        ];
        let fetch = |block| {
            let mut bytes = vec![0; BLOCK_BYTES];
            for (address, word) in words.into_iter().filter(|&(address, _)| block_of(address) == block) {
                bytes[address as usize % BLOCK_BYTES..][..8].copy_from_slice(&word.to_ne_bytes());
            }
            Ok(bytes)
        };
        assert_eq!(reachable(&[(at(1, 0), at(1, 8))], &map, fetch).unwrap(), [1, 3, 4, 5, 9].into());
    }
}
