//! The blocks whose changes stay on the nodes. `runtime/engines/src/residence/README.md` has their states.
//!
//! **Invariant.** Such a block is writable only while it is owned or has a twin on the shelf, or else was lent after this
//! worker's last seal, in which case the next settlement closes it before any task runs.

use std::io;

use omr_memory::{BLOCK_BYTES, block_start, diff};
use omr_paging::Access;
use omr_protocol::peers::{Diff, Next, Outline, Settlement};
use rustc_hash::FxHashSet;

use super::{Mirror, ranges};
use crate::peers;
use crate::shelf::{self, shelf};

/// # Safety
/// The block must be present with all its pages, and no task may run.
unsafe fn content<'a>(block: u64) -> &'a [u8] {
    // SAFETY: by the contract above.
    unsafe { std::slice::from_raw_parts(block_start(block) as *const u8, BLOCK_BYTES) }
}

impl Mirror {
    pub(super) fn stays(&self, block: u64) -> bool {
        self.step > 0 && !self.blocks[&block].comes_home
    }

    pub(super) fn open_staying(&mut self, block: u64) -> io::Result<()> {
        self.note_change(block)?;
        let mut shelf = shelf();
        // Another thread may have faulted on it first, or it is back from the GPU.
        if !shelf.twins.contains_key(&block) && !shelf.owned.contains(&block) {
            shelf.make_twin(block)?;
        }
        self.window.allow(ranges(block, u16::MAX), Access::Write, true)
    }

    /// Ends a step, while no task runs. Pushes changes to the blocks' readers, and returns what the host must know.
    pub fn seal_staying(&mut self, inspect: Option<impl Fn(&[u8], &[u8])>) -> io::Result<Vec<Outline>> {
        let (mut written, lent) = {
            let mut shelf = shelf();
            shelf.is_running = false;
            (Vec::from_iter(shelf.twins.keys().copied()), FxHashSet::from_iter(shelf.lent.iter().copied()))
        };
        written.iter().try_for_each(|&block| self.reopen(block))?;
        if let Some(inspect) = inspect {
            let mut writable = {
                let shelf = shelf();
                Vec::from_iter(shelf.owned.iter().chain(&shelf.lent).chain(&written).copied())
            };
            // A kernel has no pointers to store.
            writable.retain(|block| !self.closed_for_device.contains(block));
            for block in writable {
                // SAFETY: only whole blocks stay.
                let (now, shelf) = (unsafe { content(block) }, shelf());
                self.inspect_block(block, now, shelf.twins.get(&block).map_or(&[], Vec::as_slice), &inspect)?;
            }
        }
        written.sort_unstable();
        let (mut outlines, mut ends, mut whole) = (Vec::new(), Vec::new(), Vec::new());
        for block in written {
            let readers = self.readers.get(&block).map_or(&[][..], Vec::as_slice);
            ends.clear();
            whole.clear();
            {
                // SAFETY: as above.
                let (shelf, now) = (shelf(), unsafe { content(block) });
                diff::encode_ends(&shelf.twins[&block], now, &mut ends);
                if !ends.is_empty() && !readers.is_empty() {
                    diff::encode(&shelf.twins[&block], now, &mut whole);
                }
            }
            // Nothing shows that a task has written such a block at all.
            if ends.is_empty() && lent.contains(&block) {
                continue;
            }
            let readers = if ends.is_empty() { &[] } else { readers };
            let mut pushed_to = readers.to_vec();
            pushed_to.retain(|&reader| self.peers.push(reader, self.step, block, whole.as_slice().into()));
            let whole = (pushed_to.len() < readers.len()).then(|| whole.as_slice().into());
            outlines.push(Outline { block, ends: ends.as_slice().into(), pushed_to, whole });
        }
        Ok(outlines)
    }

    /// Fails with `TimedOut` if a push does not arrive.
    pub fn settle(&mut self, settlement: Settlement) -> io::Result<()> {
        let Settlement { next, pushes, updates, owned, readers, dropped } = settlement;
        let mut bytes = Vec::new();
        for (from, block) in pushes {
            let key = (self.step, from, block);
            let arrived = shelf::when(peers::patience(), |shelf| shelf.pushed.contains_key(&key));
            let diff =
                arrived.and_then(|mut shelf| shelf.pushed.remove(&key)).ok_or(io::ErrorKind::TimedOut)?;
            self.patch(block, &diff, &mut bytes)?;
        }
        updates.iter().try_for_each(|(block, diff)| self.patch(*block, diff, &mut bytes))?;

        let mut closed = {
            let mut shelf = shelf();
            let mut closed = [shelf.drop_twins(), std::mem::take(&mut shelf.lent)].concat();
            shelf.owned.extend(owned);
            closed.retain(|block| !shelf.owned.contains(block));
            shelf.pushed.retain(|&(step, ..), _| step > self.step);
            dropped.iter().for_each(|block| _ = shelf.owned.remove(block));
            closed
        };
        closed.sort_unstable();
        closed.dedup();
        // They are back from the GPU, and are opened here.
        closed.iter().for_each(|block| _ = self.closed_for_device.remove(block));
        self.window.allow(
            closed.into_iter().flat_map(|block| ranges(block, u16::MAX)),
            Access::Read,
            false,
        )?;
        self.readers.extend(readers);
        dropped.iter().for_each(|block| _ = self.readers.remove(block));
        self.tainted.clear();
        self.forget(dropped)?;

        match next {
            Next::Fetch => return Ok(()),
            Next::Step(step) => self.step = step,
            Next::End => {
                debug_assert!(shelf().owned.is_empty(), "the host lacks a block that this worker owns");
                debug_assert!(self.closed_for_device.is_empty(), "a block is still closed for the GPU");
                self.step = 0;
                self.readers.clear();
            }
        }
        let mut shelf = shelf();
        (shelf.step, shelf.is_running) = (self.step, self.step > 0);
        shelf::announce();
        Ok(())
    }

    fn patch(&mut self, block: u64, diff: &Diff, bytes: &mut Vec<u8>) -> io::Result<()> {
        self.note_change(block)?;
        bytes.resize(BLOCK_BYTES, 0);
        self.window.read(block_start(block), bytes)?;
        diff::apply(&diff.bytes(), bytes).map_err(|_| io::ErrorKind::InvalidData)?;
        self.window.fill(block_start(block), bytes)
    }
}
