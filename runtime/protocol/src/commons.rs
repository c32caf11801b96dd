//! The *commons*: memory files of the host's, from which the workers on its machine map the blocks that they only read.
//!
//! `runtime/memory/README.md` has the model.

use omr_memory::block_start;
use serde::{Deserialize, Serialize};

/// The kernel lets only one thread write to a file at a time, so there are several.
pub const FILES: usize = 4;
/// So many neighbouring blocks lie in one file, and can be one mapping.
pub const STRIPE_BLOCKS: u64 = 256;
const ADDRESS_BITS: u32 = 47;

/// How a worker opens one of the files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommonFile {
    pub path: String,
    /// Its device and inode, since the program may have closed the descriptor that the path names.
    pub identity: (u64, u64),
}

/// The place of one content of a block. Each *plane* has room for the whole address space.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub plane: u8,
    pub block: u64,
}

impl Place {
    pub fn file(self) -> usize {
        (self.block / STRIPE_BLOCKS) as usize % FILES
    }

    pub fn offset(self) -> u64 {
        u64::from(self.plane) << ADDRESS_BITS | block_start(self.block)
    }

    /// Whether one mapping can show this place and the next.
    pub fn adjoins(self, next: Self) -> bool {
        (self.plane, self.block + 1, self.file()) == (next.plane, next.block, next.file())
    }
}
