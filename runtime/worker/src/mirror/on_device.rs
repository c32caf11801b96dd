//! Owned blocks that a kernel has left on the GPU.
//!
//! **Invariant.** Such a block is closed, and stays closed until the [shelf](crate::shelf::Shelf::recall) has copied it back. The
//! shelf may do that on any thread, so a block can be closed although it is back.

use std::io;

use omr_gpu::DeviceBlock;
use omr_paging::Access;

use super::{Mirror, ranges};
use crate::shelf::shelf;

impl Mirror {
    /// No task may run on the CPU.
    pub fn leave_on_device(&mut self, block: u64, copy: DeviceBlock) -> io::Result<bool> {
        let mut shelf = shelf();
        if !shelf.owned.contains(&block) || shelf.twins.contains_key(&block) {
            return Ok(false);
        }
        shelf.on_device.insert(block, copy);
        self.closed_for_device.insert(block);
        self.window.allow(ranges(block, u16::MAX), Access::None, false).map(|()| true)
    }

    /// Does nothing unless the block was left on the GPU.
    pub(super) fn reopen(&mut self, block: u64) -> io::Result<()> {
        if !self.closed_for_device.remove(&block) {
            return Ok(());
        }
        let mut shelf = shelf();
        shelf.recall(block);
        let access = if shelf.owned.contains(&block) { Access::Write } else { Access::Read };
        self.window.allow(ranges(block, u16::MAX), access, true)
    }
}
