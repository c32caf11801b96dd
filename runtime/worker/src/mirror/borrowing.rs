//! Shows blocks from the host's [commons](omr_protocol::commons) in place of copies of them.
//!
//! **Invariant.** A borrowed block is never writable, and this worker's own memory file lacks it. Whatever is about to change a block
//! [makes it private](Mirror::make_private) first. A loan is released only once neither a mapping nor the shelf leads to it.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

use omr_memory::{BLOCK_BYTES, block_start};
use omr_paging::Access;
use omr_protocol::commons::{CommonFile, Place};

use super::Mirror;
use crate::channel::or_exit;
use crate::shelf::{Shelf, shelf};

/// Each run of borrowed blocks costs up to two mappings. Once a worker has had so many, it asks for copies.
const MOST_RUNS: usize = 8_000;

fn addresses(run: &[Place]) -> std::ops::Range<u64> {
    block_start(run[0].block)..block_start(run[run.len() - 1].block + 1)
}

/// How many borrowed blocks a run adjoins, at its two ends.
fn joints(shelf: &Shelf, run: &[Place]) -> usize {
    let (first, last) = (run[0], run[run.len() - 1]);
    usize::from(shelf.place_of(first.block.wrapping_sub(1)).is_some_and(|before| before.adjoins(first)))
        + usize::from(shelf.place_of(last.block + 1).is_some_and(|after| last.adjoins(after)))
}

impl Mirror {
    /// If the files cannot be opened, this worker goes on asking for copies.
    pub fn open_commons(&mut self, files: &[CommonFile]) {
        let open = |CommonFile { path, identity }: &CommonFile| {
            let is_meant =
                |file: &File| file.metadata().is_ok_and(|found| (found.dev(), found.ino()) == *identity);
            File::open(path).ok().filter(is_meant)
        };
        if let Some(files) = files.iter().map(open).collect() {
            (shelf().commons, self.source.borrows) = (files, true);
        }
    }

    /// The blocks must ascend, and be absent. They stay closed.
    pub(super) fn borrow(&mut self, places: &[Place]) -> io::Result<()> {
        for run in places.chunk_by(|a, b| a.adjoins(*b)) {
            if run.iter().any(|place| self.map.pages(place.block).readable != u16::MAX) {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let mut shelf = shelf();
            // SAFETY: the blocks are reserved, and no task can read them yet.
            unsafe { self.window.show(addresses(run), &shelf.commons[run[0].file()], run[0].offset())? };
            shelf.borrowed.extend(run.iter().map(|place| (place.block, place.plane)));
            self.borrowed_runs = self.borrowed_runs + 1 - joints(&shelf, run);
            self.source.borrows &= self.borrowed_runs < MOST_RUNS;
            // An older copy may still take memory.
            self.window.zero(addresses(run))?;
        }
        Ok(())
    }

    /// Copies those of the blocks that are borrowed. Tasks may go on reading them meanwhile.
    pub(super) fn make_private(&mut self, blocks: impl Iterator<Item = u64> + Clone) -> io::Result<()> {
        if shelf().places_of(blocks.clone()).is_empty() {
            return Ok(());
        }
        // Those on their way would otherwise arrive, borrowed, as the loans are released.
        self.receive(None)?;
        let places = shelf().places_of(blocks);
        for place in &places {
            let start = block_start(place.block);
            // SAFETY: a borrowed block is whole, readable, and never changes.
            let bytes = unsafe { std::slice::from_raw_parts(start as *const u8, BLOCK_BYTES) };
            self.window.fill(start, bytes)?;
        }
        self.give_back(places, Access::Read)
    }

    /// Shows the worker's own memory file there again.
    pub(super) fn give_back(&mut self, mut places: Vec<Place>, access: Access) -> io::Result<()> {
        places.sort_unstable();
        for run in places.chunk_by(|a, b| a.adjoins(*b)) {
            // SAFETY: the range is reserved.
            unsafe { self.window.show_own(addresses(run), access)? };
            let mut shelf = shelf();
            run.iter().for_each(|place| _ = shelf.borrowed.remove(&place.block));
            self.borrowed_runs = self.borrowed_runs + joints(&shelf, run) - 1;
            drop(shelf);
            // The host reads no request while it waits for this worker to take its answers.
            or_exit(self.source()?.release(run[0], run.len() as u32));
        }
        Ok(())
    }

    /// For when borrowed blocks take too many mappings. Returns false if there are none.
    pub(super) fn stop_borrowing(&mut self) -> io::Result<bool> {
        self.source.borrows = false;
        self.receive(None)?;
        let blocks = Vec::from_iter(shelf().borrowed.keys().copied());
        self.make_private(blocks.iter().copied()).map(|()| !blocks.is_empty())
    }
}
