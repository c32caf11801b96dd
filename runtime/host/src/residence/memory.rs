//! The program's memory as the home of a residence: which blocks may be guarded, and their bytes behind the guard.
//!
//! **Invariant.** A block is guarded only if it lies wholly in private anonymous memory, which nothing but the program's threads and
//! their system calls can change, and holds nothing that the steward, the kernel or the guard's handlers need.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use omr_engines::launch::forks;
use omr_engines::residence::home::{Guard, Home};
use omr_memory::{BLOCK_BYTES, MemoryMap, PAGE_BYTES, Pages, block_of, block_runs, block_start};
use omr_support::lock;
use rustc_hash::FxHashMap;

use crate::address_space::{self, Area};

/// Linux allows 65,530 by default, and the program needs some too.
const MOST_MAPPINGS: usize = 30_000;
const GUARDS_BETWEEN_COUNTS: u32 = 8_000;
/// A block that the program writes so often, apart from any sweep, is no longer guarded: a diff costs less than a fault.
const HOT_WRITES: u32 = 2;
const REMAINDERS: usize = 1 << 13;
const MOST_HOT_BLOCKS: usize = 64;

/// Set by a system call that may have changed the program's mappings.
pub static HAS_MAP_CHANGED: AtomicBool = AtomicBool::new(false);
/// How many guarded blocks have each remainder. A signal handler can read it.
static GUARDED_COUNTS: [[AtomicU32; REMAINDERS]; 2] = [const { [const { AtomicU32::new(0) }; _] }; _];
/// Of the heap that `brk` grows.
pub static HEAP_START: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" {
    /// `seal-runtime` puts these around the runtime's variables that start as zeros.
    safe static __omr_zeros_start: u8;
    safe static __omr_zeros_end: u8;
    safe static environ: *const *const libc::c_char;
}

/// The first tells a block from its neighbours, and the second from the many far blocks of a large array.
fn counts_of(block: u64) -> [&'static AtomicU32; 2] {
    [&GUARDED_COUNTS[0][block as usize % REMAINDERS], &GUARDED_COUNTS[1][(block >> 8) as usize % REMAINDERS]]
}

/// False proves that no block of the range is.
pub fn may_be_guarded(range: &Range<u64>) -> bool {
    let mut blocks = block_of(range.start)..block_of(range.end - 1) + 1;
    blocks.end - blocks.start > REMAINDERS as u64
        || blocks.any(|block| counts_of(block).iter().all(|count| count.load(Relaxed) > 0))
}

fn heap_start() -> Option<u64> {
    /// Counted from the one after the program's name, which may hold spaces.
    const START_BRK_FIELD: usize = 44;
    let status = std::fs::read("/proc/thread-self/stat").ok()?;
    String::from_utf8_lossy(&status)
        .rsplit_once(')')?
        .1
        .split_whitespace()
        .nth(START_BRK_FIELD)?
        .parse()
        .ok()
        .filter(|&start| start > 0)
}

/// The variables of this runtime, of the C library and of the dynamic linker.
pub fn runtime_variables() -> Vec<Range<u64>> {
    unsafe extern "C" fn add(file: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the C library describes a loaded file, and the vector is the one below.
        unsafe {
            let name = CStr::from_ptr((*file).dlpi_name).to_string_lossy();
            let segments = crate::slice((*file).dlpi_phdr, (*file).dlpi_phnum.into())
                .iter()
                .filter(|segment| segment.p_type == libc::PT_LOAD);
            let ranges = segments.map(|segment| {
                (*file).dlpi_addr + segment.p_vaddr..(*file).dlpi_addr + segment.p_vaddr + segment.p_memsz
            });
            if ["/libc.so", "/ld-linux", "/libpthread.so"].iter().any(|part| name.contains(part)) {
                (*found.cast::<Vec<Range<u64>>>()).extend(ranges);
            }
        }
        0
    }
    // The linker copies some of the C library's variables, such as `environ`, into the program's own.
    let copied = &raw const environ as u64;
    let mut found = vec![
        &raw const __omr_zeros_start as u64..&raw const __omr_zeros_end as u64,
        copied - PAGE_BYTES as u64..copied + PAGE_BYTES as u64,
    ];
    // SAFETY: the callback takes this vector, and the environment is a list of terminated strings that ends in null.
    unsafe {
        libc::dl_iterate_phdr(Some(add), (&raw mut found).cast());
        // A new worker inherits the environment, which `setenv` moves to the heap.
        for entry in (0..)
            .map(|index| environ.wrapping_add(index))
            .take_while(|entry| !environ.is_null() && !entry.read().is_null())
        {
            found.extend([
                entry as u64..entry as u64 + 16,
                *entry as u64..*entry as u64 + libc::strlen(*entry) as u64 + 1,
            ]);
        }
    }
    found
}

