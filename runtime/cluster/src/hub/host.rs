//! The hub's tie to the program: one socket, on standard input. The hub ends when that closes.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc;

use omr_format::hub::{self, Command, Notice, Setup};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::stdio::{dup2_stdout, stdin};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// Never blocks, so that the nodes are served while the program is stopped.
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
    detach()?;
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

/// Leaves the program's children, terminal and descriptors. Ctrl-C then reaches only the program, and the hub
/// lives to cancel the job.
fn detach() -> io::Result<()> {
    // SAFETY: plain system calls, made while nothing owns a descriptor above 2 and no other thread runs.
    unsafe {
        match libc::fork() {
            0 => {}
            -1 => return Err(io::Error::last_os_error()),
            _ => libc::_exit(0),
        }
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
        for signal in [libc::SIGCHLD, libc::SIGTERM] {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
    rustix::process::setsid()?;
    rustix::thread::set_name(c"omr-hub")?;
    dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    Ok(())
}
