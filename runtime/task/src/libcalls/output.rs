//! Text for `stdout` and `stderr` goes into the task's log, so that the host prints it once and in order.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};

use libc::FILE;
use omr_abi::log::{Event, Log, Stream};
use omr_support::message::Number;

use crate::state::{is_final, relieve_log, use_host, with_task};

#[repr(C)]
struct CookieFunctions {
    read: usize,
    write: unsafe extern "C" fn(*mut c_void, *const u8, usize) -> isize,
    seek: usize,
    close: usize,
}

unsafe extern "C" {
    fn fopencookie(cookie: *mut c_void, mode: *const c_char, functions: CookieFunctions) -> *mut FILE;
    fn vfprintf(file: *mut FILE, format: *const c_char, arguments: *mut c_void) -> c_int;
}

thread_local! {
    static FILES: [Cell<*mut FILE>; Stream::ALL.len()] = const { [const { Cell::new(std::ptr::null_mut()) }; _] };
}

pub fn print(stream: Stream, text: &[u8]) {
    emit(&Event::Text(stream, text));
}

pub fn emit(event: &Event<'_>) {
    if let Some(turns) = with_task(|task| task.node.turns().filter(|_| task.prints_at_once)) {
        let mut alone = Log::default();
        alone.push(event);
        turns.print_now(&alone.0);
    } else {
        with_task(|task| task.log.push(event));
        relieve_log(false);
    }
}

unsafe extern "C" fn write_to_log(stream: *mut c_void, text: *const u8, bytes: usize) -> isize {
    // SAFETY: the C library passes the text and its length.
    print(Stream::ALL[stream as usize], unsafe { std::slice::from_raw_parts(text, bytes) });
    bytes as isize
}

/// This thread's stand-in for a stream.
pub fn file(stream: Stream) -> *mut FILE {
    FILES.with(|files| {
        let file = &files[stream as usize];
        if file.get().is_null() {
            let functions = CookieFunctions { read: 0, write: write_to_log, seek: 0, close: 0 };
            // SAFETY: the cookie is a number, and the file is checked before use.
            unsafe {
                file.set(fopencookie(stream as usize as *mut c_void, c"w".as_ptr(), functions));
                assert!(!file.get().is_null(), "out of memory for a task's output");
                libc::setvbuf(file.get(), std::ptr::null_mut(), libc::_IONBF, 0);
            }
        }
        file.get()
    })
}

/// `__omr_standard_output`
pub extern "C" fn standard_output() -> *mut FILE {
    file(Stream::Stdout)
}

/// `__omr_stream`: what to print to in place of one of the host's files.
pub extern "C" fn stream(host_file: *mut FILE) -> *mut FILE {
    match with_task(|task| {
        task.entry.standard_files.iter().position(|&standard| standard == host_file as u64)
    }) {
        Some(index) => file(Stream::ALL[index]),
        None if host_file.is_null() => host_file,
        None => {
            use_host(|| {
                Number::HOST_BOUND_STATE.because(
                "a task writes to a file other than stdout and stderr; keep the results in memory, and write them after the region",
            )
            });
            host_file
        }
    }
}

pub unsafe extern "C" fn flush(target: *mut FILE) -> c_int {
    match [Stream::Stdout, Stream::Stderr].into_iter().find(|&stream| file(stream) == target) {
        Some(stream) => emit(&Event::Flush(stream)),
        None if target.is_null() => emit(&Event::FlushAll),
        // SAFETY: the program's own call. `stream` lets tasks write to other files on the host only.
        None if is_final() => return unsafe { libc::fflush(target) },
        None => {}
    }
    // The task may go on to read a file that it has written.
    // SAFETY: null means every stream.
    if target.is_null() && is_final() { unsafe { libc::fflush(target) } } else { 0 }
}

pub extern "C" fn putchar(character: c_int) -> c_int {
    print(Stream::Stdout, &[character as u8]);
    (character as u8).into()
}

pub unsafe extern "C" fn puts(text: *const c_char) -> c_int {
    // SAFETY: the program's own argument.
    let text = unsafe { CStr::from_ptr(text) }.to_bytes();
    print(Stream::Stdout, text);
    print(Stream::Stdout, b"\n");
    c_int::try_from(text.len() + 1).unwrap_or(c_int::MAX)
}

pub unsafe extern "C" fn vprintf(format: *const c_char, arguments: *mut c_void) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { vfprintf(standard_output(), format, arguments) }
}

pub unsafe extern "C" fn checked_vprintf(
    _level: c_int,
    format: *const c_char,
    arguments: *mut c_void,
) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { vprintf(format, arguments) }
}

pub unsafe extern "C" fn perror(prefix: *const c_char) {
    // SAFETY: the program's own argument, which may be null. `%m` takes none.
    unsafe {
        let format = if prefix.is_null() || *prefix == 0 { c"%m\n" } else { c"%s: %m\n" };
        libc::fprintf(file(Stream::Stderr), format.as_ptr(), prefix);
    }
}
