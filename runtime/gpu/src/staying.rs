//! In a time loop's steps, kernels write their arrays in place, and the results stay on the device.
//!
//! An *array* here is a range of whole blocks with room on the device. No two overlap, so kernels that reach the same bytes by different
//! names use the same copy. After a kernel, each block that no other node holds is [left](Keeper::leave) on the device. Only the others,
//! such as a stencil's edges, are copied back.
//!
//! **Invariant.** When a kernel starts, the device has the current bytes of all its windows. When [`Arrays::finish`] returns, each byte that
//! it wrote is either in a block that was left on the device, or in the worker's memory.

use std::ops::Range;
use std::sync::Arc;

use omr_memory::{BLOCK_BYTES, block_of, block_start};

use crate::driver::{Buffer, Context, Stream};
use crate::windows::{join, size};
use crate::{Trouble, Work, memory};

/// The most that is copied at once.
const COPY_BLOCKS: u64 = 64;

/// It outlasts its array for as long as a block is left in it.
struct Room {
    buffer: Buffer,
    context: Context,
}

impl Drop for Room {
    fn drop(&mut self) {
        // Any thread may be the last to hold it.
        let _ = self.context.enter();
    }
}

/// A block whose only current copy is on a GPU.
pub struct DeviceBlock {
    room: Arc<Room>,
    pub address: u64,
}

impl DeviceBlock {
    /// Any thread may call this, also while a kernel writes the block.
    pub fn read(&self, bytes: &mut [u8; BLOCK_BYTES]) -> Result<(), Trouble> {
        self.room.context.read(self.address, bytes)
    }
}

/// The worker's memory. Whatever touches a block that was left on a device gets it back first.
pub trait Keeper {
    /// The device's address of a block that was left there.
    fn left_at(&self, block: u64) -> Option<u64>;

    fn owns(&self, block: u64) -> bool;

    /// Returns false, and does nothing, unless this worker owns the block.
    fn leave(&self, block: u64, copy: DeviceBlock) -> bool;
}

struct Array {
    blocks: Range<u64>,
    room: Arc<Room>,
    /// For each block that was copied whole, the version that it had.
    versions: Vec<Option<u64>>,
}

#[derive(Default)]
pub struct Arrays(Vec<Array>);

fn blocks_of(window: &Range<u64>) -> Range<u64> {
    block_of(window.start)..block_of(window.end - 1) + 1
}

fn part_of(window: &Range<u64>, blocks: Range<u64>) -> Range<u64> {
    block_start(blocks.start).max(window.start)..block_start(blocks.end).min(window.end)
}

fn is_whole(window: &Range<u64>, block: u64) -> bool {
    size(&part_of(window, block..block + 1)) == BLOCK_BYTES as u64
}

/// Extends a window over the owned blocks that it ends in, so that those can be left too.
pub fn widen(window: &Range<u64>, keeper: &dyn Keeper) -> Range<u64> {
    if window.is_empty() {
        return window.clone();
    }
    let blocks = blocks_of(window);
    let start = if keeper.owns(blocks.start) { block_start(blocks.start) } else { window.start };
    start..if keeper.owns(blocks.end - 1) { block_start(blocks.end) } else { window.end }
}

/// The parts of a window that lie in these ascending blocks, each short enough for one copy.
fn copies(window: &Range<u64>, blocks: &[u64]) -> Vec<Range<u64>> {
    let runs = blocks.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(COPY_BLOCKS as usize));
    runs.map(|run| part_of(window, run[0]..run[run.len() - 1] + 1)).collect()
}

impl Array {
    fn on_device(&self, address: u64) -> u64 {
        self.room.buffer.start + (address - block_start(self.blocks.start))
    }

    fn is_left(&self, block: u64, keeper: &dyn Keeper) -> bool {
        keeper.left_at(block) == Some(self.on_device(block_start(block)))
    }

    fn version(&mut self, block: u64) -> &mut Option<u64> {
        &mut self.versions[(block - self.blocks.start) as usize]
    }

