//! Finds which of the blocks that workers hold have changed on the host.

use omr_format::memory::{BLOCK_BYTES, HEAD_BYTES, fingerprint, has_head};
use rustc_hash::FxHashMap;

use crate::BlockSource;

/// The host's blocks during one entry. Each is hashed at most once, however many workers hold it.
pub struct Current<'a> {
    source: &'a dyn BlockSource,
    fingerprints: FxHashMap<u64, u128>,
    buffer: Option<Box<[u8; BLOCK_BYTES]>>,
}

impl<'a> Current<'a> {
    pub fn new(source: &'a dyn BlockSource) -> Self {
        Self { source, fingerprints: FxHashMap::default(), buffer: None }
    }

    /// Removes them from `held`, which has the fingerprints of one worker's blocks.
    pub fn take_stale(&mut self, held: &mut FxHashMap<u64, u128>) -> Vec<u64> {
        let mut blocks: Vec<(u64, u128)> =
            held.iter().map(|(&block, &fingerprint)| (block, fingerprint)).collect();
        blocks.sort_unstable();
        let mut stale: Vec<u64> = Vec::new();
        for (block, held_fingerprint) in blocks {
            // Where a whole array has changed, each block's first bytes are enough to tell.
            let follows_stale = stale.last() == Some(&block.wrapping_sub(1));
            if (follows_stale && self.has_other_head(block, held_fingerprint))
                || self.fingerprint(block) != held_fingerprint
            {
                held.remove(&block);
                stale.push(block);
            }
        }
        stale
    }

    fn has_other_head(&self, block: u64, fingerprint: u128) -> bool {
        let mut head = [0; HEAD_BYTES];
        self.source.read_head(block, &mut head) && !has_head(fingerprint, &head)
    }

    fn fingerprint(&mut self, block: u64) -> u128 {
        *self.fingerprints.entry(block).or_insert_with(|| {
            let bytes = self.buffer.get_or_insert_with(|| Box::new([0; _]));
            fingerprint(self.source.read(block, bytes), &**bytes)
        })
    }
}
