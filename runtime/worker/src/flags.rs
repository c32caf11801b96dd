//! Keeps the `volatile` flags that tasks poll as fresh as the host's, which a signal handler or a thread may set.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::channel::{or_exit, or_give_up};
use crate::worker::Worker;

/// How old a flag may be. Asking takes a round trip.
const FRESH: Duration = Duration::from_millis(10);
/// A loop that reads more words than this once each is not polling them.
const MOST_FLAGS: usize = 1024;

/// What this thread knows of the flags of one entry.
#[derive(Default)]
struct Flags {
    entry: Option<Instant>,
    /// By aligned address: when the host was asked, and its answer if that is to replace the worker's own memory.
    words: FxHashMap<u64, (Instant, Option<[u8; 8]>)>,
    /// When a flag was last found to have changed. What was set before it must then be asked for again.
    changed: Option<Instant>,
}

thread_local! {
    static FLAGS: RefCell<Flags> = RefCell::default();
}

/// `entry` is when the entry began. Returns false if the task should read its own memory.
pub fn poll(worker: &Worker, entry: Instant, address: u64, value: &mut [u8]) -> bool {
    let (start, offset) = (address & !7, address as usize % 8);
    FLAGS.with_borrow_mut(|flags| {
        if flags.entry.replace(entry) != Some(entry) || flags.words.len() > MOST_FLAGS {
            *flags = Flags { entry: Some(entry), ..Flags::default() };
        }
        let first_seen = || if flags.changed.is_some() { entry } else { Instant::now() };
        let (asked, answer) = flags.words.entry(start).or_insert_with(|| (first_seen(), None));
        let is_due = asked.elapsed() > FRESH || flags.changed.is_some_and(|changed| *asked < changed);
        if is_due && offset + value.len() <= 8 && worker.is_host_address(address) {
            // SAFETY: the task is about to read the flag, and an aligned word lies within one page.
            let own = unsafe { (start as *const [u8; 8]).read_volatile() };
            let mut mirror = worker.mirror();
            // A task's own write comes later than any of the host's.
            let is_written = mirror.has_changed(address, &own[offset..][..value.len()]);
            let new =
                or_exit(or_give_up(mirror.source()).word(start)).filter(|word| !is_written && *word != own);
            *asked = Instant::now();
            if std::mem::replace(answer, new) != new {
                flags.changed = Some(*asked);
            }
        }
        answer
            .and_then(|word| word.get(offset..offset + value.len()).map(|bytes| value.copy_from_slice(bytes)))
            .is_some()
    })
}
