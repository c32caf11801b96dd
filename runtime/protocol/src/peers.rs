//! What workers say to each other, and what the host tells them about the blocks that stay with them.
//!
//! `runtime/engines/src/residence/README.md` has the model.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use omr_memory::spillable::Kept;
use serde::{Deserialize, Serialize};

use crate::hub::WorkerId;

/// Asks a worker to let other workers connect to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Meeting {
    /// The worker's own.
    pub id: WorkerId,
    /// The same for all workers of a program.
    pub secret: [u8; 32],
    /// It takes the first that is free. Zero stands for any. Without one, only workers on its machine can connect.
    pub ports: Option<RangeInclusive<u16>>,
    /// A peer that is silent for so long is given up.
    pub patience: Duration,
}

/// Where a worker listens.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    /// The name of an abstract Unix socket.
    pub socket: String,
    /// Those of the fastest network come first.
    pub addresses: Vec<SocketAddr>,
}

/// The changed bytes of a block, as `omr_memory::diff` encodes them.
pub type Diff = Kept;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ToPeer {
    /// Each is answered with an `Option` of its bytes at the start of this step. No bytes stand for zeros.
    Blocks { step: u64, blocks: Vec<u64> },
    /// Has no answer.
    Push { step: u64, from: WorkerId, block: u64, diff: Diff },
}

/// What a worker must do to its copy, so that it is as the last step and the host have left the memory.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settlement {
    pub next: Next,
    /// The diffs that peers have pushed in the last step, by sender and block.
    pub pushes: Vec<(WorkerId, u64)>,
    /// The diffs that come through the host.
    pub updates: Vec<(u64, Diff)>,
    /// Blocks that stay writable from now on.
    pub owned: Vec<u64>,
    /// Whom to push a block's changes to.
    pub readers: Vec<(u64, Vec<WorkerId>)>,
    pub dropped: Vec<u64>,
}

/// What follows a [`Settlement`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Next {
    /// The host asks for blocks.
    #[default]
    Fetch,
    /// The step of this number. They start at one.
    Step(u64),
    /// Entries whose changes all come home.
    End,
}

/// Tells of a block that a worker has written, and whose changes stay with it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub block: u64,
    /// Only the first and the last changed line. Empty if no byte has changed.
    pub ends: Diff,
    pub pushed_to: Vec<WorkerId>,
    /// Present if a reader could not be reached.
    pub whole: Option<Diff>,
}

/// What the host wants of some blocks.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Wanted {
    /// Their bytes, as a peer would get them.
    Contents,
    /// What the step that has just been sealed changed in them.
    Diffs,
}
