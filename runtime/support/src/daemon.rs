//! How OpenMR's own processes start and end: apart from the program that started them.

use std::ffi::{CStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::process::ExitCode;

/// Closes every descriptor from `first` up.
///
/// # Safety
/// None of them may be used again.
pub unsafe fn close_from(first: RawFd) {
    // SAFETY: by the contract above.
    unsafe {
        if libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) == 0 {
            return;
        }
        // Linux before 5.9 lacks that call. The limit on descriptors may be a billion, so ask which are open.
        let highest = std::fs::read_dir("/proc/thread-self/fd").ok().and_then(|open| {
            open.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<RawFd>().ok()).max()
        });
        for number in first..=highest.unwrap_or_else(|| libc::sysconf(libc::_SC_OPEN_MAX) as RawFd) {
            libc::close(number);
        }
    }
}

/// Takes a name of its own, and drops the program's other descriptors. Returns standard input and output.
pub fn start_afresh(name: &CStr) -> io::Result<(OwnedFd, OwnedFd)> {
    // SAFETY: plain system calls, made while nothing owns a descriptor above 2 and no other thread runs.
    unsafe {
        close_from(3);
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
    // An ignored SIGCHLD is inherited, and would make every wait for a child fail.
    // SAFETY: installs no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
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
