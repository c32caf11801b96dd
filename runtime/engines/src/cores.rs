//! The cores that the program was given.
//!
//! Under `OMP_PROC_BIND` or `OMP_PLACES`, libomp pins each of the program's threads to a place. A new thread or process
//! inherits its creator's pin, so OpenMR's own would all crowd onto one core.

use std::sync::OnceLock;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

static GIVEN: OnceLock<CpuSet> = OnceLock::new();

/// Tells of the CPUs of all OpenMP's places. None means that no thread is pinned.
pub fn set_given(cpus: impl IntoIterator<Item = usize>) {
    let mut given = CpuSet::new();
    cpus.into_iter().filter(|&cpu| cpu < CpuSet::MAX_CPU).for_each(|cpu| given.set(cpu));
    if given.count() > 0 {
        GIVEN.get_or_init(|| given);
    }
}

/// Lifts this thread's pin for as long as `action` runs.
pub(crate) fn unpinned<R>(action: impl FnOnce() -> R) -> R {
    let Some((given, Ok(own))) = GIVEN.get().map(|given| (given, sched_getaffinity(None))) else {
        return action();
    };
    let _ = sched_setaffinity(None, given);
    let result = action();
    let _ = sched_setaffinity(None, &own);
    result
}

/// How many cores the program can keep busy, which its cgroup's quota may limit too.
pub fn usable() -> u32 {
    unpinned(std::thread::available_parallelism).map_or(1, |count| count.get() as u32)
}
