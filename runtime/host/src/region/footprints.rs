//! How much memory an entry touches, and which arrays need not be fetched.

use std::ops::Range;

use omr_abi::footprint::Values;
use omr_protocol::worker::Overwrite;

use crate::address_space;
use crate::region::names::Names;

impl Names<'_> {
    fn evaluate<T>(&self, iterations: Range<u64>, action: impl FnOnce(&Values<'_>) -> T) -> T {
        action(&Values {
            arguments: self.arguments,
            iterations,
            symbol: &|name| self.loaded.code.address_of(name, &self.loaded.program.addresses),
            read: &|address, bytes| address_space::read(address, bytes) == bytes.len(),
        })
    }

    /// The memory that is named, or that the pass has inferred, as start and end. Where a size is unknown, the first
    /// word.
    pub fn ranges(&self, trip: u64) -> Vec<(u64, u64)> {
        let named = self.all().map(|(variable, start)| (start, start.saturating_add(variable.bytes.max(8))));
        self.evaluate(0..trip, |values| {
            named
                .chain(
                    self.loaded.code.traits.footprints.iter().filter_map(|footprint| footprint.range(values)),
                )
                .collect()
        })
    }

    /// At most how much the tasks touch.
    pub fn bytes(&self, trip: u64) -> u64 {
        let (mut ranges, mut reached) = (self.ranges(trip), 0);
        ranges.sort_unstable();
        let new_bytes = |&(start, end): &(u64, u64)| {
            let start = start.max(reached);
            reached = end.max(start);
            reached - start
        };
        let known: u64 = ranges.iter().map(new_bytes).sum();
        if self.loaded.code.traits.has_all_footprints {
            known
        } else {
            known.max(address_space::resident_bytes())
        }
    }

    /// The arrays that the loop overwrites whole, and touches in no other way.
    pub fn overwrites(&self, trip: u64) -> Vec<Overwrite> {
        let accesses = &self.loaded.code.traits.exact_accesses;
        let ranges = |iterations| {
            self.evaluate(iterations, |values| {
                accesses.iter().map(|access| access.footprint.range(values)).collect::<Option<Vec<_>>>()
            })
        };
        let Some((all, first)) = ranges(0..trip).zip(ranges(0..1)) else { return Vec::new() };
        let others_meeting = |index: usize| {
            let all = &all;
            accesses.iter().enumerate().filter(move |&(other, _)| {
                other != index && all[other].0.max(all[index].0) < all[other].1.min(all[index].1)
            })
        };
        // The ranges were computed from variables, and are valid only if the loop does not write those.
        let is_changed = |index: usize| {
            accesses[index].footprint.address.is_fixed()
                && !accesses[index].writes
                && others_meeting(index).any(|(_, other)| other.writes)
        };
        if (0..accesses.len()).any(is_changed) {
            return Vec::new();
        }
        let whole = accesses.iter().enumerate().filter(|&(index, access)| {
            let (start, end) = all[index];
            access.always_writes
                && start == first[index].0
                && Some(end - start) == trip.checked_mul(access.footprint.bytes)
                && others_meeting(index).next().is_none()
        });
        whole
            .map(|(index, access)| Overwrite {
                start: all[index].0,
                bytes_each: access.footprint.bytes,
                trip,
            })
            .collect()
    }
}
