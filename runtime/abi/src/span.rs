//! The unit in which tasks are handed out.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Neighbouring tasks that are handed out together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span {
    pub first: u32,
    pub end: u32,
}

impl Span {
    pub fn size(self) -> u32 {
        self.end - self.first
    }

    /// The span's iterations, when `tasks` tasks split `trip` iterations as OpenMP's static schedule does.
    pub fn iterations(self, tasks: u32, trip: u64) -> Range<u64> {
        let (each, extra) = (trip / u64::from(tasks), trip % u64::from(tasks));
        let start = |task: u32| u64::from(task) * each + extra.min(u64::from(task));
        start(self.first)..start(self.end)
    }

    /// Like [`Self::iterations`], where each run of `chunk` iterations must stay in one task.
    pub fn chunked_iterations(self, tasks: u32, trip: u64, chunk: u64) -> Range<u64> {
        if chunk <= 1 {
            return self.iterations(tasks, trip);
        }
        let Range { start, end } = self.iterations(tasks, trip.div_ceil(chunk));
        start.saturating_mul(chunk).min(trip)..end.saturating_mul(chunk).min(trip)
    }
}
