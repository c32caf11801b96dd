//! The messages between a program and the processes that work for it. Each module is one conversation.
//!
//! - [`worker`]: the host's orders to a worker, and the worker's reports and requests for memory.
//! - [`questions`]: those of the requests that concern the host's files and its process.
//! - [`peers`]: between workers, and about the blocks that stay with them.
//! - [`hub`]: between the host and the hub, which starts a cluster's workers.
//! - [`staging`]: what the host adds to those orders for a stager, which runs entries through a store.
//! - [`store`]: requests to the store helper.
//!
//! # Adding a message
//!
//! Add a variant to the enum, send it, and handle it in the places below. Paths are under `runtime/`.
//!
//! - `worker::Order`: send it with `Link::send` from `engines/src/run`; `Load` and `Begin` are sent by `Link::begin`
//!   in `engines/src/link/mod.rs`. Handle it in `serve` in `worker/src/session.rs`, and
//!   in `run` in `staging/src/stager.rs` if a stager must act on it.
//! - `worker::Report`: send it with `report` in `worker/src/channel.rs`. Handle it in `engines/src/run/reports.rs`; in
//!   `catch_up` in `engines/src/pool.rs` if it can come between entries; and in `engines/src/staged.rs` if a stager
//!   sends it. The compiler does not point these out: their catch-all arms treat an unknown report as a fault.
//! - `worker::Request`: add a method to [`memory_client::MemoryClient`], and answer it in `serve` in
//!   `engines/src/link/mod.rs`, which limits the size of a request. In a staged job that code runs in a map or reduce
//!   step, not on the host, so the answer must come from what was staged: see `staging/src/staged_memory.rs`.
//! - `hub::Command`: send it with `Supply::command`, and handle it in `handle_commands` in `cluster/src/hub/mod.rs`.
//! - `hub::Notice`: send it with `Host::tell` in the hub. Handle it in `note` in `engines/src/pool.rs`, and in
//!   `Scheduler::on_notice` if it affects scheduling.
//! - `store::StoreRequest`: send it with `Client::ask` in `paging/src/client.rs`, and handle it in `answer` and
//!   `dataset_of` in `store/src/helper.rs`.
//!
//! Add a sample of a new worker or hub message to `protocol/tests/fuzz.rs`. Both ends always come from one build, so
//! messages need no backward compatibility. The layout of a [`frame`] does, since stored manifests use it too.

pub mod commons;
pub mod frame;
pub mod hub;
pub mod memory_client;
pub mod peers;
pub mod questions;
pub mod staging;
pub mod store;
pub mod worker;
