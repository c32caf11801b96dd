//! Room for the operands of many tables of updates, in huge pages.
//!
//! Scattered updates touch a new page each time, and with small pages the translation costs more than the memory does.

use std::mem::MaybeUninit;

const CHUNK_BYTES: usize = 2 << 20;
const CHUNK_WORDS: usize = CHUNK_BYTES / size_of::<u64>();
/// A huge page is resident as a whole, however few of its operands are used.
const MOST_HUGE_CHUNKS: usize = 64;

#[repr(align(0x200000))]
struct Chunk([MaybeUninit<u64>; CHUNK_WORDS]);

#[derive(Default)]
pub(crate) struct Operands {
    chunks: Vec<Box<Chunk>>,
    used: usize,
}

impl Operands {
    /// Returns the index of the first of `count` new operands, which have no value yet.
    pub fn reserve(&mut self, count: usize) -> usize {
        self.used += count;
        while self.chunks.len() * CHUNK_WORDS < self.used {
            let mut chunk = Box::<Chunk>::new_uninit();
            // A few targets should not cost the clearing of a whole huge page.
            if (1..MOST_HUGE_CHUNKS).contains(&self.chunks.len()) {
                // SAFETY: a hint about this allocation's own pages.
                unsafe { libc::madvise(chunk.as_mut_ptr().cast(), CHUNK_BYTES, libc::MADV_HUGEPAGE) };
            }
            // SAFETY: its elements need no value.
            self.chunks.push(unsafe { chunk.assume_init() });
        }
        self.used - count
    }

    #[inline]
    pub fn get(&self, index: usize) -> &MaybeUninit<u64> {
        &self.chunks[index / CHUNK_WORDS].0[index % CHUNK_WORDS]
    }

    #[inline]
    pub fn set(&mut self, index: usize, operand: u64) {
        self.chunks[index / CHUNK_WORDS].0[index % CHUNK_WORDS].write(operand);
    }
}
