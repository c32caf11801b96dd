//! `omr run`: finds the cluster, gets the nodes, and runs a program on them.
//!
//! It only chooses settings and starts the program. The program's own runtime then starts the workers, as it does when the
//! settings are made by hand.
//!
//! From a Slurm login node it takes two steps: [`submission`] asks `salloc` for a job, and has that run `omr run` again.
//! The second one finds itself inside an allocation, as it would in a user's own job, and starts the program on the job's
//! first node.

mod arguments;
mod launch;
mod submission;
mod team;

use crate::error::{Code, Error, Result};
use crate::terminal::printable;
pub use arguments::{Options, arrange};
use launch::Launch;
use omr_cluster::site::allocation::Allocation;
use omr_cluster::site::{self, Node, hosts, slurm};
use omr_protocol::hub::Hosts;
use std::io::Write;
use std::process::ExitCode;

/// Ends with the program's own status.
pub fn main(options: &Options) -> ExitCode {
    run(options).unwrap_or_else(|error| error.report("omr"))
}

fn cannot_run(text: impl ToString) -> Error {
    Error::new(Code::NoCluster, text.to_string())
}

fn say(text: &str) {
    let _ = writeln!(std::io::stderr(), "omr: {}", printable(text));
}

fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn run(options: &Options) -> Result<ExitCode> {
    let program = launch::find_program(options)?;
    let (engine, mut launch) = (setting("OMR_ENGINE"), Launch::new(options, program));
    let is_open_to =
        |name| engine.as_deref().is_none_or(|engine| engine == name) && setting("OMR_GATEWAY").is_none();
    let is_on_host = matches!(engine.as_deref(), Some("off" | "threads"));
    let listed = (options.hosts.clone().or_else(|| setting("OMR_HOSTS")).map(Hosts::List))
        .or_else(|| setting("OMR_HOSTFILE").map(|file| Hosts::File(file.into())));

    if let Some(listed) =
        listed.filter(|_| is_open_to("ssh") || is_open_to("mpi") || options.hosts.is_some() && !is_on_host)
    {
        let nodes = hosts::read(&listed).map_err(cannot_run)?;
        launch.set("OMR_ENGINE", if engine.as_deref() == Some("mpi") { "mpi" } else { "ssh" });
        options.hosts.iter().for_each(|hosts| launch.set("OMR_HOSTS", hosts));
        launch.use_nodes(&nodes, "the list of hosts")?;
    } else if is_open_to("slurm")
        && let allocation @ [first, ..] = &slurm::allocation().map_err(cannot_run)?[..]
    {
        let jobs = setting("OMR_SLURM_JOBS").and_then(|count| count.parse().ok()).unwrap_or(0);
        // Jobs that are yet to come are taken to get nodes like the first.
        let nodes = allocation.iter().chain(std::iter::repeat_n(first, jobs));
        let nodes = nodes.map(|node| Node { name: node.name.clone(), cores: Some(node.cores) });
        launch.set("OMR_ENGINE", "slurm");
        launch.use_nodes(
            &Vec::from_iter(nodes),
            if jobs > 0 { "this Slurm job and its worker jobs" } else { "this Slurm job" },
        )?;
        // `salloc` leaves its shell on the login node.
        if setting("SLURMD_NODENAME").is_none() {
            launch.start_on(first);
        }
    } else if is_open_to("ssh")
        && let Some(allocation) = Allocation::find().map_err(cannot_run)?
    {
        launch.set("OMR_ENGINE", "ssh");
        launch.use_nodes(&allocation.nodes, &format!("this {} job", allocation.scheduler))?;
    } else if is_open_to("slurm") && site::find("salloc", "").is_ok() {
        return submission::submit(options);
    } else if let Some(engine) = &engine {
        options.nodes.iter().for_each(|nodes| launch.set("OMR_WORKERS", nodes.to_string()));
        launch.use_engine(&format!("on the engine {engine}, as OMR_ENGINE says"))?;
    } else if options.nodes.is_some_and(|nodes| nodes > 1) {
        return Err(cannot_run(
            "no cluster is found: Slurm's `salloc` is not on the PATH, and this is no job of PBS, LSF or Grid Engine; \
             name machines with --hosts, or run this inside a job",
        ));
    } else {
        launch.use_engine("on this machine alone, since no cluster is found")?;
    }
    launch.start()
}
