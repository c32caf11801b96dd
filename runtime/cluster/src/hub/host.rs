//! The hub's tie to the program: one socket, on standard input. The hub ends when that closes.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc;
use std::time::Duration;

use omr_protocol::hub;
use omr_protocol::hub::{Command, Notice, Setup};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::stdio::stdin;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// Sends notices to the host. It never blocks, so that the nodes are served while the program is stopped.
#[derive(Clone)]
pub struct Host(mpsc::Sender<Outgoing>);

enum Outgoing {
    Notice(Notice, Vec<OwnedFd>),
    /// Is dropped once all before it are sent.
    Mark(mpsc::Sender<()>),
}

impl Host {
    pub fn tell(&self, notice: Notice) {
        self.hand_over(notice, Vec::new());
    }

    pub fn hand_over(&self, notice: Notice, sockets: Vec<OwnedFd>) {
        let _ = self.0.send(Outgoing::Notice(notice, sockets));
    }

    /// Waits a while for the notices to be sent, before the hub ends.
    pub fn flush(&self) {
        let (mark, sent) = mpsc::channel();
        let _ = self.0.send(Outgoing::Mark(mark));
        let _ = sent.recv_timeout(Duration::from_secs(1));
    }
}

pub fn attach() -> io::Result<(Setup, Host, UnboundedReceiver<Command>)> {
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let setup = hub::receive(stdin())?.0;
    let ((notify, notices), (command, commands)) = (mpsc::channel(), unbounded_channel());
    let host = Host(notify);
    std::thread::Builder::new().spawn(move || {
        for outgoing in notices {
            match outgoing {
                Outgoing::Notice(notice, sockets) => {
                    drop(hub::send(stdin(), &notice, &Vec::from_iter(sockets.iter().map(AsFd::as_fd))))
                }
                Outgoing::Mark(mark) => drop(mark),
            }
        }
    })?;
    std::thread::Builder::new()
        .spawn(move || while hub::receive(stdin()).is_ok_and(|(next, _)| command.send(next).is_ok()) {})?;
    Ok((setup, host, commands))
}
