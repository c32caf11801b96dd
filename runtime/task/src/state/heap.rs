//! Tracks a task's allocations, in regions whose `critical` sections read them or allocate.
//!
//! A record must have a copy of each allocation that its site may read, so a pointer must lead to its allocation's
//! bounds. If the site links an allocation into shared data, as when it adds a node to a list, the allocation is
//! *given*: the host's copy takes its place.
//!
//! **Invariant.** A task does not free, change or record again an allocation that it has given, since the host's copy
//! would not follow. Each of these fails the task; a change is found by [`Heap::finish`].

use std::collections::BTreeMap;
use std::ffi::c_void;

use omr_abi::log::Captured;
use omr_support::message::{Number, Reason};

#[derive(Default)]
pub(crate) struct Heap {
    /// The size of each allocation, by its start.
    live: BTreeMap<u64, usize>,
    /// The allocations that were given to the host, with their contents at that time.
    given: BTreeMap<u64, Box<[u8]>>,
    /// A `critical` section is running in place. What it allocates and does not free is shared, so it is not tracked.
    pub is_paused: bool,
    /// The characters of the strings that the library is changing.
    pub in_call: Vec<Characters>,
}

#[derive(Clone, Copy)]
pub(crate) struct Characters {
    pub start: u64,
    /// The start and size of the program's own, if these are a substitute.
    pub original: Option<(u64, usize)>,
}

pub(crate) fn used_after_giving() -> Reason {
    Number::ALLOCATION.because(
        "a task goes on using memory that a `critical` block may have linked into shared data; \
         fill a new allocation before the block, and leave it alone afterwards",
    )
}

/// # Safety
/// The range must be allocated, and stay so while the result is used.
unsafe fn contents<'a>(start: u64, bytes: usize) -> &'a [u8] {
    // SAFETY: by the contract above.
    unsafe { std::slice::from_raw_parts(start as *const u8, bytes) }
}

impl Heap {
    pub fn insert(&mut self, start: *mut c_void, bytes: usize) -> *mut c_void {
        if !start.is_null() && !self.is_paused {
            self.live.insert(start as u64, bytes);
        }
        start
    }

    pub fn remove(&mut self, start: u64) -> Option<usize> {
        self.live.remove(&start)
    }

    /// The allocation that `pointer` is in or just past.
    pub fn find(&self, pointer: u64) -> Option<(u64, usize)> {
        let (&start, &bytes) = self.live.range(..=pointer).next_back()?;
        (pointer - start <= bytes as u64).then_some((start, bytes))
    }

    /// Whether `pointer` is up to eight bytes before an allocation, as it is for an array that is indexed from one.
    pub fn is_just_before_allocation(&self, pointer: u64) -> bool {
        const HEADER_BYTES: u64 = 8;
        self.live
            .range(pointer.saturating_add(1)..)
            .next()
            .is_some_and(|(&start, _)| start - pointer <= HEADER_BYTES)
    }

    pub fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    pub fn is_given(&self, start: u64) -> bool {
        self.given.contains_key(&start)
    }

    pub fn starts(&self) -> impl Iterator<Item = u64> {
        self.live.keys().copied()
    }

    pub fn capture<'a>(&mut self, pointer: u64, gives: bool) -> Result<Option<Captured<'a>>, Reason> {
        let Some((origin, bytes)) = self.find(pointer) else { return Ok(None) };
        // SAFETY: it is live, and the caller logs it before the task goes on.
        let bytes = unsafe { contents(origin, bytes) };
        if self.is_given(origin) {
            return Err(used_after_giving());
        }
        if gives {
            self.given.insert(origin, bytes.into());
        }
        Ok(Some(Captured { origin, on_heap: true, bytes }))
    }

    /// Ends a task. Checks that the given allocations still equal the host's copies, and frees them.
    pub fn finish(self) -> Result<(), Reason> {
        for (start, copy) in self.given {
            // SAFETY: `release` refuses to free a given allocation, so it is live, and the task is over.
            unsafe {
                if contents(start, copy.len()) != &*copy {
                    return Err(used_after_giving());
                }
                libc::free(start as *mut c_void);
            }
        }
        Ok(())
    }
}
