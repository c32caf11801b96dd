//! The `omr` command.

use clap::{Parser, Subcommand};
use openmr::{config, data, error, inspect};
use std::process::ExitCode;

/// Tools for programs built with OpenMR.
#[derive(Parser)]
#[command(name = "omr", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the flags that build a program with plain clang and the pass plugin
    Config(config::Options),
    /// Move datasets in and out of the store that OMR_STORE names
    #[command(subcommand)]
    Data(data::Command),
    /// List the tagged regions of a built program, with their mappers and reducers
    Inspect(inspect::Options),
}

fn main() -> ExitCode {
    error::report_panics("omr");
    match Arguments::parse().command {
        Command::Config(options) => config::main(&options),
        Command::Data(command) => data::main(command),
        Command::Inspect(options) => inspect::main(&options),
    }
}
