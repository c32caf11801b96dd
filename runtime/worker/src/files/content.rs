//! The bytes of one file: the host's, under what the task has written.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use omr_memory::PAGE_BYTES;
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

struct Source {
    /// Present if the node has the very same file.
    local: Option<File>,
    /// What was read last, and its offset.
    window: Vec<u8>,
    start: u64,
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

    /// The range lies within the file. The kernel could not fetch the host's memory, so it never gets `bytes` itself.
    fn read(&mut self, mut offset: u64, mut bytes: &mut [u8]) {
        let source = self.source.take();
        let mut source =
            source.unwrap_or_else(|| Source { local: self.open_locally(), window: Vec::new(), start: 0 });
        while !bytes.is_empty() {
            if offset.wrapping_sub(source.start) >= source.window.len() as u64 {
                self.fill(&mut source, offset, bytes.len());
            }
            let known = &source.window[(offset - source.start) as usize..];
            let (now, later) = bytes.split_at_mut(known.len().min(bytes.len()));
            now.copy_from_slice(&known[..now.len()]);
            (offset, bytes) = (offset + now.len() as u64, later);
        }
        self.source = Some(source);
    }

    fn fill(&self, Source { local, window, start }: &mut Source, offset: u64, needed: usize) {
        let ahead = if offset == *start + window.len() as u64 { 2 * window.len() } else { 0 };
        let least = if local.is_some() { PAGE_BYTES } else { FIRST_READ_BYTES };
        let wanted = needed.max(ahead).clamp(least, MOST_READ_BYTES as usize);
        if let Some(file) = local {
            window.resize(wanted, 0);
            let count = file.read_at(window, offset).unwrap_or(0);
            window.truncate(count);
        } else {
            let answer = ask(Question::Read { path: self.path.clone().into(), offset, bytes: wanted as u32 });
            *window = if let Answer::Bytes(sent) = answer { sent.into_vec() } else { Vec::new() };
        }
        if window.is_empty() {
            go_home("reads a file that changes meanwhile");
        }
        *start = offset;
    }
}

#[derive(Default)]
pub struct Content {
    /// Absent if the task has made or emptied the file.
    pub original: Option<Original>,
    /// Runs of bytes that do not overlap, by offset.
    written: BTreeMap<u64, Vec<u8>>,
    pub size: u64,
}

impl Content {
    pub fn of(original: Original) -> Self {
        Self { size: original.status.st_size as u64, original: Some(original), written: BTreeMap::new() }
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
        let end = offset + count as u64;
        for (start, written) in self
            .written
            .range(..end)
            .rev()
            .take_while(|(start, written)| *start + written.len() as u64 > offset)
        {
            let (first, end) = (offset.max(*start), end.min(start + written.len() as u64));
            bytes[(first - offset) as usize..(end - offset) as usize]
                .copy_from_slice(&written[(first - start) as usize..(end - start) as usize]);
        }
        count
    }

    pub fn write(&mut self, offset: u64, bytes: &[u8]) {
        let (mut at, mut rest) = (offset, bytes);
        while !rest.is_empty() {
            let room =
                self.written.range(at + 1..).next().map_or(usize::MAX, |(next, _)| (next - at) as usize);
            let (now, later) = rest.split_at(room.min(rest.len()));
            match self
                .written
                .range_mut(..=at)
                .next_back()
                .filter(|(start, run)| *start + run.len() as u64 >= at)
            {
                Some((start, run)) => {
                    let first = (at - start) as usize;
                    run.resize(run.len().max(first + now.len()), 0);
                    run[first..][..now.len()].copy_from_slice(now);
                }
                None => drop(self.written.insert(at, now.to_vec())),
            }
            (at, rest) = (at + now.len() as u64, later);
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
        [(2, &b"abc"[..]), (5, b"d"), (7, b"z"), (3, b"XY"), (6, b"\0z")]
            .into_iter()
            .for_each(|(at, text)| content.write(at, text));
        assert_eq!((content.read(1, &mut bytes), &bytes), (7, b"\0aXYd\0z\x09\x09\x09"));
        assert_eq!(content.read(20, &mut bytes), 0);
    }
}
