//! Sums up the entries of each region.

use indicatif::HumanBytes;
use omr_stats::Line;
use omr_stats::phases::Phases;
use omr_stats::words::{counted, duration};
use std::collections::{BTreeMap, BTreeSet};

pub struct Region<'a> {
    pub name: &'a str,
    pub entries: Vec<&'a Line>,
    pub phases: Phases,
}

/// The one that took longest comes first.
pub fn of(entries: &[Line]) -> Vec<Region<'_>> {
    let mut regions = BTreeMap::new();
    for entry in entries {
        let new = || Region { name: &entry.region, entries: Vec::new(), phases: Phases::default() };
        let region = regions.entry(&entry.region).or_insert_with(new);
        region.entries.push(entry);
        region.phases.add(Phases::of(entry));
    }
    let mut regions: Vec<_> = regions.into_values().collect();
    regions.sort_by(|a, b| b.phases.total().total_cmp(&a.phases.total()));
    regions
}

impl Region<'_> {
    pub fn sum(&self, field: impl Fn(&Line) -> u64) -> u64 {
        self.entries.iter().map(|entry| field(entry)).fold(0, u64::saturating_add)
    }

    /// How many nodes took tasks, and how many were offered. The second is zero where the cluster does not say.
    pub fn nodes(&self) -> (u64, u64) {
        let used = BTreeSet::from_iter(self.entries.iter().flat_map(|entry| entry.nodes_used())).len() as u64;
        let offered = self.entries.iter().map(|entry| u64::from(entry.nodes_offered)).max().unwrap_or(0);
        // A job that is replaced may come back on another machine.
        (used, if offered > 0 { offered.max(used) } else { 0 })
    }

    pub fn summary(&self) -> String {
        let mut engines = BTreeMap::new();
        self.entries.iter().for_each(|entry| *engines.entry(entry.engine.as_str()).or_insert(0) += 1);
        let place = |(engine, count): (&str, u64)| {
            let entries = counted(count, "entry", "entries");
            if engine == "off" {
                format!("{entries} as plain OpenMP")
            } else {
                format!("{entries} on {engine}")
            }
        };
        let mut parts: Vec<String> =
            [duration(self.phases.total())].into_iter().chain(engines.into_iter().map(place)).collect();
        let (used, offered) = self.nodes();
        parts.extend((offered > 0).then(|| format!("{used} of {} used", counted(offered, "node", "nodes"))));
        let (sent, received) = (self.sum(|entry| entry.bytes_in), self.sum(|entry| entry.bytes_out));
        if sent > 0 {
            parts.push(format!("{} sent, {} received", HumanBytes(sent), HumanBytes(received)));
        }
        let between = self.sum(|entry| entry.bytes_between_nodes);
        parts.extend((between > 0).then(|| format!("{} between nodes", HumanBytes(between))));
        let (steps, replayed) =
            (self.sum(|entry| entry.resident.into()), self.sum(|entry| entry.replayed_entries.into()));
        parts.extend((steps > 0).then(|| format!("data stayed on the nodes in {steps}")));
        parts.extend((replayed > 0).then(|| format!("{} replayed", counted(replayed, "entry", "entries"))));
        let retries = self.sum(|entry| entry.retries.into());
        parts.extend((retries > 0).then(|| format!("{} retried", counted(retries, "task", "tasks"))));
        parts.join(", ")
    }
}
