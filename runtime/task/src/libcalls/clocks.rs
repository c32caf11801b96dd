//! Clocks that may make a system call. On a worker the result's block may not be fetched yet, and the kernel would fail
//! instead of faulting. These functions therefore pass it a copy on the stack.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use libc::{clockid_t, time_t, timespec, timeval};

/// # Safety
/// `target` is null or points to a `T`, which is plain numbers.
unsafe fn through_copy<T: Copy, R>(target: *mut T, call: impl FnOnce(*mut T) -> R) -> R {
    // SAFETY: by the contract above.
    let Some(target) = (unsafe { target.as_mut() }) else { return call(null_mut()) };
    let mut copy = *target;
    let result = call(&mut copy);
    *target = copy;
    result
}

pub unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { through_copy(time, |time| libc::clock_gettime(clock, time)) }
}

pub unsafe extern "C" fn gettimeofday(time: *mut timeval, zone: *mut c_void) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { through_copy(time, |time| libc::gettimeofday(time, zone.cast())) }
}

pub unsafe extern "C" fn time(time: *mut time_t) -> time_t {
    // SAFETY: the program's own argument.
    unsafe { through_copy(time, |time| libc::time(time)) }
}

pub unsafe extern "C" fn nanosleep(wanted: *const timespec, left: *mut timespec) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { through_copy(left, |left| libc::nanosleep(&{ *wanted }, left)) }
}
