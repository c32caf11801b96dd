//! Keeps `ulimit -f` from killing the program for a write that is OpenMR's own.

use std::io;
use std::ptr::null_mut;

/// Runs `write` so that the limit only makes it fail. Any thread may call this, also in a signal handler.
///
/// The kernel sends SIGXFSZ to the thread that wrote. It is held back and taken away there, so the program's choice
/// for that signal stays in force for all its own writes.
pub fn without_signal<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    // SAFETY: the sets are initialised before use, and this thread's mask is put back.
    unsafe {
        let (mut signal, mut before) = std::mem::zeroed();
        libc::sigemptyset(&mut signal);
        libc::sigaddset(&mut signal, libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signal, &mut before);
        // A SIGXFSZ that is already pending is the program's. Ours would merge with it, so it must not be consumed.
        let mut pending = std::mem::zeroed();
        let was_pending = libc::sigismember(&before, libc::SIGXFSZ) == 1
            && libc::sigpending(&mut pending) == 0
            && libc::sigismember(&pending, libc::SIGXFSZ) == 1;
        let result = write();
        if !was_pending && result.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EFBIG)) {
            libc::sigtimedwait(&signal, null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        result
    }
}
