//! The mappings through which code sees memory that is fetched on demand.
//!
//! They show a sparse memory file whose offsets equal the addresses. A block is filled through the file while
//! its mapping is still closed, so no thread can see it half filled.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use omr_support::file_size::without_signal;
use rustix::fs::{MemfdFlags, memfd_create};

const ADDRESS_SPACE_BYTES: u64 = 1 << 47;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    None = libc::PROT_NONE as isize,
    Read = libc::PROT_READ as isize,
    Write = (libc::PROT_READ | libc::PROT_WRITE) as isize,
}

pub struct Window(File);

fn check(status: i32) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn start_and_length(range: &Range<u64>) -> (*mut libc::c_void, usize) {
    (range.start as *mut _, (range.end - range.start) as usize)
}

unsafe fn map(range: Range<u64>, placement: i32, access: Access, file: &File, offset: u64) -> io::Result<()> {
    let (start, length) = start_and_length(&range);
    let flags = libc::MAP_SHARED | libc::MAP_NORESERVE | placement;
    // SAFETY: the caller vouches for the placement.
    match unsafe { libc::mmap(start, length, access as i32, flags, file.as_raw_fd(), offset as i64) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        mapped if mapped == start => Ok(()),
        // Kernels before 4.17 take the address as a hint.
        _ => Err(io::ErrorKind::AlreadyExists.into()),
    }
}

/// A forked child does not get the range, since it would share the memory and not copy it.
///
/// # Safety
/// The range must show a dataset.
pub(crate) unsafe fn keep_private(start: *mut libc::c_void, length: usize) -> io::Result<()> {
    // SAFETY: by the contract above.
    [libc::MADV_DONTFORK, libc::MADV_DONTDUMP]
        .into_iter()
        .try_for_each(|advice| check(unsafe { libc::madvise(start, length, advice) }))
}

impl Window {
    pub fn new() -> io::Result<Self> {
        // Duplicating the descriptor moves it above the standard ones, even if the program has closed those.
        let file = File::from(memfd_create(c"omr-memory", MemfdFlags::CLOEXEC)?).try_clone()?;
        without_signal(|| file.set_len(ADDRESS_SPACE_BYTES))?;
        Ok(Self(file))
    }

    pub fn file(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    /// Fails with `AlreadyExists` if the process has something of its own there.
    pub fn reserve(&self, range: Range<u64>) -> io::Result<()> {
        // SAFETY: replaces nothing.
        unsafe { self.map(range, libc::MAP_FIXED_NOREPLACE, Access::None) }
    }

    /// # Safety
    /// The range must have been set aside for this.
    pub unsafe fn take_over(&self, range: Range<u64>) -> io::Result<()> {
        // SAFETY: by the contract above.
        unsafe { self.replace(range, Access::None) }
    }

    /// Shows the memory file in place of whatever was there, in one step.
    ///
    /// # Safety
    /// The range must be reserved, or set aside for this.
    pub(crate) unsafe fn replace(&self, range: Range<u64>, access: Access) -> io::Result<()> {
        let (start, length) = start_and_length(&range);
        // SAFETY: by the contract above.
        unsafe { self.show_own(range, access).and_then(|()| keep_private(start, length)) }
    }

    /// Shows a part of another file, with no access.
    ///
    /// # Safety
    /// The range must be reserved.
    pub unsafe fn show(&self, range: Range<u64>, file: &File, offset: u64) -> io::Result<()> {
        // SAFETY: by the contract above.
        unsafe { map(range, libc::MAP_FIXED, Access::None, file, offset) }
    }

    /// Undoes [`Self::show`], in one step.
    ///
    /// # Safety
    /// The range must be reserved.
    pub unsafe fn show_own(&self, range: Range<u64>, access: Access) -> io::Result<()> {
        // SAFETY: by the contract above.
        unsafe { self.map(range, libc::MAP_FIXED, access) }
    }

    unsafe fn map(&self, range: Range<u64>, placement: i32, access: Access) -> io::Result<()> {
        // SAFETY: the caller vouches for the placement.
        unsafe { map(range.clone(), placement, access, &self.0, range.start) }
    }

    /// The range must be reserved.
    pub fn release(&self, range: Range<u64>) -> io::Result<()> {
        let (start, length) = start_and_length(&range);
        // SAFETY: only tasks use reserved ranges, and none runs between entries.
        check(unsafe { libc::munmap(start, length) })?;
        self.zero(range)
    }

    pub fn zero(&self, range: Range<u64>) -> io::Result<()> {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: takes no pointers.
        check(unsafe {
            libc::fallocate(self.0.as_raw_fd(), mode, range.start as i64, (range.end - range.start) as i64)
        })
    }

    pub fn fill(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        without_signal(|| self.0.write_all_at(bytes, address))
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(bytes, address)
    }

    /// The ranges must be reserved, and ascend. `populate` maps their pages in one go, not a fault at a time.
    pub fn allow(
        &self,
        ranges: impl Iterator<Item = Range<u64>>,
        access: Access,
        populate: bool,
    ) -> io::Result<()> {
        let mut ranges = ranges.peekable();
        while let Some(mut range) = ranges.next() {
            while let Some(next) = ranges.next_if(|next| next.start == range.end) {
                range.end = next.end;
            }
            let (start, length) = start_and_length(&range);
            // SAFETY: a reserved range holds nothing of the worker's own. Older kernels reject the advice, harmlessly.
            unsafe {
                check(libc::mprotect(start, length, access as i32))?;
                if populate {
                    libc::madvise(start, length, libc::MADV_POPULATE_READ);
                }
            }
        }
        Ok(())
    }
}
