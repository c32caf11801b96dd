//! Entries for nodes that cannot reach the host: Hadoop's, and those behind a gateway.
//!
//! The stager, beside the program, puts the region's memory in the store and submits a job. Each map step runs a
//! partition of the tasks on an ordinary worker, and the reduce step combines what they leave in the store.

mod job;
mod launch;
mod lifeline;
mod reachable;
mod shell;
mod staged_memory;
pub mod stager;
pub mod steps;
mod tools;
mod uploads;
mod vault;
