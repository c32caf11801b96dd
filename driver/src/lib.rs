//! The `omr-cc`, `omr-c++` and `omr` commands.

pub mod config;
pub mod data;
pub mod doctor;
pub mod error;
pub mod explain;
pub mod inspect;
pub mod manual;
pub mod report;
pub mod run;
pub mod wrapper;

mod carried;
mod clang;
mod command_line;
mod compile;
mod directive;
mod inherited;
mod layout;
mod link;
mod process;
mod stats;
mod terminal;
mod toolchain;
