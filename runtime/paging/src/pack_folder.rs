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

    /// Maps a run's blocks at `address`. They are first mapped elsewhere and checked, so no thread sees unchecked data.
    ///
    /// # Safety
    /// Their addresses must be reserved in a window.
    pub unsafe fn show(&self, dataset: &str, run: Run, address: u64) -> Option<()> {
        let (file, place) = (self.open(dataset, run).filter(is_local)?, run.block_bytes());
        // The checksums follow the blocks, so reading them proves that the file is long enough to map.
        let mut checksums = vec![0; run.count as usize * CHECKSUM_BYTES];
        file.read_exact_at(&mut checksums, run.checksum_bytes().start).ok()?;
        let bytes = (place.end - place.start) as usize;
        // SAFETY: a new mapping, which is read only once all its pages are there, and then moved by the contract above.
        unsafe {
            let start = libc::mmap(
                std::ptr::null_mut(),
                bytes,
                libc::PROT_READ,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                place.start as i64,
            );
            if start == libc::MAP_FAILED {
                return None;
            }
            let is_shown = libc::madvise(start, bytes, libc::MADV_POPULATE_READ) == 0
                && run.is_whole(std::slice::from_raw_parts(start.cast(), bytes), &checksums)
                && keep_private(start, bytes).is_ok()
                && libc::mremap(start, bytes, bytes, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, address)
                    as u64
                    == address;
            if !is_shown {
                libc::munmap(start, bytes);
            }
            is_shown.then_some(())
        }
    }
}
