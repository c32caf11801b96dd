//! Runs a code generator in a process of its own, beside the others, and so that its fatal errors do not end clang.

use std::ffi::{CStr, c_char};
use std::fs::File;
use std::io::{PipeReader, Read, Write};
use std::os::fd::{FromRawFd, IntoRawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicI32, Ordering};

use inkwell::llvm_sys::error_handling::{LLVMInstallFatalErrorHandler, LLVMResetFatalErrorHandler};

/// The last byte of an answer.
const SUCCEEDED: u8 = 1;
const FAILED: u8 = 0;

static PIPE: AtomicI32 = AtomicI32::new(-1);

fn answer(bytes: &[u8], verdict: u8) -> ! {
    let _ = ffi!(File::from_raw_fd(PIPE.load(Ordering::Relaxed))).write_all(&[bytes, &[verdict]].concat());
    ffi!(libc::_exit(0))
}

extern "C" fn fail(text: *const c_char) {
    answer(&[b"LLVM cannot compile it: ", ffi!(CStr::from_ptr(text)).to_bytes()].concat(), FAILED)
}

/// It must be finished, or its process is never reaped.
pub struct Child {
    id: libc::pid_t,
    answer: PipeReader,
}

/// What `work` changes in memory is lost, so it may change a module without copying it.
pub fn start_child(work: impl FnOnce() -> Result<Vec<u8>, String>) -> Result<Child, String> {
    let failed = |error: std::io::Error| format!("no process can be started to compile it: {error}");
    let (reader, writer) = std::io::pipe().map_err(failed)?;
    let child = ffi!(libc::fork());
    if child == 0 {
        PIPE.store(writer.into_raw_fd(), Ordering::Relaxed);
        // Clang's handlers would remove its output and print a crash report.
        for signal in [libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSEGV, libc::SIGTRAP]
        {
            ffi!(libc::signal(signal, libc::SIG_DFL));
        }
        ffi!(LLVMResetFatalErrorHandler());
        ffi!(LLVMInstallFatalErrorHandler(Some(fail)));
        match catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|_| Err("a fault in OpenMR; please report it".into()))
        {
            Ok(bytes) => answer(&bytes, SUCCEEDED),
            Err(text) => answer(text.as_bytes(), FAILED),
        }
    } else if child < 0 {
        return Err(failed(std::io::Error::last_os_error()));
    }
    Ok(Child { id: child, answer: reader })
}

impl Child {
    pub fn finish(mut self) -> Result<Vec<u8>, String> {
        let (mut bytes, mut status) = (Vec::new(), 0);
        let read = self.answer.read_to_end(&mut bytes);
        ffi!(libc::waitpid(self.id, &mut status, 0));
        match bytes.pop().filter(|_| read.is_ok() && status == 0) {
            Some(SUCCEEDED) => Ok(bytes),
            Some(_) => Err(String::from_utf8_lossy(&bytes).lines().next().unwrap_or_default().into()),
            None => Err("LLVM crashes on it".into()),
        }
    }
}
