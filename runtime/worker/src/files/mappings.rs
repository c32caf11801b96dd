//! A task's mappings of files and of plain memory. One that would write to its file sends the task home.

use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;

use libc::{
    MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_POPULATE, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE,
};
use omr_abi::files::Claim;
use omr_memory::PAGE_BYTES;

use super::content::Original;
use super::with_files;
use crate::questions::go_home;

pub extern "C" fn mmap(
    _hint: *mut c_void,
    bytes: usize,
    protection: c_int,
    flags: c_int,
    descriptor: c_int,
    offset: i64,
) -> *mut c_void {
    const KNOWN: c_int = MAP_PRIVATE | MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE | MAP_POPULATE;
    if flags & !KNOWN != 0 || flags & MAP_SHARED != 0 && protection & PROT_WRITE != 0 {
        go_home("makes a mapping that is shared or unusual");
    }
    let map = |protection: c_int, flags: c_int, descriptor: c_int| {
        // SAFETY: without `MAP_FIXED` nothing is replaced.
        match unsafe { libc::mmap(std::ptr::null_mut(), bytes, protection, flags, descriptor, offset) } {
            MAP_FAILED => go_home("makes a mapping that fails on its node"),
            start => start,
        }
    };
    with_files(MAP_FAILED, |files| {
        let mut start = None;
        if flags & MAP_ANONYMOUS == 0 {
            let open =
                Some(files.descriptors.get(descriptor)?).filter(|open| open.reads()).ok_or(libc::EACCES)?;
            let mut file = open.file.borrow_mut();
            if file.discards || offset < 0 {
                go_home("maps a device");
            }
            file.is_mapped = true;
            let local = file.content.unchanged().and_then(Original::open_locally);
            drop(file);
            let pages = bytes.next_multiple_of(PAGE_BYTES);
            start = Some(if let Some(local) = local {
                files.claim(descriptor, Claim::Reads, offset as u64..offset as u64 + pages as u64)?;
                map(protection, flags, local.as_raw_fd())
            } else {
                let copy = map(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
                // SAFETY: it has just been mapped.
                let content = unsafe { std::slice::from_raw_parts_mut(copy.cast(), pages) };
                files.read(descriptor, content, Some(offset as u64))?;
                copy
            });
        }
        let start = start.unwrap_or_else(|| map(protection, flags, -1));
        files.mappings.push((start as usize, bytes.next_multiple_of(PAGE_BYTES)));
        Ok(start)
    })
}

pub unsafe extern "C" fn munmap(start: *mut c_void, bytes: usize) -> c_int {
    with_files(-1, |files| {
        let whole = (start as usize, bytes.next_multiple_of(PAGE_BYTES));
        let index = files.mappings.iter().position(|&known| known == whole);
        files
            .mappings
            .swap_remove(index.unwrap_or_else(|| go_home("unmaps what it has not mapped in one piece")));
        // SAFETY: the task's own mapping.
        Ok(unsafe { libc::munmap(start, bytes) })
    })
}

pub extern "C" fn madvise(start: usize, _bytes: usize, advice: c_int) -> c_int {
    let is_hint =
        (libc::MADV_NORMAL..=libc::MADV_WILLNEED).contains(&advice) || advice == libc::MADV_HUGEPAGE;
    if is_hint && start.is_multiple_of(PAGE_BYTES) { 0 } else { go_home("changes memory through `madvise`") }
}
