//! What the hub has told of the cluster.

use omr_support::message::Reason;

#[derive(Default)]
pub(crate) struct Status {
    pub nodes: u32,
    /// `None` until Spark has started.
    pub spark_slots: Option<u32>,
    pub last_job: u64,
    /// Why entries fail at once, until a worker or an executor comes.
    pub lost: Option<Reason>,
    pub trouble: Option<String>,
    pub log: Option<String>,
}
