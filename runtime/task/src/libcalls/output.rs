//! Text for `stdout` and `stderr` goes into the task's log, so that the host prints it once and in order. So does text for
//! the host's other files, unless the task is final.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};

use libc::FILE;
use omr_abi::log::{Event, Log, Stream};
use omr_support::message::Number;

use crate::libcalls::files;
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
    fn __fwritable(file: *mut FILE) -> c_int;
    fn vfprintf(file: *mut FILE, format: *const c_char, arguments: *mut c_void) -> c_int;
}

const OTHER: usize = Stream::ALL.len();

thread_local! {
    /// The stand-ins for the standard streams, and then the one for any other file of the host's.
    static FILES: [Cell<*mut FILE>; OTHER + 1] = const { [const { Cell::new(std::ptr::null_mut()) }; _] };
    /// The file that the last of them stands for in the current call.
    static OTHER_FILE: Cell<u64> = const { Cell::new(0) };
}

pub fn print(stream: Stream, text: &[u8]) {
    if stream.is_for_errors() {
        let (node, task, may_be_stale) = with_task(|task| {
            let (traits, pending) = (&task.mapper.traits, &task.pending);
            let has_deferred = pending.has_logged || pending.has_updates();
            (task.node, task.running.first, traits.checks_barriers || traits.checks_deferred && has_deferred)
        });
        // Such a task may complain of data that it should not have seen.
        if !may_be_stale {
            node.copy_error(task, stream, text);
        }
    }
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

type Receiver = Box<dyn Fn(&[u8])>;

/// A new stream that gives all its text to `receive` at once. It is never closed.
pub fn calling(receive: impl Fn(&[u8]) + 'static) -> *mut FILE {
    unsafe extern "C" fn write(receiver: *mut c_void, text: *const u8, bytes: usize) -> isize {
        // SAFETY: the C library passes the cookie, the text and its length.
        unsafe { (*receiver.cast::<Receiver>())(std::slice::from_raw_parts(text, bytes)) };
        bytes as isize
    }
    let receiver = Box::into_raw(Box::new(Box::new(receive) as Receiver));
    // SAFETY: `write` takes this cookie, and the file is checked before use.
    unsafe {
        let file = fopencookie(
            receiver.cast(),
            c"w".as_ptr(),
            CookieFunctions { read: 0, write, seek: 0, close: 0 },
        );
        assert!(!file.is_null(), "out of memory for a task's output");
        libc::setvbuf(file, std::ptr::null_mut(), libc::_IONBF, 0);
        file
    }
}

/// This thread's stand-in for a stream.
pub fn file(stream: Stream) -> *mut FILE {
    stand_in(stream as usize)
}

fn stand_in(index: usize) -> *mut FILE {
    FILES.with(|files| {
        let file = &files[index];
        if file.get().is_null() {
            file.set(calling(move |text| match Stream::ALL.get(index) {
                Some(&stream) => print(stream, text),
                None => emit(&Event::FileText(OTHER_FILE.get(), text)),
            }));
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
        None if host_file.is_null() || files::is_own(host_file as usize) => host_file,
        // SAFETY: these only read the stream's fields. One without a descriptor leads into the program's memory or code.
        None if must_wait() && unsafe { libc::fileno(host_file) >= 0 && __fwritable(host_file) != 0 } => {
            OTHER_FILE.set(host_file as u64);
            with_task(|task| task.has_file_text = true);
            stand_in(OTHER)
        }
        None => {
            use_host(|| Number::HOST_BOUND_STATE.because("a task writes to a stream that the host has open"));
            host_file
        }
    }
}

fn must_wait() -> bool {
    !is_final() || with_task(|task| task.node.prints_late())
}

pub unsafe extern "C" fn flush(target: *mut FILE) -> c_int {
    match [Stream::Stdout, Stream::Stderr].into_iter().find(|&stream| file(stream) == target) {
        Some(stream) => emit(&Event::Flush(stream)),
        None if target.is_null() => {
            emit(&Event::FlushAll);
            with_task(|task| task.node).flush_files();
        }
        None if target == stand_in(OTHER) => emit(&Event::FileFlush(OTHER_FILE.get())),
        // SAFETY: the program's own call, on a stream that `stream` has let through.
        None => return unsafe { libc::fflush(target) },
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
