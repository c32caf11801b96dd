//! Computes the blocks that were away again, by running the steps since the last checkpoint on new workers.
//!
//! The program's memory has moved on, so the replay has a residence of its own, whose home is an *image* built from the lineage.
//! Its logs and its changes to unguarded blocks are dropped, since the lineage has what the host made of them.
//!
//! **Invariant.** The program's memory changes only once the whole replay has succeeded, and has matched all that the host saw
//! of the first run: each step's reductions, updates, output and changes to unguarded blocks, and, unless a step copies whole structures, each block that came home.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use omr_memory::spillable::Kept;
use omr_memory::{BLOCK_BYTES, MemoryMap, Pages, diff, fingerprint};
use omr_protocol::worker::Surroundings;
use omr_support::lock;
use omr_support::message::{Number, Reason};
use rustc_hash::FxHashMap;

use super::home::{Guard, Home};
use super::lineage::{Event, Original, keep, restore};
use super::{Manner, Residence};
use crate::run::spool::Spool;
use crate::{Pool, Usage};

/// For the cluster, and then again for workers on the host.
const ATTEMPTS: usize = 4;
/// A replayed step may take so many times as long before its straggler fails the attempt. It has fewer nodes, and steals nothing.
const SLOWER_AS_REPLAY: u32 = 8;

enum Version {
    Original(Original),
    Computed(Kept),
    Open(Pages, Box<[u8; BLOCK_BYTES]>),
}

/// A GPU is sent whole ranges, and a CPU fetches what it touches, so a step that moves between them asks for blocks that it did not
/// the first time. No result depends on those, unless they hold constants. So constants come from the program, and the rest is zeros.
struct StandIns {
    map: MemoryMap,
    blocks: Vec<u64>,
}

struct Image {
    program: Arc<dyn Home>,
    blocks: Mutex<FxHashMap<u64, Version>>,
    spool: Mutex<Spool>,
    /// Present during a step that may use a GPU.
    stand_ins: Mutex<Option<StandIns>>,
}

impl Image {
    fn stand_in(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]) -> Option<Pages> {
        let mut stand_ins = lock(&self.stand_ins);
        let StandIns { map, blocks } = stand_ins.as_mut()?;
        let pages = map.pages(block);
        blocks.push(block);
        bytes.fill(0);
        if pages.writable != pages.readable {
            self.program.read_open(block, bytes)?;
        }
        Some(pages)
    }
}

impl Home for Image {
    fn may_guard(&self, block: u64, _: u64) -> bool {
        matches!(lock(&self.blocks).get(&block), Some(Version::Original(_) | Version::Computed(_)))
    }

    fn guard(&self, _: Range<u64>, _: Guard) -> bool {
        true
    }

    fn read_open(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]) -> Option<Pages> {
        let blocks = lock(&self.blocks);
        let Some(version) = blocks.get(&block) else { return self.stand_in(block, bytes) };
        let Version::Open(pages, own) = version else { return None };
        bytes.copy_from_slice(&**own);
        Some(*pages)
    }

    fn read_guarded(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]) {
        match &lock(&self.blocks)[&block] {
            Version::Original(original) => match original.get() {
                Some(saved) => restore(saved, bytes),
                None => self.program.read_guarded(block, bytes),
            },
            Version::Computed(kept) => restore(kept, bytes),
            Version::Open(..) => unreachable!("an open block is never guarded"),
        }
    }

    fn write_guarded(&self, block: u64, bytes: &[u8; BLOCK_BYTES]) {
        let kept = keep(bytes, &mut lock(&self.spool));
        lock(&self.blocks).insert(block, Version::Computed(kept));
    }
}

enum Failure {
    Workers(Reason),
    /// With the name of the region whose step was the last to run.
    Differs(String),
}

impl Residence {
    /// Replaces all the pool's workers, and brings home the blocks that were away. `local` starts workers on the host, for when the
    /// cluster cannot do that. Returns the number of steps that ran again. After an error the blocks are lost.
    pub fn recover(self, pool: &mut Pool, local: impl FnOnce() -> Pool) -> Result<u32, Reason> {
        pool.replace_workers();
        let mut directory = self.directory();
        let away = directory.away_blocks();
        let Some(lineage) = directory.lineage.take().filter(|_| !away.is_empty()) else { return Ok(0) };
        let program = Arc::clone(&directory.home);
        let attempts = |pool: &mut Pool| {
            let mut outcome = self.replay(pool, &program, &lineage.events, &away);
            for _ in 1..ATTEMPTS {
                let Err(Failure::Workers(reason)) = &outcome else { break };
                log::debug!("a replay has failed: {reason}");
                if pool.status.lost.is_none() {
                    outcome = self.replay(pool, &program, &lineage.events, &away);
                }
            }
            outcome
        };
        let outcome = match attempts(pool) {
            Err(Failure::Workers(_)) => attempts(&mut local()),
            outcome => outcome,
        };
        let image = outcome.map_err(|failure| match failure {
            Failure::Workers(reason) => Number::REPLAY.because(format!(
                "data that a node held is lost, and cannot be computed again: {reason}; run with OMR_RESIDENT=0"
            )),
            Failure::Differs(region) => Number::REPLAY.because(format!(
                "data that a node held was lost, and running {region} again gave other results; \
                 look for a race between its iterations, give all nodes the same libraries, or run with OMR_RESIDENT=0"
            )),
        })?;
        for block in away {
            image.read_guarded(block, &mut directory.scratch);
            program.write_guarded(block, &directory.scratch);
        }
        Ok(lineage.events.iter().filter(|event| matches!(event, Event::Ran { .. })).count() as u32)
    }

