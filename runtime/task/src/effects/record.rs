//! A task's record, rebuilt on the host with its pointers redirected to the copies.

use std::mem::MaybeUninit;

use omr_abi::bundle::{Site, SiteKind};
use omr_abi::log::{Captured, MOST_KEPT_BYTES, OBJECTS_BEFORE_PARTIALS};
use omr_support::message::{Number, Reason};

const HUGE_PAGE_BITS: u32 = 21;
const LIST: usize = OBJECTS_BEFORE_PARTIALS - 1;

pub(crate) fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word))
}

pub fn too_many_records() -> Reason {
    Number::LOG_SIZE.because(format!(
        "a worker's `critical` blocks and output take more than {} GiB to record; gather results per thread, \
         and merge them in one block after the loop",
        MOST_KEPT_BYTES >> 30
    ))
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned(#[expect(dead_code, reason = "reached through pointers")] MaybeUninit<[u8; 64]>);

/// Allocates with the alignment of the task's own address, `origin`, on which the replayed code may rely.
fn allocate_like(origin: u64, bytes: usize) -> *mut u8 {
    // SAFETY: any size may be asked for, and the alignment is a power of two.
    unsafe { libc::memalign(1 << origin.trailing_zeros().clamp(4, HUGE_PAGE_BITS), bytes) }.cast()
}

#[derive(Clone, Copy)]
pub(crate) struct Rebuilt {
    origin: u64,
    pub start: u64,
    pub bytes: usize,
    pub on_heap: bool,
}

/// Reuse one for many records, to keep its memory.
#[derive(Default)]
pub struct Record {
    storage: Vec<Aligned>,
    pub(crate) objects: Vec<Rebuilt>,
    /// `objects` without the inputs, sorted by the addresses that they had in the task.
    by_origin: Vec<Rebuilt>,
}

impl Record {
    /// Objects from a task's heap become allocations, which the caller must free.
    pub fn rebuild(&mut self, site: &Site, objects: &[Captured<'_>]) {
        let lines = |object: &Captured<'_>| {
            if object.on_heap { 0 } else { object.bytes.len() / size_of::<Aligned>() + 1 }
        };
        let needed = objects.iter().map(lines).sum();
        if self.storage.len() < needed {
            self.storage.resize(needed, Aligned(MaybeUninit::uninit()));
        }
        let mut free = self.storage.as_mut_ptr();
        self.objects.clear();
        for object in objects {
            let bytes = object.bytes.len();
            // SAFETY: the storage was sized above, and the allocation here.
            unsafe {
                let start = if object.on_heap { allocate_like(object.origin, bytes) } else { free.cast() };
                assert!(!start.is_null(), "out of memory for a task's private data");
                start.copy_from_nonoverlapping(object.bytes.as_ptr(), bytes);
                free = free.add(lines(object));
                self.objects.push(Rebuilt {
                    origin: object.origin,
                    start: start as u64,
                    bytes,
                    on_heap: object.on_heap,
                });
            }
        }
        self.by_origin.clear();
        self.by_origin.extend(&self.objects[1..]);
        self.by_origin.sort_unstable_by_key(|object| (object.origin, object.bytes));
        for (index, (object, rebuilt)) in objects.iter().zip(&self.objects).enumerate() {
            let is_list = index == LIST && matches!(site.kind, SiteKind::Reduction(_));
            let pointers = if index == 0 {
                site.pointers as usize
            } else {
                usize::MAX * usize::from(site.deep || is_list)
            };
            for (word, pointer) in words(object.bytes).take(pointers).enumerate() {
                if let Some(moved) = self.redirect(pointer) {
                    // SAFETY: the word lies within the copy, which is aligned.
                    unsafe { *(rebuilt.start as *mut u64).add(word) = moved };
                }
            }
        }
    }

    /// Makes a record that refers to the task's own objects, without copying them. They must outlive it.
    pub fn in_place(objects: &[Captured<'_>]) -> Self {
        let object = |object: &Captured<'_>| Rebuilt {
            origin: object.origin,
            start: object.origin,
            bytes: object.bytes.len(),
            on_heap: false,
        };
        Self { objects: objects.iter().map(object).collect(), ..Self::default() }
    }

    /// Copies the record, which must be a reduction's.
    pub fn copy(&self, site: &Site) -> Self {
        let captured = |object: &Rebuilt| Captured {
            origin: object.start,
            on_heap: false,
            bytes: self.contents(object),
        };
        let mut copy = Self::default();
        copy.rebuild(site, &self.objects.iter().map(captured).collect::<Vec<_>>());
        copy
    }

    fn contents(&self, object: &Rebuilt) -> &[u8] {
        // SAFETY: `rebuild` put it in the storage, which is borrowed, or the caller of `in_place` keeps it.
        unsafe { std::slice::from_raw_parts(object.start as *const u8, object.bytes) }
    }

    /// Translates a pointer into one of the task's objects to its copy. A pointer just past one object may also be the
    /// start of the next, and is then taken for that.
    fn redirect(&self, pointer: u64) -> Option<u64> {
        let object =
            self.by_origin[..self.by_origin.partition_point(|object| object.origin <= pointer)].last()?;
        let offset = pointer - object.origin;
        (offset <= object.bytes as u64).then(|| object.start + offset)
    }

    pub(crate) fn inputs(&self) -> *const u64 {
        self.objects[0].start as *const u64
    }

    pub(crate) fn list(&self) -> usize {
        self.objects[LIST].start as usize
    }

    pub(crate) fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.storage.as_ptr() as u64) < size_of_val(self.storage.as_slice()) as u64
    }

    /// A reduction's partial results, in the order of its items.
    pub fn partials(&self) -> impl Iterator<Item = &[u8]> {
        self.objects.iter().skip(OBJECTS_BEFORE_PARTIALS).map(|object| self.contents(object))
    }

    /// `packed` must be as long as they are together, and no slice of [`Self::partials`] may be in use.
    pub(crate) fn set_partials(&self, mut packed: &[u8]) {
        for object in &self.objects[OBJECTS_BEFORE_PARTIALS..] {
            let own;
            (own, packed) = packed.split_at(object.bytes);
            // SAFETY: `rebuild` has made room for so many bytes there.
            unsafe { (object.start as *mut u8).copy_from_nonoverlapping(own.as_ptr(), own.len()) };
        }
    }

    pub(crate) fn has_shape_of(&self, other: &Self) -> bool {
        self.objects.iter().map(|object| object.bytes).eq(other.objects.iter().map(|object| object.bytes))
    }
}
