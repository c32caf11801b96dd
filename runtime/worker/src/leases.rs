//! Allocations that may outlast their task, which are blocks *leased* from the host's own allocator.
//!
//! A leased block has the host's address, so pointers to it can go home as they are. Blocks are asked for in growing
//! numbers by size, and one that a task frees serves the next. `runtime/memory/README.md` has the whole protocol.
//!
//! **Invariant.** A leased block's bytes never travel as changes. At a seal those that are still in use are sent whole,
//! and the mirror forgets all writes to any of them: its copy may be older than the host's `malloc`, so a comparison
//! with that could hide bytes.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard};

use omr_memory::PAGE_BYTES;
use omr_protocol::worker::{Allocations, Layout, Report};
use omr_support::lock;
use rustc_hash::FxHashMap;

use crate::channel::{or_exit, or_give_up, report};
use crate::host_memory::HostMemory;

/// One request asks for at most so many bytes, unless a single block is larger.
const MOST_BYTES_PER_REQUEST: u64 = 64 << 10;
/// Beyond this, the blocks that no task uses go back to the host.
const MOST_IDLE_BYTES: u64 = 32 << 20;
const BYTES_PER_REPORT: usize = 256 << 10;

#[derive(Default)]
struct Stock {
    idle: Vec<u64>,
    /// How many the last request asked for.
    asked: u32,
}

#[derive(Default)]
pub struct Leases {
    /// Whether the host of the current entry lends any.
    pub are_offered: bool,
    stocks: FxHashMap<Layout, Stock>,
    idle_bytes: u64,
    /// The blocks that tasks have allocated and not freed, with the size that each asked for.
    in_use: FxHashMap<u64, (Layout, usize)>,
    /// The idle blocks that tasks of this batch have used.
    dirty: FxHashMap<u64, u64>,
    /// The program's own blocks that tasks of this batch have freed.
    freed: Vec<u64>,
    /// The pages that the host's allocator has added since the entry began. The mirror does not know them, and they hold
    /// nothing but leased blocks, so they are plain memory here.
    new_pages: BTreeMap<u64, u64>,
}

pub fn leases() -> MutexGuard<'static, Leases> {
    static LEASES: LazyLock<Mutex<Leases>> = LazyLock::new(Mutex::default);
    lock(&LEASES)
}

impl Leases {
    /// Ends the last entry's leases, which the host has kept or freed by now.
    pub fn begin(&mut self, are_offered: bool) {
        for (&start, &end) in &self.new_pages {
            // SAFETY: `add_pages` mapped them, and no task runs.
            unsafe { libc::munmap(start as *mut _, (end - start) as usize) };
        }
        *self = Self { are_offered, ..Self::default() };
    }

    /// Returns `None` if the host has no memory left.
    pub fn allocate(&mut self, host: &HostMemory, bytes: usize, alignment: usize) -> Option<u64> {
        let layout = Layout::new(bytes as u64, alignment as u64)?;
        let stock = self.stocks.entry(layout).or_default();
        if stock.idle.is_empty() {
            stock.asked = (2 * stock.asked).min((MOST_BYTES_PER_REQUEST / layout.bytes) as u32).max(1);
            let mut blocks = or_exit(or_give_up(host.mirror().source()).lease(layout, stock.asked));
            // They are taken from the end, and ascending addresses suit the mirror.
            blocks.reverse();
            stock.idle.clone_from(&blocks);
            self.idle_bytes += layout.bytes * blocks.len() as u64;
            blocks
                .into_iter()
                .for_each(|start| or_give_up(self.add_pages(host, start..start + layout.bytes)));
        }
        let start = self.stocks.get_mut(&layout)?.idle.pop()?;
        self.idle_bytes -= layout.bytes;
        self.in_use.insert(start, (layout, bytes));
        Some(start)
    }

