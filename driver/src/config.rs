//! `omr config`: the flags for building with plain clang.

use crate::error::Result;
use crate::layout::Layout;
use crate::link::libraries;
use crate::terminal;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

/// Which flags to print.
#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct Options {
    /// The path of the clang that OpenMR uses
    #[arg(long)]
    clang: bool,
    /// The path of the pass plugin for that clang
    #[arg(long)]
    plugin: bool,
    /// Flags for compiling
    #[arg(long)]
    cflags: bool,
    /// Flags for linking; put them after the program's own files
    #[arg(long)]
    libs: bool,
}

/// Prints the requested flags on one line.
pub fn main(options: &Options) -> ExitCode {
    crate::error::finish(print(options))
}

fn print(options: &Options) -> Result<()> {
    let layout = Layout::find()?;
    let mut flags = Vec::new();
    if options.clang {
        flags.push(layout.clang()?.path.into());
    }
    if options.plugin {
        flags.push(layout.plugin(layout.clang()?.major)?.into());
    }
    if options.cflags {
        let mut include = OsString::from("-I");
        include.push(layout.include_folder()?);
        flags.extend([include, "-fno-discard-value-names".into()]);
    }
    if options.libs {
        let libomp = libraries::require_libomp(&layout.clang()?)?;
        flags.extend(libraries::runtime(&layout.runtime_archive()?, Some(&libomp), &["-lgcc_s"]));
    }
    let mut line = flags.join(OsStr::new(" "));
    line.push("\n");
    terminal::print(line.as_bytes())
}
