//! A heap apart from the program's `malloc`, for the threads that talk to workers.
//!
//! While data stays on the nodes, any part of the program's heap may be away, and the program may fault on it while it
//! holds `malloc`'s lock. The threads that bring it home must therefore neither call `malloc` nor use what came from it.
//!
//! **Invariant.** A thread allocates here exactly while it is *private*: for good if OpenMR started it, or else within
//! [`privately`]. While [`set_guarded`] is on, no other thread takes this heap's lock, since a signal handler of the
//! program might interrupt it and then wait for a fetch.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use dlmalloc::Dlmalloc;
use omr_memory::PAGE_BYTES;

/// The heap grows upward within one of these ranges, far from where the kernel places anything. Each copy of the runtime
/// in a process takes the first that is free.
const FIRST_RANGE: usize = 0x1800 << 32;
const RANGE_BYTES: usize = 1 << 39;
const RANGES: usize = 16;
/// Larger steps save system calls, and the faults on pages that were given back a moment ago.
const STEP_BYTES: usize = 1 << 20;

static START: AtomicUsize = AtomicUsize::new(0);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);
static IS_GUARDED: AtomicBool = AtomicBool::new(false);
/// The blocks that other threads have freed, linked through their first words.
static FREED: AtomicPtr<u8> = AtomicPtr::new(null_mut());
static HEAP: Locked = Locked(
    UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER),
    UnsafeCell::new(Dlmalloc::new_with_allocator(Growing { end: Cell::new(0) })),
);

thread_local! {
    static IS_PRIVATE: Cell<bool> = const { Cell::new(false) };
    static REPLACES_MALLOC: Cell<bool> = const { Cell::new(false) };
}

/// The program's runtime makes this its global allocator.
pub struct TwoHeaps;

/// A mutex of the C library, which can be held across a fork.
struct Locked(UnsafeCell<libc::pthread_mutex_t>, UnsafeCell<Dlmalloc<Growing>>);

// SAFETY: the heap is used only under the mutex.
unsafe impl Sync for Locked {}

struct Growing {
    end: Cell<usize>,
}

fn map_at(start: usize, bytes: usize) -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the address is only a hint, so nothing is replaced.
    unsafe {
        let mapped = libc::mmap(start as _, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        if mapped != libc::MAP_FAILED && mapped as usize != start {
            libc::munmap(mapped, bytes);
        }
        mapped as usize == start
    }
}

