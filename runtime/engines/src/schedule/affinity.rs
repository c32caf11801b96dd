//! Where a region's tasks ran in its last entry, and so where their data is.

use std::time::Duration;

use omr_abi::span::Span;
use omr_protocol::hub::WorkerId;

use crate::Division;

/// An entry that fetched less than this is not taken to have been slowed by fetching.
const MUCH_DATA_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct Affinity {
    pub division: Division,
    /// Which worker ran each span, in task order.
    pub owners: Vec<(Span, WorkerId)>,
    /// The mean time of a task.
    pub pace: Duration,
    /// The time of the whole entry.
    pub took: Duration,
    /// The mean time of a task while caches were cold: in the first entry that was split in this way. `None` if that
    /// entry fetched little data.
    pub cold_pace: Option<Duration>,
}

impl Affinity {
    pub fn new(
        division: Division,
        mut owners: Vec<(Span, WorkerId)>,
        pace: Duration,
        took: Duration,
        bytes_sent: u64,
        earlier: Option<&Self>,
    ) -> Self {
        owners.sort_unstable();
        owners.dedup_by(|(next, owner), (run, same)| {
            (run.end == next.first && owner == same).then(|| run.end = next.end).is_some()
        });
        let cold_pace = earlier
            .filter(|earlier| earlier.fits(division))
            .map_or((bytes_sent >= MUCH_DATA_BYTES).then_some(pace), |earlier| earlier.cold_pace);
        Self { division, owners, pace, took, cold_pace }
    }

    pub fn fits(&self, division: Division) -> bool {
        (self.division.tasks, self.division.trip) == (division.tasks, division.trip)
    }

    /// Estimates the time of a task under another division, assuming that an iteration takes as long as before.
    pub fn pace_for(&self, division: Division) -> Duration {
        let iterations = |division: Division| division.trip.max(1) as f64 / f64::from(division.tasks.max(1));
        Duration::try_from_secs_f64(
            self.pace.as_secs_f64() * iterations(division) / iterations(self.division),
        )
        .unwrap_or(Duration::MAX)
    }

    pub fn owner(&self, task: u32) -> Option<WorkerId> {
        let &(span, owner) = self.owners.get(self.owners.partition_point(|(span, _)| span.end <= task))?;
        (span.first <= task).then_some(owner)
    }
}
