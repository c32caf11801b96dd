//! The Slurm job that this process runs in, and the commands that start a step in it or a job beside it.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::{Command, Stdio};

use super::{find, variable};
use crate::cause::quote;

pub const REMEDY: &str = "start the program with `omr run`, or inside `sbatch` or `salloc`";

/// How to reach Slurm, and the options of its plugins.
const SITE_VARIABLES: [&str; 5] =
    ["SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS", "SLURM_SPANK_", "SLURM_WORKING_CLUSTER"];
const JOB_VARIABLES: [&str; 7] = [
    "SLURM_ARRAY_",
    "SLURM_HET_SIZE",
    "SLURM_JOB_CPUS_PER_NODE",
    "SLURM_JOB_ID_HET_GROUP_",
    "SLURM_JOB_NODELIST",
    "SLURM_STEPMGR",
    "SLURM_SUBMIT_",
];
/// The program may itself be a step that holds the node's cores.
const WHOLE_NODE: [&str; 5] = ["--nodes=1", "--ntasks=1", "--overlap", "--whole", "--mpi=none"];

#[derive(Debug, Clone, PartialEq)]
pub struct JobNode {
    pub name: String,
    pub cores: u32,
    /// The part of a heterogeneous job that the node belongs to.
    group: Option<u32>,
    gpus: u32,
}

/// The nodes of this process's job, or none if it has no job.
pub fn allocation() -> io::Result<Vec<JobNode>> {
    let groups = variable("SLURM_HET_SIZE").and_then(|size| size.parse::<u32>().ok());
    let mut nodes = Vec::new();
    for group in groups.map_or_else(|| vec![None], |size| (0..size).map(Some).collect()) {
        let suffix = group.map_or_else(String::new, |group| format!("_HET_GROUP_{group}"));
        let Some(list) = variable(&format!("SLURM_JOB_NODELIST{suffix}")) else { continue };
        let counts = variable(&format!("SLURM_JOB_CPUS_PER_NODE{suffix}")).unwrap_or_default();
        let cores = expand_counts(&counts).chain(std::iter::repeat(1));
        nodes.extend(host_names(&list)?.into_iter().zip(cores).map(|(name, cores)| JobNode {
            name,
            cores,
            group,
            gpus: 0,
        }));
    }
    for (list, gpus) in gpu_grants(&describe_job().filter(|_| !nodes.is_empty()).unwrap_or_default()) {
        let names = host_names(list)?;
        nodes.iter_mut().filter(|node| names.contains(&node.name)).for_each(|node| node.gpus = gpus);
    }
    Ok(nodes)
}

fn job_id() -> Option<String> {
    variable("SLURM_JOB_ID_HET_GROUP_0").or_else(|| variable("SLURM_JOB_ID"))
}

fn describe_job() -> Option<String> {
    let mut scontrol = Command::new("scontrol");
    let shown = scontrol.args(["--details", "show", "job", &job_id()?]).stdin(Stdio::null()).output().ok()?;
    Some(String::from_utf8_lossy(&shown.stdout).into_owned())
}

/// From lines such as `Nodes=a[1-2] CPU_IDs=0 Mem=0 GRES=gpu:a100:2(IDX:0-1)`, the lists of nodes that have GPUs.
fn gpu_grants(job: &str) -> Vec<(&str, u32)> {
    fn count(resource: &str) -> Option<u32> {
        resource.strip_prefix("gpu:")?.split('(').next()?.rsplit(':').next()?.parse().ok()
    }
    fn grant(line: &str) -> Option<(&str, u32)> {
        let (list, rest) = line.trim_start().strip_prefix("Nodes=")?.split_once(' ')?;
        Some((list, rest.split_once("GRES=")?.1.split(',').filter_map(count).sum()))
            .filter(|&(_, gpus)| gpus > 0)
    }
    job.lines().filter_map(grant).collect()
}

/// `8(x2),4` stands for 8, 8 and 4.
fn expand_counts(counts: &str) -> impl Iterator<Item = u32> {
    let expand = |run: &str| {
        let (count, times) = run.trim_end_matches(')').split_once("(x").unwrap_or((run, "1"));
        Some(std::iter::repeat_n(count.parse().ok()?, times.parse().ok()?))
    };
    counts.split(',').map_while(expand).flatten()
}

