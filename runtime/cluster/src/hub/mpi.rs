//! One `mpirun` for each node of a list.

use std::io;
use std::process::Command;
use std::sync::Arc;

use omr_protocol::hub::Hosts;

use super::Hub;
use super::fleet::{self, Start, Starter};
use crate::site::allocation::Allocation;
use crate::site::{self, Node, hosts};
use crate::workers::BOOTSTRAP;

/// Where Open MPI 4 and 5 and MPICH name a host file. To Open MPI, `none` is no name.
const HOST_FILE_VARIABLES: [&str; 3] =
    ["OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile", "HYDRA_HOST_FILE"];
/// Open MPI 5 hangs if more than this waits for a remote rank's standard input, and MPICH fails on some more.
const PIECE_BYTES: usize = 4096;

pub async fn run(hub: &Arc<Hub>, given: Option<&Hosts>) -> io::Result<()> {
    site::find("mpirun", "install Open MPI or MPICH, load its module, or set OMR_ENGINE=ssh")?;
    let named = || {
        HOST_FILE_VARIABLES
            .into_iter()
            .filter_map(std::env::var_os)
            .find(|path| !path.is_empty() && path != "none")
    };
    if given.is_none() && named().is_none() {
        if let Some(Allocation { nodes, .. }) = Allocation::find()? {
            fleet::run(hub, Mpirun, || nodes.clone()).await;
            return Ok(());
        }
        if site::variable("SLURM_JOB_NUM_NODES").is_some_and(|count| count != "1") {
            return Err(io::Error::other(
                "no node of this Slurm job is named; set OMR_ENGINE=slurm, or OMR_HOSTS",
            ));
        }
    }
    let listed =
        given.cloned().or_else(|| named().map(Hosts::File)).unwrap_or(Hosts::List("localhost".into()));
    hosts::read(&listed)?;
    fleet::run(hub, Mpirun, || hosts::read(&listed).unwrap_or_default()).await;
    Ok(())
}

struct Mpirun;

impl Starter for Mpirun {
    fn start(&self, _: &Hub, node: &Node, arguments: Vec<String>) -> io::Result<Start> {
        let mut command = Command::new("mpirun");
        // MPICH would lay this machine's variables, such as its role and its GPUs, over the node's own.
        command.envs(std::env::var_os("HYDRA_ENV").is_none().then_some(("HYDRA_ENV", "none")));
        command.args(["-np", "1", "-host", &node.name, "--bind-to", "none", "-wdir", "/"]);
        command
            .args(["/bin/sh", "-c", &format!("omr_piece={PIECE_BYTES}\n{BOOTSTRAP}"), "sh"])
            .args(arguments);
        Ok(Start { command, input: None })
    }

    fn remedy(&self, _: &str) -> &'static str {
        "check that `mpirun -np 1 -host NODE hostname` works, or set OMR_ENGINE=ssh"
    }
}
