//! The host's address space, as the source of workers' blocks.
//!
//! The kernel is asked about this thread, since it shows no memory for a process whose main thread has ended.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use omr_engines::{Allocator, BlockSource};
use omr_memory::{BLOCK_BYTES, HEAD_BYTES, Mapping, MemoryMap, PAGE_BYTES, Pages, block_start, page_runs};
use omr_protocol::questions::{Answer, Question};
use omr_protocol::worker::{Allocations, Layout};
use omr_support::lock;

use crate::files::serving::{self, Files};
use crate::leases::Leases;

/// A line of the kernel's list of mappings.
pub struct Area {
    pub addresses: Range<u64>,
    pub readable: bool,
    pub writable: bool,
    /// It is private, holds no code, and is neither a file's nor the main thread's stack.
    pub is_anonymous: bool,
}

impl Area {
    pub fn anonymous(addresses: Range<u64>) -> Self {
        Self { addresses, readable: true, writable: true, is_anonymous: true }
    }
}

pub fn read_map() -> io::Result<MemoryMap> {
    read_areas().map(join)
}

pub fn read_areas() -> io::Result<Vec<Area>> {
    let mut text = Vec::with_capacity(32 << 10);
    File::open("/proc/thread-self/maps")?.read_to_end(&mut text)?;
    Ok(parse_areas(&text))
}

/// How much of the program's memory is in use.
pub fn resident_bytes() -> u64 {
    let counts = std::fs::read_to_string("/proc/thread-self/statm").unwrap_or_default();
    let pages =
        |field: usize| counts.split(' ').nth(field).and_then(|pages| pages.parse::<u64>().ok()).unwrap_or(0);
    // The second field counts resident pages. The third counts those that are backed by files, such as the program's
    // code.
    pages(1).saturating_sub(pages(2)) * PAGE_BYTES as u64
}

