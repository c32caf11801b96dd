//! The worker's copy of the host's memory: fetched when first read, and twinned when first written.
//!
//! The host's mappings are reserved here at the same addresses, with no access. Each page fault moves one block to its
//! next state, and opens it just far enough that the next change of state faults too.
//!
//! **Invariant.** A block is writable exactly while it has a twin and is listed in `written`, so sealing finds every
//! change. When a batch starts, every block that is present holds what the host holds. `runtime/memory/README.md` has
//! the states and the races. Blocks whose changes stay on the nodes follow the rules in [`staying`] instead.

mod borrowing;
mod fetching;
mod on_device;
mod sealing;
mod staying;

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use omr_abi::span::Span;
use omr_memory::{BLOCK_BYTES, MemoryMap, PAGE_BYTES, Pages, block_of, block_start, page_runs};
use omr_paging::{Access, Window};
use omr_protocol::hub::WorkerId;
use omr_protocol::memory_client::MemoryClient;
use omr_protocol::worker::{Entry, MOST_BLOCKS_PER_REQUEST, Overwrite, Surroundings};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::peers::Peers;
use crate::shelf::shelf;

/// Each change of access between neighbouring blocks costs a mapping, and Linux allows 65,530 by default.
const MOST_EDGES: usize = 30_000;
/// If closing gaps of less than this has not been enough, borrowed blocks are copied.
const FEW_BLOCKS_APART: u64 = 16;
const FAULTS_BETWEEN_COUNTS: u32 = 8_000;
static ZEROS: [u8; BLOCK_BYTES] = [0; _];

/// A block that is present on this worker.
struct Cached {
    pages: Pages,
    is_zero: bool,
    /// Whether the block was opened without a fetch, because tasks only overwrite it.
    is_blank: bool,
    /// During a step, whether its changes go to the host as they do outside one.
    comes_home: bool,
    /// A number that changes when the block is fetched or changed. It tells the GPU that its copy is stale.
    version: u64,
    /// While the block is writable, a copy of what it held before. An empty copy stands for zeros.
    twin: Option<Vec<u8>>,
}

