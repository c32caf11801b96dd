//! The functions of the C and C++ libraries that a task gets in OpenMR's own version. `loader/imports.rs` binds them.

pub mod allocation;
pub mod clocks;
pub mod ending;
pub mod ostreams;
pub mod output;