#[derive(Default)]
pub struct Layout {
    /// As it would be without the guards.
    pub map: MemoryMap,
    /// The ranges whose blocks may be guarded, ascending.
    anonymous: Vec<Range<u64>>,
    pub guarded: BTreeSet<u64>,
    /// How often the program has written each block apart from any sweep.
    pub scattered_writes: FxHashMap<u64, u32>,
    guards_since_count: u32,
}

pub struct GuardedMemory {
    /// `/proc/thread-self/mem`, whose reads and writes ignore the guards. Lifting one to fill a block would show other threads a part of it.
    file: File,
    /// Ranges of blocks.
    pinned: Vec<Range<u64>>,
    layout: Mutex<Layout>,
}

impl Layout {
    pub fn note_scattered_write(&mut self, block: u64) {
        if self.scattered_writes.len() >= 4 * MOST_HOT_BLOCKS {
            self.scattered_writes.retain(|_, writes| *writes >= HOT_WRITES);
        }
        if self.scattered_writes.values().filter(|&&writes| writes >= HOT_WRITES).count() < MOST_HOT_BLOCKS {
            *self.scattered_writes.entry(block).or_default() += 1;
        }
    }

    /// Takes the kernel's list, in which the guards have split and closed the program's mappings.
    fn set(&mut self, listed: Vec<Area>) {
        let guarded = Vec::from_iter(self.guarded.iter().copied());
        let runs =
            Vec::from_iter(block_runs(&guarded).map(|run| block_start(run.start)..block_start(run.end)));
        let mut pieces = Vec::from_iter(runs.iter().map(|run| (Area::anonymous(run.clone()), true)));
        for area in listed {
            let mut start = area.addresses.start;
            let first = runs.partition_point(|run| run.end <= start);
            for run in runs[first..].iter().take_while(|run| run.start < area.addresses.end) {
                pieces.push((Area { addresses: start..run.start, ..area }, false));
                start = run.end;
            }
            pieces.push((Area { addresses: start..area.addresses.end, ..area }, false));
        }
        pieces.retain(|(area, _)| !area.addresses.is_empty());
        pieces.sort_unstable_by_key(|(area, _)| area.addresses.start);

        self.anonymous.clear();
        let mut follows_guard = false;
        for (area, is_guard) in pieces.iter().filter(|(area, _)| area.is_anonymous && area.writable) {
            // The kernel's own boundaries stay, since they part arrays from what the C library has mapped beside them.
            match self.anonymous.last_mut() {
                Some(last) if last.end == area.addresses.start && (*is_guard || follows_guard) => {
                    last.end = area.addresses.end
                }
                _ => self.anonymous.push(area.addresses.clone()),
            }
            follows_guard = *is_guard;
        }
        self.map = address_space::join(pieces.into_iter().map(|(area, _)| area));
    }
}

impl GuardedMemory {
    pub fn new(pinned: &[Range<u64>]) -> Result<Self, String> {
        let refused = |error: io::Error| {
            format!(
                "the kernel does not let the program fill its own protected pages ({error}); allow writes to /proc/self/mem"
            )
        };
        // The copy lies above the standard descriptors, even if the program has closed those.
        let file = File::options()
            .read(true)
            .write(true)
            .open("/proc/thread-self/mem")
            .and_then(|file| file.try_clone())
            .map_err(refused)?;
        // SAFETY: a new page, which only the kernel touches.
        unsafe {
            let page = libc::mmap(
                std::ptr::null_mut(),
                PAGE_BYTES,
                libc::PROT_NONE,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                -1,
                0,
            );
            let written = file.write_all_at(&[1], page as u64);
            libc::munmap(page, PAGE_BYTES);
            written.map_err(refused)?;
        }
        HEAP_START.store(
            heap_start().ok_or("the kernel does not tell where the heap starts; mount /proc")?,
            Relaxed,
        );
        forks::add(file.as_raw_fd());
        let mut pinned = Vec::from_iter(
            pinned
                .iter()
                .filter(|range| !range.is_empty())
                .map(|range| block_of(range.start)..block_of(range.end - 1) + 1),
        );
        pinned.sort_unstable_by_key(|blocks| (blocks.start, blocks.end));
        pinned.dedup();
        let memory = Self { file, pinned, layout: Mutex::default() };
        memory
            .read_map()
            .map(|()| memory)
            .map_err(|error| format!("/proc/thread-self/maps cannot be read: {error}; mount /proc"))
    }

