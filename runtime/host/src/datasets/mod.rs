//! The program's datasets, and when their changes are committed: around each entry, and at the program's end.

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

/// A dataset that cannot be used has no fallback.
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

/// Commits the datasets, and takes back all that they have put into the process.
pub fn unload() {
    if addresses::is_empty() {
        return;
    }
    api::run_and_remove_exit_handlers();
    tables::restore();
    faults::uninstall();
    let registry = std::mem::replace(&mut *lock(&REGISTRY), Registry::new());
    // In a forked child, the descriptors may be others by now.
    if process::is_child() {
        std::mem::forget(registry)
    } else {
        drop(registry)
    }
    // SAFETY: the datasets go with the library that declared them.
    unsafe { addresses::release_all() };
    process::give_up_claim();
}

/// What a mapper must use for a symbol that the program has at `address`.
pub fn resolve(address: u64) -> u64 {
    if addresses::is_empty() { address } else { lock(&REGISTRY).behind(address).unwrap_or(address) }
}

/// Keeps commits from falling in the middle of a region, however that runs.
pub struct EntryGuard {
    /// No other entry was open when this one began.
    pub is_alone: bool,
    /// The program has datasets.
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

/// For an entry outside the host process.
pub fn for_workers() -> Datasets {
    if addresses::is_empty() { Datasets::default() } else { or_stop(Registry::for_workers) }
}

/// What datasets were before workers' writes were made visible on the host.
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

/// Comes before an entry's output, which must not show if this fails.
pub fn commit_entry() {
    if !addresses::is_empty() {
        or_stop(|registry| if registry.open_entries == 1 { registry.commit(false) } else { Ok(()) });
    }
}