fn host_names(list: &str) -> io::Result<Vec<String>> {
    let mut scontrol = Command::new(find("scontrol", REMEDY)?);
    let listed = scontrol.args(["show", "hostnames", list]).stdin(Stdio::null()).output()?;
    let names = Vec::from_iter(String::from_utf8_lossy(&listed.stdout).split_whitespace().map(String::from));
    if listed.status.success() && !names.is_empty() {
        return Ok(names);
    }
    let complaint = quote(&String::from_utf8_lossy(&listed.stderr));
    Err(io::Error::other(format!("scontrol cannot list the nodes {list:?}: {complaint}; {REMEDY}")))
}

/// Slurm exports a job's options as variables, and `srun` reads those as the request of its own step. `SLURM_GPUS=4`, for
/// one, would ask each node for all the job's GPUs. Every release adds such variables, so all are removed but the
/// few that are known to be needed.
fn without_requests(program: &str) -> Command {
    let mut command = Command::new(program);
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let is_slurms = name.starts_with("SLURM_") || name.starts_with("SRUN_");
        if is_slurms && !SITE_VARIABLES.iter().any(|kept| name.starts_with(kept)) {
            command.env_remove(name);
        }
    }
    command
}

/// An `srun` for one task that has all that the job has on the node. The caller adds the command.
pub fn step(node: &JobNode) -> Command {
    let mut srun = without_requests("srun");
    // These say which job it is, not what it asked for. `srun` asks the controller for the rest.
    let names_job = |name: &str| JOB_VARIABLES.iter().any(|kept| name.starts_with(kept));
    srun.envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(names_job)));
    srun.envs(job_id().map(|job| ("SLURM_JOB_ID", job)));
    srun.args(node.group.map(|group| format!("--het-group={group}")));
    // Otherwise the step would ask for as many as the whole job did, or for none if the job has them by `--exclusive`.
    srun.args((node.gpus > 0).then(|| format!("--gpus={}", node.gpus)));
    srun.args(WHOLE_NODE).arg(format!("--nodelist={}", node.name));
    srun
}

/// A command as `srun` or `salloc` must be given it. They take a lone `:` anywhere for the start of another job.
pub fn escape(command: Vec<OsString>) -> Vec<OsString> {
    if !command.iter().any(|word| word == ":") {
        return command;
    }
    // No argument of a process holds a null byte, which is all that cannot be quoted.
    let words = shlex::bytes::try_join(command.iter().map(|word| word.as_bytes())).unwrap_or_default();
    vec!["/bin/sh".into(), "-c".into(), OsString::from_vec([b"exec ", &words[..]].concat())]
}

/// An `salloc` that waits for a job of its own. The caller adds the command that runs once it has one.
pub fn new_job(name: &str, nodes: Option<u32>, options: &[String]) -> Command {
    let mut salloc = without_requests("salloc");
    salloc
        .args(options)
        .args(nodes.map(|nodes| format!("--nodes={nodes}")))
        .arg(format!("--job-name={name}"));
    salloc
}

/// As [`step`], but in a new job of one node. `srun` could make the job itself, but its `--exclusive` would then
/// confine the step to one core.
pub fn step_in_new_job(name: &str, options: &[String]) -> Command {
    let mut salloc = new_job(name, Some(1), options);
    salloc.arg("srun").args(WHOLE_NODE);
    salloc
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_of_every_type_count_for_their_nodes() {
        let job = "   NumNodes=4\n     Nodes=a[1-2] CPU_IDs=0 Mem=0 GRES=gpu:a100:2(IDX:0,2),gpu:t4:1(IDX:3),mps:100\n     \
                   Nodes=b CPU_IDs=0-1 Mem=0 GRES=\n     Nodes=c CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:0)\n";
        assert_eq!(gpu_grants(job), [("a[1-2]", 3), ("c", 1)]);
    }

    #[test]
    fn repeated_counts_are_expanded() {
        assert_eq!(Vec::from_iter(expand_counts("8(x2),4,1(x3)")), [8, 8, 4, 1, 1, 1]);
        assert_eq!(expand_counts("").count(), 0);
    }
}
