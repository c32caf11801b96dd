//! Who holds each block, and what each worker must yet be told. `README.md` in this folder has the states.
//!
//! **Invariant.** Once it has applied its pending [`Settlement`], each holder of a block has the block's current bytes. The
//! host has them unless the block is away, and the program cannot write a guarded block, nor read one that is away.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use omr_memory::{BLOCK_BYTES, Pages, block_runs, diff, fingerprint};
use omr_protocol::hub::WorkerId;
use omr_protocol::peers::Settlement;
use omr_support::lock;
use rustc_hash::{FxHashMap, FxHashSet};

use super::home::{Guard, Home};
use super::lineage::{Event, Lineage};
use crate::link::supply::{Asked, Route, Router};

/// How many changes of a block are pushed to a reader before it must show by a fault that it still reads it.
const FIRST_PUSHES: u32 = 64;
/// That number doubles so often, for a block whose readers keep coming back.
const MOST_DOUBLINGS: u32 = 6;
/// So many blocks are entered in a new lineage in the time that it takes to save one.
const BLOCKS_PER_SAVE: usize = 200;
/// Each is compared at every step.
const MOST_SHADOWS: usize = 512;

pub struct Holder {
    pub worker: WorkerId,
    /// At zero, it drops the block when another worker writes that.
    pub pushes_left: u32,
    pub has_written: bool,
    /// The step in which it fetched the block.
    pub since: u64,
}

#[derive(Default)]
pub struct Guarded {
    /// The oldest first.
    pub holders: Vec<Holder>,
    pub is_away: bool,
    /// How often a reader has faulted on it while it was away.
    renewals: u32,
}

/// What all holders have of a block that is not guarded.
struct Shadow {
    pages: Pages,
    bytes: Box<[u8; BLOCK_BYTES]>,
    holders: Vec<WorkerId>,
}

pub struct Directory {
    pub home: Arc<dyn Home>,
    pub guarded: FxHashMap<u64, Guarded>,
    shadows: FxHashMap<u64, Shadow>,
    pub away: usize,
    /// Has an entry for each *member*: a worker that has been part of a step.
    pub pending: BTreeMap<WorkerId, Settlement>,
    /// The blocks whose writers must be told of other readers.
    pub resubscribed: FxHashSet<u64>,
    pub step: u64,
    /// `None` at a checkpoint, until the next step, and during a replay.
    pub lineage: Option<Lineage>,
    /// The kernel has refused a guard, so all blocks must come home before the program goes on.
    pub is_broken: bool,
    /// A task has needed a block of which `home` knows nothing.
    pub has_met_unknown: bool,
    pub scratch: Box<[u8; BLOCK_BYTES]>,
}

impl Directory {
    pub fn new(home: Arc<dyn Home>) -> Self {
        let (guarded, shadows, away, pending, resubscribed, step, lineage, is_broken, has_met_unknown) =
            Default::default();
        let scratch = Box::new([0; _]);
        Self {
            home,
            guarded,
            shadows,
            away,
            pending,
            resubscribed,
            step,
            lineage,
            is_broken,
            has_met_unknown,
            scratch,
        }
    }

    pub fn note(&mut self, event: impl FnOnce() -> Event) {
        if let Some(lineage) = &mut self.lineage {
            lineage.add(event());
        }
    }

    pub fn tell(&mut self, worker: WorkerId) -> &mut Settlement {
        self.pending.entry(worker).or_default()
    }

    /// The blocks must ascend.
    pub fn set_guards(&mut self, blocks: &[u64], guard: Guard) {
        for run in block_runs(blocks) {
            self.is_broken |= !self.home.guard(run, guard);
        }
    }

    /// Enters blocks that may be guarded, and are not yet. They must ascend.
    pub fn add_guarded(&mut self, blocks: &[u64]) {
        self.set_guards(blocks, Guard::ReadOnly);
        for &block in blocks {
            self.guarded.insert(block, Guarded::default());
            self.lineage.iter_mut().for_each(|lineage| lineage.add_guarded(block));
        }
    }