pub struct Mirror {
    source: MemoryClient,
    peers: Peers,
    window: Window,
    /// The current or last step. Zero unless data stays on the nodes.
    step: u64,
    /// Whom a block's changes are pushed to.
    readers: FxHashMap<u64, Vec<WorkerId>>,
    closed_for_device: FxHashSet<u64>,
    borrowed_runs: usize,
    map: MemoryMap,
    inputs: Vec<(u64, u64)>,
    overwrites: Vec<Overwrite>,
    /// The parts of `overwrites` that this batch's tasks write.
    overwritten: Vec<Range<u64>>,
    /// Runs of blocks that were asked for and are yet to be received, with whether they are to be written.
    awaited: VecDeque<(Range<u64>, bool)>,
    blocks: FxHashMap<u64, Cached>,
    written: Vec<u64>,
    /// The blocks that this entry's sealed batches changed, and which therefore differ from the host's.
    tainted: Vec<u64>,
    spare_twins: Vec<Vec<u8>>,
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
    pub fn new(source: MemoryClient) -> io::Result<Self> {
        let window = Window::new()?;
        shelf().file = Some(window.file()?);
        Ok(Self {
            source,
            peers: Peers::default(),
            window,
            step: 0,
            readers: FxHashMap::default(),
            closed_for_device: FxHashSet::default(),
            borrowed_runs: 0,
            map: MemoryMap::default(),
            inputs: Vec::new(),
            overwrites: Vec::new(),
            overwritten: Vec::new(),
            awaited: VecDeque::new(),
            blocks: FxHashMap::default(),
            written: Vec::new(),
            tainted: Vec::new(),
            spare_twins: Vec::new(),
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
        debug_assert!(self.written.is_empty(), "an entry begins inside a batch");
        log::debug!("{} blocks are held, {} of them stale", self.blocks.len(), stale.len());
        self.tainted.clear();
        self.forget(stale)?;
        difference(&self.map, map).into_iter().try_for_each(|range| self.window.release(range))?;
        difference(map, &self.map).into_iter().try_for_each(|range| self.window.reserve(range))?;
        self.map.clone_from(map);
        self.inputs.clone_from(inputs);
        self.overwrites.clone_from(overwrites);
        Ok(())
    }

    /// The connection to the host, for requests other than for blocks. Outstanding blocks are received first.
    pub fn source(&mut self) -> io::Result<&mut MemoryClient> {
        self.receive(None).map(|()| &mut self.source)
    }

    /// Records which parts of the overwritten arrays a span writes. Call it for every span of the batch.
    pub fn expect(&mut self, span: Span, entry: &Entry) {
        let by_span = |array: &Overwrite| array.by(entry.iterations(span, array.trip));
        self.overwritten.extend(self.overwrites.iter().map(by_span));
    }

    /// Starts a batch, from the host's memory as it was at the entry.
    pub fn begin_batch(&mut self) -> io::Result<()> {
        let tainted = std::mem::take(&mut self.tainted);
        self.forget(tainted)
    }

    fn forget(&mut self, mut blocks: Vec<u64>) -> io::Result<()> {
        blocks.sort_unstable();
        // During a step, this worker may have the only copy of a block.
        let may_fragment = blocks.len() > 100 && self.step == 0;
        if !blocks.is_empty() {
            let mut shelf = shelf();
            for block in &blocks {
                shelf.present.remove(block);
                shelf.on_device.remove(block);
                self.closed_for_device.remove(block);
            }
        }
        self.faults += blocks.len().min(100) as u32;
        let closed: Vec<_> =
            blocks.into_iter().filter_map(|block| Some((block, self.blocks.remove(&block)?.pages))).collect();
        if may_fragment && self.edges() > MOST_EDGES {
            let borrowed = shelf().places_of(
                self.blocks.drain().map(|(block, _)| block).chain(closed.iter().map(|&(block, _)| block)),
            );
            self.give_back(borrowed, Access::None)?;
            shelf().present.clear();
            return self.window.allow(
                self.map.0.iter().map(|mapping| mapping.start..mapping.end),
                Access::None,
                false,
            );
        }
        let borrowed = shelf().places_of(closed.iter().map(|&(block, _)| block));
        self.give_back(borrowed, Access::None)?;
        self.window.allow(
            closed.into_iter().flat_map(|(block, pages)| ranges(block, pages.readable)),
            Access::None,
            false,
        )
    }

    /// The version of a block's content. `None` if the block is absent, or tasks may be changing it.
    pub fn version(&self, block: u64) -> Option<u64> {
        let shelf = shelf();
        let is_open = shelf.owned.contains(&block) || shelf.twins.contains_key(&block);
        self.blocks
            .get(&block)
            .filter(|cached| cached.twin.is_none() && !is_open)
            .map(|cached| cached.version)
    }

    /// Call when a block that stays on the nodes may change.
    fn note_change(&mut self, block: u64) -> io::Result<()> {
        let cached = self.blocks.get_mut(&block).ok_or(io::ErrorKind::InvalidData)?;
        self.last_version += 1;
        (cached.is_zero, cached.version) = (false, self.last_version);
        self.make_private(block..block + 1)
    }

    /// Whether this batch has changed any of these bytes of one block.
    pub fn has_changed(&self, address: u64, now: &[u8]) -> bool {
        let (block, offset) = (block_of(address), address as usize % BLOCK_BYTES);
        let twin = self.blocks.get(&block).and_then(|cached| cached.twin.as_deref());
        twin.is_some_and(|twin| (if twin.is_empty() { &ZEROS } else { twin })[offset..][..now.len()] != *now)
    }

    /// Makes an access possible. Returns false if the host would have crashed too.
    pub fn fault(&mut self, address: u64, writes: bool) -> io::Result<bool> {
        if self.map.find(address).is_none() {
            return Ok(false);
        }
        let block = block_of(address);
        log::trace!("a task faults at {address:#x}, {}", if writes { "writing" } else { "reading" });
        if !self.blocks.contains_key(&block) {
            let input = self.inputs.iter().find(|(start, end)| (*start..*end).contains(&address));
            let least = input.map_or(1, |(_, end)| (block_of(end - 1) + 1 - block).min(4));
            let follows_writes =
                self.blocks.get(&block.wrapping_sub(1)).is_some_and(|cached| cached.twin.is_some());
            // Blank and fetched blocks count as separate sweeps, so that overwriting one array does not prefetch the
            // next.
            let is_blank = self.is_overwritten(block);
            let (mut wanted, for_writing) =
                (self.ahead(block, least, |cached| cached.is_blank == is_blank), writes || follows_writes);
            if is_blank {
                wanted.start =
                    (wanted.start..block).find(|&other| self.is_overwritten(other)).unwrap_or(block);
                wanted.end =
                    (block..wanted.end).find(|&other| !self.is_overwritten(other)).unwrap_or(wanted.end);
            }
            self.request(wanted.clone(), for_writing, Some(block))?;
            if !is_blank && wanted == (block..block + u64::from(MOST_BLOCKS_PER_REQUEST)) {
                // In a long sweep the next blocks travel while these are used.
                self.request(wanted.end..2 * wanted.end - block, for_writing, Some(block))?;
            }
            self.receive(Some(block))?;
            // The host may have withheld this block if an earlier request only read it ahead.
            self.fetch(block..block + 1, for_writing)?;
        }
        self.reopen(block)?;
        let pages = self.blocks[&block].pages;
        let page = (address - block_start(block)) as usize / PAGE_BYTES;
        if (if writes { pages.writable } else { pages.readable }) >> page & 1 == 0 {
            return Ok(false);
        }
        if self.step > 0 {
            // A block that was opened ahead of need would count as written, and leave the host.
            match writes {
                true if self.stays(block) => self.open_staying(block)?,
                true => self.open_for_writing(block..block + 1)?,
                false => {}
            }
            return Ok(true);
        }
        if writes && self.blocks[&block].twin.is_none() {
            self.open_for_writing(self.ahead(block, 1, |cached| cached.twin.is_some()))?;
        }
        self.faults += 1;
        if self.faults >= FAULTS_BETWEEN_COUNTS {
            self.faults = 0;
            self.close_gaps()?;
        }
        Ok(true)
    }

    fn open_for_writing(&mut self, blocks: Range<u64>) -> io::Result<()> {
        let first = self.written.len();
        self.make_private(blocks.clone())?;
        for block in blocks {
            let Some(cached) = self
                .blocks
                .get_mut(&block)
                .filter(|cached| cached.twin.is_none() && cached.pages.writable != 0)
            else {
                continue;
            };
            let mut twin = Vec::new();
            if !cached.is_zero {
                twin = self.spare_twins.pop().unwrap_or_else(|| vec![0; BLOCK_BYTES]);
                self.window.read(block_start(block), &mut twin)?;
            }
            cached.twin = Some(twin);
            self.written.push(block);
        }
        let writable =
            self.written[first..].iter().flat_map(|&block| ranges(block, self.blocks[&block].pages.writable));
        self.window.allow(writable, Access::Write, true)
    }

    /// Counts the boundaries between blocks of different access, each of which costs the kernel a mapping.
    fn edges(&self) -> usize {
        let shelf = shelf();
        let source = |block: u64| shelf.place_of(block).map(|place| (place.plane, place.file()));
        let state = |block: u64| self.blocks.get(&block).map(|cached| (cached.twin.is_some(), source(block)));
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
            // Gaps between borrowed blocks close too, but not the edges between their planes, nor those to zeros.
            if size == FEW_BLOCKS_APART && self.stop_borrowing()? && self.edges() <= MOST_EDGES {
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
}

#[cfg(test)]
mod tests {
    use omr_memory::Mapping;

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
