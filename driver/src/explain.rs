//! `omr explain`: what keeps each region's work on the host, or slows it.

use crate::error::Result;
use crate::report::advice;
use crate::report::regions::{self, Region};
use crate::terminal::{print, printable};
use crate::{inspect, stats};
use omr_abi::bundle::{Bundle, Content};
use omr_abi::finding::Effect;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

/// What to explain.
#[derive(clap::Args)]
pub struct Options {
    /// A program or shared library
    program: PathBuf,
    /// The file that OMR_STATS named in a run of it
    stats: Option<PathBuf>,
}

/// Prints the explanation.
pub fn main(options: &Options) -> ExitCode {
    crate::error::finish(explain(options))
}

fn explain(options: &Options) -> Result<()> {
    let bundles = inspect::read(&options.program)?;
    let entries = options.stats.as_deref().map(stats::read).transpose()?;
    let runs = entries.as_deref().map(regions::of);
    let mut lines = Vec::new();
    for bundle in &bundles {
        lines.extend((!lines.is_empty()).then(String::new));
        lines.extend(of_build(bundle));
        if let Some(runs) = &runs {
            let run = runs.iter().find(|run| run.name == bundle.place.to_string());
            lines.extend(
                run.map_or_else(|| vec!["  in the run: never entered".into()], |run| of_run(bundle, run)),
            );
        }
    }
    lines.extend(lines.is_empty().then(|| "no tagged regions".into()));
    print(lines.iter().map(|line| printable(line) + "\n").collect::<String>())
}

fn of_build(Bundle { place, content, findings }: &Bundle) -> Vec<String> {
    let verdict = match content {
        Content::Code(_) if findings.is_empty() => {
            "can run on workers, and the compiler sees nothing that slows it"
        }
        Content::Code(_) => "can run on workers",
        Content::Refused(_) => "runs as plain OpenMP",
        Content::AwaitingLink => "calls into other files; link it with omr-cc, and name the program",
    };
    let mut lines = vec![format!("{place}: {verdict}")];
    for finding in findings {
        let label = match finding.effect {
            Effect::Refusal => "keeps the region on the host",
            Effect::Trap => "sends a task to the host, if it gets there",
            Effect::SetUp => "sends the first task to the host",
            Effect::Cost => "slows it",
        };
        lines.push(format!("  {label}: {}", finding.text));
        lines.extend((!finding.chain.is_empty()).then(|| format!("    in {}", finding.chain_text())));
    }
    lines
}

fn of_run(bundle: &Bundle, run: &Region<'_>) -> Vec<String> {
    let mut lines = vec![format!("  in the run: {}", run.summary())];
    if matches!(bundle.content, Content::Code(_)) {
        let (at_home, tasks) =
            (run.sum(|entry| entry.host_tasks.into()), run.sum(|entry| entry.tasks.into()));
        lines.extend((at_home > 0).then(|| format!("    {at_home} of {tasks} tasks ran on the host")));
        let reasons = BTreeSet::from_iter(run.entries.iter().filter_map(|entry| entry.fallback.as_deref()));
        lines.extend(reasons.iter().map(|reason| format!("    it fell back: {reason}")));
        lines.extend(advice::on(run).filter(|_| reasons.is_empty()).map(|advice| format!("    {advice}")));
    }
    lines
}
