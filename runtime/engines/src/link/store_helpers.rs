//! The store helper's executable for each kind of node, which a worker asks for when it first meets a dataset.

use std::sync::{Mutex, OnceLock};

use omr_support::executables::{Executable, Source};
use omr_support::lock;
use omr_support::machine::Machine;
use omr_support::message::Reason;

use crate::launch::processes::cannot_start;

/// Many workers ask at once, so each executable is unpacked once and kept.
#[derive(Default)]
pub struct StoreHelpers {
    source: Option<Source>,
    by_machine: [OnceLock<Vec<u8>>; Machine::ALL.len()],
    unpacking: Mutex<()>,
}

impl StoreHelpers {
    pub fn new(source: Option<Source>) -> Self {
        Self { source, ..Self::default() }
    }

    /// Returns no bytes if there is no store helper for `machine`. After a failure, the next call tries again.
    pub fn get(&self, machine: Machine) -> Result<&[u8], Reason> {
        let (kept, _turn) = (&self.by_machine[machine as usize], lock(&self.unpacking));
        if let (None, Some(source)) = (kept.get(), self.source) {
            let unpacked = source(Executable::StoreHelper(machine));
            let _ = kept.set(unpacked.map_err(|error| cannot_start("store helper", &error))?);
        }
        Ok(kept.get().map_or(&[], Vec::as_slice))
    }
}
