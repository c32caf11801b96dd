//! Loads a region's code and runs its tasks. The host and the workers share this crate, which is why a
//! task gives the same bits in either place.
//!
//! The `extern "C"` functions here are called by mappers and reducers only, with the arguments that clang
//! or the pass generated. Their `SAFETY` notes rest on that.

mod allocation;
mod argument_list;
pub mod backtrace;
mod clocks;
mod control;
pub mod cpu;
mod deferred;
mod elf;
mod ending;
mod fixup;
pub mod fold;
mod guard;
mod heap;
mod imports;
mod libraries;
mod loading;
mod locks;
mod member;
mod module;
mod nested;
mod node;
mod openmp;
mod operands;
pub mod ostream;
mod output;
mod pending;
pub mod ranges;
pub mod record;
pub mod replay;
mod runner;
mod share;
mod stand_ins;
mod task;
pub mod totals;
pub mod undo;
mod watching;
mod worksharing;

pub use ending::after_crash;
pub use libraries::{GLOBAL_LOCALE, errno, node_function, set_errno};
pub use loading::Linkage;
pub use module::{Mapper, Reducer};
pub use node::{Node, Turns};
pub use runner::{Probe, Runner};
pub use task::{current_tasks, has_new_handler};
