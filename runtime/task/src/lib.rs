//! Loads a region's code and runs its tasks. The host and the workers share this crate, which is why a
//! task gives the same bits in either place.
//!
//! The `extern "C"` functions here are called by mappers and reducers only, with the arguments that clang
//! or the pass generated. Their `SAFETY` notes rest on that.

pub mod cpu;
pub mod deferred;
pub mod effects;
mod libcalls;
mod loader;
pub mod module;
mod node;
mod openmp;
mod runner;
pub mod state;

pub use libcalls::ending::after_crash;
pub use loader::Linkage;
pub use module::libraries::{GLOBAL_LOCALE, errno, node_function, set_errno};
pub use module::{Mapper, Reducer};
pub use node::{Node, Turns};
pub use runner::{Probe, Runner};
pub use state::{current_tasks, has_new_handler};
