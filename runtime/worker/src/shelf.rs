//! The blocks of the mirror as other workers and the host may ask for them.
//!
//! It has a lock of its own, since the mirror's is held while a block is awaited, and two workers may await each other's.
//!
//! **Invariant.** During a step, a block that stays on the nodes is served as one snapshot, and this worker's changes to it
//! are the bytes that differ from that snapshot. The snapshot is the block's twin. An owned block has none until it is first
//! asked for, which may be while tasks write it: to the asker, the writes so far have then happened before its own.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use omr_gpu::DeviceBlock;
use omr_memory::spillable::Kept;
use omr_memory::{BLOCK_BYTES, block_start, diff, is_zero};
use omr_protocol::commons::Place;
use omr_protocol::hub::WorkerId;
use omr_protocol::peers::{Diff, Wanted};
use omr_support::lock;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::channel;

/// Enough for the edges of a stencil. The first step twins everything, and that memory should go back.
const MOST_SPARE_TWINS: usize = 256;

#[derive(Default)]
pub struct Shelf {
    /// The mirror's memory file.
    pub file: Option<File>,
    /// The host's files, if this worker borrows from them.
    pub commons: Vec<File>,
    /// The plane of each block that lies there.
    pub borrowed: FxHashMap<u64, u8>,
    pub present: FxHashSet<u64>,
    pub owned: FxHashSet<u64>,
    /// The owned blocks whose bytes the memory file lacks.
    pub on_device: FxHashMap<u64, DeviceBlock>,
    /// The blocks that were owned until they were asked for, since the last settlement.
    pub lent: Vec<u64>,
    pub twins: FxHashMap<u64, Vec<u8>>,
    spare_twins: Vec<Vec<u8>>,
    /// The latest step that the mirror has been settled for.
    pub step: u64,
    /// Whether tasks of that step may still write.
    pub is_running: bool,
    /// The diffs that have arrived, by step, sender and block.
    pub pushed: FxHashMap<(u64, WorkerId, u64), Diff>,
}

static SHELF: LazyLock<Mutex<Shelf>> = LazyLock::new(Mutex::default);
static CHANGED: Condvar = Condvar::new();

pub fn shelf() -> MutexGuard<'static, Shelf> {
    lock(&SHELF)
}

/// Wakes those that wait for a block, a step or a push.
pub fn announce() {
    CHANGED.notify_all();
}

/// Returns `None` if the shelf is not ready after `patience`.
pub fn when(patience: Duration, is_ready: impl Fn(&Shelf) -> bool) -> Option<MutexGuard<'static, Shelf>> {
    let waited = CHANGED.wait_timeout_while(shelf(), patience, |shelf| !is_ready(shelf));
    Some(waited.unwrap_or_else(PoisonError::into_inner).0).filter(|shelf| is_ready(shelf))
}

impl Shelf {
    pub fn place_of(&self, block: u64) -> Option<Place> {
        self.borrowed.get(&block).map(|&plane| Place { plane, block })
    }

    pub fn places_of(&self, blocks: impl Iterator<Item = u64>) -> Vec<Place> {
        blocks.filter_map(|block| self.place_of(block)).collect()
    }

    fn read(&self, block: u64, bytes: &mut [u8]) -> io::Result<()> {
        match self.place_of(block) {
            Some(place) => self.commons[place.file()].read_exact_at(bytes, place.offset()),
            None => {
                self.file.as_ref().ok_or(io::ErrorKind::NotFound)?.read_exact_at(bytes, block_start(block))
            }
        }
    }

    /// Copies a block back from the GPU, if it is there.
    pub fn recall(&mut self, block: u64) {
        let Some(copy) = self.on_device.remove(&block) else { return };
        let mut bytes = Box::new([0; BLOCK_BYTES]);
        let recalled = copy.read(&mut bytes).is_ok()
            && self.file.as_ref().is_some_and(|file| file.write_all_at(&*bytes, block_start(block)).is_ok());
        if !recalled {
            // Its bytes are lost, which the host makes good as it does for a lost node.
            channel::exit();
        }
    }

    pub fn make_twin(&mut self, block: u64) -> io::Result<()> {
        let mut twin = self.spare_twins.pop().unwrap_or_else(|| vec![0; BLOCK_BYTES]);
        self.read(block, &mut twin)?;
        self.twins.insert(block, twin);
        Ok(())
    }

    /// Returns the blocks that had one.
    pub fn drop_twins(&mut self) -> Vec<u64> {
        let (blocks, twins): (_, Vec<_>) = std::mem::take(&mut self.twins).into_iter().unzip();
        self.spare_twins.extend(twins);
        self.spare_twins.truncate(MOST_SPARE_TWINS);
        blocks
    }

    /// The block's snapshot, which is empty if it is all zeros. It is then no longer owned.
    pub fn lend<'a>(&mut self, block: u64, bytes: &'a mut [u8; BLOCK_BYTES]) -> io::Result<&'a [u8]> {
        if !self.present.contains(&block) {
            return Err(io::ErrorKind::NotFound.into());
        }
        self.recall(block);
        if self.owned.remove(&block) {
            self.lent.push(block);
            if self.is_running {
                self.make_twin(block)?;
            }
        }
        match self.twins.get(&block) {
            Some(twin) => bytes.copy_from_slice(twin),
            None => self.read(block, bytes)?,
        }
        Ok(if is_zero(bytes) { &[] } else { bytes })
    }
}

/// Answers the host.
pub fn deliver(blocks: &[u64], wanted: Wanted) -> io::Result<Vec<Kept>> {
    let (mut bytes, mut encoded) = (Box::new([0; BLOCK_BYTES]), Vec::new());
    let deliver = |&block: &u64| match wanted {
        Wanted::Contents => shelf().lend(block, &mut bytes).map(Kept::from),
        Wanted::Diffs => {
            let shelf = shelf();
            shelf.read(block, &mut *bytes)?;
            encoded.clear();
            diff::encode(shelf.twins.get(&block).ok_or(io::ErrorKind::NotFound)?, &*bytes, &mut encoded);
            Ok(encoded.as_slice().into())
        }
    };
    blocks.iter().map(deliver).collect()
}
