//! OpenMR's own versions of the C and C++ library functions that would misbehave in a task: [`allocation`], [`clocks`],
//! [`ending`] the program, [`files`], and printing ([`output`] and [`ostreams`]). For any other function, a task calls the library
//! of the machine that it runs on.
//!
//! The steps for supporting a new library call are at the top of `runtime/libcalls/src/lib.rs`.

pub mod allocation;
pub mod clocks;
pub mod ending;
pub mod files;
pub mod ostreams;
pub mod output;
