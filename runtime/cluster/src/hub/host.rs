//! The hub's tie to the program: one socket, on standard input. The hub ends when that closes.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc;

use omr_protocol::hub;
use omr_protocol::hub::{Command, Notice, Setup};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::stdio::stdin;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// Sends notices to the host. It never blocks, so that the nodes are served while the program is stopped.
#[derive(Clone)]
pub struct Host(mpsc::Sender<(Notice, Vec<OwnedFd>)>);

impl Host {
    pub fn tell(&self, notice: Notice) {
        self.hand_over(notice, Vec::new());
    }

    pub fn hand_over(&self, notice: Notice, sockets: Vec<OwnedFd>) {
        let _ = self.0.send((notice, sockets));
    }
}

pub fn attach() -> io::Result<(Setup, Host, UnboundedReceiver<Command>)> {
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let setup = hub::receive(stdin())?.0;
    let ((notify, notices), (command, commands)) = (mpsc::channel(), unbounded_channel());
    let host = Host(notify);
    std::thread::Builder::new().spawn(move || {
        for (notice, sockets) in notices {
            let _ = hub::send(stdin(), &notice, &sockets.iter().map(AsFd::as_fd).collect::<Vec<_>>());
        }
    })?;
    std::thread::Builder::new()
        .spawn(move || while hub::receive(stdin()).is_ok_and(|(next, _)| command.send(next).is_ok()) {})?;
    Ok((setup, host, commands))
}
