//! The functions through which libstdc++ and zlib use a task's files. They replace the C library's for every library in
//! this process, so for any other descriptor they make the system call.

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};

use libc::{FILE, iovec, syscall};
use omr_abi::files::FIRST_TASK_DESCRIPTOR;

use super::{read_at, streams, with_files, write_at};

#[unsafe(no_mangle)]
unsafe extern "C" fn read(descriptor: c_int, bytes: *mut c_void, count: usize) -> isize {
    // SAFETY: the caller's own arguments.
    unsafe {
        match descriptor {
            FIRST_TASK_DESCRIPTOR.. => read_at(descriptor, bytes.cast(), count, None),
            _ => syscall(libc::SYS_read, descriptor, bytes, count) as isize,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(descriptor: c_int, bytes: *const c_void, count: usize) -> isize {
    // SAFETY: the caller's own arguments.
    unsafe {
        match descriptor {
            FIRST_TASK_DESCRIPTOR.. => write_at(descriptor, bytes.cast(), count, None),
            _ => syscall(libc::SYS_write, descriptor, bytes, count) as isize,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn writev(descriptor: c_int, pieces: *const iovec, count: c_int) -> isize {
    // SAFETY: the caller's own arguments. If one piece fails, all do.
    unsafe {
        match descriptor {
            FIRST_TASK_DESCRIPTOR.. => {
                let pieces = (0..count as usize).map(|index| *pieces.add(index));
                pieces.map(|piece| write(descriptor, piece.iov_base, piece.iov_len)).sum::<isize>().max(-1)
            }
            _ => syscall(libc::SYS_writev, descriptor, pieces, count) as isize,
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn lseek(descriptor: c_int, offset: i64, whence: c_int) -> i64 {
    match descriptor {
        FIRST_TASK_DESCRIPTOR.. => with_files(-1, |files| files.seek(descriptor, offset, whence)),
        // SAFETY: it takes no pointer.
        _ => unsafe { syscall(libc::SYS_lseek, descriptor, offset, whence) },
    }
}

#[unsafe(no_mangle)]
extern "C" fn lseek64(descriptor: c_int, offset: i64, whence: c_int) -> i64 {
    lseek(descriptor, offset, whence)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn close(descriptor: c_int) -> c_int {
    match descriptor {
        FIRST_TASK_DESCRIPTOR.. => with_files(-1, |files| files.descriptors.close(descriptor).map(|()| 0)),
        // SAFETY: the caller's own descriptor.
        _ => unsafe { syscall(libc::SYS_close, descriptor) as c_int },
    }
}

/// `readsome` asks in this way how much is left. The C function is variadic, which changes nothing for a pointer.
#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_int) -> c_int {
    match descriptor {
        FIRST_TASK_DESCRIPTOR.. if request == libc::FIONREAD => with_files(-1, |files| {
            let left = files.size(descriptor)? as i64 - files.seek(descriptor, 0, libc::SEEK_CUR)?;
            // SAFETY: this request takes an `int`.
            unsafe { *argument = left as c_int };
            Ok(0)
        }),
        // SAFETY: the caller's own arguments.
        _ => unsafe { syscall(libc::SYS_ioctl, descriptor, request, argument) as c_int },
    }
}

/// # Safety
/// The arguments of `fopen`.
unsafe fn open_stream(own: &CStr, path: *const c_char, mode: *const c_char) -> *mut FILE {
    type Open = unsafe extern "C" fn(*const c_char, *const c_char) -> *mut FILE;
    // SAFETY: by the contract above, and the C library's function of this type.
    unsafe {
        if omr_task::uses_files() {
            return streams::fopen(path, mode);
        }
        std::mem::transmute::<*mut c_void, Open>(libc::dlsym(libc::RTLD_NEXT, own.as_ptr()))(path, mode)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut FILE {
    // SAFETY: the caller's own arguments.
    unsafe { open_stream(c"fopen", path, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fopen64(path: *const c_char, mode: *const c_char) -> *mut FILE {
    // SAFETY: the caller's own arguments.
    unsafe { open_stream(c"fopen64", path, mode) }
}
