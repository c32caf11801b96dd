//! Finds functions in this machine's libraries, and the C library's state for this thread.

use std::ffi::{CStr, CString, c_void};

const STANDARD_LIBRARIES: [&CStr; 4] = [c"libm.so.6", c"libgcc_s.so.1", c"libstdc++.so.6", c"libmvec.so.1"];

/// Takes the answer of `dlsym`, `dlvsym` or `dlopen`. If that failed, clears the error, which the program's next
/// `dlerror` would otherwise report as its own.
pub fn found(answer: *mut c_void) -> Option<*mut c_void> {
    if answer.is_null() {
        // SAFETY: touches only this thread's state.
        unsafe { libc::dlerror() };
    }
    (!answer.is_null()).then_some(answer)
}

pub fn node_function(name: &str) -> Option<usize> {
    let name = CString::new(name).ok()?;
    // SAFETY: the strings are terminated, and the handle is the default one or open.
    let find = |handle| found(unsafe { libc::dlsym(handle, name.as_ptr()) }).map(|address| address as usize);
    // SAFETY: these libraries may be loaded into any process.
    let open = |library: &CStr| found(unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY) });
    find(libc::RTLD_DEFAULT).or_else(|| STANDARD_LIBRARIES.into_iter().filter_map(open).find_map(find))
}

pub fn errno() -> i32 {
    // SAFETY: this thread's own variable.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: i32) {
    // SAFETY: this thread's own variable.
    unsafe { *libc::__errno_location() = value };
}

/// `LC_GLOBAL_LOCALE`
pub const GLOBAL_LOCALE: libc::locale_t = -1isize as libc::locale_t;
