//! Code that a task does not run itself, but leaves for the host: recording it, watching what it may overlap, and replaying it.

pub mod argument_list;
pub mod fold;
pub(crate) mod recording;
pub mod replay;
pub(crate) mod watching;
