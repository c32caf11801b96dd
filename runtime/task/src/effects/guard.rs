//! Checks each access of a replay, and holds what is needed to take the replay back.
//!
//! Tasks ran without the effects of their deferred code. That is right only if the code writes nothing that they
//! touched afterwards, and reads nothing that they wrote afterwards. `atomic` updates are applied apart from `critical`
//! sections, so the two must not share a location either.
//!
//! **Invariant.** A guarded replay's access to shared memory is checked before it is made, and a write saves the old
//! bytes first. A failed check thus leaves nothing that `undo` cannot restore.

use std::collections::BTreeMap;
use std::ops::Range;

use omr_support::message::{Number, Reason};

use crate::effects::ranges::Ranges;
use crate::effects::record::Record;
use crate::effects::totals::Totals;
use crate::effects::undo::Undo;
use crate::module::Mapper;

/// The memory that tasks touched, by the number of the watch.
pub type Touched = BTreeMap<usize, Ranges>;

#[derive(Default)]
pub(crate) struct Guard<'a> {
    pub touched: Touched,
    /// Updates whose order relative to `critical` sections is lost, so that those must not touch their targets.
    pub updated: Vec<&'a Totals>,
    pub undo: Undo,
    /// Allocations that the replayed code has freed. They are really freed only when the replay is committed.
    pub frees: Vec<u64>,
    /// Present while a site runs that is searched afterwards: the start and size of each write, and whether it was private.
    pub written: Option<Vec<(u64, u64, bool)>>,
    /// How many bytes of strings it has copied.
    pub substituted_bytes: usize,
    /// What it has printed to the program's C++ streams, by their address, which is written at the commit. No text stands for a flush.
    pub printed: Vec<(usize, Option<Vec<u8>>)>,
    /// The record that is being replayed. Its objects are private, so accesses to them are not checked.
    pub record: Option<*const Record>,
}

impl Guard<'_> {
    /// Returns the total.
    pub fn count_substituted(&mut self, bytes: usize) -> usize {
        self.substituted_bytes += bytes;
        self.substituted_bytes
    }

    pub fn print_later(&mut self, stream: usize, text: Option<&[u8]>) {
        match (self.printed.last_mut(), text) {
            (Some((last, Some(earlier))), Some(text)) if *last == stream => earlier.extend_from_slice(text),
            _ => self.printed.push((stream, text.map(<[u8]>::to_vec))),
        }
    }

    pub fn check_touched(&self, mapper: &Mapper, range: &Range<u64>, writes: bool) -> Result<(), Reason> {
        let mut watches = self.touched.iter().map(|(&watch, ranges)| (&mapper.traits.watches[watch], ranges));
        let met = watches.find(|(watch, ranges)| {
            watch.after_deferred && (writes || watch.writes) && ranges.overlaps_field(range, watch.field)
        });
        met.map_or(Ok(()), |(watch, _)| {
            Err(Number::OVERLAP.because(format!(
                "memory that an `atomic`, `critical` or reduction uses may also be {} through {}; \
                 keep such a variable out of the rest of the region",
                if watch.writes { "written" } else { "read" },
                watch.name
            )))
        })
    }

    pub fn check(&self, mapper: &Mapper, range: &Range<u64>, writes: bool) -> Result<(), Reason> {
        self.check_touched(mapper, range, writes)?;
        if self.updated.iter().any(|totals| totals.overlaps(range)) {
            return Err(
                Number::OVERLAP.because("`atomic` and `critical` both use one location; use one of them")
            );
        }
        Ok(())
    }
}
