//! One task's `atomic` updates and touched ranges, which are combined before they are logged.
//!
//! Updates of one address are merged where their operator allows it, so a million increments of a counter are logged as
//! one addition. An update that cannot be merged with a later one of the same bytes is *pushed out* to `earlier`.
//!
//! **Invariant.** The targets in `latest` do not overlap. Applying `earlier` in order and then `latest` in any order
//! has the effect of the task's updates, apart from the regrouping that `Operator::regroup` allows.

use std::collections::hash_map::Entry;
use std::ops::Range;

use omr_abi::log::{Event, Log};
use omr_abi::update::{Update, UpdateKind};
use rustc_hash::FxHashMap;

use crate::effects::ranges::Ranges;

#[derive(Default)]
pub(crate) struct Pending {
    /// Some deferred code is in the log already.
    pub has_logged: bool,
    /// The latest operand for each address.
    latest: FxHashMap<u64, (UpdateKind, u64)>,
    /// The updates that were pushed out, packed and in order.
    earlier: Vec<u8>,
    /// The bitwise or of all the updates' addresses and sizes, which gives their common alignment. If that is at least
    /// `widest`, the largest size, updates of different addresses cannot overlap.
    position_bits: u64,
    widest: u64,
    /// The memory that each watch has touched.
    pub ranges: Vec<Ranges>,
    /// For each watch, the last C string that it measured to its end.
    pub texts: FxHashMap<u32, Range<u64>>,
}

impl Pending {
    #[inline]
    pub fn add(&mut self, Update { address, operand, kind }: Update) {
        match self.latest.entry(address) {
            Entry::Vacant(entry) => drop(entry.insert((kind, operand))),
            Entry::Occupied(entry) => {
                let (known_kind, known) = entry.into_mut();
                if let Some(both) = kind.operator().regroup(*known, operand).filter(|_| *known_kind == kind) {
                    *known = both;
                    return;
                }
                Update { address, operand: *known, kind: *known_kind }.pack_into(&mut self.earlier);
                (*known_kind, *known) = (kind, operand);
            }
        }
        let bytes = kind.bytes() as u64;
        self.position_bits |= address | bytes;
        self.widest = self.widest.max(bytes);
        if 1 << self.position_bits.trailing_zeros() < self.widest {
            self.push_out_overlapping(address..address + bytes);
        }
    }

    /// Pushes out the updates of other addresses that overlap `target`, so that the order within `latest` does not
    /// matter.
    fn push_out_overlapping(&mut self, target: Range<u64>) {
        let step = 1 << self.position_bits.trailing_zeros();
        let starts = (target.start.saturating_sub(self.widest - step)..target.end).step_by(step as usize);
        for address in starts.filter(|&address| address != target.start) {
            if let Some(&(kind, operand)) = self.latest.get(&address)
                && address + kind.bytes() as u64 > target.start
            {
                Update { address, operand, kind }.pack_into(&mut self.earlier);
                self.latest.remove(&address);
            }
        }
    }

    fn pack(&mut self) {
        for (address, (kind, operand)) in self.latest.drain() {
            Update { address, operand, kind }.pack_into(&mut self.earlier);
        }
    }

    pub fn has_updates(&self) -> bool {
        !self.latest.is_empty()
    }

    /// Takes all the updates, in an order in which they can be applied.
    pub fn take_updates(&mut self) -> Vec<Update> {
        self.pack();
        Update::unpack(&std::mem::take(&mut self.earlier)).collect()
    }

    #[inline]
    pub fn flush(&mut self, log: &mut Log) {
        if !self.latest.is_empty() {
            self.pack();
            let widen = |(start, end): (u64, u64), update: Update| {
                (start.min(update.address), end.max(update.target().end))
            };
            let (start, end) = Update::unpack(&self.earlier).fold((u64::MAX, 0), widen);
            self.has_logged = true;
            log.push(&Event::Updates { start, end, packed: &self.earlier });
            self.earlier.clear();
        }
        if !self.ranges.is_empty() {
            self.texts.clear();
        }
        for (watch, mut ranges) in self.ranges.drain(..).enumerate() {
            ranges.settle();
            ranges.iter().for_each(|&Range { start, end }| {
                log.push(&Event::Touched { watch: watch as u32, start, end })
            });
        }
    }
}
