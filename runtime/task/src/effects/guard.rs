//! Checks each access of a replay, and can take the replay back.

use std::collections::BTreeMap;
use std::ops::Range;

use omr_support::message::{Number, Reason};

use crate::effects::ranges::Ranges;
use crate::effects::record::Record;
use crate::effects::totals::Totals;
use crate::effects::undo::Undo;
use crate::module::Mapper;

/// By watch: memory that tasks touched.
pub type Touched = BTreeMap<usize, Ranges>;

#[derive(Default)]
pub(crate) struct Guard<'a> {
    pub touched: Touched,
    /// Updates that keep no order with `critical` blocks.
    pub updated: Vec<&'a Totals>,
    pub undo: Undo,
    /// Carried out once the replay stands.
    pub frees: Vec<u64>,
    pub record: Option<*const Record>,
}

impl Guard<'_> {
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
