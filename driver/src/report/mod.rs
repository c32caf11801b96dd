//! `omr report`: where a program's regions spent their time.

pub(crate) mod advice;
mod lanes;
mod page;
mod pulls;
pub(crate) mod regions;
mod text;
mod trace;

use crate::error::{Context, Result};
use crate::stats;
use crate::terminal::print;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// What to read, and what else to write.
#[derive(clap::Args)]
pub struct Options {
    /// The file that OMR_STATS named
    stats: PathBuf,
    /// Also write one page, with a timeline of tasks for each node
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write a trace for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

/// Prints the report.
pub fn main(options: &Options) -> ExitCode {
    crate::error::finish(report(options))
}

fn report(options: &Options) -> Result<()> {
    let entries = stats::read(&options.stats)?;
    let regions = regions::of(&entries);
    let write = |path: &Path, content: String| {
        stats::check_is_not(&options.stats, path)?;
        std::fs::write(path, content).context(format_args!("write {}", path.display()))
    };
    if let Some(path) = &options.html {
        write(path, page::render(&options.stats.to_string_lossy(), &regions))?;
    }
    if let Some(path) = &options.trace {
        write(path, trace::render(&entries))?;
    }
    print(text::render(&regions))
}
