//! The program's process, in which the runtime is a guest: its symbols, its libomp, its streams and its signals.
//!
//! Code that asks the C library, libomp or the dynamic linker about the process, or changes process-wide state, goes
//! here. Whatever it installs must be removed again in `unloading.rs`.

pub mod allocator;
pub mod calls;
pub mod crashes;
pub mod early_errors;
pub mod embedded;
pub mod engines;
mod imports;
pub mod libomp;
pub mod messages;
pub mod output;
pub mod symbols;
pub mod vouched;
