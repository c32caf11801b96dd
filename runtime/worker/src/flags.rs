//! Keeps the `volatile` flags that tasks poll as fresh as the host's, which a signal handler or a thread may set.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::channel::{or_exit, or_give_up};
use crate::host_memory::HostMemory;

/// How old a flag may be. Asking takes a round trip.
const FRESH: Duration = Duration::from_millis(10);
/// A loop that reads more flags than this once each is not polling them.
const MOST_FLAGS: usize = 1024;

/// Each is the aligned word around a flag.
#[derive(Clone, Copy)]
struct Answer {
    hosts: [u8; 8],
    /// The worker's own at that time.
    own: [u8; 8],
}

/// What this thread knows of the flags of one entry.
#[derive(Default)]
struct Flags {
    entry: Option<Instant>,
    /// By address and size: when the host was asked, and its answer if that is to replace the worker's own memory.
    known: FxHashMap<(u64, usize), (Instant, Option<Answer>)>,
    /// When a flag was last found to have changed. What was set before it must then be asked for again.
    changed: Option<Instant>,
}

thread_local! {
    static FLAGS: RefCell<Flags> = RefCell::default();
}

/// `entry` is when the entry began. Returns false if the task should read its own memory.
pub fn poll(worker: &HostMemory, entry: Instant, address: u64, value: &mut [u8]) -> bool {
    let (start, offset) = (address & !7, address as usize % 8);
    let flag = offset..offset + value.len();
    if flag.end > 8 {
        return false;
    }
    // SAFETY: the task is about to read the flag, and an aligned word lies within one page.
    let own = unsafe { (start as *const [u8; 8]).read_volatile() };
    let differ = |a: [u8; 8], b: [u8; 8]| a[flag.clone()] != b[flag.clone()];
    FLAGS.with_borrow_mut(|flags| {
        if flags.entry.replace(entry) != Some(entry) || flags.known.len() > MOST_FLAGS {
            *flags = Flags { entry: Some(entry), ..Flags::default() };
        }
        let first_seen = || if flags.changed.is_some() { entry } else { Instant::now() };
        let (asked, answer) =
            flags.known.entry((address, flag.len())).or_insert_with(|| (first_seen(), None));
        // A task's own write comes later than any of the host's.
        answer.take_if(|answer| differ(answer.own, own));
        let is_due = asked.elapsed() > FRESH || flags.changed.is_some_and(|changed| *asked < changed);
        if is_due && worker.is_host_address(address) {
            let mut mirror = worker.mirror();
            let is_written = mirror.has_changed(address, &own[flag.clone()]);
            let hosts = or_exit(or_give_up(mirror.source()).word(start));
            let new = hosts.filter(|&hosts| !is_written && differ(hosts, own));
            let old = std::mem::replace(answer, new.map(|hosts| Answer { hosts, own }));
            *asked = Instant::now();
            if differ(old.map_or(own, |old| old.hosts), new.unwrap_or(own)) {
                flags.changed = Some(*asked);
            }
        }
        answer.map(|answer| value.copy_from_slice(&answer.hosts[flag.clone()])).is_some()
    })
}
