//! Asks for blocks ahead of need, and takes them in.

use std::io;
use std::ops::Range;

use omr_memory::{BLOCK_BYTES, Pages, block_start};
use omr_paging::Access;
use omr_protocol::memory_client::runs;
use omr_protocol::worker::MOST_BLOCKS_PER_REQUEST;

use super::{Cached, Mirror, ZEROS, ranges};
use crate::channel::or_exit;

impl Mirror {
    /// The range to fetch, or open for writing, together with `block`. A run of prepared blocks on one side suggests a
    /// sequential sweep, so the longer it is, the further the range reaches on the other side.
    pub(super) fn ahead(&self, block: u64, least: u64, is_prepared: impl Fn(&Cached) -> bool) -> Range<u64> {
        let most = u64::from(MOST_BLOCKS_PER_REQUEST);
        let run = |direction: i64| {
            let neighbour =
                |distance: u64| self.blocks.get(&block.wrapping_add_signed(direction * distance as i64));
            (1..=2 * most).take_while(|&distance| neighbour(distance).is_some_and(&is_prepared)).count()
                as u64
                / 2
        };
        match (run(-1), run(1)) {
            (below, above) if above > below => (block + 1).saturating_sub(above)..block + 1,
            (below, _) => block..block + below.max(least),
        }
    }

    pub(super) fn fetch(&mut self, blocks: Range<u64>, for_writing: bool) -> io::Result<()> {
        if self.request(blocks, for_writing, None)? { self.receive(None) } else { Ok(()) }
    }

    /// Requests the absent blocks of the range without waiting, and returns whether it requested any. Blocks that the
    /// loop overwrites whole are opened blank instead.
    pub(super) fn request(
        &mut self,
        blocks: Range<u64>,
        for_writing: bool,
        needed: Option<u64>,
    ) -> io::Result<bool> {
        let is_missing = |&block: &u64| {
            !self.blocks.contains_key(&block)
                && self.map.pages(block).readable != 0
                && !self.awaited.iter().any(|(run, _)| run.contains(&block))
        };
        let (blank, missing): (Vec<u64>, Vec<u64>) =
            blocks.filter(is_missing).partition(|&block| self.is_overwritten(block));
        for run in runs(&missing) {
            or_exit(self.source.request(run, for_writing, needed));
            self.awaited.push_back((run[0]..run[0] + run.len() as u64, for_writing));
        }
        for &block in &blank {
            let pages = self.map.pages(block);
            self.blocks.insert(
                block,
                Cached { pages, is_zero: false, is_blank: true, version: 0, twin: Some(Vec::new()) },
            );
        }
        self.written.extend(&blank);
        self.window.allow(blank.iter().flat_map(|&block| ranges(block, u16::MAX)), Access::Write, true)?;
        Ok(!missing.is_empty())
    }

    pub(super) fn is_overwritten(&self, block: u64) -> bool {
        let covers =
            |whole: Range<u64>| whole.start <= block_start(block) && block_start(block + 1) <= whole.end;
        self.overwrites.iter().any(|array| covers(array.by(0..array.trip)))
            && self.map.pages(block).writable == u16::MAX
    }

    /// Receives all the requested runs, or only those up to the run that holds the block `until`.
    pub(super) fn receive(&mut self, until: Option<u64>) -> io::Result<()> {
        while until.is_none_or(|block| self.awaited.iter().any(|(run, _)| run.contains(&block)))
            && let Some((run, for_writing)) = self.awaited.pop_front()
        {
            let (mut all_zero, is_sweep) = (true, run.end - run.start > 1);
            for block in run.clone() {
                let Some(answer) = or_exit(self.source.receive()) else { continue };
                let is_zero = answer.bytes.len() != BLOCK_BYTES;
                if is_zero && for_writing && is_sweep {
                    // Write the zeros instead of punching a hole: the pages are about to be written, and may exist
                    // already.
                    self.window.fill(block_start(block), &ZEROS)?;
                } else if is_zero {
                    self.window.zero(block_start(block)..block_start(block + 1))?;
                } else {
                    self.window.fill(block_start(block), answer.bytes)?;
                }
                all_zero &= is_zero;
                let mapped = self.map.pages(block).readable;
                let pages = Pages {
                    readable: answer.pages.readable & mapped,
                    writable: answer.pages.writable & mapped,
                };
                self.last_version += 1;
                self.blocks.insert(
                    block,
                    Cached { pages, is_zero, is_blank: false, version: self.last_version, twin: None },
                );
            }
            let readable = run.flat_map(|block| {
                ranges(block, self.blocks.get(&block).map_or(0, |cached| cached.pages.readable))
            });
            self.window.allow(readable, Access::Read, !all_zero)?;
        }
        Ok(())
    }
}
