//! `omr-cc` and `omr-c++`: turns one command line into compile steps and a link step.

use crate::command_line::{CommandLine, Stage};
use crate::compile::{Compiler, Options};
use crate::error::{self, Result};
use crate::layout::Layout;
use crate::toolchain::Toolchain;
use crate::{link, process};
use std::ffi::OsString;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

/// Runs the wrapper on this process's arguments.
pub fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let invoked_as = arguments.next().unwrap_or_default();
    let is_cxx = Path::new(&invoked_as).file_name().is_some_and(|name| name.to_string_lossy().contains("++"));
    let program = if is_cxx { "omr-c++" } else { "omr-cc" };
    error::report_panics(program);
    error::warn_of_misspelt_settings(program);

    let outcome = run(arguments.collect(), is_cxx);
    process::die_if_signalled();
    match outcome {
        Ok(status) => process::exit_code(status).into(),
        Err(error) => error.report(program),
    }
}

fn run(arguments: Vec<OsString>, is_cxx: bool) -> Result<ExitStatus> {
    let line = CommandLine::parse(arguments, is_cxx)?;
    let layout = Layout::find()?;
    let toolchain = Toolchain { clang: layout.clang()?, layout, line: &line };
    if line.is_left_to_clang() {
        return toolchain.run(line.words(|_| true), None);
    }
    if line.stage() == Stage::Link {
        return link::build(&toolchain);
    }
    let mut status = ExitStatus::default();
    for compiler in Compiler::for_each_source(&toolchain)? {
        let compiled = compiler.compile(&Options::default())?;
        status = if status.success() { compiled.status } else { status };
    }
    Ok(status)
}
