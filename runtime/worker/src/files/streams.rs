//! A task's `FILE`s and `gzFile`s, which the C library and zlib lead to the task's descriptors.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

use libc::FILE;
use omr_task::node_function;

use super::paths::name;
use super::{Files, Outcome, read_at, with_files, write_at};
use crate::questions::go_home;

/// Where glibc's `FILE` has the number that `fileno` returns. Programs' own inline code fixes this layout.
const DESCRIPTOR_OFFSET: usize = 112;

/// The cookie is a descriptor.
#[repr(C)]
struct CookieFunctions {
    read: unsafe extern "C" fn(usize, *mut u8, usize) -> isize,
    write: unsafe extern "C" fn(usize, *const u8, usize) -> isize,
    seek: unsafe extern "C" fn(usize, *mut i64, c_int) -> c_int,
    close: extern "C" fn(usize) -> c_int,
}

unsafe extern "C" {
    fn fopencookie(cookie: usize, mode: *const c_char, functions: CookieFunctions) -> *mut FILE;
}

unsafe extern "C" fn read(descriptor: usize, bytes: *mut u8, count: usize) -> isize {
    // SAFETY: the C library's buffer.
    unsafe { read_at(descriptor as c_int, bytes, count, None) }
}

unsafe extern "C" fn write(descriptor: usize, bytes: *const u8, count: usize) -> isize {
    // SAFETY: the C library's buffer.
    unsafe { write_at(descriptor as c_int, bytes, count, None) }.max(0)
}

unsafe extern "C" fn seek(descriptor: usize, offset: *mut i64, whence: c_int) -> c_int {
    // SAFETY: the C library's variable.
    let offset = unsafe { &mut *offset };
    with_files(-1, |files| {
        files.seek(descriptor as c_int, *offset, whence).map(|new| *offset = new).map(|()| 0)
    })
}

extern "C" fn close(descriptor: usize) -> c_int {
    with_files(-1, |files| {
        // SAFETY: the list has only open streams, and this one is not freed yet.
        files.streams.retain(|&stream| unsafe { *descriptor_in(stream) } != descriptor as c_int);
        files.descriptors.close(descriptor as c_int).map(|()| 0)
    })
}

fn descriptor_in(stream: *mut FILE) -> *mut c_int {
    stream.wrapping_byte_add(DESCRIPTOR_OFFSET).cast()
}

/// The flags of `open` that a mode of `fopen` stands for.
fn flags_of(mode: &[u8]) -> Outcome<c_int> {
    let (access, rest) = match mode.first() {
        Some(b'r') => (libc::O_RDONLY, 0),
        Some(b'w') => (libc::O_WRONLY, libc::O_CREAT | libc::O_TRUNC),
        Some(b'a') => (libc::O_WRONLY, libc::O_CREAT | libc::O_APPEND),
        _ => return Err(libc::EINVAL),
    };
    if mode.contains(&b',') {
        go_home("opens a file with a character set");
    }
    let exclusive = if mode.contains(&b'x') { libc::O_EXCL } else { 0 };
    Ok(if mode.contains(&b'+') { libc::O_RDWR } else { access } | rest | exclusive)
}

impl Files {
    fn stream(&mut self, descriptor: c_int, flags: c_int) -> Outcome<*mut FILE> {
        let (access, appends) = (flags & libc::O_ACCMODE, flags & libc::O_APPEND != 0);
        let mode: &CStr = match (access, appends) {
            (libc::O_RDONLY, _) => c"r",
            (libc::O_WRONLY, true) => self.descriptors.skip_to_end(descriptor).map(|()| c"a")?,
            (libc::O_WRONLY, false) => c"w",
            (_, true) => c"a+",
            (_, false) => c"r+",
        };
        // SAFETY: the functions take this cookie, and the stream is checked before it is used.
        unsafe {
            let stream =
                fopencookie(descriptor as usize, mode.as_ptr(), CookieFunctions { read, write, seek, close });
            if stream.is_null() {
                go_home("opens a file while its node lacks memory");
            }
            *descriptor_in(stream) = descriptor;
            // A buffer is filled at each seek, which would claim the parts that other tasks write.
            if access == libc::O_RDWR && flags & (libc::O_TRUNC | libc::O_APPEND) == 0 {
                libc::setvbuf(stream, null_mut(), libc::_IONBF, 0);
            }
            self.streams.push(stream);
            Ok(stream)
        }
    }
}

