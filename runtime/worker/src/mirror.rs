//! The worker's copy of the host's memory: fetched when first read, and saved when first written.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use omr_format::changes::{self, BlockChanges};
use omr_format::memory::{
    BLOCK_BYTES, MemoryMap, PAGE_BYTES, Pages, block_of, block_start, fingerprint, page_runs,
};
use omr_format::protocol::{MOST_BLOCKS_PER_REQUEST, Overwrite, Span, Surroundings};
use omr_paging::{Access, Window};
use rustc_hash::FxHashMap;

use crate::channel::BlockSource;

/// Each change of access between neighbouring blocks costs a mapping, and Linux allows 65,530 by default.
const MOST_EDGES: usize = 30_000;
const FAULTS_BETWEEN_COUNTS: u32 = 8_000;
static ZEROS: [u8; BLOCK_BYTES] = [0; _];

struct Cached {
    pages: Pages,
    is_zero: bool,
    /// It was not fetched, since tasks only overwrite it.
    is_blank: bool,
    /// Changes with the content.
    version: u64,
    /// While the block is writable, what it held before. Empty for zeros.
    before: Option<Vec<u8>>,
}

pub struct Mirror {
    source: BlockSource,
    window: Window,
    map: MemoryMap,
    inputs: Vec<(u64, u64)>,
    overwrites: Vec<Overwrite>,
    /// The parts of those that this batch's tasks write.
    overwritten: Vec<Range<u64>>,
    /// Runs of blocks that were asked for and are yet to be received, with whether they are to be written.
    awaited: VecDeque<(Range<u64>, bool)>,
    blocks: FxHashMap<u64, Cached>,
    written: Vec<u64>,
    /// Changed by this entry's sealed batches, which the host may yet discard.
    tainted: Vec<u64>,
    spare_copies: Vec<Vec<u8>>,
    faults: u32,
    last_version: u64,
}

fn ranges(block: u64, mask: u16) -> impl Iterator<Item = Range<u64>> {
    page_runs(mask).map(move |run| block_start(block) + run.start as u64..block_start(block) + run.end as u64)
}

/// The parts of `map` that `other` lacks.
fn difference(map: &MemoryMap, other: &MemoryMap) -> Vec<Range<u64>> {
    let mut parts = Vec::new();
    for mapping in &map.0 {
        let mut start = mapping.start;
        let first = other.0.partition_point(|other| other.end <= start);
        for other in other.0[first..].iter().take_while(|other| other.start < mapping.end) {
            parts.push(start..other.start);
            start = other.end;
        }
        parts.push(start..mapping.end);
    }
    parts.retain(|part| !part.is_empty());
    parts
}

impl Mirror {
    pub fn new(source: BlockSource) -> io::Result<Self> {
        Ok(Self {
            source,
            window: Window::new()?,
            map: MemoryMap::default(),
            inputs: Vec::new(),
            overwrites: Vec::new(),
            overwritten: Vec::new(),
            awaited: VecDeque::new(),
            blocks: FxHashMap::default(),
            written: Vec::new(),
            tainted: Vec::new(),
            spare_copies: Vec::new(),
            faults: 0,
            last_version: 0,
        })
    }

    /// Starts an entry. Fails with `AlreadyExists` on a clash of addresses.
    pub fn begin(
        &mut self,
        Surroundings { map, inputs, overwrites, .. }: &Surroundings,
        stale: Vec<u64>,
    ) -> io::Result<()> {
        self.tainted.clear();
        self.forget(stale)?;
        difference(&self.map, map).into_iter().try_for_each(|range| self.window.release(range))?;
        difference(map, &self.map).into_iter().try_for_each(|range| self.window.reserve(range))?;
        self.map.clone_from(map);
        self.inputs.clone_from(inputs);
        self.overwrites.clone_from(overwrites);
        Ok(())
    }

    /// For other questions than blocks.
    pub fn source(&mut self) -> io::Result<&mut BlockSource> {
        self.receive(None).map(|()| &mut self.source)
    }

    /// Must know every span of the batch.
    pub fn expect(&mut self, span: Span, tasks: u32) {
        self.overwritten
            .extend(self.overwrites.iter().map(|array| array.by(span.iterations(tasks, array.trip))));
    }

    /// Starts a batch, from the host's memory as it was at the entry.
    pub fn begin_batch(&mut self) -> io::Result<()> {
        let tainted = std::mem::take(&mut self.tainted);
        self.forget(tainted)
    }

    fn forget(&mut self, mut blocks: Vec<u64>) -> io::Result<()> {
        blocks.sort_unstable();
        let may_fragment = blocks.len() > 100;
        self.faults += blocks.len().min(100) as u32;
        let closed: Vec<_> =
            blocks.into_iter().filter_map(|block| Some((block, self.blocks.remove(&block)?.pages))).collect();
        if may_fragment && self.edges() > MOST_EDGES {
            self.blocks.clear();
            return self.window.allow(
                self.map.0.iter().map(|mapping| mapping.start..mapping.end),
                Access::None,
                false,
            );
        }
        self.window.allow(
            closed.into_iter().flat_map(|(block, pages)| ranges(block, pages.readable)),
            Access::None,
            false,
        )
    }

