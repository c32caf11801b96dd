//! Man pages and shell completions, made from the command line's definition.

use crate::error::{Context, finish};
use crate::terminal::print;
use std::path::Path;
use std::process::ExitCode;

/// Prints the script for one shell.
pub fn print_completions(mut command: clap::Command, shell: clap_complete::Shell) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "omr", &mut script);
    finish(print(script))
}

/// Writes a page for the command and for each of its subcommands.
pub fn write_pages(command: clap::Command, folder: &Path) -> ExitCode {
    finish(clap_mangen::generate_to(command, folder).context(format_args!("write into {}", folder.display())))
}
