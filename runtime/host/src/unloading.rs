//! Lets `dlclose` unmap a library that carries the runtime, so that a rebuilt one of the same name runs its new code.
//!
//! Nothing may lead into the runtime afterwards. The C library itself drops the library's `atexit` and
//! `pthread_atfork` handlers. Threads, signal handlers, datasets and thread-local destructors are taken back here.
//!
//! `seal-runtime` arranges the last of these. It hides `__cxa_thread_atexit_impl`, which would keep the library loaded
//! until the thread ends. Rust then uses keys of `pthread_key_create`, and those calls are led through this file.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::process::{crashes, engines, symbols};
use crate::{datasets, guarded};

/// glibc's `PTHREAD_KEYS_MAX`. A key is an index below it.
const MOST_KEYS: usize = 1024;

static IS_OWN_KEY: [AtomicBool; MOST_KEYS] = [const { AtomicBool::new(false) }; _];

type Destructor = Option<unsafe extern "C" fn(*mut c_void)>;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, &mut bool) -> c_int, flag: &mut bool) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> u64;
    fn __real_pthread_key_create(key: *mut libc::pthread_key_t, destructor: Destructor) -> c_int;
    fn __real_pthread_key_delete(key: libc::pthread_key_t) -> c_int;
}

fn mark(key: libc::pthread_key_t, is_own: bool) {
    IS_OWN_KEY.get(key as usize).inspect(|slot| slot.store(is_own, Relaxed));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_pthread_key_create(
    key: *mut libc::pthread_key_t,
    destructor: Destructor,
) -> c_int {
    // SAFETY: the caller's own arguments. On success the key is filled in.
    unsafe {
        let status = __real_pthread_key_create(key, destructor);
        if status == 0 {
            mark(*key, true);
        }
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_pthread_key_delete(key: libc::pthread_key_t) -> c_int {
    mark(key, false);
    // SAFETY: the caller's own argument.
    unsafe { __real_pthread_key_delete(key) }
}

/// The lowest number runs last, after every destructor that may still enter a region or touch a dataset.
// It needs the link of `seal-runtime`, which unit tests do not have.
#[cfg_attr(not(test), used)]
#[cfg_attr(test, expect(dead_code))]
#[cfg_attr(not(test), unsafe(link_section = ".fini_array.00040"))]
static AT_UNLOAD: extern "C" fn() = {
    extern "C" fn finish() {
        // At the program's end the code stays, and other threads may still be using it.
        if symbols::is_runtime_in_library() && !is_exiting() {
            guarded(unload);
        }
    }
    finish
};

/// A destructor is not told why it runs, but its callers show it. The C library's `backtrace` would open libgcc_s, and
/// go on using it after this very `dlclose` has unmapped it.
fn is_exiting() -> bool {
    const GO_ON: c_int = 0;
    const STOP: c_int = 4;
    extern "C" fn visit(frame: *mut c_void, is_exiting: &mut bool) -> c_int {
        // SAFETY: the unwinder passes its own frame. A return address may lie just past its function.
        let caller = symbols::function_around(unsafe { _Unwind_GetIP(frame) }.wrapping_sub(1));
        *is_exiting = caller == Some(c"exit");
        if *is_exiting || caller == Some(c"dlclose") { STOP } else { GO_ON }
    }
    let mut is_exiting = false;
    // SAFETY: the callback takes this flag.
    unsafe { _Unwind_Backtrace(visit, &mut is_exiting) };
    is_exiting
}

fn unload() {
    crate::residence::unload();
    engines::end_workers();
    datasets::unload();
    crashes::stop_watching();
    omr_engines::threads::join_all();
    for key in (0..MOST_KEYS).filter(|&key| IS_OWN_KEY[key].load(Relaxed)) {
        // SAFETY: the runtime made this key, and does not run again.
        unsafe { __real_pthread_key_delete(key as libc::pthread_key_t) };
    }
}