    /// If there is none, the present state becomes the checkpoint.
    pub fn current_lineage(&mut self) -> &Lineage {
        self.lineage.get_or_insert_with(|| {
            debug_assert_eq!(self.away, 0, "a checkpoint lacks blocks");
            let mut lineage = Lineage::new();
            self.guarded.keys().for_each(|&block| lineage.add_guarded(block));
            for (&block, shadow) in &self.shadows {
                lineage.add(Event::Shadowed(block, shadow.pages, shadow.bytes[..].into()));
            }
            lineage
        })
    }

    pub fn has_too_many_shadows(&self) -> bool {
        self.shadows.len() > MOST_SHADOWS
    }

    /// Passes on what has changed in the blocks that are not guarded.
    pub fn refresh_shadows(&mut self) {
        let mut encoded = Vec::new();
        for (block, mut shadow) in std::mem::take(&mut self.shadows) {
            if self.home.read_open(block, &mut self.scratch) != Some(shadow.pages) {
                self.drop_from(block, shadow.holders);
                continue;
            }
            encoded.clear();
            diff::encode(&*shadow.bytes, &*self.scratch, &mut encoded);
            if !encoded.is_empty() {
                std::mem::swap(&mut shadow.bytes, &mut self.scratch);
                shadow
                    .holders
                    .iter()
                    .for_each(|&worker| self.tell(worker).updates.push((block, encoded[..].into())));
                self.note(|| Event::Changed(block, encoded[..].into()));
            }
            self.shadows.insert(block, shadow);
        }
    }

    /// Those that tasks still use are fetched again, and may then be guarded.
    pub fn drop_shadows(&mut self) {
        std::mem::take(&mut self.shadows)
            .into_iter()
            .for_each(|(block, shadow)| self.drop_from(block, shadow.holders));
    }

    fn drop_from(&mut self, block: u64, holders: impl IntoIterator<Item = WorkerId>) {
        holders.into_iter().for_each(|worker| self.tell(worker).dropped.push(block));
        self.note(|| Event::Forgot(block));
    }

    /// Has the workers drop these blocks, which must ascend, and opens them. The bytes of any that is away are lost.
    pub fn forget(&mut self, blocks: &[u64]) {
        // With nothing away there is nothing to compute again. Beginning anew then costs less than saving many blocks.
        self.lineage.take_if(|_| self.away == 0 && blocks.len() * BLOCKS_PER_SAVE > self.guarded.len());
        let mut opened = Vec::new();
        for &block in blocks {
            if let Some(Guarded { holders, is_away, .. }) = self.guarded.remove(&block) {
                self.lineage
                    .iter_mut()
                    .for_each(|lineage| lineage.preserve(&*self.home, block, &mut self.scratch, true));
                self.away -= usize::from(is_away);
                self.drop_from(block, holders.into_iter().map(|holder| holder.worker));
                opened.push(block);
            } else if let Some(shadow) = self.shadows.remove(&block) {
                self.drop_from(block, shadow.holders);
            }
        }
        self.set_guards(&opened, Guard::Open);
    }

    /// Takes in the bytes of a block that was away, and returns their fingerprint. The caller then lifts the guard.
    pub fn store(&mut self, block: u64, bytes: &[u8; BLOCK_BYTES]) -> u128 {
        self.lineage
            .iter_mut()
            .for_each(|lineage| lineage.preserve(&*self.home, block, &mut self.scratch, false));
        self.home.write_guarded(block, bytes);
        fingerprint(Pages::ALL, bytes)
    }

    pub fn away_blocks(&self) -> Vec<u64> {
        let mut blocks = Vec::from_iter(
            self.guarded.iter().filter(|(_, guarded)| guarded.is_away).map(|(&block, _)| block),
        );
        blocks.sort_unstable();
        blocks
    }

