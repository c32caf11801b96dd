//! Arrays that are only read stay on the device. Each has room for its whole extent, and is filled as tasks need it.

use std::ops::Range;

use omr_memory::{block_of, block_start};

use crate::driver::{Buffer, Stream};
use crate::windows::size;
use crate::{ALIGNMENT, Trouble, Work, memory};

const BLOCKS_PER_COPY: usize = 64;
const MOST_ARRAYS: usize = 512;

/// What a block held when it was copied.
#[derive(Clone, Copy, PartialEq)]
enum Stamp {
    Absent,
    Version(u64),
    /// The block has no version, so the copy is valid only during this entry.
    Entry(u64),
}

struct Resident {
    range: Range<u64>,
    buffer: Buffer,
    stamps: Vec<Stamp>,
    last_entry: u64,
}

#[derive(Default)]
pub struct Residents(Vec<Resident>);

impl Residents {
    fn position(&self, window: &Range<u64>) -> Option<usize> {
        self.0
            .iter()
            .position(|resident| resident.range.start <= window.start && window.end <= resident.range.end)
    }

    pub fn holds(&self, window: &Range<u64>) -> bool {
        self.position(window).is_some()
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|resident| resident.buffer.bytes).sum()
    }

    /// Drops the arrays that `entry` has not asked for. No kernel may be running. Returns whether there were any.
    pub fn evict(&mut self, entry: Option<u64>) -> bool {
        self.0.extract_if(.., |resident| Some(resident.last_entry) != entry).count() > 0
    }

    /// Allocates device memory for as many of the ranges as fit. No kernel may be running.
    pub fn admit(&mut self, ranges: &[Range<u64>], entry: u64) -> Result<(), Trouble> {
        for index in ranges.iter().filter_map(|range| self.position(range)).collect::<Vec<_>>() {
            self.0[index].last_entry = entry;
        }
        if self.0.len() > MOST_ARRAYS {
            self.evict(Some(entry));
        }
        for range in ranges.iter().filter(|range| !range.is_empty()) {
            while !self.holds(range) {
                match Buffer::new(size(range) + ALIGNMENT) {
                    Ok(buffer) => {
                        let stamps = vec![
                            Stamp::Absent;
                            (block_of(range.end - 1) + 1 - block_of(range.start)) as usize
                        ];
                        self.0.push(Resident { range: range.clone(), buffer, stamps, last_entry: entry });
                    }
                    Err(Trouble::OutOfMemory) if self.evict(Some(entry)) => {}
                    Err(Trouble::OutOfMemory) => break,
                    Err(trouble) => return Err(trouble),
                }
            }
        }
        Ok(())
    }

    /// Brings a window up to date, and gives its address on the device. `None` if no array here holds it.
    pub fn fill(
        &mut self,
        window: &Range<u64>,
        work: &Work<'_>,
        stream: &mut Stream,
    ) -> Result<Option<u64>, Trouble> {
        let Some(index) = self.position(window) else { return Ok(None) };
        let Resident { range, buffer, stamps, .. } = &mut self.0[index];
        let on_device = |address: u64| buffer.start + range.start % ALIGNMENT + (address - range.start);
        let index = |block: u64| (block - block_of(range.start)) as usize;
        let stamp = |block: u64| (work.version)(block).map_or(Stamp::Entry(work.entry), Stamp::Version);
        let is_stale =
            |&block: &u64| ![Stamp::Entry(work.entry), stamp(block)].contains(&stamps[index(block)]);
        let stale: Vec<u64> = (block_of(window.start)..=block_of(window.end - 1)).filter(is_stale).collect();
        for run in stale.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(BLOCKS_PER_COPY)) {
            let part =
                block_start(run[0]).max(range.start)..block_start(run[run.len() - 1] + 1).min(range.end);
            let [sent, _] = stream.staging(size(&part) as usize, 0)?;
            if !memory::read(work.map, part.start, sent) {
                // The program has unmapped a part of what an earlier entry used.
                return Ok(None);
            }
            stream.send(0..size(&part) as usize, on_device(part.start))?;
            run.iter().for_each(|&block| stamps[index(block)] = stamp(block));
        }
        // The other lane's kernel may use these blocks too.
        stream.wait().map(|()| Some(on_device(window.start)))
    }
}
