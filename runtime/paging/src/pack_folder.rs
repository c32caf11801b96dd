//! The packs of a store that is a folder. Those on a local disk are mapped, which saves copying them into fresh memory.
//!
//! Whatever fails here is left to the store helper, which can say why.

use std::fs::File;
use std::num::NonZero;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use omr_dataset::Run;
use omr_dataset::pack::CHECKSUM_BYTES;
use rustix::fs::{Advice, fadvise, fstatfs};

use crate::window::keep_private;

/// ext4, XFS, Btrfs, F2FS, ZFS, tmpfs and overlays. Over a network, a mapped file can vanish under its reader.
const LOCAL_FILE_SYSTEMS: [u32; 7] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x2fc1_2fc1, 0x0102_1994, 0x794c_7630];

#[derive(Clone)]
pub struct PackFolder(pub PathBuf);

fn is_local(file: &File) -> bool {
    fstatfs(file).is_ok_and(|system| LOCAL_FILE_SYSTEMS.contains(&(system.f_type as u32)))
}

impl PackFolder {
    fn open(&self, dataset: &str, run: Run) -> Option<File> {
        File::open(self.0.join(run.pack.object(dataset))).ok()
    }

    /// Has the kernel fetch the blocks in the background.
    pub fn expect(&self, dataset: &str, run: Run) -> Option<()> {
        let bytes = run.block_bytes().start..run.checksum_bytes().end;
        fadvise(
            self.open(dataset, run)?,
            bytes.start,
            NonZero::new(bytes.end - bytes.start),
            Advice::WillNeed,
        )
        .ok()
    }

    /// Maps a run's blocks where no task sees them, and verifies them.
    pub fn check(&self, dataset: &str, run: Run) -> Option<Checked> {
        let (file, place) = (self.open(dataset, run).filter(is_local)?, run.block_bytes());
        // The checksums follow the blocks, so reading them proves that the file is long enough to map.
        let mut checksums = vec![0; run.count as usize * CHECKSUM_BYTES];
        file.read_exact_at(&mut checksums, run.checksum_bytes().start).ok()?;
        let bytes = (place.end - place.start) as usize;
        // SAFETY: a new mapping, which is read only once all its pages are there.
        unsafe {
            let start = libc::mmap(
                std::ptr::null_mut(),
                bytes,
                libc::PROT_READ,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                place.start as i64,
            );
            let mapped = (start != libc::MAP_FAILED).then(|| Checked { run, start, bytes })?;
            let is_whole = keep_private(start, bytes).is_ok()
                && libc::madvise(start, bytes, libc::MADV_POPULATE_READ) == 0
                && run.is_whole(std::slice::from_raw_parts(start.cast(), bytes), &checksums);
            is_whole.then_some(mapped)
        }
    }
}

/// A mapping of a run whose checksums are right.
pub struct Checked {
    pub(crate) run: Run,
    start: *mut libc::c_void,
    bytes: usize,
}

impl Checked {
    /// Moves the mapping to `address`.
    ///
    /// # Safety
    /// The blocks' addresses must be reserved in a window.
    pub(crate) unsafe fn show(self, address: u64) -> Option<()> {
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: by the contract above.
        let moved = unsafe { libc::mremap(self.start, self.bytes, self.bytes, flags, address) };
        (moved as u64 == address).then(|| std::mem::forget(self))
    }
}

impl Drop for Checked {
    fn drop(&mut self) {
        // SAFETY: its own mapping, which was never shown.
        unsafe { libc::munmap(self.start, self.bytes) };
    }
}

/// The runs that a fault will need. Checking them is most of its cost, so threads do that without the pager's lock.
pub struct Forecast {
    pub(crate) folder: PackFolder,
    pub(crate) dataset: String,
    pub(crate) runs: Vec<Run>,
}

impl Forecast {
    pub fn check(self) -> Vec<Checked> {
        self.runs.iter().filter_map(|&run| self.folder.check(&self.dataset, run)).collect()
    }
}
