//! `omr doctor`: tries the toolchain, and the engine, store and gateway that the environment names.

mod gateway;
mod job;
mod nodes;
mod store;

use crate::layout::Layout;
use crate::link::libraries;
use job::Job;
use omr_stats::Line;
use omr_support::message::Number;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// An error is the cause, then the remedy.
type Finding<T> = Result<T, String>;

/// After the first node, the others have so long to join.
const JOINING: Duration = Duration::from_secs(15);
/// Spark does not say how many executors will come.
const SPARK_SETTLING: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Chart {
    has_failed: bool,
}

impl Chart {
    fn say(&self, verdict: &str, subject: &str, text: &str) {
        let text = text.trim_end().replace('\n', &format!("\n{:18}", ""));
        let _ = writeln!(std::io::stdout(), "{verdict:<8}{subject:<10}{text}");
    }

    fn fail(&mut self, subject: &str, text: &str) {
        self.has_failed = true;
        self.say("FAILED", subject, text);
    }

    fn check<T>(&mut self, subject: &str, finding: Finding<(T, String)>) -> Option<T> {
        let (found, text) = finding.map_err(|text| self.fail(subject, &text)).ok()?;
        self.say("ok", subject, &text);
        Some(found)
    }
}

fn setting(name: &str) -> Option<String> {
    std::env::var_os(name)
        .map(|value| value.to_string_lossy().trim().to_owned())
        .filter(|value| !value.is_empty())
}

/// Prints a line for each check, and fails if any does.
pub fn main() -> ExitCode {
    let mut chart = Chart::default();
    match tempfile::TempDir::with_prefix("omr-doctor-") {
        Ok(folder) => examine(&mut chart, folder.path()),
        Err(error) => chart.fail("toolchain", &job::unusable(error)),
    }
    if chart.has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn examine(chart: &mut Chart, folder: &Path) {
    let engine = setting("OMR_ENGINE").unwrap_or("threads".into());
    let gateway = setting("OMR_GATEWAY").filter(|_| ["hadoop", "spark", "slurm"].contains(&engine.as_str()));
    let is_staged = gateway.is_some() || engine == "hadoop";
    let program = chart.check("toolchain", toolchain(folder));
    let is_gateway_open =
        gateway.is_none_or(|gateway| chart.check("gateway", gateway::log_in(&gateway)).is_some());
    let store = (is_staged || setting("OMR_STORE").is_some())
        .then(|| store::open().map_err(|text| chart.fail("store", &text)).ok());
    let Some(program) = program.filter(|_| is_gateway_open && !(is_staged && matches!(store, Some(None))))
    else {
        return chart.say("skipped", "engine", "it needs what failed above");
    };

    let is_on_host = ["threads", "off"].contains(&engine.as_str());
    let started = Job::start(&program, !is_on_host)
        .and_then(|mut job| Ok((survey(&mut job, &engine, is_staged)?, job)));
    let ((counted, fetched), job) = match started {
        Ok(started) => started,
        Err(text) => return chart.fail("engine", &text),
    };
    judge_nodes(chart, &job, counted, &fetched);
    match store {
        Some(Some(store)) => drop(chart.check("store", store::write_from_tasks(job, store))),
        Some(None) => {}
        None => chart.say("skipped", "store", "OMR_STORE is not set; only datasets and staged jobs need it"),
    }
}

fn toolchain(folder: &Path) -> Finding<(PathBuf, String)> {
    let find = || {
        let layout = Layout::find()?;
        let clang = layout.clang()?;
        libraries::require_libomp(&clang).map(|_| {
            format!(
                "clang {} at {}, OpenMR in {}",
                clang.major,
                clang.path.display(),
                layout.folder.display()
            )
        })
    };
    let found = find().map_err(|error| error.to_string())?;
    Ok((job::build(folder)?, found))
}

/// Returns the last entries of `count` and `fetch`.
fn survey(job: &mut Job, engine: &str, is_staged: bool) -> Finding<(Line, Line)> {
    let (mut counted, started) = (job.enter("count")?, Instant::now());
    let is_settled = |entry: &Line| match engine {
        _ if is_staged => true,
        "spark" => started.elapsed() > SPARK_SETTLING,
        _ => entry.machines.len() >= entry.nodes_offered as usize || started.elapsed() > JOINING,
    };
    while !is_settled(&counted) {
        std::thread::sleep(Duration::from_millis(200));
        counted = job.enter("count")?;
    }
    Ok((counted, job.enter("fetch")?))
}

fn judge_nodes(chart: &mut Chart, job: &Job, counted: Line, fetched: &Line) {
    let has_gpu = counted.machines.iter().any(|machine| machine.gpu.is_some());
    let (answered, offered) = (fetched.machines.len(), fetched.nodes_offered as usize);
    match fetched.engine.as_str() {
        "off" => chart.say("ok", "engine", "off, so regions run as plain OpenMP"),
        engine => chart.say(
            "ok",
            "engine",
            &format!("{engine} gives the right results\n{}", nodes::table(fetched, &[counted])),
        ),
    }
    if answered < offered {
        let remedy =
            "check that each can reach this machine (OMR_ADDRESS, OMR_PORTS), and set OMR_LOG=FILE for more";
        chart.fail("nodes", &format!("only {answered} of {offered} took part; {remedy}"));
    }
    let wants_gpu = setting("OMR_DEVICE").as_deref() == Some("gpu");
    for warning in job.messages("warning: ") {
        match warning.ends_with(&format!("[OMR{}]", Number::GPU.0)) {
            true if wants_gpu => chart.fail("GPU", &warning),
            true if has_gpu => chart.say("note", "GPU", &warning),
            true => {}
            false => chart.fail("nodes", &warning),
        }
    }
}
