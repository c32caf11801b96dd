//! Finds which of the blocks that workers hold have changed on the host.

use std::cell::RefCell;

use omr_memory::{BLOCK_BYTES, HEAD_BYTES, fingerprint, has_head};
use rustc_hash::FxHashMap;

use crate::{BlockSource, in_parallel};

/// Hashing fewer blocks than this is not worth starting a thread.
const BLOCKS_PER_THREAD: usize = 64;

/// The fingerprints of the host's blocks during one entry. Each block is hashed at most once, however many workers hold
/// it.
pub struct HostFingerprints<'a> {
    source: &'a dyn BlockSource,
    cores: usize,
    fingerprints: FxHashMap<u64, u128>,
}

thread_local! {
    static BUFFER: RefCell<Box<[u8; BLOCK_BYTES]>> = RefCell::new(Box::new([0; _]));
}

impl<'a> HostFingerprints<'a> {
    pub fn new(source: &'a dyn BlockSource, cores: usize) -> Self {
        Self { source, cores, fingerprints: FxHashMap::default() }
    }

    /// Returns the blocks of one worker that differ from the host's, and removes their fingerprints from `held`.
    pub fn take_stale(&mut self, held: &mut FxHashMap<u64, u128>) -> Vec<u64> {
        let mut blocks: Vec<(u64, u128)> =
            held.iter().map(|(&block, &fingerprint)| (block, fingerprint)).collect();
        blocks.sort_unstable();
        let shares: Vec<_> =
            blocks.chunks(blocks.len().div_ceil(self.cores).max(BLOCKS_PER_THREAD)).collect();
        let found: Vec<Option<u128>> = in_parallel(&shares, |share| self.look_at(share)).concat();
        self.fingerprints
            .extend(blocks.iter().zip(&found).filter_map(|(&(block, _), now)| Some((block, (*now)?))));
        let stale = blocks.iter().zip(found).filter(|&(&(_, then), now)| now != Some(then));
        stale.map(|(&(block, _), _)| block).inspect(|block| _ = held.remove(block)).collect()
    }

    /// Each block's fingerprint, or `None` where its first bytes show that it has changed.
    fn look_at(&self, blocks: &[(u64, u128)]) -> Vec<Option<u128>> {
        let mut last_stale = None;
        let look = |&(block, then): &(u64, u128)| {
            // After a stale block the next is probably stale too, which its first bytes can show without hashing it
            // all.
            let follows_stale = last_stale == Some(block.wrapping_sub(1));
            let known = self.fingerprints.get(&block).copied();
            let now = known.or_else(|| {
                (!follows_stale || !self.has_other_head(block, then)).then(|| self.fingerprint(block))
            });
            last_stale = if now == Some(then) { last_stale } else { Some(block) };
            now
        };
        blocks.iter().map(look).collect()
    }

    fn has_other_head(&self, block: u64, fingerprint: u128) -> bool {
        let mut head = [0; HEAD_BYTES];
        self.source.read_head(block, &mut head) && !has_head(fingerprint, &head)
    }

    fn fingerprint(&self, block: u64) -> u128 {
        BUFFER.with_borrow_mut(|bytes| fingerprint(self.source.read(block, bytes), &**bytes))
    }
}
