//! One `ssh` for each node of a list, or the scheduler's replacement for it in a PBS, LSF or Grid Engine job.

use std::io;
use std::process::Command;
use std::sync::Arc;

use omr_protocol::hub::Hosts;

use super::Hub;
use super::fleet::{self, Start, Starter};
use crate::site::allocation::Allocation;
use crate::site::{self, Node, hosts, ssh};
use crate::ticket::random;
use crate::workers::BOOTSTRAP;

pub async fn run(hub: &Arc<Hub>, given: Option<&Hosts>) -> io::Result<()> {
    if let Some(listed) = given {
        hosts::read(listed)?;
        fleet::run(hub, RemoteShell::find(None)?, || hosts::read(listed).unwrap_or_default()).await;
        return Ok(());
    }
    let Allocation { nodes, remote_shell, .. } = Allocation::find()?.ok_or_else(|| {
        io::Error::other(
            "no node is named; set OMR_HOSTS to a list such as a,b,c, or OMR_HOSTFILE to a file of names",
        )
    })?;
    fleet::run(hub, RemoteShell::find(remote_shell)?, || nodes.clone()).await;
    Ok(())
}

/// `None` is `ssh` itself.
struct RemoteShell(Option<&'static [&'static str]>);

impl RemoteShell {
    fn find(replacement: Option<&'static [&'static str]>) -> io::Result<Self> {
        match replacement {
            Some(words) => {
                site::find(words[0], "add the scheduler's commands to it, or list the nodes in OMR_HOSTS")
            }
            None => site::find("ssh", "install OpenSSH's client"),
        }
        .map(|_| Self(replacement))
    }
}

impl Starter for RemoteShell {
    fn start(&self, hub: &Hub, node: &Node, mut arguments: Vec<String>) -> io::Result<Start> {
        let mut command = self.0.map_or_else(ssh::command, |words| Command::new(words[0]));
        let mut preamble = String::new();
        if let Some(words) = self.0 {
            command.args(&words[1..]);
        } else {
            // A workstation's firewall often keeps nodes from connecting to it. They then come through `ssh` itself.
            let tunnel = format!("/tmp/omr-tunnel-{}", hex::encode(random::<[u8; 16]>()?));
            command.args(["-o", "ExitOnForwardFailure=no", "-R"]);
            command.arg(format!(
                "{tunnel}:{}",
                hub.folder.socket().display().to_string().replace(':', "\\:").replace('%', "%%")
            ));
            preamble = format!("omr_tunnel={tunnel}\n");
            arguments.push(tunnel);
        }
        // The words of a command are split again by the user's login shell, and no way of quoting suits every shell. So
        // the script comes on standard input. The braces make `sh` read all of it before it reads any data.
        command.args([&node.name, "/bin/sh"]);
        let words = shlex::try_join(arguments.iter().map(String::as_str)).map_err(io::Error::other)?;
        Ok(Start { command, input: Some(format!("{preamble}set -- {words}\n{{\n{BOOTSTRAP}}}\n")) })
    }

    fn remedy(&self, cause: &str) -> &'static str {
        match self.0 {
            Some(_) => {
                "check that the job may start tasks on its other nodes, or list them in OMR_HOSTS to use `ssh`"
            }
            None => ssh::remedy(cause),
        }
    }
}
