//! The worker's `malloc` family, which replaces the C library's for every library in this process.
//!
//! What may outlast its task is [leased](crate::leases) from the host. For all else, each function forwards to the C
//! library, and keeps a record of the allocations that tasks make. `escapes.rs` uses the record to find pointers that would dangle on the host. The worker's own Rust data bypasses it.
//!
//! **Invariant.** The record holds what tasks have allocated through these functions since the last seal and not freed.
//! No task passes a host address to the C library's `free` or `realloc`: the host frees those.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use omr_memory::PAGE_BYTES;
use omr_protocol::worker::Report;
use omr_support::lock;
use omr_support::message::Number;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::channel::{or_exit, or_give_up, refuse, report_and_exit};
use crate::host_memory::HOST_MEMORY;
use crate::leases::leases;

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

/// A block of the host's, if the host lends any.
fn lease(bytes: usize, alignment: usize) -> Option<*mut c_void> {
    if omr_task::must_lease() && !leases().are_offered {
        let text =
            "a task may keep a pointer that lies outside its own allocation; allocate before the region";
        refuse(Number::ALLOCATION.because(text));
    }
    let mut leases = Some(leases()).filter(|leases| leases.are_offered && bytes < IMPOSSIBLE_BYTES)?;
    let start = leases.allocate(HOST_MEMORY.get()?, bytes, alignment);
    drop(leases);
    let text = || format!("a task needs {bytes} bytes, which the host's allocator does not have");
    Some(start.unwrap_or_else(|| refuse(Number::ALLOCATION.because(text()))) as *mut c_void)
}

/// Leases what may outlast its task, and otherwise takes `own`.
fn allocate(bytes: usize, alignment: usize, own: impl FnOnce() -> *mut c_void) -> *mut c_void {
    omr_task::is_leasing().then(|| lease(bytes, alignment)).flatten().unwrap_or_else(|| track(own(), bytes))
}

/// The size of a block that the host has allocated, for a task or for itself.
fn size_on_host(start: *mut c_void) -> Option<usize> {
    let host = HOST_MEMORY.get().filter(|_| omr_task::current_tasks().is_some())?;
    let (leased, are_offered) = {
        let leases = leases();
        (leases.size_of(start as u64), leases.are_offered)
    };
    leased.or_else(|| {
        host.is_host_address(start as u64).then(|| {
            if !are_offered {
                refuse_hosts_block();
            }
            or_exit(or_give_up(host.mirror().source()).size_of(start as u64)) as usize
        })
    })
}

fn refuse_hosts_block() -> ! {
    refuse(Number::ALLOCATION.because(
        "a task frees or resizes memory that the host allocated; size it before the region, and free it afterwards",
    ))
}

/// Returns whether it was a task's own.
fn untrack(start: *mut c_void) -> bool {
    start.is_null() || lock(shard(start)).remove(&(start as u64)).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn malloc(bytes: usize) -> *mut c_void {
    allocate(bytes, 1, || __libc_malloc(bytes))
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    let bytes = count.saturating_mul(size);
    let Some(start) = omr_task::is_leasing().then(|| lease(bytes, 1)).flatten() else {
        return track(__libc_calloc(count, size), bytes);
    };
    // SAFETY: it has this size.
    unsafe { start.write_bytes(0, bytes) };
    start
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, bytes: usize) -> *mut c_void {
    let rounded = alignment.checked_next_power_of_two().unwrap_or(usize::MAX);
    allocate(bytes, rounded, || __libc_memalign(alignment, bytes))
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
    if old.is_null() {
        return malloc(bytes);
    }
    let own_bytes = lock(shard(old)).get(&(old as u64)).copied();
    let old_bytes =
        own_bytes.map_or_else(|| size_on_host(old), |bytes| omr_task::is_leasing().then_some(bytes));
    let Some(old_bytes) = old_bytes else {
        untrack(old);
        // SAFETY: the caller's own argument, which is not the host's.
        return track(unsafe { __libc_realloc(old, bytes) }, bytes);
    };
    // glibc takes a size of zero for `free`.
    let new =
        if bytes == 0 { std::ptr::null_mut() } else { lease(bytes, 1).unwrap_or_else(|| malloc(bytes)) };
    if !new.is_null() || bytes == 0 {
        // SAFETY: the copy fits both, and the caller gives up the old block.
        unsafe {
            libc::memcpy(new, old, old_bytes.min(bytes));
            free(old);
        }
    }
    new
}

#[unsafe(no_mangle)]
extern "C" fn malloc_usable_size(start: *mut c_void) -> usize {
    let own_bytes = lock(shard(start)).get(&(start as u64)).copied();
    own_bytes.or_else(|| size_on_host(start)).unwrap_or_else(|| {
        static OWN: OnceLock<usize> = OnceLock::new();
        // SAFETY: the C library's function of this type, and the caller's own argument.
        unsafe {
            let own =
                OWN.get_or_init(|| libc::dlsym(libc::RTLD_NEXT, c"malloc_usable_size".as_ptr()) as usize);
            std::mem::transmute::<usize, extern "C" fn(*mut c_void) -> usize>(*own)(start)
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(start: *mut c_void) {
    if !untrack(start)
        && let Some(host) = HOST_MEMORY.get().filter(|_| omr_task::current_tasks().is_some())
    {
        if leases().free(host, start as u64) {
            return;
        } else if host.is_host_address(start as u64) {
            refuse_hosts_block();
        }
    }
    // SAFETY: the caller's own argument, which is not the host's.
    unsafe { __libc_free(start) }
}
