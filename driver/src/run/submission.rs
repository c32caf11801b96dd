//! Gets a job from Slurm for the program, and sees to it that no job outlasts the run.
//!
//! The program's job has one node, unless all are waited for. The program submits a *worker job* for each other node when
//! it first has work for them, and cancels those at its end. If it is killed it cannot, so all jobs of a run share a name
//! by which they are cancelled here.

use super::arguments::Options;
use super::launch::show;
use super::{cannot_run, say, setting};
use crate::error::{Context, Result};
use crate::process;
use crate::terminal::print;
use omr_cluster::site::slurm;
use omr_stats::words::counted;
use rustix::process::{Signal, getuid, set_parent_process_death_signal};
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

/// With one of these, the user has said how much of a node to take.
const SHARES: [&str; 7] =
    ["--exclusive", "--oversubscribe", "-s", "--cpus-per-task", "-c", "--cpus-per-gpu", "--mincpus"];

const NODE_LISTS: [&str; 4] = ["--nodelist", "-w", "--nodefile", "-F"];

pub fn submit(options: &Options) -> Result<ExitCode> {
    if let Some(option) =
        options.for_scheduler.iter().find(|word| word.starts_with("--job-name") || word.starts_with("-J"))
    {
        return Err(cannot_run(format!(
            "`{option}` cannot be used, since a run finds its jobs by their name; use --comment"
        )));
    }
    // `salloc` would take it for the command.
    let may_be_value = |before: &str| before.starts_with('-') && !before.contains('=');
    let befores = std::iter::once("").chain(options.for_scheduler.iter().map(String::as_str));
    if let Some((word, _)) = options
        .for_scheduler
        .iter()
        .zip(befores)
        .find(|(word, before)| !word.starts_with('-') && !may_be_value(before))
    {
        return Err(cannot_run(format!(
            "`{word}` is no option; put the program and its arguments after `--`"
        )));
    }
    let program = Path::new(&options.command[0]).file_name().unwrap_or_default().to_string_lossy();
    let program = program.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let name = format!("{program}-omr{:08x}", u32::from_le_bytes(omr_store::random()));
    let (own_options, worker_options) =
        (salloc_options(options, None)?, salloc_options(options, options.worker_time.as_ref())?);
    // A list of nodes cannot hold for each of several jobs.
    let names_nodes = own_options.iter().any(|word| NODE_LISTS.iter().any(|option| word.starts_with(option)));
    let nodes = options.nodes.or((!names_nodes).then_some(1));
    let worker_jobs = nodes.filter(|_| !options.wait && !names_nodes).map_or(0, |nodes| nodes - 1);

    let mut salloc = slurm::new_job(&name, nodes.map(|nodes| nodes - worker_jobs), &own_options);
    let again =
        [std::env::current_exe().context("find this program's own file")?.into(), "run".into(), "--".into()];
    salloc.args(slurm::escape([&again[..], &options.command].concat()));
    salloc.env_remove("OMR_WORKERS").env("OMR_SLURM_JOBS", worker_jobs.to_string());
    if worker_jobs > 0 {
        let joined = shlex::try_join(worker_options.iter().map(String::as_str)).map_err(cannot_run)?;
        salloc.env("OMR_SLURM_JOB_NAME", &name).env("OMR_SLURM_ARGS", joined);
    }
    if options.dry_run {
        let mut text = show(&salloc) + "\n";
        if worker_jobs > 0 {
            let job = show(&slurm::step_in_new_job(&name, &worker_options));
            text += &format!(
                "# The program then keeps {} in the queue:\n# {job} ...\n",
                counted(worker_jobs.into(), "job", "jobs")
            );
        }
        return print(text).map(|()| ExitCode::SUCCESS);
    }

    say(&match worker_jobs {
        0 => format!(
            "asking Slurm for {}",
            nodes.map_or("the nodes".into(), |nodes| counted(nodes.into(), "node", "nodes"))
        ),
        more => format!("asking Slurm for a node; {more} more will join as the queue lets them"),
    });
    // On a terminal `salloc` sees to this itself. Elsewhere a signal to our whole group must not reach it twice.
    if !std::io::stdin().is_terminal() {
        salloc.process_group(0);
    }
    // SAFETY: makes one system call. On a hang-up `salloc` gives its job back.
    unsafe { salloc.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::HUP))?)) };
    let ended = process::run_through_signals(&mut salloc);
    cancel(&name);
    process::die_if_signalled();
    Ok(process::exit_code(ended?.status).into())
}

fn salloc_options(options: &Options, time: Option<&String>) -> Result<Vec<String>> {
    let mut given = shlex::split(&setting("OMR_SLURM_ARGS").unwrap_or_default())
        .ok_or_else(|| cannot_run("OMR_SLURM_ARGS has a quote that is not closed; close it"))?;
    given.extend(options.for_scheduler.iter().cloned());
    let has_share = given.iter().any(|word| SHARES.iter().any(|option| word.starts_with(option)));
    // Without `--no-kill`, Slurm ends the whole job when one of its nodes fails.
    let defaults = ["--no-kill"].into_iter().chain((!has_share).then_some("--exclusive")).map(String::from);
    let time = time.or(options.time.as_ref()).map(|time| format!("--time={time}"));
    Ok(defaults.chain(given).chain(time).collect())
}

fn cancel(name: &str) {
    let mut scancel = Command::new("scancel");
    scancel.args(["--quiet".into(), format!("--name={name}"), format!("--user={}", getuid().as_raw())]);
    // In a group of its own, a second Ctrl-C does not cut it short.
    if !scancel.stdin(Stdio::null()).process_group(0).status().is_ok_and(|status| status.success()) {
        say(&format!(
            "warning: `scancel` has failed; if jobs are left in the queue, run `scancel --name={name}`"
        ));
    }
}
