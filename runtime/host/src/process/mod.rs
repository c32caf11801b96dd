//! The program's process, in which the runtime is a guest: its symbols, its libomp, its streams and its signals.

pub mod crashes;
pub mod embedded;
pub mod engines;
pub mod libomp;
pub mod messages;
pub mod output;
pub mod symbols;
pub mod vouched;
