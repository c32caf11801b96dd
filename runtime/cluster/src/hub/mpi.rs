//! One `mpirun` for each node of a host file.

use std::ffi::{OsStr, OsString};
use std::io;
use std::sync::Arc;

use tokio::process::Command;

use super::Hub;
use super::fleet::{self, Starter, find};

/// Where Open MPI 4 and 5, MPICH and PBS name a host file.
const HOST_FILE_VARIABLES: [&str; 4] =
    ["OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile", "HYDRA_HOST_FILE", "PBS_NODEFILE"];

pub async fn run(hub: &Arc<Hub>, host_file: Option<&OsStr>) -> io::Result<()> {
    let starter = Starter { program: find("mpirun", "install Open MPI or load its module")?, prepare };
    let named = || HOST_FILE_VARIABLES.into_iter().filter_map(std::env::var_os).find(|path| !path.is_empty());
    let host_file = host_file.map(OsString::from).or_else(named);
    let nodes = || {
        let Some(path) = &host_file else { return Ok(vec!["localhost".to_owned()]) };
        std::fs::read_to_string(path)
            .map_err(|error| error.to_string())
            .and_then(|text| parse(&text))
            .map_err(|why| {
                format!("the host file {path:?} cannot be used: {why}; set OMR_HOSTFILE to a list of nodes")
            })
    };
    nodes().map_err(io::Error::other)?;
    fleet::run(hub, starter, || nodes().unwrap_or_default()).await;
    Ok(())
}

fn prepare(mpirun: &mut Command, node: &str) {
    mpirun.args(["-np", "1", "-host", node, "--bind-to", "none", "-wdir", "/"]);
}

/// Counts of slots, as in `node slots=4` and `node:4`, are ignored: a worker uses every core.
fn parse(text: &str) -> Result<Vec<String>, String> {
    let mut nodes = Vec::new();
    for word in text.lines().filter_map(|line| line.split('#').next()?.split_whitespace().next()) {
        let name =
            word.split_once(':').filter(|(_, count)| !count.contains(':')).map_or(word, |(name, _)| name);
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_.:@".contains(character);
        if !name.starts_with(|first: char| first.is_ascii_alphanumeric()) || !name.chars().all(is_plain) {
            return Err(format!("{word:?} is not the name of a node"));
        }
        nodes.push(name.to_owned());
    }
    if nodes.is_empty() { Err("it names no node".into()) } else { Ok(nodes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_files_of_open_mpi_and_mpich_are_read() {
        let text = "# rack\na slots=4\n\n  b.x:8 # fast\nme@c\nfd00::1\n";
        assert_eq!(parse(text).unwrap(), ["a", "b.x", "me@c", "fd00::1"]);
    }

    #[test]
    fn a_name_cannot_become_an_option_or_a_command() {
        for text in ["-x", "a;b", "a,b", "$(b)", "# none"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
