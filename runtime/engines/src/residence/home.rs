//! The memory that a residence keeps on the nodes: the program's own, or its image during a replay.

use std::ops::Range;

use omr_memory::{BLOCK_BYTES, Pages};

/// What the program may do with a block without a fault.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Guard {
    Open,
    ReadOnly,
    Closed,
}

pub trait Home: Send + Sync {
    /// Whether the block may be guarded. One that is only read ahead must be part of the same object as `needed` may be.
    fn may_guard(&self, block: u64, needed: u64) -> bool;

    /// Returns false if the kernel refuses. Any of the blocks may have changed then.
    fn guard(&self, blocks: Range<u64>, guard: Guard) -> bool;

    /// Reads a block that is not guarded, with zeros for the pages that cannot be read. `None` if nothing is known of it.
    fn read_open(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]) -> Option<Pages>;

    /// Reads a guarded block, whatever its guard.
    fn read_guarded(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]);

    /// Writes a guarded block, whatever its guard.
    fn write_guarded(&self, block: u64, bytes: &[u8; BLOCK_BYTES]);
}
