//! The nodes of a PBS, LSF or Grid Engine job that this process runs in.

use std::io;

use super::hosts::check_name;
use super::{Node, variable};

pub struct Allocation {
    pub scheduler: &'static str,
    pub nodes: Vec<Node>,
    /// The scheduler's own replacement for `ssh`, which keeps the workers inside the job. PBS has none that passes
    /// standard input on.
    pub remote_shell: Option<&'static [&'static str]>,
}

impl Allocation {
    pub fn find() -> io::Result<Option<Self>> {
        let read = |name| {
            let text = variable(name).map(|path| {
                std::fs::read_to_string(&path).map_err(|error| {
                    io::Error::other(format!(
                        "{name} names {path:?}, which cannot be read: {error}; start the program on the job's first node"
                    ))
                })
            });
            text.transpose()
        };
        let (scheduler, grants, remote_shell): (_, _, Option<&[&str]>) =
            if let Some(list) = variable("LSB_MCPU_HOSTS") {
                ("LSF", lsf(&list), Some(&["blaunch"]))
            } else if let Some(text) = read("PE_HOSTFILE")? {
                ("Grid Engine", grid_engine(&text), Some(&["qrsh", "-inherit"]))
            } else if let Some(text) = read("PBS_NODEFILE")? {
                ("PBS", pbs(&text, variable("NCPUS").and_then(|count| count.parse().ok())), None)
            } else {
                return Ok(None);
            };
        let nodes = sum_by_node(grants).map_err(|why| {
            io::Error::other(format!(
                "the nodes of the {scheduler} job cannot be used: {why}; list them in OMR_HOSTS"
            ))
        })?;
        Ok(Some(Self { scheduler, nodes, remote_shell }))
    }
}

/// A node's name, and a number of its cores.
type Grant = (String, Option<u32>);

/// `a 4 b 8`
fn lsf(list: &str) -> Vec<Grant> {
    let words = Vec::from_iter(list.split_whitespace());
    words.chunks(2).map(grant).collect()
}

/// A line for each queue on each node: `a 4 all.q@a UNDEFINED`
fn grid_engine(text: &str) -> Vec<Grant> {
    let lines = text.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    lines.filter(|words| !words.is_empty()).map(|words| grant(&words)).collect()
}

fn grant(words: &[&str]) -> Grant {
    (words[0].into(), words.get(1).and_then(|count| count.parse().ok()))
}

/// A line for each process. PBS Professional and OpenPBS say in `NCPUS` how many cores one has, and under Torque it is one.
fn pbs(text: &str, cores_per_line: Option<u32>) -> Vec<Grant> {
    text.split_whitespace().map(|name| (name.into(), cores_per_line.or(Some(1)))).collect()
}

fn sum_by_node(grants: Vec<Grant>) -> Result<Vec<Node>, String> {
    let mut nodes: Vec<Node> = Vec::new();
    for (name, cores) in grants {
        check_name(&name)?;
        match nodes.iter_mut().find(|node| node.name == name) {
            Some(node) => node.cores = node.cores.zip(cores).map(|(some, more)| some.saturating_add(more)),
            None => nodes.push(Node { name, cores }),
        }
    }
    if nodes.is_empty() { Err("there are none".into()) } else { Ok(nodes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_schedulers_list_gives_the_cores_of_each_node() {
        let wanted = [("a", 4), ("b", 2)].map(|(name, cores)| Node { name: name.into(), cores: Some(cores) });
        for grants in [
            lsf("a 3 b 2 a 1 "),
            grid_engine("a 3 all.q@a UNDEFINED\nb 2 all.q@b UNDEFINED\n\na 1 long.q@a 0,1\n"),
            pbs("a\na\nb\n", Some(2)),
            pbs("a\na\na\na\nb\nb\n", None),
        ] {
            assert_eq!(sum_by_node(grants).unwrap(), wanted);
        }
    }
}
