//! One job step on each node of the allocation.

use std::io;
use std::process::Stdio;
use std::sync::Arc;

use tokio::process::Command;

use super::Hub;
use super::fleet::{self, Starter, find};
use crate::cause::quote;

const REMEDY: &str = "run the program inside `sbatch` or `salloc`";

pub async fn run(hub: &Arc<Hub>) -> io::Result<()> {
    let list = std::env::var("SLURM_JOB_NODELIST")
        .map_err(|_| io::Error::other(format!("there is no Slurm allocation; {REMEDY}")))?;
    let starter = Starter { program: find("srun", REMEDY)?, prepare };
    let mut scontrol = Command::new(find("scontrol", REMEDY)?);
    scontrol.args(["show", "hostnames", &list]).stdin(Stdio::null()).kill_on_drop(true);
    let listed = tokio::select! { listed = scontrol.output() => listed?, () = hub.ended() => return Ok(()) };
    let nodes: Vec<String> =
        String::from_utf8_lossy(&listed.stdout).split_whitespace().map(Into::into).collect();
    if !listed.status.success() || nodes.is_empty() {
        let complaint = quote(&String::from_utf8_lossy(&listed.stderr));
        return Err(io::Error::other(format!(
            "scontrol cannot list the nodes {list:?}: {complaint}; {REMEDY}"
        )));
    }
    fleet::run(hub, starter, || nodes.clone()).await;
    Ok(())
}

fn prepare(srun: &mut Command, node: &str) {
    srun.args(["--nodes=1", "--ntasks=1", "--job-name=omr", &format!("--nodelist={node}")]);
    // The program may itself be a step that holds the node's cores, and the node may lack its folder.
    srun.args(["--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--chdir=/"]);
    // These would shrink the step, or take its streams.
    for name in ["SRUN_CPUS_PER_TASK", "SLURM_CPUS_PER_TASK", "SLURM_TRES_PER_TASK"] {
        srun.env_remove(name);
    }
    for name in ["SLURM_STDINMODE", "SLURM_STDOUTMODE", "SLURM_STDERRMODE"] {
        srun.env_remove(name);
    }
}
