//! The host's memory and datasets, as tasks, the fault handler and the allocator share them.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, RwLock};

use omr_gpu::{DeviceBlock, Keeper};
use omr_memory::{Mapping, MemoryMap};
use omr_paging::{Pager, Trouble};
use omr_protocol::worker::Surroundings;
use omr_support::lock;

use crate::channel::or_give_up;
use crate::datasets;
use crate::mirror::Mirror;
use crate::shelf::shelf;

pub struct HostMemory {
    mirror: Mutex<Mirror>,
    pager: Mutex<Option<Pager>>,
    /// The host's mappings and the datasets' addresses. It has its own lock, so that a look-up does not wait for a
    /// fetch.
    map: RwLock<MemoryMap>,
}

pub static HOST_MEMORY: OnceLock<HostMemory> = OnceLock::new();

impl HostMemory {
    pub fn new(mirror: Mirror) -> Self {
        Self { mirror: Mutex::new(mirror), pager: Mutex::default(), map: RwLock::default() }
    }

    pub fn mirror(&self) -> MutexGuard<'_, Mirror> {
        lock(&self.mirror)
    }

    /// Runs `action` on the pager. Returns the default value if the program has no datasets.
    pub fn with_pager<T: Default>(&self, action: impl FnOnce(&mut Pager) -> Result<T, Trouble>) -> T {
        lock(&self.pager).as_mut().map_or_else(T::default, |pager| datasets::or_report(action(pager)))
    }

    pub fn is_host_address(&self, address: u64) -> bool {
        self.map.read().is_ok_and(|map| map.find(address).is_some())
    }

    pub fn map(&self) -> MemoryMap {
        self.map.read().map(|map| map.clone()).unwrap_or_default()
    }

    /// Shows the memory of a new entry.
    pub fn begin(
        &self,
        surroundings: &Surroundings,
        stale: Vec<u64>,
        is_store_new: bool,
        slots: u32,
        cache: Option<&Path>,
    ) {
        or_give_up(self.mirror().begin(surroundings, stale));
        if let Ok(mut map) = self.map.write() {
            map.clone_from(&surroundings.map);
            let addresses = surroundings.datasets.views.iter().map(|view| &view.addresses);
            map.0.extend(addresses.map(|range| Mapping {
                start: range.start,
                end: range.end,
                writable: true,
            }));
            map.0.sort_by_key(|mapping| mapping.start);
        }
        let fetch_helper = || datasets::fetch_helper(or_give_up(self.mirror().source()), cache);
        datasets::or_report(datasets::begin(
            &mut lock(&self.pager),
            &surroundings.datasets,
            is_store_new,
            slots,
            fetch_helper,
        ));
    }
}

impl Keeper for HostMemory {
    fn left_at(&self, block: u64) -> Option<u64> {
        shelf().on_device.get(&block).map(|copy| copy.address)
    }

    fn owns(&self, block: u64) -> bool {
        shelf().owned.contains(&block)
    }

    fn leave(&self, block: u64, copy: DeviceBlock) -> bool {
        or_give_up(self.mirror().leave_on_device(block, copy))
    }
}
