//! The host's address space, as the source of workers' blocks.
//!
//! The kernel is asked about this thread, since it shows no memory for a process whose main thread has ended.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use omr_engines::{Allocator, BlockSource};
use omr_memory::{BLOCK_BYTES, HEAD_BYTES, Mapping, MemoryMap, PAGE_BYTES, Pages, block_start, page_runs};
use omr_protocol::questions::{Answer, Question};
use omr_protocol::worker::{Allocations, Layout};
use omr_support::lock;

use crate::files::serving::{self, Files};
use crate::leases::Leases;

pub fn read_map() -> io::Result<MemoryMap> {
    let mut text = Vec::with_capacity(32 << 10);
    File::open("/proc/thread-self/maps")?.read_to_end(&mut text)?;
    Ok(parse_map(&text))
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

fn parse_map(text: &[u8]) -> MemoryMap {
    let parse =
        |line: &[u8]| {
            let mut fields = line.split(|&byte| byte == b' ');
            let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
            let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
            let access = fields.next()?;
            // The kernel's own pages, [vvar] and [vsyscall], cannot be copied.
            let is_kernels =
                fields.skip(3).find(|name| !name.is_empty()).is_some_and(|name| name.starts_with(b"[v"));
            (access.starts_with(b"r") && !is_kernels && !crate::datasets::contains(start))
                .then_some(Mapping { start, end, writable: access.starts_with(b"rw") })
        };
    let mut mappings: Vec<Mapping> = Vec::new();
    for mut mapping in text.split(|&byte| byte == b'\n').filter_map(parse) {
        // Another thread may change the mappings while the kernel lists them.
        mapping.start = mapping.start.max(mappings.last().map_or(0, |last| last.end));
        match mappings.last_mut() {
            _ if mapping.start >= mapping.end => {}
            Some(last) if last.end == mapping.start && last.writable == mapping.writable => {
                last.end = mapping.end
            }
            _ => mappings.push(mapping),
        }
    }
    MemoryMap(mappings)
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
        lock(&self.leases).lend(layout, count)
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
        let mut pages = self.map.pages(block);
        for mut run in page_runs(pages.readable) {
            while !run.is_empty() {
                run.start += read(block_start(block) + run.start as u64, &mut bytes[run.clone()])
                    / PAGE_BYTES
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
        crate::process::symbols::function_name(address)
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
        assert_eq!(parse_map(text).0, [mapping(0x1000, 0x3000, false), mapping(0x3000, 0x4000, true)]);
    }
}
