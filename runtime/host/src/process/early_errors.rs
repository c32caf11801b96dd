//! Keeps count of the lines for standard error that were shown while their tasks still ran.
//!
//! Workers send copies, so the logs are as complete as ever. Two things must not show a line again: a task that runs
//! a second time, and the commit.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use omr_abi::log;
use omr_protocol::hub::WorkerId;
use omr_protocol::worker::ErrorLine;
use omr_support::lock;
use rustc_hash::FxHashMap;

/// Lines are known by their hash.
#[derive(Default)]
struct Counts {
    received: FxHashMap<(WorkerId, u32, u64), u32>,
    /// By task: the most that any of its runs has sent.
    shown: FxHashMap<(u32, u64), u32>,
    /// How often a line is yet to be left out of the logs.
    owed: FxHashMap<u64, u32>,
}

static COUNTS: Mutex<Option<Counts>> = Mutex::new(None);

fn hash(line: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    line.hash(&mut hasher);
    hasher.finish()
}

/// Returns whether the line is to be shown.
pub fn admit(worker: WorkerId, line: &ErrorLine) -> bool {
    let mut counts = lock(&COUNTS);
    let (counts, hash) = (counts.get_or_insert_default(), hash(&line.text));
    let received = counts.received.entry((worker, line.task, hash)).or_default();
    let shown = counts.shown.entry((line.task, hash)).or_default();
    *received += 1;
    let is_new = *received > *shown;
    *shown += u32::from(is_new);
    *counts.owed.entry(hash).or_default() += u32::from(is_new);
    is_new
}

/// Takes the lines that were shown out of a log's text. `None` if the entry has shown none.
pub fn without_shown(text: &[u8]) -> Option<Vec<u8>> {
    let mut counts = lock(&COUNTS);
    let owed = &mut counts.as_mut()?.owed;
    let is_new = |line: &&[u8]| {
        owed.get_mut(&hash(line)).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
    };
    Some(log::lines(text).filter(is_new).flatten().copied().collect())
}

pub fn end_entry() {
    *lock(&COUNTS) = None;
}
