//! Checks each access of a replay, and can take the replay back.

use std::collections::BTreeMap;
use std::ops::Range;

use omr_format::message::{Number, Reason};

use crate::module::Mapper;
use crate::ranges::Ranges;
use crate::record::Record;
use crate::undo::Undo;

/// By watch: memory that tasks touched, and that deferred code therefore must leave alone.
pub type Touched = BTreeMap<usize, Ranges>;

#[derive(Default)]
pub(crate) struct Guard {
    pub touched: Touched,
    /// The targets of this phase's atomic updates, ascending.
    pub updated: Vec<Range<u64>>,
    pub undo: Undo,
    /// Carried out once the replay stands.
    pub frees: Vec<u64>,
    pub record: Option<*const Record>,
}

impl Guard {
    pub fn check(&self, mapper: &Mapper, range: &Range<u64>, writes: bool) -> Result<(), Reason> {
        let overlaps = |other: &Range<u64>| other.start < range.end && range.start < other.end;
        let mut watches = self.touched.iter().map(|(&watch, ranges)| (&mapper.traits.watches[watch], ranges));
        if let Some((watch, _)) = watches
            .find(|(watch, ranges)| (writes || watch.writes) && ranges.overlaps_field(range, watch.field))
        {
            return Err(Number::OVERLAP.because(format!(
                "memory that an `atomic`, `critical` or reduction uses may also be {} through {}; \
                 keep such a variable out of the rest of the region",
                if watch.writes { "written" } else { "read" },
                watch.name
            )));
        }
        let nearest = self.updated.get(self.updated.partition_point(|updated| updated.end <= range.start));
        if nearest.is_some_and(overlaps) {
            return Err(
                Number::OVERLAP.because("`atomic` and `critical` both use one location; use one of them")
            );
        }
        Ok(())
    }
}
