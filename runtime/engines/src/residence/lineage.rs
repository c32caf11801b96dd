//! All that has happened since the last checkpoint, so that the blocks which are away can be computed again.
//!
//! A checkpoint takes no memory: the host's own copy of a guarded block is left as it was when workers were first sent it.
//!
//! **Invariant.** Before the host's copy of a guarded block changes or goes, [`Lineage::preserve`] has saved it.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use omr_abi::span::Span;
use omr_memory::spillable::Kept;
use omr_memory::{BLOCK_BYTES, Pages, is_zero};
use rustc_hash::FxHashMap;

use super::home::Home;
use super::step::Step;
use crate::run::spool::Spool;

/// About what an event takes besides its bytes.
const EVENT_BYTES: usize = 64;
const STEP_BYTES: usize = 1024;

/// A guarded block as workers were first sent it. While this is empty, the host's own copy is still that.
pub type Original = Arc<OnceLock<Kept>>;

pub enum Event {
    Guarded(u64, Original),
    Shadowed(u64, Pages, Kept),
    /// The program or a commit has changed a shadowed block by this diff.
    Changed(u64, Kept),
    /// Workers have dropped the block.
    Forgot(u64),
    /// Blocks have come home, with these fingerprints.
    Fetched(Vec<(u64, u128)>),
    Ran {
        step: Arc<Step>,
        spans: Vec<Span>,
        digest: u64,
        took: Duration,
    },
}

pub struct Lineage {
    pub events: Vec<Event>,
    pub since: Instant,
    /// What its steps took, and so about what a replay would.
    pub invested: Duration,
    /// Without the originals, which the memory's size bounds.
    pub bytes: usize,
    unsaved: FxHashMap<u64, Original>,
    spool: Spool,
}

/// Zeros take no room.
pub fn keep(bytes: &[u8], spool: &mut Spool) -> Kept {
    let mut kept = Kept::from(if is_zero(bytes) { &[] } else { bytes });
    spool.keep(&mut kept);
    kept
}

pub fn restore(kept: &Kept, bytes: &mut [u8; BLOCK_BYTES]) {
    if kept.size() == BLOCK_BYTES { bytes.copy_from_slice(&kept.bytes()) } else { bytes.fill(0) }
}

impl Lineage {
    pub fn new() -> Self {
        let (events, invested, bytes, unsaved, spool) = Default::default();
        Self { events, since: Instant::now(), invested, bytes, unsaved, spool }
    }

    pub fn add(&mut self, event: Event) {
        self.bytes += match &event {
            Event::Guarded(..) => 0,
            Event::Shadowed(_, _, bytes) | Event::Changed(_, bytes) => EVENT_BYTES + bytes.size(),
            Event::Forgot(_) => EVENT_BYTES,
            Event::Fetched(blocks) => EVENT_BYTES + size_of_val(blocks.as_slice()),
            Event::Ran { step, spans, .. } => STEP_BYTES + step.size() + size_of_val(spans.as_slice()),
        };
        if let Event::Ran { took, .. } = event {
            self.invested += took;
        }
        self.events.push(event);
    }

    pub fn add_guarded(&mut self, block: u64) {
        let original = Original::default();
        self.unsaved.insert(block, Arc::clone(&original));
        self.add(Event::Guarded(block, original));
    }

    /// `goes` says that workers will drop the block. If it is guarded again, its next original is saved besides this one.
    pub fn preserve(&mut self, home: &dyn Home, block: u64, scratch: &mut [u8; BLOCK_BYTES], goes: bool) {
        if let Some(original) = self.unsaved.remove(&block) {
            home.read_guarded(block, scratch);
            let kept = original.get_or_init(|| keep(scratch, &mut self.spool));
            self.bytes += if goes { kept.size() } else { 0 };
        }
    }
}
