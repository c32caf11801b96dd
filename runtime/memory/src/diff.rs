//! The bytes of one block that a batch of tasks changed.
//!
//! The encoding is a sequence of runs of 64-byte lines: first line (u16), count (u16), then for each line a
//! mask of its changed bytes (u64) and its data. A line with few changes carries only those bytes; the
//! others carry all 64, because packing would cost more time than it saves.
//!
//! A worker compares each written block with its *twin*, the copy that it made before the first write. The host merges
//! the differences of all batches, so several workers can write different bytes of one block.
//!
//! **Invariant.** A mask has a bit set for exactly the bytes that differ from the twin, so applying only those bytes
//! never undoes another batch's write. A write of the value that was already there is not a change. [`decode`] rejects
//! lines that are out of order or outside the block.

use serde::{Deserialize, Serialize};

use crate::BLOCK_BYTES;
use crate::spillable::Kept;
use omr_support::Malformed;

pub const LINE_BYTES: usize = 64;
pub const LINES_PER_BLOCK: usize = BLOCK_BYTES / LINE_BYTES;
/// The size of the encoding when every byte of the block has changed.
pub const MOST_ENCODED_BYTES: usize = 4 + LINES_PER_BLOCK * (8 + LINE_BYTES);
/// A line with more changed bytes than this is sent whole.
const MOST_PACKED: u32 = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BlockChanges {
    pub block: u64,
    /// The fingerprint of the block as the worker holds it after the changes.
    pub fingerprint: u128,
    pub encoded: Kept,
}

/// A changed line. Only the bytes whose bits are set in `mask` are meaningful.
pub struct Line {
    pub index: usize,
    pub mask: u64,
    pub bytes: [u8; LINE_BYTES],
}

impl Line {
    /// Each little-endian word, with the mask of its changed bits.
    pub fn words(&self) -> impl Iterator<Item = (u64, u64)> {
        let masks = self.mask.to_le_bytes().map(|mask| BYTE_MASKS[usize::from(mask)]);
        self.bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).zip(masks)
    }

    /// The offsets within the line that changed.
    pub fn offsets(&self) -> impl Iterator<Item = usize> + use<> {
        set_bits(self.mask)
    }
}

fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(bit)
    })
}

/// Comparing the arrays would call `memcmp` for each line.
fn differ(old: &[u8; LINE_BYTES], new: &[u8; LINE_BYTES]) -> bool {
    let words = old.as_chunks::<8>().0.iter().zip(new.as_chunks::<8>().0);
    words.fold(0, |bits, (old, new)| bits | u64::from_ne_bytes(*old) ^ u64::from_ne_bytes(*new)) != 0
}

fn changed_bytes(old: &[u8; LINE_BYTES], new: &[u8; LINE_BYTES]) -> u64 {
    const LOW_SEVEN: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    // Multiplying by this moves bit 7 of each byte into the top byte.
    const GATHER: u64 = 0x0002_0408_1020_4081;
    let words = old.as_chunks::<8>().0.iter().zip(new.as_chunks::<8>().0);
    words.enumerate().fold(0, |mask, (index, (old, new))| {
        let difference = u64::from_le_bytes(*old) ^ u64::from_le_bytes(*new);
        let nonzero = (((difference & LOW_SEVEN) + LOW_SEVEN) | difference) & !LOW_SEVEN;
        mask | (nonzero.wrapping_mul(GATHER) >> 56) << (8 * index)
    })
}

/// Appends how `new` differs from `old`. Both are whole blocks.
pub fn encode(old: &[u8], new: &[u8], encoded: &mut Vec<u8>) {
    encode_lines(old, new, 0..LINES_PER_BLOCK, encoded);
}

/// As [`encode`], but only the first and the last line that differ.
pub fn encode_ends(old: &[u8], new: &[u8], encoded: &mut Vec<u8>) {
    let lines = old.as_chunks::<LINE_BYTES>().0.iter().zip(new.as_chunks::<LINE_BYTES>().0);
    let mut changed = lines.enumerate().filter(|(_, (old, new))| differ(old, new)).map(|(index, _)| index);
    for index in [changed.next(), changed.next_back()].into_iter().flatten() {
        encode_lines(old, new, index..index + 1, encoded);
    }
}

/// Writes the changed bytes into a whole block.
pub fn apply(encoded: &[u8], block: &mut [u8]) -> Result<(), Malformed> {
    decode(encoded, |line| {
        let words = block[line.index * LINE_BYTES..][..LINE_BYTES].as_chunks_mut::<8>().0;
        for (word, (new, changed)) in words.iter_mut().zip(line.words()) {
            *word = (u64::from_le_bytes(*word) & !changed | new & changed).to_le_bytes();
        }
    })
}