    /// Adds to the pending settlements the readers of the blocks that have gained or lost one.
    pub fn name_readers(&mut self) {
        for block in std::mem::take(&mut self.resubscribed) {
            let Some(Guarded { holders, .. }) = self.guarded.get(&block) else { continue };
            for writer in holders.iter().filter(|holder| holder.has_written) {
                let readers =
                    holders.iter().filter(|reader| reader.worker != writer.worker && reader.pushes_left > 0);
                let readers = readers.map(|reader| reader.worker).collect();
                self.pending.entry(writer.worker).or_default().readers.push((block, readers));
            }
        }
    }

    /// How many blocks next to `needed` the worker has fetched in this step, which is how far a sweep has come.
    fn swept(&self, worker: WorkerId, needed: u64) -> u64 {
        const FARTHEST: u64 = 32;
        let is_new = |block: u64| {
            let holders = self.guarded.get(&block).map_or(&[][..], |guarded| &guarded.holders);
            holders.iter().any(|holder| holder.worker == worker && holder.since == self.step)
        };
        let run = |direction: i64| {
            (1..=FARTHEST)
                .take_while(|&distance| is_new(needed.wrapping_add_signed(direction * distance as i64)))
                .count()
        };
        run(-1).max(run(1)) as u64
    }

    fn route_guarded(&mut self, asked: &Asked, block: u64, reach: u64) -> Option<Route> {
        let guarded = self.guarded.get_mut(&block)?;
        let route = if guarded.is_away { Route::Away(guarded.holders[0].worker) } else { Route::Host };
        if guarded.holders.iter().any(|holder| holder.worker == asked.worker) {
            return Some(route);
        }
        let mut pushes_left = 0;
        match asked.needed {
            // Lending a block costs its owner a twin, and a neighbour seldom needs more than the edge.
            Some(needed) if guarded.is_away && needed.abs_diff(block) > reach => {
                return Some(Route::Withheld);
            }
            needed if guarded.is_away && needed.is_none_or(|needed| needed == block) => {
                pushes_left = FIRST_PUSHES << guarded.renewals;
                guarded.renewals = MOST_DOUBLINGS.min(guarded.renewals + 1);
                self.resubscribed.insert(block);
            }
            _ => {}
        }
        guarded.holders.push(Holder {
            worker: asked.worker,
            pushes_left,
            has_written: false,
            since: self.step,
        });
        Some(route)
    }

    fn route_shadow(&mut self, worker: WorkerId, block: u64) -> Option<Route> {
        if !self.shadows.contains_key(&block) {
            let pages = self.home.read_open(block, &mut self.scratch)?;
            let bytes = self.scratch.clone();
            self.note(|| Event::Shadowed(block, pages, bytes[..].into()));
            self.shadows.insert(block, Shadow { pages, bytes, holders: Vec::new() });
        }
        let shadow = self.shadows.get_mut(&block)?;
        shadow.holders.push(worker);
        Some(Route::Shadow(shadow.pages, shadow.bytes.to_vec()))
    }
}

/// A directory, as the threads that serve workers share it.
pub struct Shared(pub Mutex<Directory>);

impl Router for Shared {
    fn route(&self, asked: &Asked) -> Option<Vec<Route>> {
        let directory = &mut *lock(&self.0);
        let is_new = |block: &u64| {
            !directory.guarded.contains_key(block)
                && !directory.shadows.contains_key(block)
                && directory.home.may_guard(*block, asked.needed.unwrap_or(*block))
        };
        directory.add_guarded(&Vec::from_iter(asked.blocks.clone().filter(is_new)));
        let reach = asked.needed.map_or(0, |needed| directory.swept(asked.worker, needed));
        let route = |block| match directory.route_guarded(asked, block, reach) {
            None if asked.needed.is_some_and(|needed| needed != block) => Some(Route::Withheld),
            None => directory.route_shadow(asked.worker, block),
            route => route,
        };
        let routes: Option<_> = asked.blocks.clone().map(route).collect();
        directory.has_met_unknown |= routes.is_none();
        routes
    }

    fn read(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]) {
        let home = Arc::clone(&lock(&self.0).home);
        home.read_guarded(block, bytes);
    }
}
