//! Loads a region's code and runs its tasks. The host and the workers share this crate, which is why a
//! task gives the same bits in either place.
//!
//! The `extern "C"` functions here are called by mappers and reducers only, with the arguments that clang
//! or the pass generated. Their `SAFETY` notes rest on that.

pub mod backtrace;
pub mod cpu;
mod critical;
mod deferred;
mod elf;
mod ending;
pub mod fold;
mod heap;
mod imports;
mod module;
mod nested;
mod openmp;
pub mod ostream;
mod output;
pub mod ranges;
pub mod record;
pub mod replay;
mod share;
mod task;
pub mod undo;
mod worksharing;

pub use deferred::Updates;
pub use imports::node_function;
pub use module::{Linkage, Mapper, Reducer};
pub use task::{Node, Probe, Runner, current_tasks};