/// For each mask of eight bits, the word that has those bytes set.
static BYTE_MASKS: [u64; 256] = {
    let (mut masks, mut bits) = ([0; 256], 1usize);
    while bits < masks.len() {
        masks[bits] = masks[bits & (bits - 1)] | 0xff << (8 * bits.trailing_zeros());
        bits += 1;
    }
    masks
};

fn encode_lines(old: &[u8], new: &[u8], range: std::ops::Range<usize>, encoded: &mut Vec<u8>) {
    let [old, new] = [old, new].map(|block| &block.as_chunks::<LINE_BYTES>().0[range.clone()]);
    let (mut count_at, mut count) = (0, 0u16);
    for (index, (old, new)) in range.zip(old.iter().zip(new)) {
        if !differ(old, new) {
            count = 0;
            continue;
        }
        if count == 0 {
            encoded.extend_from_slice(&(index as u32).to_le_bytes());
            count_at = encoded.len() - 2;
        }
        count += 1;
        encoded[count_at..count_at + 2].copy_from_slice(&count.to_le_bytes());
        let mask = changed_bytes(old, new);
        encoded.extend_from_slice(&mask.to_le_bytes());
        if mask.count_ones() > MOST_PACKED {
            encoded.extend_from_slice(new);
        } else {
            encoded.extend(set_bits(mask).map(|offset| new[offset]));
        }
    }
}

/// Calls `visit` for each changed line, in ascending order.
pub fn decode(mut encoded: &[u8], mut visit: impl FnMut(&Line)) -> Result<(), Malformed> {
    let malformed = || Malformed("a block's changes are malformed".into());
    let mut lowest = 0;
    while !encoded.is_empty() {
        let (&[a, b, c, d], rest) = encoded.split_first_chunk().ok_or_else(malformed)?;
        encoded = rest;
        let first = usize::from(u16::from_le_bytes([a, b]));
        let end = first + usize::from(u16::from_le_bytes([c, d]));
        if first < lowest || end > LINES_PER_BLOCK {
            return Err(malformed());
        }
        lowest = end;
        for index in first..end {
            let (mask, rest) = encoded.split_first_chunk().ok_or_else(malformed)?;
            let mut line = Line { index, mask: u64::from_le_bytes(*mask), bytes: [0; LINE_BYTES] };
            let count = line.mask.count_ones();
            if count > MOST_PACKED {
                let (whole, rest) = rest.split_first_chunk().ok_or_else(malformed)?;
                (line.bytes, encoded) = (*whole, rest);
            } else {
                let (packed, rest) = rest.split_at_checked(count as usize).ok_or_else(malformed)?;
                line.offsets().zip(packed).for_each(|(offset, &byte)| line.bytes[offset] = byte);
                encoded = rest;
            }
            visit(&line);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn exactly_the_changed_bytes_come_back(
            writes in prop::collection::vec((0..BLOCK_BYTES, 1..200usize, any::<u8>()), 0..60),
        ) {
            let old: Vec<u8> = (0..BLOCK_BYTES).map(|at| (at % 5 * 64) as u8).collect();
            let mut new = old.clone();
            for (at, length, byte) in writes {
                new[at..BLOCK_BYTES.min(at + length)].fill(byte);
            }
            let (mut encoded, mut got) = (Vec::new(), Vec::new());
            encode(&old, &new, &mut encoded);
            decode(&encoded, |line| got.extend(line.offsets().map(|at| (line.index * 64 + at, line.bytes[at])))).unwrap();
            let wanted: Vec<_> = (0..BLOCK_BYTES).filter(|&at| old[at] != new[at]).map(|at| (at, new[at])).collect();
            let (mut ends, mut end_lines, mut patched) = (Vec::new(), Vec::new(), old.clone());
            encode_ends(&old, &new, &mut ends);
            decode(&ends, |line| end_lines.push(line.index)).unwrap();
            let line = |change: Option<&(usize, u8)>| change.map(|(at, _)| at / LINE_BYTES);
            prop_assert_eq!([end_lines.first().copied(), end_lines.last().copied()], [line(wanted.first()), line(wanted.last())]);
            prop_assert_eq!(got, wanted);
            apply(&encoded, &mut patched).unwrap();
            prop_assert!(patched == new);
        }

        #[test]
        fn noise_never_names_a_line_outside_the_block(noise in prop::collection::vec(0..6u8, 0..300)) {
            let _ = decode(&noise, |line| assert!(line.index < LINES_PER_BLOCK));
        }
    }
}