fn parse_areas(text: &[u8]) -> Vec<Area> {
    let parse = |line: &[u8]| {
        let mut fields = line.split(|&byte| byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
        let access = fields.next()?;
        let name = fields.skip(3).find(|name| !name.is_empty()).unwrap_or_default();
        // The kernel's own pages, [vvar] and [vsyscall], cannot be copied.
        let is_programs = !name.starts_with(b"[v")
            && !crate::datasets::contains(start)
            && !omr_engines::heap::contains(start);
        is_programs.then(|| Area {
            addresses: start..end,
            readable: access.starts_with(b"r"),
            writable: access.starts_with(b"rw"),
            is_anonymous: access.ends_with(b"-p")
                && (name.is_empty() || name == b"[heap]" || name.starts_with(b"[anon:")),
        })
    };
    text.split(|&byte| byte == b'\n').filter_map(parse).collect()
}

/// The areas must ascend.
pub fn join(areas: impl IntoIterator<Item = Area>) -> MemoryMap {
    let mut mappings: Vec<Mapping> = Vec::new();
    for Area { addresses, writable, .. } in areas.into_iter().filter(|area| area.readable) {
        // Another thread may change the mappings while the kernel lists them.
        let (start, end) = (addresses.start.max(mappings.last().map_or(0, |last| last.end)), addresses.end);
        match mappings.last_mut() {
            _ if start >= end => {}
            Some(last) if last.end == start && last.writable == writable => last.end = end,
            _ => mappings.push(Mapping { start, end, writable }),
        }
    }
    MemoryMap(mappings)
}

/// Fills `bytes`, with zeros for the pages that cannot be read after all.
pub fn read_block(block: u64, mut pages: Pages, bytes: &mut [u8; BLOCK_BYTES]) -> Pages {
    for mut run in page_runs(pages.readable) {
        while !run.is_empty() {
            run.start += read(block_start(block) + run.start as u64, &mut bytes[run.clone()]) / PAGE_BYTES
                * PAGE_BYTES;
            if !run.is_empty() {
                pages.readable &= !(1 << (run.start / PAGE_BYTES));
                run.start += PAGE_BYTES;
            }
        }
    }
    page_runs(!pages.readable).for_each(|run| bytes[run].fill(0));
    Pages { writable: pages.writable & pages.readable, ..pages }
}

/// Has the kernel copy, so that a truncated file or a range that has just been unmapped is no crash.
/// Returns how many bytes could be read.
pub fn read(address: u64, bytes: &mut [u8]) -> usize {
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: writes at most the slice.
    let copied =
        unsafe { libc::process_vm_readv(rustix::thread::gettid().as_raw_pid(), &local, 1, &remote, 1, 0) };
    usize::try_from(copied).unwrap_or_else(|_| match io::Error::last_os_error().raw_os_error() {
        Some(libc::EFAULT) => 0,
        // Some containers forbid the call.
        _ => {
            File::open("/proc/thread-self/mem").and_then(|memory| memory.read_at(bytes, address)).unwrap_or(0)
        }
    })
}

pub struct LiveMemory {
    pub map: MemoryMap,
    pub leases: Mutex<Leases>,
    pub files: Files,
}

impl Allocator for LiveMemory {
    fn lend(&self, layout: Layout, count: u32) -> Vec<u64> {
        omr_engines::heap::replacing_malloc(false, || lock(&self.leases).lend(layout, count))
    }

    fn take_back(&self, address: u64) {
        lock(&self.leases).take_back(address);
    }

    fn fill(&self, address: u64, bytes: &[u8]) -> bool {
        lock(&self.leases).fill(address, bytes)
    }

    fn size_of(&self, address: u64) -> u64 {
        // SAFETY: a task resizes it, so the program says that it is a block.
        unsafe { libc::malloc_usable_size(address as *mut _) as u64 }
    }

    fn accept(&self, allocations: Allocations) {
        lock(&self.leases).accept(allocations);
    }
}

impl BlockSource for LiveMemory {
    fn read(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]) -> Pages {
        read_block(block, self.map.pages(block), bytes)
    }

    fn read_head(&self, block: u64, head: &mut [u8; HEAD_BYTES]) -> bool {
        self.map.find(block_start(block)).is_some() && read(block_start(block), head) == HEAD_BYTES
    }

    fn current_word(&self, address: u64) -> Option<[u8; 8]> {
        let mut word = [0; 8];
        (self.map.find(address).is_some() && read(address, &mut word) == word.len()).then_some(word)
    }

    /// Reading an untouched page maps the kernel's zero page, and replacing that at the merge interrupts every core.
    fn expect_changes(&self, block: u64) {
        if self.map.pages(block).writable == u16::MAX {
            // SAFETY: changes no contents, and older kernels reject it harmlessly.
            unsafe { libc::madvise(block_start(block) as *mut _, BLOCK_BYTES, libc::MADV_POPULATE_WRITE) };
        }
    }

    fn function_name(&self, address: u64) -> Option<String> {
        crate::process::symbols::tell_function_name(address)
    }

    fn answer(&self, question: &Question) -> Answer {
        match question {
            Question::Look { path, follows } => self.files.look(path, *follows),
            Question::Read { path, offset, bytes } => serving::read(path, *offset, *bytes),
            Question::PathOf(descriptor) => serving::path_of(*descriptor),
            Question::List(path) => serving::list(path),
            Question::Call(call) => crate::process::calls::answer(call),
        }
    }

    fn allocator(&self) -> Option<&dyn Allocator> {
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_map_joins_neighbours_and_skips_what_cannot_be_read() {
        let text =
            b"1000-2000 r--p 0 fe:00 1 /a b\xff\n2000-3000 r-xp 0 fe:00 1 /a\n3000-4000 rw-p 0 00:00 0 \n\
                     4000-5000 ---p 0 00:00 0 \n6000-7000 r--p 0 00:00 0    [vvar]\n";
        let mapping = |start, end, writable| Mapping { start, end, writable };
        assert_eq!(
            join(parse_areas(text)).0,
            [mapping(0x1000, 0x3000, false), mapping(0x3000, 0x4000, true)]
        );
    }
}