    fn fill(
        &mut self,
        window: &Range<u64>,
        work: &Work<'_>,
        keeper: &dyn Keeper,
        stream: &mut Stream,
    ) -> Result<(), Trouble> {
        let is_stale = |&block: &u64| {
            !self.is_left(block, keeper)
                && self.version(block).is_none_or(|had| (work.version)(block) != Some(had))
        };
        for part in copies(window, &Vec::from_iter(blocks_of(window).filter(is_stale))) {
            let [sent, _] = stream.staging(size(&part) as usize, 0)?;
            let is_mapped = memory::read(work.map, part.start, sent);
            debug_assert!(is_mapped, "a window reaches beyond the program's memory");
            stream.send(0..size(&part) as usize, self.on_device(part.start))?;
            for block in blocks_of(&part) {
                *self.version(block) = (work.version)(block).filter(|_| is_whole(window, block));
            }
        }
        Ok(())
    }

    /// Returns the blocks that could not be left.
    fn leave(&self, window: &Range<u64>, keeper: &dyn Keeper) -> Vec<u64> {
        let copy =
            |block| DeviceBlock { room: Arc::clone(&self.room), address: self.on_device(block_start(block)) };
        let stays = |block| {
            self.is_left(block, keeper) || is_whole(window, block) && keeper.leave(block, copy(block))
        };
        blocks_of(window).filter(|&block| !stays(block)).collect()
    }

    fn copy_back(&self, part: Range<u64>, work: &Work<'_>, stream: &mut Stream) -> Result<(), Trouble> {
        let bytes = size(&part) as usize;
        stream.staging(bytes, bytes)?;
        stream.receive(self.on_device(part.start), 0..bytes)?;
        let [before, after] = stream.staging(bytes, bytes)?;
        memory::read(work.map, part.start, before);
        // SAFETY: just read, and `Work` promises that no task runs.
        unsafe { memory::apply(part.start, before, after) };
        Ok(())
    }
}

impl Arrays {
    fn holder(&mut self, window: &Range<u64>) -> Option<&mut Array> {
        let blocks = blocks_of(window);
        self.0.iter_mut().find(|array| array.blocks.start <= blocks.start && blocks.end <= array.blocks.end)
    }

    /// Finds room for the windows. An array that is too short gives way to a longer one, into which its blocks move through the worker's memory.
    pub fn admit(&mut self, windows: &[Range<u64>], context: &Context) -> Result<(), Trouble> {
        for window in windows.iter().filter(|window| !window.is_empty()) {
            if self.holder(window).is_none() {
                let mut blocks = blocks_of(window);
                let touched = Vec::from_iter(
                    self.0
                        .extract_if(.., |array| {
                            array.blocks.start < blocks.end && blocks.start < array.blocks.end
                        })
                        .map(|array| array.blocks),
                );
                blocks = touched.into_iter().fold(blocks, |a, b| a.start.min(b.start)..a.end.max(b.end));
                let room =
                    Room { buffer: Buffer::new(block_start(size(&blocks)))?, context: context.clone() };
                self.0.push(Array {
                    versions: vec![None; size(&blocks) as usize],
                    blocks,
                    room: Arc::new(room),
                });
            }
        }
        Ok(())
    }

    /// The device's address of an admitted window.
    pub fn address_of(&mut self, window: &Range<u64>) -> Option<u64> {
        Some(self.holder(Some(window).filter(|window| !window.is_empty())?)?.on_device(window.start))
    }

    /// Brings admitted windows up to date.
    pub fn fill(
        &mut self,
        windows: &[Range<u64>],
        work: &Work<'_>,
        keeper: &dyn Keeper,
        stream: &mut Stream,
    ) -> Result<(), Trouble> {
        join(windows.iter().map(|window| (window.clone(), false))).into_iter().try_for_each(|(window, _)| {
            self.holder(&window).expect("a window has no room").fill(&window, work, keeper, stream)
        })
    }

    /// Call once the kernel has run.
    pub fn finish(
        &mut self,
        windows: &[Range<u64>],
        work: &Work<'_>,
        keeper: &dyn Keeper,
        stream: &mut Stream,
    ) -> Result<(), Trouble> {
        for (window, writes) in
            join(windows.iter().cloned().zip(work.kernel.arrays.iter().map(|array| array.writes)))
        {
            let array = self.holder(&window).expect("a window has no room");
            // An owned block that is only read is left too: nothing else would show that tasks have not changed it by the next step.
            let shared = array.leave(&window, keeper);
            if writes {
                blocks_of(&window).for_each(|block| *array.version(block) = None);
                copies(&window, &shared)
                    .into_iter()
                    .try_for_each(|part| array.copy_back(part, work, stream))?;
            }
        }
        Ok(())
    }
}
