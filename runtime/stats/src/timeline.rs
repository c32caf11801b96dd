//! What ran where, and when, during one entry.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use omr_abi::span::Span;
use omr_abi::variant::Variant;

/// The name of the host's own threads, as a machine.
pub const HOST: &str = "host";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub machines: Vec<Machine>,
    pub stretches: Vec<Stretch>,
}

/// A node, a worker process, or the host.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub name: String,
    pub slots: u32,
    /// The variant of the mapper that the machine's CPU ran.
    pub variant: Option<String>,
    pub gpu: Option<String>,
    pub bytes_in: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    #[default]
    Run,
    /// Runs tasks that were lost before.
    Retry,
    /// Runs tasks that a slow worker still holds.
    Copy,
    /// A worker returns what its batch changed.
    Return,
}

/// A period in which a machine did one thing. Times are by the wall clock, since the steps of a staged job share no
/// other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    /// An index into [`Timeline::machines`].
    pub machine: usize,
    pub activity: Activity,
    pub span: Span,
    pub start: SystemTime,
    pub end: SystemTime,
    /// The time spent computing. The rest of the stretch went to moving data.
    pub computing: Duration,
    /// Its results did not count.
    pub is_lost: bool,
}

impl Machine {
    pub fn note(&mut self, variant: Variant) {
        if self.variant.is_none() && variant != Variant::Nvptx64 {
            self.variant = Some(variant.name().into());
        }
    }
}

impl Timeline {
    /// Returns the machine's index. Workers on one node are merged into one machine.
    pub fn add_machine(&mut self, new: Machine) -> usize {
        let Some(index) = self.machines.iter().position(|known| known.name == new.name) else {
            self.machines.push(new);
            return self.machines.len() - 1;
        };
        let known = &mut self.machines[index];
        known.slots = known.slots.max(new.slots);
        known.variant = known.variant.take().or(new.variant);
        known.gpu = known.gpu.take().or(new.gpu);
        known.bytes_in += new.bytes_in;
        index
    }

    pub fn append(&mut self, other: Self) {
        let indices: Vec<usize> =
            other.machines.into_iter().map(|machine| self.add_machine(machine)).collect();
        let moved = |stretch: Stretch| Some(Stretch { machine: *indices.get(stretch.machine)?, ..stretch });
        self.stretches.extend(other.stretches.into_iter().filter_map(moved));
    }

    /// As if all had happened on one machine.
    pub fn renamed(mut self, name: &str) -> Self {
        self.machines.iter_mut().for_each(|machine| machine.name = name.into());
        let mut joined = Self::default();
        joined.append(self);
        joined
    }
}
