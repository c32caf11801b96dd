//! Lets the program pass datasets to `fread`, `write` and similar calls. The kernel cannot wait for a block to be
//! fetched, so those bytes go through a buffer. Blocks are fetched on `SIGSEGV`, so that signal is also kept out of
//! signal masks.
//!
//! The calls are redirected only once the program has a dataset.

use std::ffi::c_int;
use std::sync::OnceLock;

use libc::{FILE, iovec, sigset_t};

use super::addresses;

const BUFFER_BYTES: usize = 1 << 20;

#[derive(PartialEq)]
enum Way {
    In,
    Out,
}

/// `transfer` gets a buffer, its size and how much is done, and answers as `read` does.
unsafe fn through_buffer(
    way: Way,
    start: *mut u8,
    bytes: usize,
    mut transfer: impl FnMut(*mut u8, usize, usize) -> isize,
) -> isize {
    let (mut buffer, mut done) = (vec![0; bytes.min(BUFFER_BYTES)], 0);
    while done < bytes {
        let wanted = buffer.len().min(bytes - done);
        // SAFETY: the caller's range, and a buffer of at least `wanted` bytes.
        unsafe {
            if way == Way::Out {
                buffer.as_mut_ptr().copy_from_nonoverlapping(start.add(done), wanted);
            }
            let Ok(moved) = usize::try_from(transfer(buffer.as_mut_ptr(), wanted, done)) else {
                return if done == 0 { -1 } else { done as isize };
            };
            if way == Way::In {
                buffer.as_ptr().copy_to_nonoverlapping(start.add(done), moved);
            }
            done += moved;
            if moved < wanted {
                break;
            }
        }
    }
    done as isize
}

/// Each function's stand-in calls the library's own, unless its `condition` holds.
macro_rules! stand_ins {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty, if $condition:expr => $body:expr;)*) => {
        $(unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            static OWN: OnceLock<usize> = OnceLock::new();
            // SAFETY: the arguments are the program's own, and the library's function has this type.
            unsafe {
                if $condition {
                    return $body;
                }
                let own = *OWN.get_or_init(|| libc::dlsym(libc::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast()) as usize);
                std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(own)($($argument),*)
            }
        })*

        pub fn stand_in(name: &[u8]) -> Option<usize> {
            let name = name.strip_suffix(b"64").unwrap_or(name);
            [$((stringify!($name), $name as *const () as usize)),*].into_iter().find(|(known, _)| known.as_bytes() == name).map(|(_, own)| own)
        }
    };
}

fn is_dataset(start: *mut u8) -> bool {
    addresses::contains(start as u64)
}

unsafe fn masks_faults(how: c_int, set: *const sigset_t) -> bool {
    // SAFETY: the program's own set.
    how != libc::SIG_UNBLOCK && !set.is_null() && unsafe { libc::sigismember(set, libc::SIGSEGV) } == 1
}

fn without_faults(mut set: sigset_t) -> sigset_t {
    // SAFETY: a set that was initialised.
    unsafe { libc::sigdelset(&mut set, libc::SIGSEGV) };
    set
}

stand_ins! {
    fread(start: *mut u8, size: usize, count: usize, file: *mut FILE) -> usize, if is_dataset(start) =>
        through_buffer(Way::In, start, size * count, |buffer, bytes, _| fread(buffer, 1, bytes, file) as isize) as usize / size.max(1);
    fwrite(start: *mut u8, size: usize, count: usize, file: *mut FILE) -> usize, if is_dataset(start) =>
        through_buffer(Way::Out, start, size * count, |buffer, bytes, _| fwrite(buffer, 1, bytes, file) as isize) as usize / size.max(1);
    fread_unlocked(start: *mut u8, size: usize, count: usize, file: *mut FILE) -> usize, if is_dataset(start) =>
        fread(start, size, count, file);
    fwrite_unlocked(start: *mut u8, size: usize, count: usize, file: *mut FILE) -> usize, if is_dataset(start) =>
        fwrite(start, size, count, file);
    __fread_chk(start: *mut u8, room: usize, size: usize, count: usize, file: *mut FILE) -> usize,
        if is_dataset(start) && size.saturating_mul(count) <= room => fread(start, size, count, file);
    read(file: c_int, start: *mut u8, bytes: usize) -> isize, if is_dataset(start) =>
        through_buffer(Way::In, start, bytes, |buffer, bytes, _| read(file, buffer, bytes));
    write(file: c_int, start: *mut u8, bytes: usize) -> isize, if is_dataset(start) =>
        through_buffer(Way::Out, start, bytes, |buffer, bytes, _| write(file, buffer, bytes));
    __read_chk(file: c_int, start: *mut u8, bytes: usize, room: usize) -> isize, if is_dataset(start) && bytes <= room =>
        read(file, start, bytes);
    pread(file: c_int, start: *mut u8, bytes: usize, offset: i64) -> isize, if is_dataset(start) =>
        through_buffer(Way::In, start, bytes, |buffer, bytes, done| pread(file, buffer, bytes, offset + done as i64));
    pwrite(file: c_int, start: *mut u8, bytes: usize, offset: i64) -> isize, if is_dataset(start) =>
        through_buffer(Way::Out, start, bytes, |buffer, bytes, done| pwrite(file, buffer, bytes, offset + done as i64));
    fputs(text: *mut u8, file: *mut FILE) -> c_int, if is_dataset(text) => {
        let bytes = libc::strlen(text.cast());
        if fwrite(text, 1, bytes, file) == bytes { 1 } else { libc::EOF }
    };
    pthread_sigmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int, if masks_faults(how, set) =>
        pthread_sigmask(how, &without_faults(*set), old);
    sigprocmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int, if masks_faults(how, set) =>
        sigprocmask(how, &without_faults(*set), old);
    writev(file: c_int, parts: *const iovec, count: c_int) -> isize,
        if crate::slice(parts, count.max(0) as usize).iter().any(|part| is_dataset(part.iov_base.cast())) =>
        write_parts(file, crate::slice(parts, count as usize));
}

/// Implements `writev`, which C++ streams use for large arrays.
unsafe fn write_parts(file: c_int, parts: &[iovec]) -> isize {
    let mut done = 0;
    for part in parts {
        // SAFETY: the program's own range.
        let written = unsafe { write(file, part.iov_base.cast(), part.iov_len) };
        if written != part.iov_len as isize {
            return if done == 0 { written } else { done + written.max(0) };
        }
        done += written;
    }
    done
}
