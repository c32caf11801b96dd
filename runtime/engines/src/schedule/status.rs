//! What the hub has reported about the cluster.

use omr_support::message::Reason;

#[derive(Default)]
pub(crate) struct Status {
    pub nodes: u32,
    /// `None` until Spark has started.
    pub spark_slots: Option<u32>,
    /// Spark starts executors only when tasks wait for them.
    pub is_elastic: bool,
    pub last_job: u64,
    /// Set when the cluster is given up. Entries fail at once with this reason until a worker or an executor joins.
    pub lost: Option<Reason>,
    pub trouble: Option<String>,
    pub log: Option<String>,
}
