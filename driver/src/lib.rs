//! The `omr-cc`, `omr-c++` and `omr` commands.

pub mod config;
pub mod data;
pub mod error;
pub mod inspect;
pub mod wrapper;

mod clang;
mod command_line;
mod compile;
mod directive;
mod layout;
mod link;
mod process;
mod toolchain;
