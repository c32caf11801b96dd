//! Starts workers and OpenMR's other processes, and connects to them.

pub mod cluster;
pub(crate) mod descriptor;
pub mod forks;
pub mod go_between;
pub mod host_worker;
pub mod processes;
mod relay;
pub mod socket;
pub mod spawner;
