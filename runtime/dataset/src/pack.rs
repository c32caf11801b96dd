//! A pack's name and layout: its blocks, then a checksum for each that also covers the block's place.
//!
//! Blocks lie at multiples of their size, so that a file of them can be mapped.

use std::ops::Range;

use twox_hash::XxHash3_128;

use crate::{Pack, Run};
use omr_memory::BLOCK_BYTES;

pub const CHECKSUM_BYTES: usize = size_of::<u128>();

/// The folder of a dataset's packs, relative to the store.
pub fn folder(dataset: &str) -> String {
    format!("datasets/{dataset}/packs")
}

impl Pack {
    pub fn name(self) -> String {
        format!("{}-{:016x}", self.version, self.random)
    }

    pub fn object(self, dataset: &str) -> String {
        format!("{}/{}", folder(dataset), self.name())
    }

    pub fn checksum(self, index: u32, block: &[u8]) -> [u8; CHECKSUM_BYTES] {
        XxHash3_128::oneshot_with_seed(self.random.wrapping_add(index.into()), block).to_le_bytes()
    }
}

impl Run {
    /// Where its blocks are in the pack.
    pub fn block_bytes(self) -> Range<u64> {
        self.bytes_from(0, BLOCK_BYTES)
    }

    pub fn checksum_bytes(self) -> Range<u64> {
        self.bytes_from(u64::from(self.pack.blocks) * BLOCK_BYTES as u64, CHECKSUM_BYTES)
    }

    fn bytes_from(self, start: u64, each: usize) -> Range<u64> {
        let offset = |index: u32| start + u64::from(index) * each as u64;
        offset(self.first)..offset(self.first + self.count)
    }

    pub fn is_whole(self, blocks: &[u8], checksums: &[u8]) -> bool {
        let mut pairs = (self.first..).zip(blocks.chunks(BLOCK_BYTES).zip(checksums.chunks(CHECKSUM_BYTES)));
        blocks.len() == self.count as usize * BLOCK_BYTES
            && checksums.len() == self.count as usize * CHECKSUM_BYTES
            && pairs.all(|(index, (block, checksum))| self.pack.checksum(index, block) == checksum)
    }
}
