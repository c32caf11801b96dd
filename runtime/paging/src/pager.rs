//! Fetches blocks of datasets when they are touched, and makes room by dropping the oldest.
//!
//! A *view* is a dataset at its reserved addresses, and a *pack* is an immutable object of blocks in the store. Each
//! block of a view is absent, clean or changed. A page fault fetches an absent block, and a write fault marks it as
//! changed. A changed block is evicted by saving it in a new pack, from which it can be fetched again.
//!
//! **Invariant.** A block is writable only while it is marked as changed, and a changed block is saved before it is
//! dropped, so [`Pager::seal`] returns every write. No manifest names a new pack until a commit, so whatever happens
//! before that, the stored dataset stays as it was.

use std::collections::VecDeque;
use std::ops::Range;

use omr_dataset::{Extents, Run, Spread, View, Writes, join};
use omr_memory::{BLOCK_BYTES, block_of, block_start};
use omr_protocol::store::{MOST_PACK_BLOCKS, StoreAnswer, StoreRequest};
use omr_support::memory_limit::usable_bytes;
use rustc_hash::FxHashMap;

use crate::{Access, Checked, Client, Forecast, Trouble, Window};

/// Each change of access between neighbouring blocks costs a mapping. Linux allows 65,530 by default, and the copy
/// of the host's memory may take 30,000.
const MOST_EDGES: usize = 24_000;
const LEAST_FETCH_BLOCKS: u64 = 16;
const MOST_FETCH_BLOCKS: u64 = 64;
/// The initial size of the cache for code outside regions. A sequential sweep needs no more.
const MODEST_BLOCKS: usize = (24 << 20) / BLOCK_BYTES;

/// The smallest budget that lets tasks make progress.
pub const LEAST_BYTES: u64 = 32 << 20;

/// How `OMR_WORKER_MEMORY` is shared out.
#[derive(Clone, Copy)]
pub struct Budget {
    blocks: usize,
    /// The store helper's share.
    pub spare_bytes: u64,
}

