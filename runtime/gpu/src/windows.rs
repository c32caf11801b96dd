//! Works out which part of each array some iterations need.

use std::cell::RefCell;
use std::ops::Range;

use omr_abi::footprint::Values;
use omr_abi::kernel::Array;
use omr_memory::MemoryMap;

use crate::{Trouble, Work, memory};

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

pub fn size(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

/// The longest mapped part of a range. A guarded access, such as `if (i > 0) a[i - 1]`, can make a range reach too far.
fn mapped_part(map: &MemoryMap, range: Range<u64>) -> Range<u64> {
    let first = map.0.partition_point(|mapping| mapping.end <= range.start);
    let within = &map.0[first..first + map.0[first..].partition_point(|mapping| mapping.start < range.end)];
    let runs = within
        .chunk_by(|a, b| a.end == b.start)
        .map(|run| run[0].start.max(range.start)..run[run.len() - 1].end.min(range.end));
    runs.max_by_key(size).filter(|run| !run.is_empty()).unwrap_or_default()
}

impl Work<'_> {
    fn evaluate<T>(
        &self,
        iterations: Range<u64>,
        read: &dyn Fn(u64, &mut [u8]) -> bool,
        action: impl FnOnce(&Values<'_>) -> T,
    ) -> T {
        action(&Values { arguments: self.arguments, iterations, symbol: self.symbol, read })
    }

    /// The window of each array: the addresses that these iterations may touch.
    pub(crate) fn windows(&self, iterations: Range<u64>) -> Vec<Range<u64>> {
        self.evaluate(iterations, &|address, bytes| memory::read(self.map, address, bytes), |values| {
            self.kernel.arrays.iter().map(|array| self.window(array, values).unwrap_or_default()).collect()
        })
    }

    fn window(&self, array: &Array, values: &Values<'_>) -> Option<Range<u64>> {
        let base = array.base.value(values)?;
        // The array section in a clause need not begin at the array's start, so take the nearest one.
        let clauses = self.clauses.iter().copied().filter(|&(_, end)| array.needs_clause && end > base);
        let nearest = clauses
            .filter(|(start, end)| start < end)
            .min_by_key(|&(start, end)| (start.saturating_sub(base), u64::MAX - end));
        let ranges = array.footprints.iter().filter_map(|footprint| footprint.range(values)).chain(nearest);
        let (start, end) = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let whole = array.bytes.map_or(0..u64::MAX, |bytes| base..base.saturating_add(bytes));
        Some(mapped_part(self.map, start.max(whole.start)..end.min(whole.end)))
    }

    /// The kernel's values. One that cannot be read is a pointer that no iteration may follow.
    pub(crate) fn values(&self, windows: &[Range<u64>]) -> Result<Vec<u64>, Trouble> {
        let sources = RefCell::new(Vec::new());
        let read = |address: u64, bytes: &mut [u8]| {
            sources.borrow_mut().push(address..address.saturating_add(bytes.len() as u64));
            memory::read(self.map, address, bytes)
        };
        let values = self.evaluate(0..0, &read, |values| {
            self.kernel.values.iter().map(|term| term.value(values).unwrap_or(0)).collect()
        });
        let sources = sources.into_inner();
        let mut written = self.kernel.arrays.iter().zip(windows).filter(|(array, _)| array.writes);
        match written.find(|(_, window)| sources.iter().any(|source| overlap(source, window))) {
            Some((array, _)) => Err(Trouble::CoversScalar(array.name.clone())),
            None => Ok(values),
        }
    }
}

/// Joins the ranges that overlap, and tells for each whether any part of it is written.
pub fn join(ranges: impl Iterator<Item = (Range<u64>, bool)>) -> Vec<(Range<u64>, bool)> {
    let mut ranges: Vec<_> = ranges.filter(|(range, _)| !range.is_empty()).collect();
    ranges.sort_unstable_by_key(|(range, _)| range.start);
    ranges.dedup_by(|(next, next_writes), (run, writes)| {
        overlap(next, run) && {
            (run.end, *writes) = (run.end.max(next.end), *writes || *next_writes);
            true
        }
    });
    ranges
}

#[cfg(test)]
mod tests {
    use omr_memory::Mapping;

    use super::*;

    #[test]
    fn a_range_keeps_its_longest_mapped_part() {
        let map = MemoryMap(
            [(10, 20), (30, 40), (40, 60)].map(|(start, end)| Mapping { start, end, writable: true }).into(),
        );
        assert_eq!(
            [5..18, 15..55, 22..28, 0..100].map(|range| mapped_part(&map, range)),
            [10..18, 30..55, 0..0, 30..60]
        );
    }

    #[test]
    fn what_overlaps_a_written_range_is_written() {
        let ranges = [(8..20, false), (0..10, false), (30..30, true), (19..25, true), (25..26, false)];
        assert_eq!(join(ranges.into_iter()), [(0..25, true), (25..26, false)]);
    }
}
