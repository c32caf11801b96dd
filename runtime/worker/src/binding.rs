//! Pins slots to cores, where the user has asked OpenMP to pin its threads.
//!
//! The workers of one machine have a slot for each of its CPUs, so `close` and `spread` come to the same: the n-th slot
//! goes to the place that holds the n-th CPU.

use std::cell::Cell;

use omr_protocol::worker::Places;
use omr_support::machine::Share;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// `slot` counts this worker's slots, of which it has `slots`. Only a thread's first call acts.
pub fn pin_once(slot: u32, slots: u32, places: Places) {
    thread_local!(static IS_PINNED: Cell<bool> = const { Cell::new(false) });
    let Some(Ok(given)) = (!IS_PINNED.replace(true)).then(|| sched_getaffinity(None)) else { return };
    let (cpus, share) = (Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&cpu| given.is_set(cpu))), Share::own());
    // With fewer slots, other jobs may be using some of these CPUs, and only the kernel knows which.
    if ((slots * share.workers) as usize) < cpus.len() {
        return;
    }
    let cpu = cpus[(share.index * slots + slot) as usize % cpus.len()];
    let mut place = CpuSet::new();
    place.set(cpu);
    neighbours(cpu, places)
        .into_iter()
        .filter(|other| cpus.contains(other))
        .for_each(|other| place.set(other));
    let _ = sched_setaffinity(None, &place);
}

/// The CPUs that share a place with this one.
fn neighbours(cpu: usize, places: Places) -> Vec<usize> {
    let list = match places {
        Places::Threads => return Vec::new(),
        Places::Cores => "thread_siblings_list",
        Places::Sockets => "core_siblings_list",
    };
    parse_list(
        &std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{list}"))
            .unwrap_or_default(),
    )
}

fn parse_list(list: &str) -> Vec<usize> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_kernels_lists_of_cpus_are_read() {
        assert_eq!(super::parse_list("0-2,8\n"), [0, 1, 2, 8]);
    }
}
