//! Keeps the `volatile` flags that tasks poll as fresh as the host's, which a signal handler or a thread may set.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::channel::{or_exit, or_give_up};
use crate::host_memory::HostMemory;

/// How long a flag's value is used before the host is asked again, which takes a round trip.
const FRESH: Duration = Duration::from_millis(10);
/// A loop that reads more flags than this once each is not polling them.
const MOST_FLAGS: usize = 1024;

/// The aligned word around a flag, as the host had it when it was asked.
#[derive(Clone, Copy)]
struct Answer {
    hosts: [u8; 8],
    /// The same word in the worker's memory at that time.
    own: [u8; 8],
}

/// What this thread knows of the flags of one entry.
#[derive(Default)]
struct Flags {
    entry: Option<Instant>,
    /// By address and size: when the host was asked, and its answer if that is to replace the worker's own memory.
    known: FxHashMap<(u64, usize), (Instant, Option<Answer>)>,
    /// When any flag was last found to have changed. Older answers are then refreshed, since the host may have set
    /// those flags before the one that changed.
    changed: Option<Instant>,
}

thread_local! {
    static FLAGS: RefCell<Flags> = RefCell::default();
}

/// Fills `value` with the host's value of the flag at `address`, or returns false if the task should read the worker's
/// own memory. `entry` is when the entry began.
pub fn poll(host_memory: &HostMemory, entry: Instant, address: u64, value: &mut [u8]) -> bool {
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
        // If a task has written the flag since the answer came, the task's value wins.
        answer.take_if(|answer| differ(answer.own, own));
        let is_due = asked.elapsed() > FRESH || flags.changed.is_some_and(|changed| *asked < changed);
        if is_due && host_memory.is_host_address(address) {
            let mut mirror = host_memory.mirror();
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
