//! The program's command, with the settings that lead it to its nodes.

use super::arguments::Options;
use super::{cannot_run, say, setting, team};
use crate::error::{Context, Result};
use crate::terminal::print;
use omr_cluster::site::Node;
use omr_cluster::site::slurm::{self, JobNode};
use omr_stats::words::counted;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

/// The time between lines of progress where the program has no terminal.
const PROGRESS_SECONDS: &str = "30";

/// Checked first, so that a slip of the pen does not wait in a queue.
pub fn find_program(options: &Options) -> Result<PathBuf> {
    let name = &options.command[0];
    which::which(name).map_err(|_| {
        cannot_run(format!(
            "{name:?} is no program that can be run; give its path after `--`, as in `-- ./program`"
        ))
    })
}

/// As a shell would take it.
pub fn show(command: &Command) -> String {
    let quote = |word: &OsStr| shlex::try_quote(&word.to_string_lossy()).unwrap_or_default().into_owned();
    let settings =
        command.get_envs().filter_map(|(name, value)| Some(format!("{}={}", name.display(), quote(value?))));
    let words = std::iter::once(command.get_program()).chain(command.get_args()).map(quote);
    Vec::from_iter(settings.chain(words)).join(" ")
}

pub struct Launch<'a> {
    options: &'a Options,
    program: PathBuf,
    settings: Vec<(&'static str, OsString)>,
    /// What runs the program on another machine.
    srun: Option<Command>,
}

impl<'a> Launch<'a> {
    pub fn new(options: &'a Options, program: PathBuf) -> Self {
        let defaults = [("OMR_SUMMARY", "1"), ("OMR_PROGRESS", PROGRESS_SECONDS)];
        let unset = defaults.into_iter().filter(|(name, _)| setting(name).is_none());
        Self {
            options,
            program,
            settings: unset.map(|(name, value)| (name, value.into())).collect(),
            srun: None,
        }
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.settings.push((name, value.into()));
    }

    /// `source` completes "nodes of".
    pub fn use_nodes(&mut self, offered: &[Node], source: &str) -> Result<()> {
        let wanted = self.options.nodes.or_else(|| setting("OMR_WORKERS")?.parse().ok());
        let nodes = &offered[..offered.len().min(wanted.map_or(usize::MAX, |wanted| wanted as usize))];
        if let Some(wanted) = wanted {
            self.set("OMR_WORKERS", wanted.to_string());
        }
        if let Some(wanted) = self.options.nodes.filter(|&wanted| wanted as usize > offered.len()) {
            say(&format!("warning: {wanted} nodes are asked for, but there are only {}", offered.len()));
        }
        self.use_engine(&format!("on {} of {source}", counted(nodes.len() as u64, "node", "nodes")))?;
        if let Some(threads) = team::size(&self.program, nodes, self.options.dry_run) {
            self.set("OMP_NUM_THREADS", threads.to_string());
        }
        Ok(())
    }

    pub fn use_engine(&self, place: &str) -> Result<()> {
        let Options { for_scheduler, time, worker_time, .. } = self.options;
        if let Some(option) = for_scheduler.first() {
            return Err(cannot_run(format!(
                "`{option}` is no option of `omr run`, and there is no job to submit with it: the program would run {place}; \
                 remove it, or put it after `--` if it is the program's"
            )));
        }
        let unused = if time.is_some() || worker_time.is_some() {
            "; the time limit is only for a new Slurm job"
        } else {
            ""
        };
        say(&format!("running {place}{unused}"));
        Ok(())
    }

    pub fn start_on(&mut self, node: &JobNode) {
        let mut srun = slurm::step(node);
        // Otherwise a first Ctrl-C would only list the tasks.
        srun.args(["--disable-status", "--quiet"]);
        self.srun = Some(srun);
    }

    /// Becomes the program, so that its signals and its status need no passing on.
    pub fn start(self) -> Result<ExitCode> {
        let (name, arguments) = self.options.command.split_at(1);
        let (mut command, arguments) = match self.srun {
            Some(srun) => (srun, slurm::escape([&[self.program.into()], arguments].concat())),
            None => (Command::new(&name[0]), arguments.to_vec()),
        };
        command.args(arguments).envs(self.settings);
        if self.options.dry_run {
            return print(show(&command) + "\n").map(|()| ExitCode::SUCCESS);
        }
        Err(command.exec()).context(format_args!("run {}", command.get_program().display()))
    }
}
