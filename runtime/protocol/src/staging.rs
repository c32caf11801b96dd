//! What a host says to its stager, the process that runs entries on nodes which cannot reach the host.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::store::StoreSettings;
use omr_abi::split::Division;
use omr_abi::variant::Variant;
use omr_stats::timeline::Timeline;
use omr_support::message::Reason;

/// There is no terminal to ask on, and a dead connection must end.
pub const SSH_OPTIONS: [&str; 4] =
    ["-oBatchMode=yes", "-oConnectTimeout=15", "-oServerAliveInterval=5", "-oServerAliveCountMax=3"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Submitter {
    Hadoop,
    Spark,
    Slurm,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StagingSetup {
    pub submitter: Submitter,
    /// The user's extra arguments for the command that submits the job.
    pub arguments: Vec<String>,
    pub gateway: Option<String>,
    pub store: StoreSettings,
    pub partitions: u32,
    /// Whether to stage the memory that the region's pointers lead to as well (`OMR_STAGE=reachable`).
    pub follows_pointers: bool,
    pub program_name: String,
    pub log: Option<OsString>,
    pub patience: Duration,
}

/// What a stager needs beyond a worker's orders.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub setup: StagingSetup,
    pub name: String,
    pub division: Division,
    /// The region's variables and clause items, as start and end.
    pub named: Vec<(u64, u64)>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub workers: u32,
    /// How many tasks could have run at once.
    pub slots: u32,
    pub variants: Vec<Variant>,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub bytes_between_nodes: u64,
    /// Tasks that were lost with their worker.
    pub retries: u32,
    /// Tasks that were started while a straggler still had them.
    pub copies: u32,
    /// How many of each node's tasks were accepted.
    pub nodes: BTreeMap<String, u32>,
    /// How many nodes the allocation or the host file has.
    pub nodes_offered: u32,
    /// Why a node or a GPU was passed over.
    pub warnings: Vec<Reason>,
    pub timeline: Timeline,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub done: u32,
    pub nodes: u32,
    pub retries: u32,
}
