//! The `malloc` family, for regions that must know a task's allocations, and the switch for leases.

use std::ffi::c_void;

use omr_abi::log::Event;
use omr_abi::symbols::Leasing;
use omr_support::message::Number;

use crate::module::libraries::node_function;
use crate::state::heap::used_after_giving;
use crate::state::{refuse, with_task};

/// `__omr_lease`: tells a worker's `malloc` whether to lease from the host.
pub extern "C" fn lease(step: Leasing) {
    let (was_leasing, is_host) = with_task(|task| {
        task.must_lease = step == Leasing::Insist;
        let begins = task.must_lease || step == Leasing::Begin;
        (std::mem::replace(&mut task.is_leasing, begins), task.node.is_host())
    });
    // While it throws, a library may allocate what it keeps for itself.
    if was_leasing && step != Leasing::End && !is_host {
        refuse(Number::ALLOCATION.because("a task meets an exception while it allocates a result"));
    }
}

/// Whether allocations are searched for pointers. They then start as zeros, or what an earlier owner left in a field that
/// is not yet set, or in padding, would pass for a pointer.
fn are_searched() -> bool {
    with_task(|task| task.mapper.traits.sites.iter().any(|site| site.deep))
}

/// Adds a spare byte, so that a pointer to the end of one allocation is never taken for one just before the next.
fn padded(bytes: usize) -> usize {
    bytes.saturating_add(1)
}

pub extern "C" fn malloc(bytes: usize) -> *mut c_void {
    // SAFETY: any size may be asked for.
    let start =
        unsafe { if are_searched() { libc::calloc(1, padded(bytes)) } else { libc::malloc(padded(bytes)) } };
    with_task(|task| task.heap.insert(start, bytes))
}

/// `operator new`. A program that replaces the operator never gets here, so the memory can come from `malloc`.
pub extern "C-unwind" fn operator_new(bytes: usize) -> *mut c_void {
    let start = malloc(bytes.max(1));
    let Some(own) = with_task(|task| task.mapper.operator_new).filter(|_| start.is_null()) else {
        return start;
    };
    // SAFETY: libstdc++'s function of this type. It calls the new-handler, or throws `bad_alloc`.
    let start =
        unsafe { std::mem::transmute::<usize, extern "C-unwind" fn(usize) -> *mut c_void>(own) }(bytes);
    with_task(|task| task.heap.insert(start, bytes))
}

/// `new (std::nothrow)`
pub extern "C" fn operator_new_or_null(bytes: usize, tag: usize) -> *mut c_void {
    let start = malloc(bytes.max(1));
    let Some(own) = start.is_null().then(|| node_function("_ZnwmRKSt9nothrow_t")).flatten() else {
        return start;
    };
    // SAFETY: libstdc++'s function of this type, which calls the new-handler.
    let start =
        unsafe { std::mem::transmute::<usize, extern "C" fn(usize, usize) -> *mut c_void>(own) }(bytes, tag);
    with_task(|task| task.heap.insert(start, bytes))
}

pub extern "C" fn aligned_alloc(alignment: usize, bytes: usize) -> *mut c_void {
    // SAFETY: any size may be asked for, and a wrong alignment gives null.
    let start = unsafe { libc::memalign(alignment, padded(bytes)) };
    if !start.is_null() && are_searched() {
        // SAFETY: it has this size.
        unsafe { start.write_bytes(0, bytes) };
    }
    with_task(|task| task.heap.insert(start, bytes))
}

pub extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    // SAFETY: any size may be asked for.
    let start = unsafe { libc::calloc(1, padded(count.saturating_mul(size))) };
    with_task(|task| task.heap.insert(start, count.wrapping_mul(size)))
}

/// Forgets an allocation, and returns whether to free it now. A guarded replay postpones freeing what it did not
/// allocate, since it may be taken back. So does a task whose records may point there.
fn release(start: *mut c_void) -> bool {
    if with_task(|task| task.heap.is_given(start as u64)) {
        refuse(used_after_giving());
    }
    with_task(|task| match (task.heap.remove(start as u64), &mut task.guard) {
        (None, Some(guard)) if !start.is_null() => {
            guard.frees.push(start as u64);
            false
        }
        (None, None)
            if task.postpones_frees
                && !task.heap.is_paused
                && !start.is_null()
                && task.node.is_host_address(start as usize) =>
        {
            task.log.push(&Event::Free(start as u64));
            false
        }
        _ => true,
    })
}

pub unsafe extern "C" fn free(start: *mut c_void) {
    if release(start) {
        // SAFETY: the program's own call.
        unsafe { libc::free(start) };
    }
}

pub unsafe extern "C" fn realloc(old: *mut c_void, bytes: usize) -> *mut c_void {
    if bytes == 0 && !old.is_null() {
        // SAFETY: the program's own call, which glibc takes for `free`.
        unsafe { free(old) };
        return std::ptr::null_mut();
    }
    let new = malloc(bytes);
    if !new.is_null() && !old.is_null() {
        // SAFETY: the program says that `old` is an allocation; the copy fits both.
        unsafe {
            new.copy_from_nonoverlapping(old, libc::malloc_usable_size(old).min(bytes));
            free(old);
        }
    }
    new
}
