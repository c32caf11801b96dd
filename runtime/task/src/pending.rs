//! Atomic updates and touched ranges, which are combined before they are logged or applied.

use std::collections::hash_map::Entry;
use std::ops::Range;

use omr_format::log::{Event, Log};
use omr_format::message::{Number, Reason};
use omr_format::update::UpdateKind;
use rustc_hash::FxHashMap;

use crate::ranges::Ranges;

/// One combined operand per address.
#[derive(Clone, Default)]
pub struct Updates(FxHashMap<u64, (UpdateKind, u64)>);

impl Updates {
    #[inline]
    pub fn add(&mut self, address: u64, kind: UpdateKind, operand: u64) -> Result<(), Reason> {
        match self.0.entry(address) {
            Entry::Occupied(entry) => match entry.into_mut() {
                (earlier_kind, earlier) if *earlier_kind == kind => {
                    *earlier = kind.operator().combine(*earlier, operand)
                }
                _ => return Err(mixed_updates()),
            },
            Entry::Vacant(entry) => drop(entry.insert((kind, operand))),
        }
        Ok(())
    }

    /// By ascending address.
    pub fn into_sorted(self) -> Vec<(u64, UpdateKind, u64)> {
        let mut all: Vec<_> =
            self.0.into_iter().map(|(address, (kind, operand))| (address, kind, operand)).collect();
        all.sort_unstable_by_key(|update| update.0);
        all
    }
}

#[cold]
fn mixed_updates() -> Reason {
    Number::OVERLAP.because(
        "atomic operations of different kinds update one location; use one kind, or a `critical` block",
    )
}

/// What is combined within a task before it goes into the log.
#[derive(Default)]
pub(crate) struct Pending {
    pub updates: Updates,
    /// By watch.
    pub ranges: Vec<Ranges>,
}

impl Pending {
    #[inline]
    pub fn flush(&mut self, log: &mut Log) {
        if !self.updates.0.is_empty() {
            for (address, (kind, operand)) in self.updates.0.drain() {
                log.push(&Event::Update { address, kind, operand });
            }
        }
        for (watch, mut ranges) in self.ranges.drain(..).enumerate() {
            ranges.settle();
            ranges.iter().for_each(|&Range { start, end }| {
                log.push(&Event::Touched { watch: watch as u32, start, end })
            });
        }
    }
}
