//! The nodes that a user lists by name.

use std::io;
use std::path::Path;

use omr_protocol::hub::Hosts;

use super::Node;

/// A file is read again at each call, so that nodes can be added to a running program.
pub fn read(hosts: &Hosts) -> io::Result<Vec<Node>> {
    let nodes = match hosts {
        Hosts::List(list) => parse_list(list).map_err(|why| {
            format!("the hosts {list:?} cannot be used: {why}; give names with commas between them")
        }),
        Hosts::File(path) => read_file(path.as_ref()),
    };
    nodes.map_err(io::Error::other)
}

fn parse_list(list: &str) -> Result<Vec<Node>, String> {
    let names = Vec::from_iter(list.split([',', ' ']));
    match names.iter().find(|name| name.matches(':').count() == 1) {
        Some(name) => {
            Err(format!("{name:?} has a port or a count of slots, and a port belongs in ~/.ssh/config"))
        }
        None => parse(&names.join("\n")),
    }
}

fn read_file(path: &Path) -> Result<Vec<Node>, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
    text.and_then(|text| parse(&text)).map_err(|why| {
        format!("the host file {path:?} cannot be used: {why}; set OMR_HOSTFILE to a list of nodes")
    })
}

/// A name goes on a launcher's command line, where it must not be taken for an option or a command.
pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_.:@".contains(character);
    if name.starts_with(|first: char| first.is_ascii_alphanumeric()) && name.chars().all(is_plain) {
        Ok(())
    } else {
        Err(format!("{name:?} is not the name of a node"))
    }
}

/// Counts of slots, as in `node slots=4` and `node:4`, are ignored: a worker uses every core.
fn parse(text: &str) -> Result<Vec<Node>, String> {
    let mut nodes = Vec::new();
    for word in text.lines().filter_map(|line| line.split('#').next()?.split_whitespace().next()) {
        let name =
            word.split_once(':').filter(|(_, count)| !count.contains(':')).map_or(word, |(name, _)| name);
        check_name(name)?;
        if !nodes.contains(&Node::whole(name)) {
            nodes.push(Node::whole(name));
        }
    }
    if nodes.is_empty() { Err("it names no node".into()) } else { Ok(nodes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_files_of_open_mpi_and_mpich_are_read() {
        let text = "# rack\na slots=4\n\n  b.x:8 # fast\nme@c\nfd00::1\na\n";
        assert_eq!(parse(text).unwrap(), ["a", "b.x", "me@c", "fd00::1"].map(Node::whole));
    }

    #[test]
    fn no_part_of_a_list_is_dropped() {
        assert_eq!(parse_list("a, b c").unwrap(), ["a", "b", "c"].map(Node::whole));
        assert!(parse_list("a,b:2222").is_err());
    }

    #[test]
    fn a_name_cannot_become_an_option_or_a_command() {
        for text in ["-x", "a;b", "a,b", "$(b)", "# none"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
