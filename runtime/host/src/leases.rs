//! Blocks of the program's own allocator, lent to workers so that what tasks allocate can outlast them.
//!
//! A worker fills a leased block as it seals its batch. Nothing of the program's points there until the commit, so
//! that changes nothing that the program can see. `runtime/memory/README.md` has the whole protocol.
//!
//! **Invariant.** Each block that is leased during a run of the engine is either kept by the commit or freed here, once.
//! The program's own blocks are freed only by the commit.

use std::collections::BTreeMap;

use omr_protocol::worker::{Allocations, Layout};
use omr_task::module::libraries::loaded_segments;

#[derive(Default)]
pub struct Leases {
    /// The size of each leased block, by its address.
    lent: BTreeMap<u64, u64>,
    /// What accepted batches have kept of those, and have freed of the program's.
    kept: Vec<u64>,
    freed: Vec<u64>,
}

fn free(address: u64) {
    // SAFETY: a block that was leased and is no longer listed, or one that a committed task has freed.
    unsafe { libc::free(address as *mut _) };
}

impl Leases {
    /// Gives fewer blocks if memory is short.
    pub fn lend(&mut self, Layout { bytes, alignment }: Layout, count: u32) -> Vec<u64> {
        let allocate = |_| {
            // SAFETY: any size may be asked for, and a wrong alignment gives null.
            let start = unsafe {
                if alignment <= Layout::USUAL_ALIGNMENT {
                    libc::malloc(bytes as usize)
                } else {
                    libc::aligned_alloc(alignment as usize, bytes as usize)
                }
            };
            (!start.is_null()).then_some(start as u64)
        };
        let blocks: Vec<u64> = (0..count).map_while(allocate).collect();
        self.lent.extend(blocks.iter().map(|&start| (start, bytes)));
        blocks
    }

    pub fn take_back(&mut self, address: u64) {
        self.lent.remove(&address).into_iter().for_each(|_| free(address));
    }

    /// Returns false unless the bytes lie within one leased block.
    pub fn fill(&self, address: u64, bytes: &[u8]) -> bool {
        let block = self.lent.range(..=address).next_back();
        let fits = block.is_some_and(|(start, size)| address - start + bytes.len() as u64 <= *size);
        if fits {
            // SAFETY: only its worker knows of the block.
            unsafe { (address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        fits
    }

    pub fn accept(&mut self, Allocations { kept, freed }: Allocations) {
        self.kept.extend(kept);
        self.freed.extend(freed);
    }

    /// Whether two tasks have freed one block, which the program's own threads could not have done either.
    pub fn has_double_free(&mut self) -> bool {
        self.freed.sort_unstable();
        self.freed.windows(2).any(|pair| pair[0] == pair[1])
    }

    /// A library knows its own static objects, such as an empty string, by their address, which differs on a worker.
    pub fn frees_static_data(&self) -> bool {
        !self.freed.is_empty()
            && loaded_segments().iter().any(|segment| self.freed.iter().any(|block| segment.contains(block)))
    }

    /// Gives the kept blocks to the program, and frees what its tasks have freed.
    pub fn commit(&mut self) {
        for address in self.kept.drain(..) {
            self.lent.remove(&address);
        }
        self.freed.drain(..).for_each(free);
    }
}

impl Drop for Leases {
    fn drop(&mut self) {
        self.lent.keys().copied().for_each(free);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_leased_block_can_be_filled() {
        let mut leases = Leases::default();
        let [kept, returned] = leases.lend(Layout { bytes: 32, alignment: 64 }, 2)[..] else { panic!() };
        leases.take_back(returned);
        assert!(kept % 64 == 0 && leases.fill(kept + 8, &[7; 24]));
        assert!(!leases.fill(kept + 9, &[7; 24]) && !leases.fill(returned, &[7]));
        leases.accept(Allocations { kept: vec![kept], freed: Vec::new() });
        leases.commit();
        assert!(leases.lent.is_empty());
        free(kept);
    }
}
