//! Keeps the runtime's own threads away from the program's `malloc`, for the reason that [`omr_engines::heap`] gives.
//!
//! `seal-runtime` leads the runtime's calls of these functions here. The program's and the C library's own are not affected.

use std::ffi::{c_int, c_void};

use omr_engines::heap;

/// What `malloc` gives unasked.
const ALIGNMENT: usize = 16;

#[global_allocator]
static ALLOCATOR: heap::TwoHeaps = heap::TwoHeaps;

unsafe extern "C" {
    pub safe fn __real_malloc(bytes: usize) -> *mut c_void;
    safe fn __real_calloc(count: usize, size: usize) -> *mut c_void;
    fn __real_posix_memalign(start: *mut *mut c_void, alignment: usize, bytes: usize) -> c_int;
    fn __real_realloc(old: *mut c_void, bytes: usize) -> *mut c_void;
    fn __real_free(start: *mut c_void);
    fn __real_pthread_create(
        thread: *mut c_void,
        attributes: *const c_void,
        run: Routine,
        argument: *mut c_void,
    ) -> c_int;
}

type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

/// Rust calls `malloc` on a new thread before any code of the runtime runs there.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_pthread_create(
    thread: *mut c_void,
    attributes: *const c_void,
    run: Routine,
    argument: *mut c_void,
) -> c_int {
    unsafe extern "C" fn start(boxed: *mut c_void) -> *mut c_void {
        heap::replace_malloc_for_good();
        // SAFETY: the box from below, with the caller's routine and its argument.
        unsafe {
            let (run, argument) = *Box::from_raw(boxed.cast::<(Routine, *mut c_void)>());
            run(argument)
        }
    }
    let (run, argument) = match heap::replaces_malloc() {
        true => (start as Routine, Box::into_raw(Box::new((run, argument))).cast()),
        false => (run, argument),
    };
    // SAFETY: the caller's own arguments, or a routine that passes them on.
    unsafe { __real_pthread_create(thread, attributes, run, argument) }
}

fn private(bytes: usize, alignment: usize) -> Option<*mut c_void> {
    Some(heap::malloc(bytes, alignment).cast::<c_void>()).filter(|start| !start.is_null())
}

#[unsafe(no_mangle)]
extern "C" fn __wrap_malloc(bytes: usize) -> *mut c_void {
    private(bytes, ALIGNMENT).unwrap_or_else(|| __real_malloc(bytes))
}

#[unsafe(no_mangle)]
extern "C" fn __wrap_calloc(count: usize, size: usize) -> *mut c_void {
    let Some(start) = count.checked_mul(size).and_then(|bytes| private(bytes, ALIGNMENT)) else {
        return __real_calloc(count, size);
    };
    // SAFETY: it has this size.
    unsafe { start.write_bytes(0, count * size) };
    start
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_posix_memalign(start: *mut *mut c_void, alignment: usize, bytes: usize) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe {
        let Some(own) = private(bytes, alignment) else {
            return __real_posix_memalign(start, alignment, bytes);
        };
        start.write(own);
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_realloc(old: *mut c_void, bytes: usize) -> *mut c_void {
    // SAFETY: the caller's own arguments. Only the thread that has a block from `private` resizes it.
    unsafe {
        if heap::contains(old as u64) {
            heap::realloc(old.cast(), bytes).cast()
        } else {
            __real_realloc(old, bytes)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_free(start: *mut c_void) {
    // SAFETY: the caller's own argument.
    unsafe { if heap::contains(start as u64) { heap::free(start.cast()) } else { __real_free(start) } }
}

/// `posix_spawn_file_actions_t`, as `spawn.h` lays it out.
#[repr(C)]
struct FileActions {
    room: c_int,
    used: c_int,
    list: *mut c_void,
    padding: [c_int; 16],
}

/// The C library would get the list from the program's `malloc`, unless it has room already.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_posix_spawn_file_actions_init(actions: *mut FileActions) -> c_int {
    /// Rust adds at most one for each standard descriptor and one for the folder.
    const ROOM: usize = 8;
    const MOST_ACTION_BYTES: usize = 128;
    let list = __wrap_malloc(ROOM * MOST_ACTION_BYTES);
    // SAFETY: the caller's own argument.
    unsafe { actions.write(FileActions { room: ROOM as c_int, used: 0, list, padding: [0; _] }) };
    if list.is_null() { libc::ENOMEM } else { 0 }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_posix_spawn_file_actions_destroy(actions: *mut FileActions) -> c_int {
    // SAFETY: the list from above. The runtime adds no action that owns a path.
    unsafe { __wrap_free((*actions).list) };
    0
}
