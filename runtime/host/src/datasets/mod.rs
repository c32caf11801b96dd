//! The program's datasets: arrays that live in the store and appear as ordinary memory.
//!
//! A declaration only reserves addresses. The first access to a block faults, and the store helper, a separate process,
//! fetches it. A write is visible to the program at once, but other programs see it only after a *commit*, which stores
//! a new version of the dataset. Commits happen before and after an entry, at `omr_data_sync`, and when the program
//! ends.
//!
//! **Invariant.** No commit stores part of a region's writes. [`EntryGuard`] counts the open entries, and a commit is
//! made only when there is none, or when the only one has just merged all its results.
//!
//! [`registry`] has the state of each dataset, and [`connected`] the connection to the store. [`api`] has the C
//! functions, so a new function of `omr.h` goes there. [`addresses`] and [`faults`] handle page faults. [`calls`] and
//! [`tables`] replace the C library's calls that would pass a dataset to the kernel; a further such call goes in
//! `calls`. [`process`] deals with forks.

mod addresses;
mod api;
mod calls;
mod connected;
mod faults;
mod process;
mod registry;
mod tables;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use omr_dataset::{Extents, Writes};
use omr_protocol::store::Datasets;
use omr_support::lock;
use omr_support::message::{Number, Reason};

pub use self::addresses::contains;
use self::registry::Registry;
use crate::process::messages;

static REGISTRY: Mutex<Registry> = Mutex::new(Registry::new());

/// Runs `action` on the registry, and stops the program if it fails. Plain OpenMP would need the dataset too, so there
/// is nothing to fall back on.
fn or_stop<T>(action: impl FnOnce(&mut Registry) -> Result<T, Reason>) -> T {
    let result = action(&mut lock(&REGISTRY));
    result.unwrap_or_else(|reason| {
        // Other threads are likely to meet the same fault.
        static SAID: AtomicBool = AtomicBool::new(false);
        if SAID.swap(true, Ordering::Relaxed) {
            std::thread::sleep(std::time::Duration::from_secs(2));
        }
        messages::stop(None, &reason)
    })
}

/// Commits the datasets, and removes their handlers, redirected calls and mappings from the process.
pub fn unload() {
    if addresses::is_empty() {
        return;
    }
    api::run_and_remove_exit_handlers();
    tables::restore();
    faults::uninstall();
    let registry = std::mem::replace(&mut *lock(&REGISTRY), Registry::new());
    // A forked child may have reused the descriptors' numbers, so it must not close them.
    if process::is_child() {
        std::mem::forget(registry)
    } else {
        drop(registry)
    }
    // SAFETY: the datasets go with the library that declared them.
    unsafe { addresses::release_all() };
    process::give_up_claim();
}

/// The address that a mapper must use for the program's symbol at `address`. It differs only if the symbol is a
/// dataset's handle.
pub fn resolve(address: u64) -> u64 {
    if addresses::is_empty() { address } else { lock(&REGISTRY).behind(address).unwrap_or(address) }
}

/// Keeps commits from falling in the middle of a region, however that runs.
pub struct EntryGuard {
    /// No other entry was open when this one began.
    pub is_alone: bool,
    /// The entry counts as open in the registry, which is so if the program has datasets.
    pub is_counted: bool,
}

impl EntryGuard {
    pub fn begin() -> Self {
        let is_counted = !addresses::is_empty();
        let is_alone = !is_counted
            || or_stop(|registry| {
                registry.commit_if_idle(false)?;
                (registry.open_entries, registry.has_entered) = (registry.open_entries + 1, true);
                registry.set_modest(false);
                Ok(registry.open_entries == 1)
            });
        Self { is_alone, is_counted }
    }
}

impl Drop for EntryGuard {
    fn drop(&mut self) {
        if self.is_counted {
            or_stop(|registry| {
                registry.open_entries -= 1;
                registry.commit_if_idle(false)
            });
        }
    }
}

/// Describes the datasets to workers, after storing what the host has written.
pub fn for_workers() -> Datasets {
    if addresses::is_empty() { Datasets::default() } else { or_stop(Registry::for_workers) }
}

/// The state of the datasets before [`adopt`] made the workers' writes visible on the host.
#[must_use]
pub struct Adopted(Vec<(usize, Extents, bool)>);

pub fn adopt(writes: &Writes) -> Result<Adopted, Reason> {
    if writes.is_empty() {
        return Ok(Adopted(Vec::new()));
    }
    or_stop(|registry| registry.adopt(writes)).map(Adopted).map_err(|name| {
        Number::CONFLICT.because(format!(
            "another thread of the program wrote dataset {name:?} during the region; let the region end first"
        ))
    })
}

impl Adopted {
    pub fn take_back(self) {
        if !self.0.is_empty() {
            or_stop(|registry| registry.take_back(self.0));
        }
    }
}

/// Commits the current entry's writes, unless another entry is open. Call it before printing the entry's output, which
/// must not appear if the commit fails.
pub fn commit_entry() {
    if !addresses::is_empty() {
        or_stop(|registry| if registry.open_entries == 1 { registry.commit(false) } else { Ok(()) });
    }
}
