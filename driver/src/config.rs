//! `omr config`: the flags for building with plain clang.

use crate::clang::Clang;
use crate::error::{Context, Result};
use crate::layout::Layout;
use crate::link::libraries;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

/// Which flags to print.
#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct Options {
    /// Flags for compiling
    #[arg(long)]
    cflags: bool,
    /// Flags for linking; put them after the program's own files
    #[arg(long)]
    libs: bool,
}

/// Prints the requested flags on one line.
pub fn main(options: &Options) -> ExitCode {
    match print(options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => error.report("omr"),
    }
}

fn print(options: &Options) -> Result<()> {
    let layout = Layout::find()?;
    let mut flags = Vec::new();
    if options.cflags {
        let mut include = OsString::from("-I");
        include.push(layout.include_folder()?);
        flags.extend([include, "-fno-discard-value-names".into()]);
    }
    if options.libs {
        let libomp = libraries::require_libomp(&Clang::find()?)?;
        flags.extend(libraries::runtime(&layout.runtime_archive()?, Some(&libomp), &["-lgcc_s"]));
    }
    let mut line = flags.join(OsStr::new(" "));
    line.push("\n");
    std::io::stdout().write_all(line.as_bytes()).context("write to standard output")
}