// SAFETY: it hands out fresh, zeroed mappings, and unmaps only their end.
unsafe impl dlmalloc::Allocator for Growing {
    fn alloc(&self, bytes: usize) -> (*mut u8, usize, u32) {
        let bytes = bytes.min(RANGE_BYTES).next_multiple_of(STEP_BYTES);
        let start = match self.end.get() {
            0 => {
                (0..RANGES).map(|index| FIRST_RANGE + index * RANGE_BYTES).find(|&start| map_at(start, bytes))
            }
            end => Some(end).filter(|_| contains((end + bytes) as u64) && map_at(end, bytes)),
        };
        let Some(start) = start else { return (null_mut(), 0, 0) };
        if self.end.replace(start + bytes) == 0 {
            START.store(start, Relaxed);
        }
        (start as *mut u8, bytes, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, start: *mut u8, old: usize, new: usize) -> bool {
        // SAFETY: the heap has given up this end of its one segment.
        let is_freed = unsafe { libc::munmap(start.add(new).cast(), old - new) } == 0;
        self.end.update(|end| if is_freed { end - (old - new) } else { end });
        is_freed
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        PAGE_BYTES
    }
}

pub fn contains(address: u64) -> bool {
    let start = START.load(Relaxed);
    start != 0 && (address as usize).wrapping_sub(start) < RANGE_BYTES
}

/// Whether a private thread has ever had to use the program's heap.
pub fn has_failed() -> bool {
    HAS_FAILED.load(Relaxed)
}

pub fn is_guarded() -> bool {
    IS_GUARDED.load(Relaxed)
}

pub fn set_guarded(is_guarded: bool) {
    IS_GUARDED.store(is_guarded, Relaxed);
}

/// While [`set_guarded`] is on, the caller must block the program's signals.
pub fn privately<R>(action: impl FnOnce() -> R) -> R {
    let (was_private, result) = (IS_PRIVATE.replace(true), action());
    IS_PRIVATE.set(was_private);
    result
}

/// Rust's standard library and zstd call `malloc` themselves. This says whether such calls should come here meanwhile.
pub fn replacing_malloc<R>(replaces: bool, action: impl FnOnce() -> R) -> R {
    let (did_replace, result) = (REPLACES_MALLOC.replace(replaces), action());
    REPLACES_MALLOC.set(did_replace);
    result
}

pub fn replaces_malloc() -> bool {
    REPLACES_MALLOC.get()
}

pub fn replace_malloc_for_good() {
    REPLACES_MALLOC.set(true);
}

/// Returns null if the caller should use `malloc` after all.
pub fn malloc(bytes: usize, alignment: usize) -> *mut u8 {
    if !REPLACES_MALLOC.get() {
        return null_mut();
    }
    // SAFETY: any size may be asked for.
    let start = with_heap(|heap| unsafe { heap.c_memalign(alignment, bytes) });
    HAS_FAILED.fetch_or(start.is_null(), Relaxed);
    start
}

/// # Safety
/// The block must be one of this heap's, and this thread private unless nothing is guarded.
pub unsafe fn realloc(old: *mut u8, bytes: usize) -> *mut u8 {
    // SAFETY: by the contract above.
    with_heap(|heap| unsafe { heap.c_realloc(old, bytes) })
}

/// # Safety
/// The block must be one of this heap's, and no longer used.
pub unsafe fn free(start: *mut u8) {
    // SAFETY: by the contract above.
    unsafe {
        if IS_PRIVATE.get() || !IS_GUARDED.load(Relaxed) {
            return with_heap(|heap| heap.c_free(start));
        }
        let link = |next| {
            start.cast::<*mut u8>().write(next);
            Some(start)
        };
        let _ = FREED.fetch_update(AcqRel, Acquire, link);
    }
}

pub extern "C" fn lock() {
    // SAFETY: an initialised mutex, which this thread does not hold.
    unsafe { libc::pthread_mutex_lock(HEAP.0.get()) };
}

/// # Safety
/// This thread, or the one that it was forked from, must have called [`lock`].
pub unsafe extern "C" fn unlock() {
    // SAFETY: by the contract above.
    unsafe { libc::pthread_mutex_unlock(HEAP.0.get()) };
}

fn with_heap<R>(action: impl FnOnce(&mut Dlmalloc<Growing>) -> R) -> R {
    lock();
    // SAFETY: the mutex is held, and the list has only blocks of this heap that nothing uses.
    unsafe {
        let (heap, mut freed) = (&mut *HEAP.1.get(), FREED.swap(null_mut(), Acquire));
        while !freed.is_null() {
            let next = freed.cast::<*mut u8>().read();
            heap.c_free(std::mem::replace(&mut freed, next));
        }
        let result = action(heap);
        unlock();
        result
    }
}

// Inlined at every allocation, these would make each program a third of a megabyte larger.
// SAFETY: each block goes back to the heap that it came from, which its address tells.
unsafe impl GlobalAlloc for TwoHeaps {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's layout. The smallest block has room for a link.
        unsafe {
            if IS_PRIVATE.get() {
                let start = with_heap(|heap| heap.malloc(layout.size(), layout.align()));
                if !start.is_null() {
                    return start;
                }
                HAS_FAILED.store(true, Relaxed);
            }
            System.alloc(layout)
        }
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's layout, and a block of its size.
        unsafe {
            if !IS_PRIVATE.get() {
                return System.alloc_zeroed(layout);
            }
            let start = self.alloc(layout);
            start.write_bytes(0, if start.is_null() { 0 } else { layout.size() });
            start
        }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's block, which is now unused.
        unsafe { if contains(start as u64) { free(start) } else { System.dealloc(start, layout) } }
    }

    #[inline(never)]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's block and sizes.
        unsafe {
            let grown = match (contains(old as u64), IS_PRIVATE.get()) {
                (false, false) => return System.realloc(old, layout, bytes),
                (true, true) => with_heap(|heap| heap.realloc(old, layout.size(), layout.align(), bytes)),
                _ => null_mut(),
            };
            if !grown.is_null() {
                return grown;
            }
            let new = self.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(old, layout.size().min(bytes));
                self.dealloc(old, layout);
            }
            new
        }
    }
}