    pub fn layout(&self) -> MutexGuard<'_, Layout> {
        lock(&self.layout)
    }

    fn read_map(&self) -> io::Result<()> {
        HAS_MAP_CHANGED.store(false, Relaxed);
        address_space::read_areas().map(|listed| self.layout().set(listed))
    }

    /// `stack` is an address on the entering thread's stack, which grows without a system call.
    pub fn current_map(&self, stack: u64) -> io::Result<MemoryMap> {
        if HAS_MAP_CHANGED.load(Relaxed) || self.layout().map.find(stack).is_none() {
            self.read_map()?;
        }
        Ok(self.layout().map.clone())
    }

    /// Whole runs only join mappings, so the kernel's limit on their number cannot refuse this.
    pub fn open_all(&self) {
        let guarded = Vec::from_iter(self.layout().guarded.iter().copied());
        block_runs(&guarded).for_each(|run| _ = self.guard(run, Guard::Open));
    }
}

impl Drop for GuardedMemory {
    fn drop(&mut self) {
        forks::remove(self.file.as_raw_fd());
    }
}

impl Home for GuardedMemory {
    fn may_guard(&self, block: u64, needed: u64) -> bool {
        let (layout, addresses) = (self.layout(), block_start(block)..block_start(block + 1));
        let around =
            layout.anonymous.get(layout.anonymous.partition_point(|range| range.end < addresses.end));
        around.is_some_and(|range| {
            range.start <= addresses.start
                && range.start < block_start(needed + 1)
                && block_start(needed) < range.end
        }) && layout.scattered_writes.get(&block).is_none_or(|&writes| writes < HOT_WRITES)
            && !self.pinned.iter().any(|pinned| pinned.contains(&block))
            && !omr_engines::threads::is_used_by_own_thread(&addresses)
    }

    fn guard(&self, blocks: Range<u64>, guard: Guard) -> bool {
        let (mut layout, start) = (self.layout(), block_start(blocks.start) as *mut c_void);
        let access = match guard {
            Guard::Open => libc::PROT_READ | libc::PROT_WRITE,
            Guard::ReadOnly => libc::PROT_READ,
            Guard::Closed => libc::PROT_NONE,
        };
        if guard != Guard::Open {
            let is_first = |neighbour| layout.guarded.range(neighbour..blocks.end + 1).next().is_none();
            if is_first(blocks.start - 1) {
                // Pieces of a mapping that had no page yet might not join again, and `mremap` needs them joined.
                // SAFETY: changes no contents, and older kernels reject it harmlessly.
                unsafe { libc::madvise(start, PAGE_BYTES, libc::MADV_POPULATE_WRITE) };
            }
            blocks
                .clone()
                .filter(|&block| layout.guarded.insert(block))
                .flat_map(counts_of)
                .for_each(|count| _ = count.fetch_add(1, Relaxed));
        }
        // SAFETY: the blocks were readable and writable, and the guard's handlers stand in wherever the program meets them.
        let is_set =
            unsafe { libc::mprotect(start, (blocks.end - blocks.start) as usize * BLOCK_BYTES, access) } == 0;
        if guard == Guard::Open && is_set {
            blocks
                .filter(|block| layout.guarded.remove(block))
                .flat_map(counts_of)
                .for_each(|count| _ = count.fetch_sub(1, Relaxed));
        }
        layout.guards_since_count = (layout.guards_since_count + 1) % GUARDS_BETWEEN_COUNTS;
        is_set
            && (layout.guards_since_count > 0
                || address_space::read_areas().is_ok_and(|areas| areas.len() < MOST_MAPPINGS))
    }

    fn read_open(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]) -> Option<Pages> {
        let pages = self.layout().map.pages(block);
        Some(address_space::read_block(block, pages, bytes))
    }

    fn read_guarded(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]) {
        // The file copies page by page, and twice.
        if address_space::read(block_start(block), bytes) < BLOCK_BYTES {
            self.file.read_exact_at(bytes, block_start(block)).expect("a guarded block cannot be read");
        }
    }

    fn write_guarded(&self, block: u64, bytes: &[u8; BLOCK_BYTES]) {
        self.file.write_all_at(bytes, block_start(block)).expect("a guarded block cannot be written");
    }
}

#[cfg(test)]
mod tests {
    use omr_memory::Mapping;

    use super::*;

    #[test]
    fn the_map_hides_the_guards_and_keeps_other_boundaries() {
        let area = |blocks: Range<u64>, readable, writable| Area {
            readable,
            writable,
            ..Area::anonymous(block_start(blocks.start)..block_start(blocks.end))
        };
        let mut layout = Layout { guarded: [3, 4, 5].into(), ..Layout::default() };
        // The last guard has joined a closed mapping of the program's own.
        layout.set(vec![
            area(1..2, true, true),
            area(2..3, true, true),
            area(3..5, true, false),
            area(5..8, false, false),
        ]);
        assert_eq!(layout.map.0, [Mapping { start: block_start(1), end: block_start(6), writable: true }]);
        assert_eq!(layout.anonymous, [block_start(1)..block_start(2), block_start(2)..block_start(6)]);
    }
}
