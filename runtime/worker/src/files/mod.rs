//! The host's files, as a task on this worker sees them. `runtime/host/src/files` has the other side, and the invariant.
//!
//! A task never touches one of the node's files, except to read what is provably the host's own. It sees the host's
//! files as they were when the entry began, under its own changes ([`view`]). What it opens gets a descriptor that no
//! kernel knows ([`descriptors`]), and every function that can be given one has a version here:
//!
//! - [`replacement`] has those that a mapper calls by name, in [`paths`], [`streams`] and [`mappings`];
//! - [`interposed`] has those that libstdc++ and zlib call, which replace the C library's in the whole process.
//!
//! What cannot be done in this way, such as opening a pipe, sends the task home.

mod content;
mod descriptors;
mod interposed;
mod mappings;
mod paths;
mod streams;
mod view;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;

use omr_abi::log::Log;
use omr_task::{errno, set_errno};

pub use self::content::MAY_SHARE;
use self::descriptors::Descriptors;
pub use self::streams::flush_all;
use self::view::View;
use crate::questions::{self, go_home};

/// An `errno`.
type Outcome<T> = Result<T, i32>;

#[derive(Default)]
struct Files {
    view: View,
    descriptors: Descriptors,
    /// The task's `FILE`s.
    streams: Vec<*mut libc::FILE>,
    /// The task's own descriptors for those of the host's that it has read from.
    borrowed: BTreeMap<i32, i32>,
    /// The start and size of each of its mappings.
    mappings: Vec<(usize, usize)>,
}

thread_local! {
    static FILES: RefCell<Option<Files>> = const { RefCell::new(None) };
}

/// Runs a library function's work, and gives its result in C's way.
fn with_files<T>(failure: T, work: impl FnOnce(&mut Files) -> Outcome<T>) -> T {
    let own_errno = errno();
    let outcome = FILES.with_borrow_mut(|files| work(files.get_or_insert_default()));
    set_errno(outcome.as_ref().err().copied().unwrap_or(own_errno));
    outcome.unwrap_or(failure)
}

/// Adds the journal of this thread's task to its log.
pub fn finish_task(log: &mut Log) {
    if let Some(mut files) = FILES.take() {
        files.borrowed.values().for_each(|&own| _ = files.descriptors.close(own));
        if files.descriptors.are_open() || !files.mappings.is_empty() {
            go_home("leaves a file open or mapped");
        }
        files.view.finish(log);
    }
}

/// What a mapper calls here in place of a library's function.
pub fn replacement(name: &str) -> Option<usize> {
    Some(match name.strip_suffix("64").unwrap_or(name) {
        "access" => paths::access as *const (),
        "closedir" => paths::closedir as _,
        "creat" => paths::creat as _,
        "fdatasync" | "fsync" => paths::fsync as _,
        "fdopen" => streams::fdopen as _,
        "fopen" => streams::fopen as _,
        "fread" | "fread_unlocked" => streams::fread as _,
        "fstat" => paths::fstat as _,
        "gzopen" => streams::gzopen as _,
        "lstat" => paths::lstat as _,
        "madvise" => mappings::madvise as _,
        "mkdir" => paths::mkdir as _,
        "mmap" => mappings::mmap as _,
        "munmap" => mappings::munmap as _,
        "open" => paths::open as _,
        "opendir" => paths::opendir as _,
        "pread" => paths::pread as _,
        "pwrite" => paths::pwrite as _,
        "readdir" => paths::readdir as _,
        "remove" | "unlink" => paths::unlink as _,
        "rename" => paths::rename as _,
        "stat" => paths::stat as _,
        "tmpfile" => streams::tmpfile as _,

        "clock" => questions::clock as _,
        "gethostname" => questions::gethostname as _,
        "getpid" => questions::getpid as _,
        "getrusage" => questions::getrusage as _,
        "getuid" => questions::getuid as _,
        "gmtime_r" => questions::gmtime_r as _,
        "isatty" => questions::isatty as _,
        "localtime_r" => questions::localtime_r as _,
        "mktime" => questions::mktime as _,
        "strftime" => questions::strftime as _,
        "sysconf" => questions::sysconf as _,
        _ => return None,
    } as usize)
}

/// # Safety
/// The buffer must have `count` bytes.
unsafe fn read_at(descriptor: c_int, bytes: *mut u8, count: usize, offset: Option<u64>) -> isize {
    // SAFETY: by the contract above.
    let bytes = if count == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(bytes, count) } };
    with_files(-1, |files| files.read(descriptor, bytes, offset).map(|count| count as isize))
}

/// # Safety
/// The buffer must have `count` bytes.
unsafe fn write_at(descriptor: c_int, bytes: *const u8, count: usize, offset: Option<u64>) -> isize {
    // SAFETY: by the contract above.
    let bytes = if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(bytes, count) } };
    with_files(-1, |files| files.write(descriptor, bytes, offset).map(|count| count as isize))
}
