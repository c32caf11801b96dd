//! Finds pointers to the worker's own memory in what goes back to the host, where they would dangle.
//!
//! A task's allocations, unless they are [leased](crate::leases), and the libraries that the worker has loaded, exist only in this process. Data has no types
//! here, so the search is conservative: any eight bytes whose value is an address in that memory count as a pointer.
//! Each changed block is searched at a seal. Partial results that can hold pointers are searched when their span ends.
//!
//! **Invariant.** Such data is searched before it is sent, and a match makes the worker refuse the region. A number
//! that only looks like a pointer causes a needless refusal, never a wrong result.
//!
//! Two kinds of chance match are common. A small number with the zeros before it, read at an odd offset, makes a very round
//! address. And the host's stack keeps, in bytes that no task has changed, the workers' addresses that it read in their logs. For
//! these the worker reports a clash instead, and the batch runs again in one whose memory lies elsewhere. A real
//! pointer is hardly round or unchanged there too; if it is, the host soon stops replacing workers.

use std::ops::Range;

use omr_abi::bundle::{SiteKind, Traits};
use omr_abi::log::{Event, Log};
use omr_protocol::worker::Report;
use omr_support::message::{Number, Reason};
use omr_task::module::libraries::loaded_segments;

use crate::allocator;
use crate::channel::report_and_exit;
use crate::leases::leases;

/// An address with so many low zero bits is taken for a chance match.
const ROUND_BITS: u32 = 24;

/// The address ranges that must not be pointed to, in ascending order.
pub struct OwnMemory(Vec<Range<u64>>);

fn escaped() -> Reason {
    Number::ALLOCATION.because(
        "memory that a task allocated is still in use after the region, and could not be leased from the host; \
         allocate results before the region",
    )
}

impl OwnMemory {
    /// Collects the tasks' allocations, and the libraries' segments if the region may store pointers to them. If
    /// `forget` is set, the record of allocations is cleared.
    fn find(traits: &Traits, forget: bool) -> Self {
        let mut ranges = allocator::left_behind(forget);
        let leased = Vec::from_iter(leases().in_use());
        // The pass does not follow what is stored in a block before that is shared.
        if traits.stores_library_pointers || !leased.is_empty() {
            ranges.extend(loaded_segments());
        }
        // Until the seal, a leased block's bytes are here alone.
        ranges.extend(leased.into_iter().filter(|_| !forget));
        ranges.sort_unstable_by_key(|range| range.start);
        Self(ranges)
    }

    /// Also clears the record. An allocation that nothing points to is a leak, as it would have been on the host.
    pub fn at_seal(traits: &Traits) -> Self {
        Self::find(traits, true)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails if `bytes` holds a pointer into this memory. Every offset is tried, since structures may be packed.
    /// `before` is what they were before the batch, or empty.
    pub fn check(&self, bytes: &[u8], before: &[u8]) -> Result<(), Reason> {
        let (Some(first), Some(last)) = (self.0.first(), self.0.last()) else { return Ok(()) };
        let is_own = |pointer: u64| {
            (first.start..last.end).contains(&pointer)
                && self.0[self.0.partition_point(|range| range.start <= pointer) - 1].contains(&pointer)
        };
        let words = bytes.array_windows().map(|word| u64::from_ne_bytes(*word)).enumerate();
        let mut matches = words.filter(|&(_, word)| is_own(word)).peekable();
        let is_chance = |(offset, word): (usize, u64)| {
            word.trailing_zeros() >= ROUND_BITS || before.get(offset..offset + 8) == Some(&word.to_ne_bytes())
        };
        match matches.peek().is_some().then(|| matches.all(is_chance)) {
            Some(true) => report_and_exit(&Report::Clash),
            Some(false) => Err(escaped()),
            None => Ok(()),
        }
    }
}

/// Checks a span's partial results, before the host follows their pointers.
pub fn check_partials(traits: &Traits, log: &Log) -> Result<(), Reason> {
    let may_point = |site: &omr_abi::bundle::Site| site.deep && matches!(site.kind, SiteKind::Reduction(_));
    if !traits.sites.iter().any(may_point) {
        return Ok(());
    }
    let own = OwnMemory::find(traits, false);
    let mut objects = Vec::new();
    for event in log.events().flatten() {
        match event {
            Event::Object(object) => objects.push(object.bytes),
            Event::Record { site } if may_point(&traits.sites[site as usize]) => {
                objects.drain(..).try_for_each(|bytes| own.check(bytes, &[]))?
            }
            _ => objects.clear(),
        }
    }
    Ok(())
}
