//! The store helper's executable for each kind of node, which a worker asks for when it first meets a dataset.

use std::sync::OnceLock;

use omr_support::executables::{Executable, Source};
use omr_support::machine::Machine;

/// Many workers ask at once, so each executable is unpacked once and kept.
#[derive(Default)]
pub struct StoreHelpers {
    source: Option<Source>,
    by_machine: [OnceLock<Vec<u8>>; Machine::ALL.len()],
}

impl StoreHelpers {
    pub fn new(source: Option<Source>) -> Self {
        Self { source, ..Self::default() }
    }

    /// Returns no bytes if there is no store helper for `machine`.
    pub fn get(&self, machine: Machine) -> &[u8] {
        let unpack = || self.source?(Executable::StoreHelper(machine)).ok();
        self.by_machine[machine as usize].get_or_init(|| unpack().unwrap_or_default())
    }
}
