//! The system calls on names, descriptors and folders that only a mapper makes. Each takes the program's own arguments,
//! on which the `SAFETY` notes rest.

use std::ffi::{CStr, c_char, c_int};

use omr_abi::files::{CONTENTS, Claim, FIRST_TASK_DESCRIPTOR, FileStep};
use omr_protocol::questions::{Answer, Question};

use super::{Outcome, read_at, with_files, write_at};
use crate::questions::{ask, go_home};

/// Copies the name, since reading the host's memory may fault while the mirror is locked.
///
/// # Safety
/// It must be null or terminated.
pub unsafe fn name(path: *const c_char) -> Outcome<Vec<u8>> {
    // SAFETY: by the contract above.
    if path.is_null() { Err(libc::EFAULT) } else { Ok(unsafe { CStr::from_ptr(path) }.to_bytes().to_vec()) }
}

/// The C function is variadic, which changes nothing for integers.
pub unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: u32) -> c_int {
    // SAFETY: a name.
    with_files(-1, |files| files.open(&unsafe { name(path) }?, flags, mode))
}

pub unsafe extern "C" fn creat(path: *const c_char, mode: u32) -> c_int {
    // SAFETY: a name.
    unsafe { open(path, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC, mode) }
}

/// Opens the file again that the host has open for reading.
fn borrow(hosts: c_int) -> c_int {
    with_files(-1, |files| {
        if let Some(&own) = files.borrowed.get(&hosts) {
            return Ok(own);
        }
        let Answer::Bytes(path) = ask(Question::PathOf(hosts)) else { return Err(libc::EBADF) };
        let opened = (!files.view.has_taken_over(&path)).then(|| files.open(&path, libc::O_RDONLY, 0).ok());
        let own = opened.flatten().unwrap_or_else(|| go_home("reads a file that it has removed or replaced"));
        files.borrowed.insert(hosts, own);
        Ok(own)
    })
}

pub unsafe extern "C" fn pread(descriptor: c_int, bytes: *mut u8, count: usize, offset: i64) -> isize {
    let descriptor = if descriptor < FIRST_TASK_DESCRIPTOR { borrow(descriptor) } else { descriptor };
    if offset < 0 {
        with_files(-1, |_| Err(libc::EINVAL))
    } else {
        // SAFETY: the program's own arguments.
        unsafe { read_at(descriptor, bytes, count, Some(offset as u64)) }
    }
}

pub unsafe extern "C" fn pwrite(descriptor: c_int, bytes: *const u8, count: usize, offset: i64) -> isize {
    if offset < 0 {
        with_files(-1, |_| Err(libc::EINVAL))
    } else {
        // SAFETY: the program's own arguments.
        unsafe { write_at(descriptor, bytes, count, Some(offset as u64)) }
    }
}

pub extern "C" fn fsync(descriptor: c_int) -> c_int {
    with_files(-1, |files| {
        let open = files.descriptors.get(descriptor)?;
        match &*open.file.borrow() {
            file if file.discards => return Err(libc::EINVAL),
            file => file
                .path
                .iter()
                .filter(|_| open.writes())
                .for_each(|path| files.view.change(FileStep::Sync(path))),
        }
        Ok(0)
    })
}

/// # Safety
/// A name, and a structure to fill.
unsafe fn status(path: *const c_char, follows: bool, status: *mut libc::stat) -> c_int {
    with_files(-1, |files| {
        // SAFETY: by the contract above.
        let (place, file) = files.view.existing(&unsafe { name(path) }?, follows)?;
        // Programs ask whether a folder exists, and then fill it.
        if file.borrow().kind() != libc::S_IFDIR {
            files.view.claim(&place.path, Claim::Reads, CONTENTS);
        }
        // SAFETY: by the contract above.
        unsafe { status.write(file.borrow().status()) };
        Ok(0)
    })
}

pub unsafe extern "C" fn stat(path: *const c_char, result: *mut libc::stat) -> c_int {
    // SAFETY: as it asks.
    unsafe { status(path, true, result) }
}

pub unsafe extern "C" fn lstat(path: *const c_char, result: *mut libc::stat) -> c_int {
    // SAFETY: as it asks.
    unsafe { status(path, false, result) }
}

pub unsafe extern "C" fn fstat(descriptor: c_int, status: *mut libc::stat) -> c_int {
    with_files(-1, |files| {
        files.claim(descriptor, Claim::Reads, CONTENTS)?;
        // SAFETY: a structure to fill.
        unsafe { status.write(files.descriptors.get(descriptor)?.file.borrow().status()) };
        Ok(0)
    })
}

pub unsafe extern "C" fn access(path: *const c_char, wanted: c_int) -> c_int {
    with_files(-1, |files| {
        // SAFETY: a name.
        let (_, file) = files.view.existing(&unsafe { name(path) }?, true)?;
        if file.borrow().allows(wanted) {
            Ok(0)
        } else {
            go_home("asks for a right to a file that it may lack")
        }
    })
}

pub unsafe extern "C" fn unlink(path: *const c_char) -> c_int {
    // SAFETY: a name.
    with_files(-1, |files| files.view.remove(&unsafe { name(path) }?).map(|()| 0))
}

pub unsafe extern "C" fn rename(from: *const c_char, to: *const c_char) -> c_int {
    // SAFETY: two names.
    with_files(-1, |files| unsafe { files.view.rename(&name(from)?, &name(to)?) }.map(|()| 0))
}

/// The first task to make a folder goes home, and the later ones find it there.
pub unsafe extern "C" fn mkdir(path: *const c_char, _mode: u32) -> c_int {
    // SAFETY: a name.
    with_files(-1, |files| match files.view.existing(&unsafe { name(path) }?, false) {
        Ok(_) => Err(libc::EEXIST),
        Err(_) => go_home("makes a folder"),
    })
}

/// Stands for a `DIR`.
pub struct Listing {
    entries: Vec<libc::dirent64>,
    next: usize,
    /// It counts as an open file.
    descriptor: c_int,
}

pub unsafe extern "C" fn opendir(path: *const c_char) -> *mut Listing {
    let entry = |(name, inode, kind): (Vec<u8>, u64, u8)| {
        let mut d_name = [0; 256];
        d_name[..255].iter_mut().zip(name).for_each(|(own, letter)| *own = letter as c_char);
        libc::dirent64 {
            d_ino: inode,
            d_off: 0,
            d_reclen: size_of::<libc::dirent64>() as u16,
            d_type: kind,
            d_name,
        }
    };
    with_files(std::ptr::null_mut(), |files| {
        // SAFETY: a name.
        let entries = files.view.list(&unsafe { name(path) }?)?.into_iter().map(entry).collect();
        let descriptor = files.descriptors.add(Default::default(), libc::O_RDONLY);
        Ok(Box::into_raw(Box::new(Listing { entries, next: 0, descriptor })))
    })
}

pub unsafe extern "C" fn readdir(listing: *mut Listing) -> *mut libc::dirent64 {
    // SAFETY: it came from `opendir`.
    let listing = unsafe { &mut *listing };
    listing.next += 1;
    listing.entries.get_mut(listing.next - 1).map_or(std::ptr::null_mut(), std::ptr::from_mut)
}

pub unsafe extern "C" fn closedir(listing: *mut Listing) -> c_int {
    with_files(-1, |files| {
        let listing = Some(listing).filter(|listing| !listing.is_null()).ok_or(libc::EINVAL)?;
        // SAFETY: it came from `opendir`.
        files.descriptors.close(unsafe { Box::from_raw(listing) }.descriptor).map(|()| 0)
    })
}
