//! The bytes of one file: the host's, under what the task has written.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use omr_protocol::questions::{Answer, MOST_READ_BYTES, Question};

use crate::questions::{ask, go_home};

const FIRST_READ_BYTES: usize = 64 << 10;

/// As in the entry's surroundings.
pub static MAY_SHARE: AtomicBool = AtomicBool::new(false);

/// A file as the host has it.
pub struct Original {
    path: Vec<u8>,
    pub status: libc::stat,
    /// Present while the file is open.
    source: Option<Source>,
}

enum Source {
    /// The node has the very same file.
    Local(File),
    /// What the host sent last, and its offset.
    Host(u64, Vec<u8>),
}

impl Original {
    pub fn new(path: Vec<u8>, status: libc::stat) -> Self {
        Self { path, status, source: None }
    }

    /// Nodes number a shared file system's device differently. But a copy has another inode or time of change.
    pub fn open_locally(&self) -> Option<File> {
        let (path, host) = (OsStr::from_bytes(&self.path), &self.status);
        let is_same = |own: std::fs::Metadata| {
            (own.ino(), own.size() as i64, own.mtime(), own.mtime_nsec(), own.ctime(), own.ctime_nsec())
                == (
                    host.st_ino,
                    host.st_size,
                    host.st_mtime,
                    host.st_mtime_nsec,
                    host.st_ctime,
                    host.st_ctime_nsec,
                )
        };
        (MAY_SHARE.load(Relaxed) && std::fs::metadata(path).is_ok_and(is_same))
            .then(|| File::open(path).ok())?
    }

    /// The range lies within the file.
    fn read(&mut self, mut offset: u64, mut bytes: &mut [u8]) {
        if self.source.is_none() {
            self.source = Some(self.open_locally().map_or(Source::Host(0, Vec::new()), Source::Local));
        }
        let changed = || -> ! { go_home("reads a file that changes meanwhile") };
        match &mut self.source {
            Some(Source::Host(start, window)) => {
                while !bytes.is_empty() {
                    if offset.wrapping_sub(*start) >= window.len() as u64 {
                        let ahead = if offset == *start + window.len() as u64 { 2 * window.len() } else { 0 };
                        let wanted = bytes.len().max(ahead).clamp(FIRST_READ_BYTES, MOST_READ_BYTES as usize);
                        match ask(Question::Read {
                            path: self.path.clone().into(),
                            offset,
                            bytes: wanted as u32,
                        }) {
                            Answer::Bytes(sent) if !sent.is_empty() => {
                                (*start, *window) = (offset, sent.into_vec())
                            }
                            _ => changed(),
                        }
                    }
                    let known = &window[(offset - *start) as usize..];
                    let (now, later) = bytes.split_at_mut(known.len().min(bytes.len()));
                    now.copy_from_slice(&known[..now.len()]);
                    (offset, bytes) = (offset + now.len() as u64, later);
                }
            }
            // The kernel cannot fetch the host's memory, so it is given a buffer of the worker's.
            Some(Source::Local(file)) => {
                let mut buffer = vec![0; bytes.len().min(FIRST_READ_BYTES)];
                for piece in bytes.chunks_mut(FIRST_READ_BYTES) {
                    file.read_exact_at(&mut buffer[..piece.len()], offset).unwrap_or_else(|_| changed());
                    piece.copy_from_slice(&buffer[..piece.len()]);
                    offset += piece.len() as u64;
                }
            }
            None => {}
        }
    }
}

#[derive(Default)]
pub struct Content {
    /// Absent if the task has made or emptied the file.
    pub original: Option<Original>,
    /// By offset, the earliest first.
    written: Vec<(u64, Vec<u8>)>,
    pub size: u64,
}

impl Content {
    pub fn of(original: Original) -> Self {
        Self { size: original.status.st_size as u64, original: Some(original), written: Vec::new() }
    }

    /// The host's file, if the task has not changed it.
    pub fn unchanged(&self) -> Option<&Original> {
        self.original.as_ref().filter(|_| self.written.is_empty())
    }

    /// Returns how many bytes there were.
    pub fn read(&mut self, offset: u64, bytes: &mut [u8]) -> usize {
        let within = |size: u64, wanted: usize| size.saturating_sub(offset).min(wanted as u64) as usize;
        let count = within(self.size, bytes.len());
        let old = self.original.as_ref().map_or(0, |original| within(original.status.st_size as u64, count));
        self.original
            .iter_mut()
            .filter(|_| old > 0)
            .for_each(|original| original.read(offset, &mut bytes[..old]));
        bytes[old..count].fill(0);
        for (start, written) in &self.written {
            let (first, end) =
                (offset.max(*start), (offset + count as u64).min(start + written.len() as u64));
            if first < end {
                bytes[(first - offset) as usize..(end - offset) as usize]
                    .copy_from_slice(&written[(first - start) as usize..(end - start) as usize]);
            }
        }
        count
    }

    pub fn write(&mut self, offset: u64, bytes: &[u8]) {
        match self.written.last_mut() {
            Some((start, last)) if *start + last.len() as u64 == offset => last.extend_from_slice(bytes),
            _ => self.written.push((offset, bytes.to_vec())),
        }
        self.size = self.size.max(offset + bytes.len() as u64);
    }

    /// Lets go of the node's descriptor and of what was read ahead.
    pub fn close(&mut self) {
        self.original.iter_mut().for_each(|original| original.source = None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_writes_cover_earlier_ones_and_holes_are_zeros() {
        let (mut content, mut bytes) = (Content::default(), [9; 10]);
        [(2, &b"abc"[..]), (5, b"d"), (7, b"z"), (3, b"XY")]
            .into_iter()
            .for_each(|(at, text)| content.write(at, text));
        assert_eq!((content.read(1, &mut bytes), &bytes), (7, b"\0aXYd\0z\x09\x09\x09"));
        assert_eq!(content.read(20, &mut bytes), 0);
    }
}
