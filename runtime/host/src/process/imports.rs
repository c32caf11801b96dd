//! Keeps the runtime's calls of the C library from reaching globals of the program that have the same names.
//!
//! ISO C leaves names such as `poll` and `write` to the program, and every linker prefers the program's definition. So
//! `seal-runtime` makes each such call jump through a table, which is corrected here before the runtime starts.
//!
//! This file may call only what `seal-runtime` leaves out of that table.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use omr_task::module::libraries::found;

use crate::process::symbols::{address_of, file_around};

/// A sanitizer exports its version of a function under this prefix too.
const SANITIZERS_PREFIX: &str = "__interceptor_";

/// A row of the table, as `imports.S` lays it out.
#[repr(C)]
struct Import {
    /// Where calls go. It starts as the linker's choice.
    target: AtomicU64,
    /// The function's name, after [`SANITIZERS_PREFIX`].
    prefixed_name: *const c_char,
}

unsafe extern "C" {
    static __omr_imports: [Import; 0];
    static __omr_import_count: usize;
}

/// The lowest number runs first, before any constructor that may enter a region or declare a dataset.
// It needs the link of `seal-runtime`, which unit tests do not have.
#[cfg_attr(not(test), used)]
#[cfg_attr(test, expect(dead_code))]
#[cfg_attr(not(test), unsafe(link_section = ".init_array.00040"))]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn start() {
        crate::guarded(correct);
    }
    start
};

fn correct() {
    // SAFETY: opens nothing new, and the name is terminated.
    let library = unsafe { libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    let Some(library) = found(library) else { return };
    // SAFETY: the table has so many rows.
    for import in unsafe { crate::slice((&raw const __omr_imports).cast::<Import>(), __omr_import_count) } {
        // SAFETY: a terminated constant, which starts with the prefix.
        let [prefixed_name, name] = [0, SANITIZERS_PREFIX.len()]
            .map(|skip| unsafe { CStr::from_ptr(import.prefixed_name.add(skip)) });
        let (linked, genuine) = (import.target.load(Relaxed), address_of(library, name));
        if genuine == 0 || linked == genuine {
            continue;
        }
        let sanitizers = address_of(libc::RTLD_DEFAULT, prefixed_name);
        // Another address in the C library is an older version of the function, which the runtime was built for.
        let is_meant = |file| Some(file) == file_around(genuine) || is_preloaded(file);
        if sanitizers != 0 {
            import.target.store(sanitizers, Relaxed);
        } else if !file_around(linked).is_some_and(is_meant) {
            import.target.store(genuine, Relaxed);
        }
    }
}

/// A library in `LD_PRELOAD` replaces functions on purpose.
fn is_preloaded(file: &CStr) -> bool {
    let (list, file) = (std::env::var("LD_PRELOAD").unwrap_or_default(), file.to_string_lossy());
    list.split([' ', ':']).any(|path| !path.is_empty() && path.rsplit('/').next() == file.rsplit('/').next())
}
