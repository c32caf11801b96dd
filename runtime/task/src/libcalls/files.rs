//! Tells the files that a task has opened from those of the host.
//!
//! On the host a task uses its own files directly, and on a worker through the worker's versions of the library's
//! functions. It may only [print](super::output) to one of the host's: anything else is a trap.

use std::ffi::{CStr, c_char, c_int};

use omr_abi::files::{FIRST_TASK_DESCRIPTOR, FileUse};
use omr_support::message::Number;

use crate::state::{is_final, print_at_once, refuse, use_host, with_task};
use crate::traps::meet_unseen_code;

/// What a failed `open` or `mmap` returns.
const FAILED: usize = usize::MAX;

/// `handle` is a `FILE *` or the like.
pub(super) fn is_own(handle: usize) -> bool {
    with_task(|task| match task.node.is_host() {
        true => task.own_files.contains(&handle),
        false => !task.node.is_host_address(handle),
    })
}

fn is_read_only(descriptor: c_int) -> bool {
    // SAFETY: it only asks.
    unsafe { libc::fcntl(descriptor, libc::F_GETFL) & libc::O_ACCMODE == libc::O_RDONLY }
}

/// `__omr_file`. `deed` completes "a task ...".
pub unsafe extern "C" fn file(usage: FileUse, subject: usize, deed: *const c_char) {
    // SAFETY: the pass made a terminated string.
    let deed = || unsafe { CStr::from_ptr(deed) }.to_string_lossy();
    let is_host = with_task(|task| task.node.is_host());
    let is_hosts = match usage {
        FileUse::Opened => return with_task(|task| task.own_files.extend(is_host.then_some(subject))),
        FileUse::Looks | FileUse::Changes if is_host => {
            let may_change = usage == FileUse::Changes;
            if !is_final() && (may_change || with_task(|task| task.has_file_text)) {
                refuse(
                    Number::HOST_BOUND_STATE
                        .because(format!("a task {}, which cannot be taken back", deed())),
                );
            }
            // SAFETY: the program's own name for a file.
            let name = || unsafe { CStr::from_ptr(subject as _) }.to_bytes();
            // As `/dev/stdout` does, it may lead where the task's text is yet to go.
            if may_change
                && subject != 0
                && [&b"/dev/std"[..], b"/dev/fd", b"/dev/tty", b"/proc"]
                    .iter()
                    .any(|start| name().starts_with(start))
            {
                print_at_once();
            }
            false
        }
        FileUse::Looks | FileUse::Changes => false,
        _ if subject == FAILED => false,
        FileUse::Descriptor if !is_host => subject < FIRST_TASK_DESCRIPTOR as usize,
        FileUse::ReadsAt if !is_host || is_read_only(subject as c_int) => false,
        FileUse::Handle | FileUse::Descriptor | FileUse::ReadsAt => !is_own(subject),
    };
    if is_hosts {
        use_host(|| {
            Number::HOST_BOUND_STATE.because(format!("a task {} for a file that the host has open", deed()))
        });
        meet_unseen_code();
    }
}

/// The only one of these functions that a pointer may lead to, as in `std::unique_ptr<FILE, decltype(&fclose)>`.
pub unsafe extern "C" fn fclose(stream: *mut libc::FILE) -> c_int {
    // SAFETY: a terminated string, and the program's own call.
    unsafe {
        file(FileUse::Handle, stream as usize, c"calls `fclose`".as_ptr());
        with_task(|task| task.own_files.remove(&(stream as usize)));
        libc::fclose(stream)
    }
}
