//! The `omr` command.

use clap::{CommandFactory, Parser, Subcommand};
use openmr::{config, data, doctor, error, explain, inspect, manual, report, run};
use std::path::PathBuf;
use std::process::ExitCode;

/// Tools for programs built with OpenMR
#[derive(Parser)]
#[command(name = "omr", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the flags that build a program with plain clang and the pass plugin
    Config(config::Options),
    /// Move datasets in and out of the store that OMR_STORE names
    #[command(subcommand)]
    Data(data::Command),
    /// Check the toolchain, and the engine, store and gateway that OMR_* variables name, by running a tiny job
    Doctor,
    /// Tell, for each region of a built program, all that keeps its work on the host or slows it
    Explain(explain::Options),
    /// List the tagged regions of a built program, with their mappers and reducers
    Inspect(inspect::Options),
    /// Write this command's man pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
    /// Show where each region's time went, from the file that OMR_STATS named
    Report(report::Options),
    /// Get nodes from Slurm, a job or a list of hosts, and run a program on them
    Run(run::Options),
}

fn main() -> ExitCode {
    error::report_panics("omr");
    error::warn_of_misspelt_settings("omr");
    match Arguments::parse_from(run::arrange(std::env::args_os().collect())).command {
        Command::Completions { shell } => manual::print_completions(Arguments::command(), shell),
        Command::Config(options) => config::main(&options),
        Command::Data(command) => data::main(command),
        Command::Doctor => doctor::main(),
        Command::Explain(options) => explain::main(&options),
        Command::Inspect(options) => inspect::main(&options),
        Command::Man { folder } => manual::write_pages(Arguments::command(), &folder),
        Command::Report(options) => report::main(&options),
        Command::Run(options) => run::main(&options),
    }
}
