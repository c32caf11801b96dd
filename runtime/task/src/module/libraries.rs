//! Finds functions in this machine's libraries, and the C library's state for this thread.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;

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

unsafe extern "C" fn add_segments(library: *mut libc::dl_phdr_info, _: usize, ranges: *mut c_void) -> c_int {
    // SAFETY: the C library describes a loaded object, and `loaded_segments` passes its vector.
    unsafe {
        let segments = std::slice::from_raw_parts((*library).dlpi_phdr, (*library).dlpi_phnum.into());
        let loaded = segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
        let range = |start: u64, bytes: u64| start..start + bytes;
        (*ranges.cast::<Vec<Range<u64>>>())
            .extend(loaded.map(|segment| range((*library).dlpi_addr + segment.p_vaddr, segment.p_memsz)));
    }
    0
}

/// Where the code and static data of this process's executable and libraries lie.
pub fn loaded_segments() -> Vec<Range<u64>> {
    let mut ranges = Vec::new();
    // SAFETY: the callback takes this vector.
    unsafe { libc::dl_iterate_phdr(Some(add_segments), (&raw mut ranges).cast()) };
    ranges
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
