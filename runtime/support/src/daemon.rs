//! How OpenMR's own processes start and end: apart from the program that started them.

use std::ffi::{CStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;

/// Takes a name of its own, and drops the program's other descriptors. Returns standard input and output.
pub fn start_afresh(name: &CStr) -> io::Result<(OwnedFd, OwnedFd)> {
    // SAFETY: plain system calls, made while nothing owns a descriptor above 2 and no other thread runs.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        libc::prctl(libc::PR_SET_NAME, name.as_ptr());
    }
    Ok((io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?))
}

/// Like [`start_afresh`], but also leaves the parent and the program's terminal. Ctrl-C then reaches only the program,
/// and this process lives to clean up.
pub fn detach(name: &CStr) -> io::Result<(OwnedFd, OwnedFd)> {
    // SAFETY: plain system calls, made while no other thread runs.
    unsafe {
        match libc::fork() {
            0 => {}
            -1 => return Err(io::Error::last_os_error()),
            _ => libc::_exit(0),
        }
        libc::setsid();
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        // Buffers of some megabytes come and go all the time, and fresh pages cost more than filling them.
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 16 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 32 << 20);
    }
    crate::signals::survive();
    start_afresh(name)
}

/// The `main` of an executable. `run` is given the arguments, and returns `None` if they are none that OpenMR gives.
pub fn main(name: &'static str, run: impl FnOnce(&[OsString]) -> Option<io::Result<()>>) -> ExitCode {
    crate::trace::start(name);
    match run(&std::env::args_os().skip(1).collect::<Vec<_>>()) {
        Some(Ok(())) => ExitCode::SUCCESS,
        Some(Err(error)) => {
            eprintln!("{name}: {error}");
            ExitCode::FAILURE
        }
        None => {
            eprintln!("{name} works for a program built with omr-cc, which starts it by itself.");
            eprintln!("To use it, run that program with OMR_ENGINE=processes.");
            ExitCode::from(2)
        }
    }
}
