//! Keeps count of the lines for standard error that were shown while their tasks still ran.
//!
//! Workers send copies, so the logs are as complete as ever. Two things must not show a line again: a task that runs
//! a second time, and the commit.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use omr_abi::log::{self, Event, Log, Stream};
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
    /// By stream.
    unfinished: [Unfinished; Stream::ALL.len()],
}

/// A line of the logs, which can be recognised only when it is whole.
#[derive(Default)]
struct Unfinished {
    text: Vec<u8>,
    /// Where each call that printed to it began.
    starts: Vec<usize>,
}

/// A line that was shown is sought among so many of the last calls.
const MOST_PARTS: usize = 64;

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

/// Takes a log's text, and returns what is to be printed now. `None` if the entry has shown no line.
pub fn without_shown(stream: Stream, text: &[u8]) -> Option<Vec<u8>> {
    let mut counts = lock(&COUNTS);
    let Counts { owed, unfinished, .. } = counts.as_mut()?;
    let (line, mut due) = (&mut unfinished[stream as usize], Vec::new());
    for part in log::lines(text) {
        line.starts.push(line.text.len());
        line.text.extend_from_slice(part);
        if part.last().is_some_and(log::ends_line) {
            let Unfinished { text, starts } = std::mem::take(line);
            // Earlier tasks may have begun the line, as with a row of dots.
            let mut candidates = starts.first().into_iter().chain(starts.iter().rev().take(MOST_PARTS).rev());
            let is_owed = |&&start: &&usize| {
                owed.get_mut(&hash(&text[start..]))
                    .filter(|count| **count > 0)
                    .map(|count| *count -= 1)
                    .is_some()
            };
            due.extend_from_slice(&text[..candidates.find(is_owed).copied().unwrap_or(text.len())]);
        }
    }
    Some(due)
}

/// Returns the text that is still held back, for want of an ending.
pub fn end_entry() -> Log {
    let mut rest = Log::default();
    for (stream, line) in
        lock(&COUNTS).take().into_iter().flat_map(|counts| Stream::ALL.into_iter().zip(counts.unfinished))
    {
        if !line.text.is_empty() {
            rest.push(&Event::Text(stream, &line.text));
        }
    }
    rest
}
