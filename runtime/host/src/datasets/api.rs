//! The dataset functions that the pass and `omr.h` call, and the exit handlers that commit.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Once;

use omr_abi::symbols::dataset_flags::{BLOCKS, CREATE, ROWS};
use omr_dataset::{Element, Shape, Spread};

use super::{faults, or_stop, process, tables};
use crate::guarded;

/// A dataset's declaration, as the compiler wrapper lays it out.
#[repr(C)]
struct Description {
    handle: *mut u64,
    name: *const c_char,
    flags: u64,
    kind: u64,
    element_bytes: u64,
    rank: u64,
    lengths: [u64; 4],
}

/// # Safety
/// It is null or terminated.
unsafe fn text(name: *const c_char) -> String {
    if name.is_null() {
        return String::new();
    }
    // SAFETY: by the contract above.
    unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned()
}

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    /// glibc passes the exit status too.
    fn __cxa_atexit(handler: extern "C" fn(*mut c_void, c_int), argument: *mut c_void, owner: &u8) -> c_int;
    fn __cxa_at_quick_exit(handler: extern "C" fn(), owner: &u8) -> c_int;
    fn __cxa_finalize(owner: &u8);
}

/// Its address marks the exit handlers as ours.
static OWNER: u8 = 0;

fn add_exit_handlers() {
    extern "C" fn at_exit_of_library(argument: *mut c_void, status: c_int) {
        at_exit(status, argument);
    }
    // SAFETY: the handlers are removed before this code is unloaded.
    unsafe {
        // A handler of `on_exit` cannot be removed, but it is the one to which sanitisers pass the status.
        if crate::process::symbols::is_runtime_in_library() {
            __cxa_atexit(at_exit_of_library, std::ptr::null_mut(), &OWNER);
        } else {
            on_exit(at_exit, std::ptr::null_mut());
        }
        __cxa_at_quick_exit(commit_written, &OWNER);
    }
}

/// Commits as a successful end of the program would.
pub fn run_and_remove_exit_handlers() {
    // SAFETY: concerns only the handlers above.
    unsafe { __cxa_finalize(&OWNER) };
}

/// The exit handlers commit nothing if a task has called `exit`, since its region's writes are incomplete.
extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    guarded(|| or_stop(|registry| registry.commit_if_idle(status == 0 && !process::is_child())));
}

extern "C" fn commit_written() {
    at_exit(libc::EXIT_FAILURE, std::ptr::null_mut());
}

// This refers to the embedded executables, which unit tests do not have.
#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".fini_array.00050")]
static AFTER_DESTRUCTORS: extern "C" fn() = {
    extern "C" fn finish() {
        if !super::addresses::is_empty() {
            commit_written();
        }
    }
    finish
};

/// `is_call` is false for a declaration that comes with the program or a library.
fn declare(description: &Description, flags: u64, is_call: bool) -> u64 {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| {
        or_stop(|_| process::claim());
        faults::install();
        tables::redirect();
        add_exit_handlers();
    });
    let element = Element { kind: description.kind as u8, bytes: description.element_bytes };
    let shape =
        Shape { element, lengths: description.lengths.into_iter().take(description.rank as usize).collect() };
    let spread =
        [(BLOCKS, Spread::Blocks), (ROWS, Spread::Rows)].into_iter().find(|(flag, _)| flags & flag != 0);
    // SAFETY: the program's own string.
    let name = unsafe { text(description.name) };
    or_stop(|registry| {
        // A library that is loaded later must not wipe what the program has made.
        let creates = flags & CREATE != 0 && (is_call || !registry.is_in_use(&name));
        let address =
            registry.declare(&name, shape, spread.map_or(Spread::Whole, |(_, spread)| spread), creates)?;
        if is_call {
            registry.ensure_open(address)?;
        }
        Ok(address)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __omr_declare_dataset(description: &Description) {
    guarded(|| {
        let address = declare(description, description.flags, false);
        or_stop(|registry| {
            registry.add_handle(description.handle as u64, address);
            Ok(())
        });
        // SAFETY: the pass made this variable for it.
        unsafe { *description.handle = address };
    });
}

/// Called where a function's own `create` declaration stands.
#[unsafe(no_mangle)]
extern "C" fn omr_data_create(description: &Description) -> c_int {
    guarded(|| declare(description, description.flags | CREATE, true));
    0
}

#[unsafe(no_mangle)]
extern "C" fn omr_data_map(
    name: *const c_char,
    flags: c_int,
    kind: c_int,
    element_bytes: u64,
    rank: c_int,
    first: u64,
    second: u64,
    third: u64,
) -> u64 {
    let (flags, kind, rank, lengths) = (flags as u64, kind as u64, rank as u64, [first, second, third, 0]);
    guarded(|| {
        declare(
            &Description { handle: std::ptr::null_mut(), name, flags, kind, element_bytes, rank, lengths },
            flags,
            true,
        )
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omr_data_length(name: *const c_char, dimension: c_int) -> u64 {
    // SAFETY: the program's own string.
    let name = unsafe { text(name) };
    guarded(|| {
        or_stop(|registry| registry.shape_of(&name)).lengths.get(dimension as usize).copied().unwrap_or(0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn omr_data_sync() {
    guarded(|| or_stop(|registry| registry.commit_if_idle(false)));
}
