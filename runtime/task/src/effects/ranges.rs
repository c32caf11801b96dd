//! The addresses that an access has touched, as a bounded number of ranges that may cover more.

use std::ops::Range;

use omr_abi::bundle::Field;

/// Ranges that are closer than this are joined, since no allocation fits between them.
const SMALLEST_GAP: u64 = 32;
const MOST_RANGES: usize = 2048;

#[derive(Debug, Clone, Default)]
pub struct Ranges {
    all: Vec<Range<u64>>,
    /// This many ranges at the start of `all` are sorted and disjoint.
    settled: usize,
}

impl Ranges {
    #[inline]
    pub fn add(&mut self, new: Range<u64>) {
        let is_near = |last: &&mut Range<u64>| {
            new.start < last.end.saturating_add(SMALLEST_GAP)
                && last.start < new.end.saturating_add(SMALLEST_GAP)
        };
        if let Some(last) = self.all[self.settled..].last_mut().filter(is_near) {
            *last = last.start.min(new.start)..last.end.max(new.end);
        } else if !self
            .first_reaching(new.start)
            .is_some_and(|known| known.start <= new.start && new.end <= known.end)
        {
            self.all.push(new);
            if self.all.len() > 2 * MOST_RANGES {
                self.settle();
            }
        }
    }

    pub fn extend(&mut self, other: &Self) {
        other.all.iter().for_each(|range| self.add(range.clone()));
        self.settle();
    }

    fn first_reaching(&self, address: u64) -> Option<&Range<u64>> {
        let settled = &self.all[..self.settled];
        settled.get(settled.partition_point(|range| range.end <= address))
    }

    /// Sorts the ranges, and closes the smallest gaps if there are too many.
    pub fn settle(&mut self) {
        self.all.sort_unstable_by_key(|range| range.start);
        self.close_gaps(SMALLEST_GAP - 1);
        if self.all.len() > MOST_RANGES {
            let mut gaps: Vec<u64> = self.all.windows(2).map(|pair| pair[1].start - pair[0].end).collect();
            let closed = gaps.len() - MOST_RANGES / 2;
            self.close_gaps(*gaps.select_nth_unstable(closed).1);
        }
        self.settled = self.all.len();
    }

    fn close_gaps(&mut self, widest: u64) {
        self.all.dedup_by(|later, earlier| {
            let joins = later.start <= earlier.end.saturating_add(widest);
            if joins {
                earlier.end = earlier.end.max(later.end);
            }
            joins
        });
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        let mut candidates = self.first_reaching(range.start).into_iter().chain(&self.all[self.settled..]);
        candidates.any(|known| known.start < range.end && range.start < known.end)
    }

    /// As [`Self::overlaps`], but if `field` is given, only that field of each element counts as touched. Each range
    /// must then start with the field.
    pub fn overlaps_field(&self, range: &Range<u64>, field: Option<Field>) -> bool {
        let meets = |(field, first): (Field, &Range<u64>)| {
            let into_element =
                (i128::from(range.start) - i128::from(first.start)).rem_euclid(field.stride.into()) as u64;
            into_element < field.bytes || into_element + (range.end - range.start) > field.stride
        };
        self.overlaps(range) && field.zip(self.all.first()).is_none_or(meets)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Range<u64>> {
        self.all.iter()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_allocation_between_two_others_is_not_covered() {
        let mut ranges = Ranges::default();
        [1000..1016, 1072..1088, 1016..1024].into_iter().for_each(|range| ranges.add(range));
        ranges.settle();
        assert!(!ranges.overlaps(&(1032..1056)) && ranges.overlaps(&(1020..1021)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 16, ..Default::default() })]

        #[test]
        fn nothing_is_lost_and_the_size_is_bounded(added in prop::collection::vec((0..1u64 << 24, 1..64u64), 0..20_000)) {
            let mut ranges = Ranges::default();
            added.iter().for_each(|&(start, bytes)| ranges.add(start..start + bytes));
            prop_assert!(ranges.iter().count() <= 2 * MOST_RANGES);
            ranges.settle();
            for (start, bytes) in added {
                prop_assert!(ranges.overlaps(&(start..start + 1)) && ranges.overlaps(&(start + bytes - 1..start + bytes)));
            }
        }
    }
}