pub unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut FILE {
    with_files(null_mut(), |files| {
        // SAFETY: the program's own arguments.
        let (path, flags) = unsafe { (name(path)?, flags_of(&name(mode)?)?) };
        let descriptor = files.open(&path, flags, 0o666)?;
        files.stream(descriptor, flags)
    })
}

pub unsafe extern "C" fn fdopen(descriptor: c_int, mode: *const c_char) -> *mut FILE {
    with_files(null_mut(), |files| {
        // SAFETY: the program's own argument.
        let (flags, open) = (flags_of(&unsafe { name(mode) }?)?, files.descriptors.get(descriptor)?);
        if (flags ^ open.flags) & (libc::O_ACCMODE | libc::O_APPEND) != 0 {
            go_home("makes a stream in another mode than its descriptor's");
        }
        files.stream(descriptor, flags)
    })
}

pub extern "C" fn tmpfile() -> *mut FILE {
    with_files(null_mut(), |files| {
        let flags = libc::O_RDWR | libc::O_TRUNC;
        let descriptor = files.descriptors.add(Default::default(), flags);
        files.stream(descriptor, flags)
    })
}

pub unsafe extern "C" fn gzopen(path: *const c_char, mode: *const c_char) -> *mut c_void {
    let descriptor = with_files(-1, |files| {
        // SAFETY: the program's own arguments.
        let (path, mode) = unsafe { (name(path)?, name(mode)?) };
        if mode.contains(&b'+') || !mode.first().is_some_and(|first| b"rwa".contains(first)) {
            go_home("opens a compressed file in an unusual mode");
        }
        files.open(&path, flags_of(&mode)?, 0o666)
    });
    let Some(gzdopen) = node_function("gzdopen") else { go_home("needs zlib, while its node has none") };
    // SAFETY: zlib's function of this type, which gives null for a descriptor of -1.
    unsafe {
        std::mem::transmute::<usize, extern "C" fn(c_int, *const c_char) -> *mut c_void>(gzdopen)(
            descriptor, mode,
        )
    }
}

/// The C library would fill a large request from an unbuffered stream byte by byte.
pub unsafe extern "C" fn fread(bytes: *mut u8, size: usize, count: usize, stream: *mut FILE) -> usize {
    const UNBUFFERED: usize = 0x2;
    const HAS_PUSHED_BACK: usize = 0x100;
    let wanted = size.saturating_mul(count);
    // SAFETY: the program's own arguments. A `FILE` starts with its flags, and the start and end of what it has read ahead.
    unsafe {
        let head = || *stream.cast::<[usize; 3]>();
        if wanted < 2 || head()[0] & UNBUFFERED == 0 {
            return libc::fread(bytes.cast(), size, count, stream);
        }
        // The first byte turns the stream to reading.
        let mut done = libc::fread(bytes.cast(), 1, 1, stream);
        let [flags, next, end] = head();
        if done == 1 && next == end && flags & HAS_PUSHED_BACK == 0 {
            done += read_at(*descriptor_in(stream), bytes.add(1), wanted - 1, None).max(0) as usize;
        }
        (done + libc::fread(bytes.add(done).cast(), 1, wanted - done, stream)) / size
    }
}

/// The task's part of `fflush(NULL)`.
pub fn flush_all() {
    for stream in with_files(Vec::new(), |files| Ok(files.streams.clone())) {
        // SAFETY: it is open, and this thread's own.
        unsafe { libc::fflush(stream) };
    }
}
