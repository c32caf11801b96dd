//! A task's open files, and reading, writing and seeking in them.

use std::ops::Range;

use omr_abi::files::{CONTENTS, Claim, FIRST_TASK_DESCRIPTOR, FileStep};

use super::view::Shared;
use super::{Files, Outcome};
use crate::questions::go_home;

pub struct Open {
    pub file: Shared,
    /// Those of `open`.
    pub flags: i32,
    position: u64,
}

impl Open {
    pub fn reads(&self) -> bool {
        self.flags & libc::O_ACCMODE != libc::O_WRONLY
    }

    pub fn writes(&self) -> bool {
        self.flags & libc::O_ACCMODE != libc::O_RDONLY
    }

    fn appends(&self) -> bool {
        self.flags & libc::O_APPEND != 0
    }
}

#[derive(Default)]
pub struct Descriptors(Vec<Option<Open>>);

impl Descriptors {
    pub fn add(&mut self, file: Shared, flags: i32) -> i32 {
        let index = self.0.iter().position(Option::is_none).unwrap_or(self.0.len());
        self.0.resize_with(self.0.len().max(index + 1), || None);
        self.0[index] = Some(Open { file, flags, position: 0 });
        FIRST_TASK_DESCRIPTOR + index as i32
    }

    fn slot(&mut self, descriptor: i32) -> Outcome<&mut Option<Open>> {
        self.0.get_mut(descriptor.wrapping_sub(FIRST_TASK_DESCRIPTOR) as usize).ok_or(libc::EBADF)
    }

    pub fn get(&mut self, descriptor: i32) -> Outcome<&mut Open> {
        self.slot(descriptor)?.as_mut().ok_or(libc::EBADF)
    }

    pub fn close(&mut self, descriptor: i32) -> Outcome<()> {
        self.slot(descriptor)?.take().ok_or(libc::EBADF).map(|open| open.file.borrow_mut().content.close())
    }

    pub fn are_open(&self) -> bool {
        self.0.iter().any(Option::is_some)
    }

    /// Starts an appending stream at the end of its file. That shows only through [`Files::seek`].
    pub fn skip_to_end(&mut self, descriptor: i32) -> Outcome<()> {
        self.get(descriptor).map(|open| open.position = open.file.borrow().content.size)
    }
}

impl Files {
    pub(super) fn open(&mut self, name: &[u8], flags: i32, mode: u32) -> Outcome<i32> {
        Ok(self.descriptors.add(self.view.open(name, flags, mode)?, flags))
    }

    pub(super) fn claim(&mut self, descriptor: i32, claim: Claim, part: Range<u64>) -> Outcome<()> {
        let file = self.descriptors.get(descriptor)?.file.borrow();
        file.path.iter().for_each(|path| self.view.claim(path, claim, part.clone()));
        Ok(())
    }

    /// Another task that makes the file longer would have changed the answer.
    pub(super) fn size(&mut self, descriptor: i32) -> Outcome<u64> {
        let (size, original) = {
            let content = &self.descriptors.get(descriptor)?.file.borrow().content;
            (content.size, content.original.as_ref().map_or(0, |original| original.status.st_size as u64))
        };
        self.claim(descriptor, Claim::Reads, original..CONTENTS.end).map(|()| size)
    }

    /// Without an offset, at the descriptor's position.
    pub(super) fn read(&mut self, descriptor: i32, bytes: &mut [u8], offset: Option<u64>) -> Outcome<usize> {
        let open = Some(self.descriptors.get(descriptor)?).filter(|open| open.reads()).ok_or(libc::EBADF)?;
        let start = offset.unwrap_or(open.position);
        let count = open.file.borrow_mut().content.read(start, bytes);
        open.position += if offset.is_none() { count as u64 } else { 0 };
        if count < bytes.len() {
            self.size(descriptor)?;
        }
        self.claim(descriptor, Claim::Reads, start..start + count as u64).map(|()| count)
    }

    pub(super) fn write(&mut self, descriptor: i32, bytes: &[u8], offset: Option<u64>) -> Outcome<usize> {
        let open = Some(self.descriptors.get(descriptor)?).filter(|open| open.writes()).ok_or(libc::EBADF)?;
        let (appends, mut file) = (open.appends(), open.file.borrow_mut());
        if file.discards || bytes.is_empty() {
            return Ok(bytes.len());
        } else if file.is_mapped {
            go_home("writes to a file that it has mapped");
        }
        let start = if appends { file.content.size } else { offset.unwrap_or(open.position) };
        let original = file.content.original.as_ref().map_or(0, |original| original.status.st_size as u64);
        file.content.write(start, bytes);
        if let Some(path) = &file.path {
            if appends {
                // Task order would not keep to the order that barriers give.
                let claim = if omr_task::has_barriers() { Claim::Writes } else { Claim::Appends };
                self.view.claim(path, claim, original..CONTENTS.end);
            } else {
                self.view.claim(path, Claim::Writes, start..start + bytes.len() as u64);
            }
            self.view.change(FileStep::Write { path, offset: Some(start).filter(|_| !appends), bytes });
        }
        open.position = if offset.is_none() { start + bytes.len() as u64 } else { open.position };
        Ok(bytes.len())
    }

    pub(super) fn seek(&mut self, descriptor: i32, offset: i64, whence: i32) -> Outcome<i64> {
        // After an append, the position tells the size.
        if self.descriptors.get(descriptor)?.appends() {
            self.size(descriptor)?;
        }
        let from = match whence {
            libc::SEEK_SET => 0,
            libc::SEEK_CUR => self.descriptors.get(descriptor)?.position,
            libc::SEEK_END => self.size(descriptor)?,
            _ => go_home("seeks holes in a file"),
        };
        let position =
            (from as i64).checked_add(offset).filter(|&position| position >= 0).ok_or(libc::EINVAL)?;
        let open = self.descriptors.get(descriptor)?;
        open.position = if open.file.borrow().discards { 0 } else { position as u64 };
        Ok(open.position as i64)
    }
}
