//! The host's address space, as workers are told of it.

pub mod diff;
pub mod spillable;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use twox_hash::{XxHash3_64, XxHash3_128};

pub const PAGE_BYTES: usize = 4096;
/// Memory travels and is cached in blocks. Block `n` starts at address `n * BLOCK_BYTES`.
pub const BLOCK_BYTES: usize = 64 * 1024;
pub const PAGES_PER_BLOCK: usize = BLOCK_BYTES / PAGE_BYTES;

pub fn block_of(address: u64) -> u64 {
    address / BLOCK_BYTES as u64
}

pub fn block_start(block: u64) -> u64 {
    block * BLOCK_BYTES as u64
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub writable: bool,
}

/// The readable mappings, in ascending order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MemoryMap(pub Vec<Mapping>);

impl MemoryMap {
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let after = self.0.partition_point(|mapping| mapping.end <= address);
        self.0.get(after).filter(|mapping| mapping.start <= address)
    }

    pub fn pages(&self, block: u64) -> Pages {
        let mut pages = Pages::default();
        let start = block_start(block);
        let first = self.0.partition_point(|mapping| mapping.end <= start);
        for mapping in self.0[first..].iter().take_while(|mapping| mapping.start < start + BLOCK_BYTES as u64)
        {
            let page = |address: u64| {
                (address.saturating_sub(start) / PAGE_BYTES as u64).min(PAGES_PER_BLOCK as u64)
            };
            let mask = ((1u32 << page(mapping.end)) - (1u32 << page(mapping.start))) as u16;
            pages.readable |= mask;
            pages.writable |= if mapping.writable { mask } else { 0 };
        }
        pages
    }
}

/// One bit for each page of a block.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pages {
    pub readable: u16,
    pub writable: u16,
}

impl Pages {
    pub const ALL: Self = Self { readable: u16::MAX, writable: u16::MAX };
}

/// Joins ascending blocks into ranges.
pub fn block_runs(blocks: &[u64]) -> impl Iterator<Item = Range<u64>> {
    blocks.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len() as u64)
}

/// The byte ranges of a block that runs of set bits in a page mask stand for.
pub fn page_runs(mask: u16) -> impl Iterator<Item = Range<usize>> {
    let mut left = u32::from(mask);
    std::iter::from_fn(move || {
        (left != 0).then(|| {
            let first = left.trailing_zeros();
            let end = first + (left >> first).trailing_ones();
            left &= !((1 << end) - 1);
            first as usize * PAGE_BYTES..end as usize * PAGE_BYTES
        })
    })
}

pub fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(256).all(|part| part.iter().fold(0, |bits, byte| bits | byte) == 0)
}

/// The size of a block's *head*. The top 16 bits of a fingerprint depend on these first bytes alone.
pub const HEAD_BYTES: usize = 256;
const HEAD_SHIFT: u32 = 112;

fn head_bits(bytes: &[u8]) -> u128 {
    u128::from(XxHash3_64::oneshot(&bytes[..HEAD_BYTES])) << HEAD_SHIFT
}

/// Identifies a block's content and permissions. `bytes` holds zeros for unreadable pages.
pub fn fingerprint(pages: Pages, bytes: &[u8]) -> u128 {
    let content = if is_zero(bytes) { 0 } else { XxHash3_128::oneshot(bytes) >> (u128::BITS - HEAD_SHIFT) };
    head_bits(bytes) | content ^ (u128::from(pages.readable) << 16 | u128::from(pages.writable))
}

/// Whether `head` fits the fingerprint. False proves that the block has changed; true proves nothing.
pub fn has_head(fingerprint: u128, head: &[u8; HEAD_BYTES]) -> bool {
    fingerprint >> HEAD_SHIFT == head_bits(head) >> HEAD_SHIFT
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_takes_its_pages_from_every_mapping_in_it() {
        let map = MemoryMap(vec![
            Mapping { start: 0x8000, end: 0x12000, writable: false },
            Mapping { start: 0x1e000, end: 0x40000, writable: true },
        ]);
        assert_eq!(map.pages(1), Pages { readable: 0xc003, writable: 0xc000 });
        assert_eq!(map.pages(2), Pages { readable: 0xffff, writable: 0xffff });
        assert_eq!(map.pages(4), Pages::default());
        assert_eq!(page_runs(0xc003).collect::<Vec<_>>(), [0..0x2000, 0xe000..0x10000]);
        assert!(map.find(0x12000).is_none() && map.find(0x11fff).is_some());
    }
}
