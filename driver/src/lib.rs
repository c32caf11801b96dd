//! The `omr-cc`, `omr-c++` and `omr` commands.

pub mod config;
pub mod data;
pub mod doctor;
pub mod error;
pub mod inspect;
pub mod manual;
pub mod report;
pub mod wrapper;

mod carried;
mod clang;
mod command_line;
mod compile;
mod directive;
mod layout;
mod link;
mod process;
mod stats;
mod toolchain;

/// Text from a file or a node must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
