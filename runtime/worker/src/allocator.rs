//! The worker's `malloc` family, which replaces the C library's for every library in this process.
//!
//! Each function forwards to the C library, and keeps a record of the allocations that tasks make. `escapes.rs` uses
//! the record to find pointers that would dangle on the host. The worker's own Rust data bypasses it.
//!
//! **Invariant.** The record holds what tasks have allocated through these functions since the last seal and not freed.
//! No task passes a host address to the C library's `free` or `realloc`: the worker refuses the region instead.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;

use omr_memory::PAGE_BYTES;
use omr_protocol::worker::Report;
use omr_support::lock;
use omr_support::message::Number;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::channel::{refuse, report_and_exit};
use crate::host_memory::HOST_MEMORY;

unsafe extern "C" {
    safe fn __libc_malloc(bytes: usize) -> *mut c_void;
    safe fn __libc_calloc(count: usize, size: usize) -> *mut c_void;
    safe fn __libc_memalign(alignment: usize, bytes: usize) -> *mut c_void;
    fn __libc_realloc(old: *mut c_void, bytes: usize) -> *mut c_void;
    fn __libc_free(start: *mut c_void);
}

/// The host would fail to allocate this much too, so a task may be given the null pointer.
const IMPOSSIBLE_BYTES: usize = 1 << 44;

/// An allocation's range starts this much early, in the C library's header, to catch pointers such as `array - 1`.
const HEADER_BYTES: u64 = 16;

/// The worker's own data goes straight to the C library.
struct Untracked;

#[global_allocator]
static ALLOCATOR: Untracked = Untracked;

// SAFETY: the C library's allocator meets the contract, and aligns to 16 bytes unasked.
unsafe impl GlobalAlloc for Untracked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() <= 16 {
            __libc_malloc(layout.size())
        } else {
            __libc_memalign(layout.align(), layout.size())
        }
        .cast()
    }

    unsafe fn dealloc(&self, start: *mut u8, _: Layout) {
        // SAFETY: it came from `alloc`.
        unsafe { __libc_free(start.cast()) }
    }
}

/// A part of the record: the size of each allocation, by its address.
#[repr(align(128))]
struct Shard(Mutex<FxHashMap<u64, usize>>);

static LIVE: [Shard; 256] = [const { Shard(Mutex::new(FxHashMap::with_hasher(FxBuildHasher))) }; _];

/// The C library gives each thread 64 MiB arenas of its own, so threads seldom share a shard.
fn shard(start: *mut c_void) -> &'static Mutex<FxHashMap<u64, usize>> {
    &LIVE[(start as usize >> 26) % LIVE.len()].0
}

/// The ranges that tasks have allocated and not freed. If `forget` is set, the record is cleared.
pub fn left_behind(forget: bool) -> Vec<Range<u64>> {
    let mut all = Vec::new();
    for shard in &LIVE {
        let mut shard = lock(&shard.0);
        all.extend(shard.iter().map(|(&start, &bytes)| start - HEADER_BYTES..start + bytes as u64 + 1));
        if forget {
            shard.clear();
        }
    }
    all
}

fn track(start: *mut c_void, bytes: usize) -> *mut c_void {
    match omr_task::current_tasks() {
        Some(_) if !start.is_null() => drop(lock(shard(start)).insert(start as u64, bytes)),
        // The host might have had the memory, so the task must not see this failure and act on it.
        Some(_) if (1..IMPOSSIBLE_BYTES).contains(&bytes) || bytes > 0 && omr_task::has_new_handler() => {
            let text =
                format!("a worker cannot allocate {bytes} bytes for a task; give the nodes more memory");
            report_and_exit(&Report::Refused(Number::ALLOCATION.because(text)));
        }
        _ => {}
    }
    start
}

fn untrack(start: *mut c_void) {
    let is_own = start.is_null() || lock(shard(start)).remove(&(start as u64)).is_some();
    if !is_own
        && omr_task::current_tasks().is_some()
        && HOST_MEMORY.get().is_some_and(|host_memory| host_memory.is_host_address(start as u64))
    {
        refuse(Number::ALLOCATION.because(
            "a task frees or resizes memory that the host allocated; size it before the region, and free it afterwards",
        ));
    }
}

#[unsafe(no_mangle)]
extern "C" fn malloc(bytes: usize) -> *mut c_void {
    track(__libc_malloc(bytes), bytes)
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    track(__libc_calloc(count, size), count.saturating_mul(size))
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, bytes: usize) -> *mut c_void {
    track(__libc_memalign(alignment, bytes), bytes)
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(alignment: usize, bytes: usize) -> *mut c_void {
    memalign(alignment, bytes)
}

#[unsafe(no_mangle)]
extern "C" fn valloc(bytes: usize) -> *mut c_void {
    memalign(PAGE_BYTES, bytes)
}

#[unsafe(no_mangle)]
extern "C" fn pvalloc(bytes: usize) -> *mut c_void {
    valloc(bytes.checked_next_multiple_of(PAGE_BYTES).unwrap_or(usize::MAX))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut *mut c_void, alignment: usize, bytes: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    let start = memalign(alignment, bytes);
    if start.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller's own argument.
    unsafe { *result = start };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(old: *mut c_void, bytes: usize) -> *mut c_void {
    untrack(old);
    // SAFETY: the caller's own argument, which is not the host's.
    track(unsafe { __libc_realloc(old, bytes) }, bytes)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(start: *mut c_void) {
    untrack(start);
    // SAFETY: the caller's own argument, which is not the host's.
    unsafe { __libc_free(start) }
}
