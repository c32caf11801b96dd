//! Keeps one copy of each block that the workers on the host's machine only read, and lends it to all of them.
//!
//! **Invariant.** A place is neither written nor cleared while any [`Loans`] has it. A worker's loan ends only when it says that it has
//! unmapped the place, or when its link is gone and nothing that it reports counts any more.

use std::io;
use std::sync::{Arc, Mutex};

use omr_memory::{BLOCK_BYTES, Pages, fingerprint, is_zero};
use omr_protocol::commons::{CommonFile, FILES, Place};
use omr_support::file_size::without_signal;
use omr_support::lock;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};

use crate::launch::descriptor::Descriptor;

/// Workers that have sat out some entries keep old contents. A block that has so many is sent as a private copy.
const PLANES: u8 = 4;

struct Content {
    pages: Pages,
    fingerprint: u128,
    borrowers: u32,
    /// The last entry in which the host's block was seen to be the same.
    current_in: u64,
}

struct Stripes {
    file: Descriptor,
    contents: FxHashMap<Place, Content>,
}

pub struct Commons {
    stripes: Vec<Mutex<Stripes>>,
    pub files: Vec<CommonFile>,
}

impl Commons {
    pub fn new() -> io::Result<Self> {
        let (mut stripes, mut files) = (Vec::new(), Vec::new());
        for _ in 0..FILES {
            let file = Descriptor::adopt(memfd_create(c"omr-commons", MemfdFlags::CLOEXEC)?)?;
            files.push(CommonFile { path: file.path(), identity: file.identity() });
            stripes.push(Mutex::new(Stripes { file, contents: FxHashMap::default() }));
        }
        Ok(Self { stripes, files })
    }
}

impl Stripes {
    fn find(&self, block: u64, fits: impl Fn(Option<&Content>) -> bool) -> Option<Place> {
        (0..PLANES).map(|plane| Place { plane, block }).find(|place| fits(self.contents.get(place)))
    }

    /// Finds or stores a content, and tells whether it was stored. Zeros take no memory in a worker anyway.
    fn place_for(&mut self, block: u64, pages: Pages, bytes: &[u8; BLOCK_BYTES]) -> Option<(Place, bool)> {
        let fingerprint =
            (pages.readable == u16::MAX && !is_zero(bytes)).then(|| fingerprint(pages, bytes))?;
        if let Some(place) =
            self.find(block, |content| content.is_some_and(|content| content.fingerprint == fingerprint))
        {
            return Some((place, false));
        }
        let place = self.find(block, |content| content.is_none())?;
        let written = without_signal(|| Ok(rustix::io::pwrite(self.file.borrow()?, bytes, place.offset())?));
        written.ok().filter(|&count| count == BLOCK_BYTES)?;
        self.contents.insert(place, Content { pages, fingerprint, borrowers: 0, current_in: 0 });
        Some((place, true))
    }
}

pub struct Loan {
    pub place: Place,
    pub pages: Pages,
    pub fingerprint: u128,
    /// No worker had it yet.
    pub is_copied: bool,
}

/// The places that one worker has borrowed.
pub struct Loans {
    commons: Arc<Commons>,
    places: FxHashSet<Place>,
}

impl Loans {
    pub fn new(commons: Arc<Commons>) -> Self {
        Self { commons, places: FxHashSet::default() }
    }

    /// Calls `read` unless another worker has borrowed the block in the same `entry`. If the block cannot be lent, returns its pages, and
    /// leaves it in `bytes`.
    pub fn borrow(
        &mut self,
        block: u64,
        entry: u64,
        bytes: &mut [u8; BLOCK_BYTES],
        read: impl FnOnce(&mut [u8; BLOCK_BYTES]) -> Pages,
    ) -> Result<Loan, Pages> {
        let stripes = &mut *lock(&self.commons.stripes[Place { plane: 0, block }.file()]);
        let (place, is_copied) =
            match stripes.find(block, |content| content.is_some_and(|content| content.current_in == entry)) {
                Some(place) => (place, false),
                None => {
                    let pages = read(bytes);
                    stripes.place_for(block, pages, bytes).ok_or(pages)?
                }
            };
        let content = stripes.contents.get_mut(&place).expect("a place has no content");
        content.current_in = entry;
        content.borrowers += u32::from(self.places.insert(place));
        Ok(Loan { place, pages: content.pages, fingerprint: content.fingerprint, is_copied })
    }

    /// Ends loans, and frees what no other worker has.
    pub fn release(&mut self, mut places: Vec<Place>) {
        places.retain(|place| self.places.remove(place));
        places.sort_unstable();
        for run in places.chunk_by(|a, b| a.adjoins(*b)) {
            let Stripes { file, contents } = &mut *lock(&self.commons.stripes[run[0].file()]);
            let is_last = |place: &Place| {
                contents.entry(*place).and_modify(|content| content.borrowers -= 1);
                contents[place].borrowers == 0 && contents.remove(place).is_some()
            };
            for unused in Vec::from_iter(run.iter().copied().filter(is_last)).chunk_by(|a, b| a.adjoins(*b)) {
                let (mode, bytes) =
                    (FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, unused.len() * BLOCK_BYTES);
                let _ = file.borrow().map(|file| fallocate(file, mode, unused[0].offset(), bytes as u64));
            }
        }
    }
}

impl Drop for Loans {
    fn drop(&mut self) {
        self.release(Vec::from_iter(self.places.iter().copied()));
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{FileExt, MetadataExt};

    use super::*;

    #[test]
    fn a_content_stays_as_it_is_until_its_last_borrower_has_gone() {
        let commons = Arc::new(Commons::new().unwrap());
        let [mut first, mut second] = [(); 2].map(|()| Loans::new(Arc::clone(&commons)));
        let borrow = |loans: &mut Loans, entry, value: u8| {
            let read = |bytes: &mut [u8; BLOCK_BYTES]| {
                bytes.fill(value);
                Pages::ALL
            };
            let Loan { place, is_copied, .. } = loans.borrow(5, entry, &mut [0; _], read).unwrap();
            (place, is_copied)
        };
        let file = std::fs::File::open(&commons.files[0].path).unwrap();
        let value_at = |place: Place| {
            let mut byte = [0];
            file.read_exact_at(&mut byte, place.offset()).map(|()| byte[0]).unwrap()
        };
        let (old, _) = borrow(&mut first, 1, 7);
        assert_eq!(borrow(&mut second, 2, 7), (old, false));
        second.release(vec![old, old]);
        let (new, is_copied) = borrow(&mut second, 3, 8);
        assert_eq!((value_at(old), value_at(new), is_copied), (7, 8, true));
        drop(first);
        assert_eq!((value_at(old), value_at(new)), (0, 8));
        drop(second);
        assert_eq!(file.metadata().unwrap().blocks(), 0);
    }
}