impl Budget {
    /// The default leaves room for several workers, and for the program's other memory.
    pub fn new(most_bytes: Option<u64>) -> Self {
        let most = most_bytes.unwrap_or_else(|| (usable_bytes() / 8).max(LEAST_BYTES));
        let overhead = (most / 2).min(128 << 20);
        Self { blocks: (most - overhead) as usize / BLOCK_BYTES, spare_bytes: overhead / 4 }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Cached {
    /// An unchanged copy of the block at this place in the store, or of zeros if there is no place.
    Clean(Option<Run>),
    /// The block is mapped straight from its pack, and the memory file has a hole. The number identifies the mapping,
    /// since Linux does not join neighbouring mappings of this kind.
    Mapped(Run, u64),
    Changed,
}

impl Cached {
    /// A key that is equal for neighbouring blocks that can share one kernel mapping.
    fn mapping(self) -> (bool, Option<u64>) {
        match self {
            Self::Mapped(_, number) => (false, Some(number)),
            _ => (self == Self::Changed, None),
        }
    }
}

struct Plan {
    wanted: Vec<u64>,
    /// These are only read ahead.
    ahead: Vec<u64>,
    is_sweep: bool,
}

pub struct Pager {
    pub client: Client,
    window: Window,
    views: Vec<View>,
    /// Where the blocks that were saved since the last seal are stored.
    saved: Writes,
    /// The cached blocks, by their number in the address space.
    blocks: FxHashMap<u64, Cached>,
    /// The cached blocks, oldest first: one queue for scattered datasets, and one for those that tasks read whole.
    ages: [VecDeque<u64>; 2],
    changed: usize,
    edges: usize,
    packs_mapped: u64,
    most_blocks: usize,
    limit: usize,
    /// How many threads may sweep through datasets at once.
    slots: u64,
    /// The fraction of the loop at which this worker's share is expected to end.
    pub share_end: f64,
}

fn addresses(blocks: &[u64]) -> impl Iterator<Item = Range<u64>> {
    blocks.iter().map(|&block| block_start(block)..block_start(block + 1))
}

impl Pager {
    pub fn new(window: Window, client: Client, budget: Budget, slots: u32) -> Self {
        let (views, saved, blocks, ages, changed, edges) = Default::default();
        let (most_blocks, slots) = (budget.blocks, slots.max(1).into());
        Self {
            client,
            window,
            views,
            saved,
            blocks,
            ages,
            changed,
            edges,
            packs_mapped: 0,
            most_blocks,
            limit: most_blocks,
            slots,
            share_end: 1.0,
        }
    }

    pub fn window(&self) -> &Window {
        &self.window
    }

    /// Fails with `AlreadyExists` if the process has something of its own there.
    pub fn reserve(&self, view: &View) -> std::io::Result<()> {
        self.window.reserve(view.addresses.clone())?;
        // SAFETY: it was just reserved. Mappings join only if they were made alike.
        unsafe { self.window.take_over(view.addresses.clone()) }
    }

    pub fn views(&self) -> &[View] {
        &self.views
    }

    /// A *modest* pager starts with a small cache, which grows only with accesses that are not sequential.
    pub fn set_modest(&mut self, is_modest: bool) {
        self.limit = if is_modest { MODEST_BLOCKS.min(self.most_blocks) } else { self.most_blocks };
    }

    /// Lets `change` edit the views, and drops the unchanged cached blocks that the new views locate elsewhere.
    /// Existing views must keep their indices, and each view's addresses must be reserved in the window.
    pub fn change_views(&mut self, change: impl FnOnce(&mut Vec<View>)) -> Result<(), Trouble> {
        change(&mut self.views);
        let is_stale = |(&block, &cached): (&u64, &Cached)| {
            let run = match cached {
                Cached::Clean(run) => run,
                Cached::Mapped(run, _) => Some(run),
                Cached::Changed => return None,
            };
            let view = self.view_of(block).filter(|&index| self.views[index].fault.is_none());
            view.is_none_or(|index| run != self.locate(index, block)).then_some(block)
        };
        let stale: Vec<u64> = self.blocks.iter().filter_map(is_stale).collect();
        if !stale.is_empty() {
            self.drop_blocks(stale)?;
            self.ages.iter_mut().for_each(|ages| ages.retain(|block| self.blocks.contains_key(block)));
        }
        Ok(())
    }

    fn view_of(&self, block: u64) -> Option<usize> {
        self.views.iter().position(|view| view.addresses.contains(&block_start(block)))
    }

    fn locate(&self, index: usize, block: u64) -> Option<Run> {
        let (view, saved) = (&self.views[index], self.saved.get(&index));
        let own = block - view.first_block();
        saved.and_then(|saved| saved.find(own)).or_else(|| view.extents.find(own))
    }

    fn set(&mut self, block: u64, cached: Option<Cached>) {
        let mapping = |block: u64| self.blocks.get(&block).map(|cached| cached.mapping());
        let edges = |own| [block - 1, block + 1].into_iter().filter(|&other| mapping(other) != own).count();
        let (old, new) = (mapping(block), cached.map(Cached::mapping));
        let changed = |mapping| usize::from(matches!(mapping, Some((true, _))));
        self.edges = self.edges + edges(new) - edges(old);
        self.changed = self.changed + changed(new) - changed(old);
        match cached {
            Some(cached) => self.blocks.insert(block, cached),
            None => self.blocks.remove(&block),
        };
    }

    /// What a fault at this address would map from a folder. Threads that all read one dataset would check the same runs.
    pub fn forecast(&self, address: u64) -> Option<Forecast> {
        let (block, folder) = (block_of(address), self.client.pack_folder.as_ref()?);
        let index = self.view_of(block).filter(|_| !self.blocks.contains_key(&block))?;
        let view = Some(&self.views[index]).filter(|view| view.spread != Spread::Whole)?;
        let runs =
            self.runs(index, &self.plan(index, block).wanted).into_iter().map(|(_, run)| run).collect();
        Some(Forecast { folder: folder.clone(), dataset: view.name.clone(), runs })
    }

    /// Makes an access possible. Returns false if the address is in no dataset. `checked` may have any runs, or none.
    pub fn fault(&mut self, address: u64, writes: bool, checked: Vec<Checked>) -> Result<bool, Trouble> {
        let block = block_of(address);
        let Some(index) = self.view_of(block) else { return Ok(false) };
        if let Some(reason) = &self.views[index].fault {
            return Err(Trouble::Dataset(reason.clone()));
        }
        while self.edges > MOST_EDGES {
            self.evict()?;
        }
        if !self.blocks.contains_key(&block) {
            self.fetch(index, block, checked)?;
        }
        if writes && self.blocks[&block] != Cached::Changed {
            if let Cached::Mapped(..) = self.blocks[&block] {
                let range = block_start(block)..block_start(block + 1);
                // SAFETY: the block is readable, and part of a view.
                unsafe {
                    self.window.fill(
                        range.start,
                        std::slice::from_raw_parts(range.start as *const u8, BLOCK_BYTES),
                    )?;
                    self.window.replace(range, Access::Read)?;
                }
            }
            self.set(block, Some(Cached::Changed));
            self.window.allow(addresses(&[block]), Access::Write, true)?;
        }
        Ok(true)
    }

    /// The longer the sequential sweep that leads to a block, the more of its neighbours are fetched with it.
    fn plan(&self, index: usize, block: u64) -> Plan {
        let view = &self.views[index];
        let (first, end, spread) = (view.first_block(), block_of(view.addresses.end), view.spread);
        let most = 1 << (self.limit as u64 / (8 * self.slots)).clamp(1, MOST_FETCH_BLOCKS).ilog2();
        let least = if spread == Spread::Blocks { 1 } else { LEAST_FETCH_BLOCKS.min(most) };
        let swept =
            (1..=2 * most).take_while(|back| self.blocks.contains_key(&(block - back))).count() as u64;
        let size = 1 << (swept / 2).clamp(least, most).ilog2();
        let start = block - (block - first) % least;
        // What lies beyond this worker's share is another's to fetch, unless tasks come to need it.
        let share_end = first + ((end - first) as f64 * self.share_end).ceil() as u64;
        let end = if spread != Spread::Whole && block < share_end { share_end } else { end };
        let missing = |blocks: Range<u64>| -> Vec<u64> {
            blocks.filter(|block| *block < end && !self.blocks.contains_key(block)).collect()
        };
        // Ends are aligned, so that a steady sweep asks for exactly what was read ahead.
        let stop = block - (block - first) % size + size;
        let (wanted, ahead) =
            (missing(start..stop), missing(stop..stop + if swept >= 2 * most { most } else { 0 }));
        Plan { wanted, ahead, is_sweep: swept > 0 }
    }

    fn fetch(&mut self, index: usize, block: u64, checked: Vec<Checked>) -> Result<(), Trouble> {
        let Plan { wanted, ahead, is_sweep } = self.plan(index, block);
        if !is_sweep {
            self.limit = self.most_blocks.min(self.limit + wanted.len());
        }
        while self.blocks.len() + wanted.len() > self.limit && !self.blocks.is_empty() {
            self.evict()?;
        }

        self.bring(index, &wanted, &ahead, checked)?;
        self.ages[usize::from(self.views[index].spread == Spread::Whole)].extend(wanted);
        Ok(())
    }

    /// Groups the stored ones among `blocks` into runs, each with the number of its first block.
    fn runs(&self, index: usize, blocks: &[u64]) -> Vec<(u64, Run)> {
        let mut extents = Extents::default();
        for &block in blocks {
            self.locate(index, block).into_iter().for_each(|run| extents.set(block, run));
        }
        extents.iter().collect()
    }

    /// Makes the `wanted` blocks readable, and starts reading those `ahead`: through the kernel if the store is a
    /// folder, and through the store helper otherwise.
    fn bring(
        &mut self,
        index: usize,
        wanted: &[u64],
        ahead: &[u64],
        mut checked: Vec<Checked>,
    ) -> Result<(), Trouble> {
        let (name, mut runs) = (self.views[index].name.clone(), self.runs(index, wanted));
        let mut ahead: Vec<Run> = self.runs(index, ahead).into_iter().map(|(_, run)| run).collect();
        let mut mapped = Vec::new();
        if let Some(packs) = &self.client.pack_folder {
            ahead.retain(|&run| packs.expect(&name, run).is_none());
            mapped.extend(runs.extract_if(.., |&mut (block, run)| {
                let ready = checked.extract_if(.., |checked| checked.run == run).next();
                let show = |checked: Checked| {
                    // SAFETY: the blocks are part of a view.
                    unsafe { checked.show(block_start(block)) }
                };
                ready.or_else(|| packs.check(&name, run)).and_then(show).is_some()
            }));
        }
        for (start, run) in mapped {
            self.packs_mapped += 1;
            for (block, first) in (start..).zip(run.first..run.first + run.count) {
                self.set(block, Some(Cached::Mapped(Run { first, count: 1, ..run }, self.packs_mapped)));
            }
        }
        let is_stored = !runs.is_empty();
        if is_stored {
            let runs = runs.into_iter().map(|(block, run)| (block_start(block), run)).collect();
            self.client.ask(&StoreRequest::Fill { name, runs, ahead })?;
        }
        let copied: Vec<u64> =
            wanted.iter().copied().filter(|block| !self.blocks.contains_key(block)).collect();
        copied.iter().for_each(|&block| self.set(block, Some(Cached::Clean(self.locate(index, block)))));
        Ok(self.window.allow(addresses(&copied), Access::Read, is_stored)?)
    }

    /// Drops some of the oldest blocks. Datasets that every task reads whole are spared, up to three quarters of the
    /// cached blocks.
    fn evict(&mut self) -> Result<(), Trouble> {
        let [scattered, whole] = &mut self.ages;
        let ages = if whole.len() > 3 * scattered.len() { whole } else { scattered };
        let oldest: Vec<u64> = ages.drain(..ages.len().div_ceil(4).min(MOST_PACK_BLOCKS)).collect();
        self.save(oldest.iter().copied().filter(|block| self.blocks[block] == Cached::Changed).collect())?;
        self.drop_blocks(oldest)
    }

    /// A block that is not cached is a hole in the memory file, and so is ready as zeros.
    fn drop_blocks(&mut self, mut blocks: Vec<u64>) -> Result<(), Trouble> {
        blocks.sort_unstable();
        for run in blocks.chunk_by(|a, b| a + 1 == *b) {
            let range = block_start(run[0])..block_start(run[0] + run.len() as u64);
            // SAFETY: cached blocks are part of a view.
            unsafe { self.window.replace(range.clone(), Access::None)? };
            self.window.zero(range)?;
        }
        blocks.into_iter().for_each(|block| self.set(block, None));
        Ok(())
    }

    fn save(&mut self, mut blocks: Vec<u64>) -> Result<(), Trouble> {
        blocks.sort_unstable();
        // Make the blocks read-only first, since another thread may be writing to them.
        self.window.allow(addresses(&blocks), Access::Read, false)?;
        let by_view: Vec<&[u64]> = blocks.chunk_by(|&a, &b| self.view_of(a) == self.view_of(b)).collect();
        for group in by_view.into_iter().flat_map(|blocks| blocks.chunks(MOST_PACK_BLOCKS)) {
            let index = self.view_of(group[0]).expect("views keep their places");
            let (view, addresses) =
                (&self.views[index], group.iter().map(|&block| block_start(block)).collect());
            let request =
                StoreRequest::Save { name: view.name.clone(), version: view.next_version, addresses };
            let StoreAnswer::Pack(pack) = self.client.ask(&request)? else { return Err(Trouble::HelperLost) };
            self.saved
                .entry(index)
                .or_default()
                .set_pack(group.iter().map(|block| block - view.first_block()), pack);
            for (first, &block) in (0..).zip(group) {
                self.set(block, Some(Cached::Clean(Some(Run { pack, first, count: 1 }))));
            }
        }
        Ok(())
    }

    /// Joins the writes of batches that all started from the views.
    pub fn merge(&mut self, batches: Vec<Writes>) -> Result<Writes, Trouble> {
        if let Some(writes) = join(&batches, &self.views) {
            return Ok(writes);
        }
        match self.client.ask(&StoreRequest::Merge { views: self.views.clone(), batches })? {
            StoreAnswer::Writes(writes) => Ok(writes),
            _ => Err(Trouble::HelperLost),
        }
    }

    /// Stores and returns the writes since the last call. Call [`Self::change_views`] before the next access: it drops
    /// the cached copies of any of these writes that the views do not include.
    pub fn seal(&mut self) -> Result<Writes, Trouble> {
        if self.changed > 0 {
            let changed = self.blocks.iter().filter(|(_, cached)| **cached == Cached::Changed);
            self.save(changed.map(|(&block, _)| block).collect())?;
        }
        if !self.saved.is_empty() {
            self.client.ask(&StoreRequest::Flush)?;
        }
        Ok(std::mem::take(&mut self.saved))
    }
}
