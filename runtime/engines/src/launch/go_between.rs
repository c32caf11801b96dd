//! Starts a process that is no child of the program, so that no kind of `wait` and no SIGCHLD tells of it.
//!
//! A child that is cloned without an exit signal is hidden from both, but only until it calls `exec`. So such a child
//! is the *go-between*: it starts the process, and leaves it to `init`. If the program is `init` itself, as in a
//! container, or adopts orphans, the go-between stays for as long as the process does.
//!
//! The go-between shares the program's memory, so its cost does not grow with that. It borrows the stack and the
//! thread-local variables of a thread that sleeps meanwhile, and so may do whatever that thread could. It also has that
//! thread's mask: the new process starts with every signal blocked, until it has chosen what to do with them.

use std::ffi::{c_int, c_void};
use std::io::{self, PipeWriter, Read, Write};
use std::mem::MaybeUninit;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex};

use omr_support::daemon::close_from;
use omr_support::lock;
use rustix::process::{Pid, Signal, child_subreaper, getpid, getppid};

use crate::threads::spawn_quietly;

const STACK_BYTES: usize = 256 << 10;

unsafe extern "C" {
    /// The C library's `clone`, by the name that ThreadSanitizer does not take for a fork.
    fn __clone(
        run: extern "C" fn(*mut c_void) -> c_int,
        stack: *mut c_void,
        flags: c_int,
        argument: *mut c_void,
    ) -> c_int;
}

struct SpawnRequest {
    command: Arc<Mutex<Option<Command>>>,
    /// The go-between writes the new process's id here, or a negated `errno`.
    answer: PipeWriter,
    program: Pid,
    stays: bool,
}

impl SpawnRequest {
    fn answer(&self, started: io::Result<u32>) {
        let code = started.map_or_else(|error| -error.raw_os_error().unwrap_or(libc::EINVAL), |id| id as i32);
        let _ = (&self.answer).write_all(&code.to_ne_bytes());
    }
}

/// Returns the process's id.
pub(crate) fn spawn(command: Command) -> io::Result<u32> {
    let (mut answers, answer) = io::pipe()?;
    let command = Arc::new(Mutex::new(Some(command)));
    let program = getpid();
    let stays = program.is_init() || child_subreaper().is_ok_and(|reaper| reaper.is_some());
    let request = SpawnRequest { command: Arc::clone(&command), answer, program, stays };
    spawn_quietly("omr-start", move || lend_thread(&request))?;
    let mut code = [0; 4];
    answers.read_exact(&mut code)?;
    // The command holds the process's ends of its sockets, and the thread may live on.
    drop(lock(&command).take());
    let code = i32::from_ne_bytes(code);
    u32::try_from(code).map_err(|_| io::Error::from_raw_os_error(-code))
}

fn lend_thread(request: &SpawnRequest) {
    let mut stack = [MaybeUninit::<u128>::uninit(); STACK_BYTES / 16];
    let (top, argument) =
        (stack.as_mut_ptr_range().end.cast(), std::ptr::from_ref(request).cast_mut().cast());
    // SAFETY: this thread sleeps until the go-between has ended, so the stack and the errand outlive it.
    unsafe {
        match __clone(go_between, top, libc::CLONE_VM | libc::CLONE_VFORK, argument) {
            -1 => request.answer(Err(io::Error::last_os_error())),
            id => drop(libc::waitpid(id, null_mut(), libc::__WCLONE)),
        }
    }
}

extern "C" fn go_between(request: *mut c_void) -> c_int {
    // SAFETY: `lend_thread` passes it.
    let request = unsafe { &*request.cast::<SpawnRequest>() };
    // Die with the program. Otherwise the go-between could wait for ever for a lock that the program held.
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
    if getppid() != Some(request.program) {
        return 0;
    }
    if request.stays {
        let _ = rustix::process::set_child_subreaper(Some(getpid()));
    }
    ignore_stops_that_the_program_handles();
    let started = lock(&request.command).as_mut().map(|command| command.spawn().map(|child| child.id()));
    started.into_iter().for_each(|started| request.answer(started));
    if request.stays {
        // SAFETY: these are copies of the program's descriptors, which must not keep its pipes open.
        unsafe {
            close_from(0);
            while libc::wait(null_mut()) > 0 {}
        }
    }
    0
}

/// Ctrl-Z stops workers with the program, but must not stop those of a program that goes on.
fn ignore_stops_that_the_program_handles() {
    for signal in [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
        // SAFETY: installs no handler, and the go-between has its own copy of the program's choices.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction != libc::SIG_DFL {
                libc::syscall(libc::SYS_rt_sigaction, signal, &[libc::SIG_IGN, 0, 0, 0], null::<u8>(), 8);
            }
        }
    }
}