    /// `None` for a block that is absent, or that tasks may be changing.
    pub fn version(&self, block: u64) -> Option<u64> {
        self.blocks.get(&block).filter(|cached| cached.before.is_none()).map(|cached| cached.version)
    }

    /// Makes an access possible. Returns false if the host would have crashed too.
    pub fn fault(&mut self, address: u64, writes: bool) -> io::Result<bool> {
        if self.map.find(address).is_none() {
            return Ok(false);
        }
        let block = block_of(address);
        if !self.blocks.contains_key(&block) {
            let input = self.inputs.iter().find(|(start, end)| (*start..*end).contains(&address));
            let least = input.map_or(1, |(_, end)| (block_of(end - 1) + 1 - block).min(4));
            let follows_writes =
                self.blocks.get(&block.wrapping_sub(1)).is_some_and(|cached| cached.before.is_some());
            let (wanted, for_writing) = (self.ahead(block, least, |_| true), writes || follows_writes);
            self.request(wanted.clone(), for_writing, Some(block))?;
            if wanted == (block..block + u64::from(MOST_BLOCKS_PER_REQUEST)) {
                // In a long sweep the next blocks travel while these are used.
                self.request(wanted.end..2 * wanted.end - block, for_writing, Some(block))?;
            }
            self.receive(Some(block))?;
            // It may have been withheld when it was only read ahead.
            self.fetch(block..block + 1, for_writing)?;
        }
        let pages = self.blocks[&block].pages;
        let page = (address - block_start(block)) as usize / PAGE_BYTES;
        if (if writes { pages.writable } else { pages.readable }) >> page & 1 == 0 {
            return Ok(false);
        }
        if writes && self.blocks[&block].before.is_none() {
            self.open_for_writing(self.ahead(block, 1, |cached| cached.before.is_some()))?;
        }
        self.faults += 1;
        if self.faults >= FAULTS_BETWEEN_COUNTS {
            self.faults = 0;
            self.close_gaps()?;
        }
        Ok(true)
    }

    /// The blocks to prepare with `block`: the longer the run of prepared ones on one side, the more on the other.
    fn ahead(&self, block: u64, least: u64, is_prepared: impl Fn(&Cached) -> bool) -> Range<u64> {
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

    fn fetch(&mut self, blocks: Range<u64>, for_writing: bool) -> io::Result<()> {
        if self.request(blocks, for_writing, None)? { self.receive(None) } else { Ok(()) }
    }

    /// Returns whether any were missing.
    fn request(&mut self, blocks: Range<u64>, for_writing: bool, needed: Option<u64>) -> io::Result<bool> {
        let is_missing = |&block: &u64| {
            !self.blocks.contains_key(&block)
                && self.map.pages(block).readable != 0
                && !self.awaited.iter().any(|(run, _)| run.contains(&block))
        };
        let (blank, missing): (Vec<u64>, Vec<u64>) =
            blocks.filter(is_missing).partition(|&block| self.is_overwritten(block));
        for run in
            missing.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(MOST_BLOCKS_PER_REQUEST as usize))
        {
            self.source.request(run[0], run.len() as u32, for_writing, needed);
            self.awaited.push_back((run[0]..run[0] + run.len() as u64, for_writing));
        }
        for &block in &blank {
            let pages = self.map.pages(block);
            self.blocks.insert(
                block,
                Cached { pages, is_zero: false, is_blank: true, version: 0, before: Some(Vec::new()) },
            );
        }
        self.written.extend(&blank);
        self.window.allow(blank.iter().flat_map(|&block| ranges(block, u16::MAX)), Access::Write, true)?;
        Ok(!missing.is_empty())
    }

    fn is_overwritten(&self, block: u64) -> bool {
        let covers =
            |whole: Range<u64>| whole.start <= block_start(block) && block_start(block + 1) <= whole.end;
        self.overwrites.iter().any(|array| covers(array.by(0..array.trip)))
            && self.map.pages(block).writable == u16::MAX
    }

    /// Takes in the runs that are awaited, or those up to the one with a block.
    fn receive(&mut self, until: Option<u64>) -> io::Result<()> {
        while until.is_none_or(|block| self.awaited.iter().any(|(run, _)| run.contains(&block)))
            && let Some((run, for_writing)) = self.awaited.pop_front()
        {
            let (mut all_zero, is_sweep) = (true, run.end - run.start > 1);
            for block in run.clone() {
                let Some(answer) = self.source.receive() else { continue };
                let is_zero = answer.bytes.len() != BLOCK_BYTES;
                if is_zero && for_writing && is_sweep {
                    // Its pages are needed in a moment, and may be there from an earlier entry.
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
                    Cached { pages, is_zero, is_blank: false, version: self.last_version, before: None },
                );
            }
            let readable = run.flat_map(|block| {
                ranges(block, self.blocks.get(&block).map_or(0, |cached| cached.pages.readable))
            });
            self.window.allow(readable, Access::Read, !all_zero)?;
        }
        Ok(())
    }