    /// Fails with `AlreadyExists` if the worker's own memory is in the way.
    fn add_pages(&mut self, host: &HostMemory, block: Range<u64>) -> io::Result<()> {
        const PAGE: u64 = PAGE_BYTES as u64;
        let is_known = |page: &u64| {
            host.is_host_address(*page)
                || self.new_pages.range(..=page).next_back().is_some_and(|(_, end)| page < end)
        };
        let missing: Vec<u64> = (block.start / PAGE * PAGE..block.end)
            .step_by(PAGE_BYTES)
            .filter(|page| !is_known(page))
            .collect();
        for run in missing.chunk_by(|page, next| page + PAGE == *next) {
            let (start, bytes) = (run[0] as *mut libc::c_void, run.len() * PAGE_BYTES);
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            // SAFETY: without `MAP_FIXED` nothing is replaced.
            match unsafe { libc::mmap(start, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) } {
                libc::MAP_FAILED => return Err(io::Error::last_os_error()),
                mapped if mapped != start => return Err(io::ErrorKind::AlreadyExists.into()),
                _ => self.new_pages.insert(run[0], run[0] + bytes as u64),
            };
        }
        Ok(())
    }

    /// How many bytes a task asked for, if this is a leased block.
    pub fn size_of(&self, start: u64) -> Option<usize> {
        self.in_use.get(&start).map(|&(_, bytes)| bytes)
    }

    /// Frees a leased block, or notes that a task has freed one of the program's. Returns false for any other address.
    pub fn free(&mut self, host: &HostMemory, start: u64) -> bool {
        let Some((layout, _)) = self.in_use.remove(&start) else {
            let is_programs = self.are_offered && host.is_host_address(start);
            self.freed.extend(is_programs.then_some(start));
            return is_programs;
        };
        self.dirty.insert(start, layout.bytes);
        self.stocks.entry(layout).or_default().idle.push(start);
        self.idle_bytes += layout.bytes;
        if self.idle_bytes > MOST_IDLE_BYTES.max(2 * layout.bytes) {
            self.give_back_idle(host);
        }
        true
    }

    fn give_back_idle(&mut self, host: &HostMemory) {
        let mut mirror = host.mirror();
        for (layout, start) in self
            .stocks
            .drain()
            .flat_map(|(layout, stock)| stock.idle.into_iter().map(move |start| (layout, start)))
        {
            if self.dirty.remove(&start).is_some() {
                mirror.revert(start..start + layout.bytes);
                let pages = start.next_multiple_of(PAGE_BYTES as u64)
                    ..(start + layout.bytes) / PAGE_BYTES as u64 * PAGE_BYTES as u64;
                if !pages.is_empty() {
                    // SAFETY: no task uses the block. The mirror's pages are shared with its file, and keep their bytes.
                    unsafe {
                        libc::madvise(
                            pages.start as *mut _,
                            (pages.end - pages.start) as usize,
                            libc::MADV_DONTNEED,
                        )
                    };
                }
            }
            or_exit(or_give_up(mirror.source()).give_back(start));
        }
        self.idle_bytes = 0;
    }

    /// Where the blocks in use lie. Their bytes are not yet on the host.
    pub fn in_use(&self) -> impl Iterator<Item = Range<u64>> {
        self.in_use.iter().map(|(&start, &(_, bytes))| start..start + bytes as u64 + 1)
    }

    /// Sends the blocks that are in use, each after `inspect` has seen it. No task may run.
    pub fn seal(&mut self, host: &HostMemory, inspect: impl Fn(&[u8])) -> Allocations {
        let (mut group, mut grouped) = (Vec::new(), 0);
        for (&start, &(_, bytes)) in &self.in_use {
            // SAFETY: a task has allocated so many, and those that it has not touched are fetched.
            let content = unsafe { std::slice::from_raw_parts(start as *const u8, bytes) };
            inspect(content);
            for piece in content.chunks(BYTES_PER_REPORT) {
                group.push((piece.as_ptr() as u64, piece.to_vec().into()));
                grouped += piece.len();
                if grouped >= BYTES_PER_REPORT {
                    report(&Report::Filled(std::mem::take(&mut group)));
                    grouped = 0;
                }
            }
        }
        if !group.is_empty() {
            report(&Report::Filled(group));
        }
        let kept = self.in_use.keys().copied().collect();
        let blocks = self.in_use.drain().map(|(start, (layout, _))| (start, layout.bytes));
        blocks
            .chain(self.dirty.drain())
            .for_each(|(start, bytes)| host.mirror().revert(start..start + bytes));
        Allocations { kept, freed: std::mem::take(&mut self.freed) }
    }
}