    fn replay(
        &self,
        pool: &mut Pool,
        program: &Arc<dyn Home>,
        events: &[Event],
        away: &[u64],
    ) -> Result<Arc<Image>, Failure> {
        let image = Arc::new(Image {
            program: Arc::clone(program),
            blocks: Mutex::default(),
            spool: Mutex::default(),
            stand_ins: Mutex::default(),
        });
        let mut residence = Self::begin(pool, Arc::clone(&image) as _, Arc::clone(&self.source));
        let (mut region, mut copies_bytes) = ("", false);
        let outcome = events.iter().try_for_each(|event| {
            if let Event::Ran { step, .. } = event {
                region = &step.region.name;
                copies_bytes |= step.region.traits.copies_bytes;
            }
            match residence.repeat(pool, &image, event) {
                Ok(true) => Ok(()),
                // A structure that is copied whole from a task's stack brings along bytes that nobody has set.
                Ok(false) if copies_bytes && matches!(event, Event::Fetched(_)) => Ok(()),
                Err(reason) if !residence.directory().has_met_unknown => Err(Failure::Workers(reason)),
                _ => Err(Failure::Differs(region.into())),
            }
        });
        let outcome = outcome.and_then(|()| residence.fetch(pool, away).map_err(Failure::Workers));
        // Their copies are of the image, and not of the program's memory.
        pool.replace_workers();
        outcome.map(|_| image)
    }

    /// Returns whether it has gone as it did the first time.
    fn repeat(&mut self, pool: &mut Pool, image: &Image, event: &Event) -> Result<bool, Reason> {
        let set = |block: &u64, version| drop(lock(&image.blocks).insert(*block, version));
        match event {
            Event::Guarded(block, original) => set(block, Version::Original(Arc::clone(original))),
            Event::Shadowed(block, pages, kept) => {
                let mut bytes = Box::new([0; _]);
                restore(kept, &mut bytes);
                set(block, Version::Open(*pages, bytes));
            }
            Event::Changed(block, changes) => {
                let mut blocks = lock(&image.blocks);
                let Some(Version::Open(_, bytes)) = blocks.get_mut(block) else { return Ok(false) };
                return Ok(diff::apply(&changes.bytes(), &mut **bytes).is_ok());
            }
            Event::Forgot(block) => {
                self.forget(&[*block]);
                lock(&image.blocks).remove(block);
            }
            Event::Fetched(fetched) => {
                let mut blocks = Vec::from_iter(fetched.iter().map(|&(block, _)| block));
                blocks.sort_unstable();
                self.fetch(pool, &blocks)?;
                let bytes = &mut self.directory().scratch;
                return Ok(fetched.iter().all(|&(block, known)| {
                    image.read_guarded(block, bytes);
                    fingerprint(Pages::ALL, &**bytes) == known
                }));
            }
            Event::Ran { step, spans, digest, took } => {
                let patience = *took * SLOWER_AS_REPLAY + pool.timeouts.node;
                let manner = Manner { fixed: Some(spans.clone()), patience, show: &|_| () };
                let Surroundings { map, stays_on_gpu, .. } = &step.surroundings;
                *lock(&image.stand_ins) =
                    stays_on_gpu.then(|| StandIns { map: map.clone(), blocks: Vec::new() });
                let done = self.run_spans(pool, step, manner, &mut Usage::default());
                let stand_ins = lock(&image.stand_ins).take();
                stand_ins
                    .into_iter()
                    .flat_map(|stand_ins| stand_ins.blocks)
                    .for_each(|block| self.forget(&[block]));
                return match done {
                    // A conflict that the first run did not have shows a race.
                    Err(reason) if reason.number == Number::CONFLICT => Ok(false),
                    done => Ok(step.digest(&done?) == *digest),
                };
            }
        }
        Ok(true)
    }
}