    fn open_for_writing(&mut self, blocks: Range<u64>) -> io::Result<()> {
        let first = self.written.len();
        for block in blocks {
            let Some(cached) = self
                .blocks
                .get_mut(&block)
                .filter(|cached| cached.before.is_none() && cached.pages.writable != 0)
            else {
                continue;
            };
            let mut before = Vec::new();
            if !cached.is_zero {
                before = self.spare_copies.pop().unwrap_or_else(|| vec![0; BLOCK_BYTES]);
                self.window.read(block_start(block), &mut before)?;
            }
            cached.before = Some(before);
            self.written.push(block);
        }
        let writable =
            self.written[first..].iter().flat_map(|&block| ranges(block, self.blocks[&block].pages.writable));
        self.window.allow(writable, Access::Write, true)
    }

    fn edges(&self) -> usize {
        let state = |block: u64| self.blocks.get(&block).map(|cached| cached.before.is_some());
        let edges = |&block: &u64| {
            usize::from(state(block + 1) != state(block))
                + usize::from(state(block.wrapping_sub(1)).is_none())
        };
        self.blocks.keys().map(edges).sum()
    }

    /// Gives ever larger groups of blocks one kind of access, until few enough mappings are left.
    fn close_gaps(&mut self) -> io::Result<()> {
        for size in (1..16).map(|power| 1u64 << power) {
            if self.edges() <= MOST_EDGES {
                break;
            }
            let groups = |blocks: &mut dyn Iterator<Item = &u64>| {
                blocks.map(|block| block / size * size).collect::<std::collections::BTreeSet<_>>()
            };
            for first in groups(&mut self.blocks.keys()) {
                self.fetch(first..first + size, false)?;
            }
            for first in groups(&mut self.written.iter()) {
                self.open_for_writing(first..first + size)?;
            }
        }
        Ok(())
    }

    /// Ends a batch, while no task runs. `changed` gets each changed block, with its new content.
    pub fn seal(&mut self, mut changed: impl FnMut(BlockChanges, &[u8])) -> io::Result<()> {
        self.receive(None)?;
        let (mut written, mut overwritten) =
            (std::mem::take(&mut self.written), std::mem::take(&mut self.overwritten));
        overwritten.sort_unstable_by_key(|range| range.start);
        written.sort_unstable();
        let (mut partial, mut encoded) = (Vec::new(), Vec::new());
        for &block in &written {
            let Some(cached) = self.blocks.get_mut(&block) else { continue };
            let mut before = cached.before.take().unwrap_or_default();
            let now = if cached.pages.readable == u16::MAX {
                // SAFETY: the whole block is mapped and readable, and nothing writes to it now.
                unsafe { std::slice::from_raw_parts(block_start(block) as *const u8, BLOCK_BYTES) }
            } else {
                partial.resize(BLOCK_BYTES, 0);
                self.window.read(block_start(block), &mut partial)?;
                &partial
            };
            if cached.is_blank {
                before = self.spare_copies.pop().unwrap_or_else(|| vec![0; BLOCK_BYTES]);
                invert_within(&overwritten, block, now, &mut before);
            }
            encoded.clear();
            changes::encode(if before.is_empty() { &ZEROS } else { &before }, now, &mut encoded);
            if !encoded.is_empty() {
                self.last_version += 1;
                (cached.is_zero, cached.is_blank, cached.version) = (false, false, self.last_version);
                self.tainted.push(block);
                changed(
                    BlockChanges {
                        block,
                        fingerprint: fingerprint(cached.pages, now),
                        encoded: encoded.as_slice().into(),
                    },
                    now,
                );
            }
            self.spare_copies.extend(Some(before).filter(|copy| !copy.is_empty()));
        }
        self.window.allow(
            written.iter().flat_map(|&block| ranges(block, self.blocks[&block].pages.writable)),
            Access::Read,
            false,
        )?;
        // The host does not know that these are held, so it would never call them stale.
        written.retain(|block| self.blocks[block].is_blank);
        self.forget(written)
    }
}

/// Makes a block that differs from `now` in just the bytes that the ranges cover. They ascend.
fn invert_within(ranges: &[Range<u64>], block: u64, now: &[u8], before: &mut [u8]) {
    before.copy_from_slice(now);
    let (start, end) = (block_start(block), block_start(block + 1));
    for range in ranges[ranges.partition_point(|range| range.end <= start)..]
        .iter()
        .take_while(|range| range.start < end)
    {
        let part = range.start.saturating_sub(start) as usize..(range.end.min(end) - start) as usize;
        before[part.clone()].iter_mut().zip(&now[part]).for_each(|(before, now)| *before = !now);
    }
}

#[cfg(test)]
mod tests {
    use omr_format::memory::Mapping;

    use super::*;

    #[test]
    fn a_difference_keeps_what_sticks_out() {
        let map = |ranges: &[(u64, u64)]| {
            MemoryMap(ranges.iter().map(|&(start, end)| Mapping { start, end, writable: true }).collect())
        };
        let parts = difference(&map(&[(10, 50), (60, 70), (80, 90)]), &map(&[(0, 20), (30, 40), (55, 75)]));
        assert_eq!(parts, [20..30, 40..50, 80..90]);
    }
}
