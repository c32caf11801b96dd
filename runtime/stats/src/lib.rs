//! A line of `OMR_STATS`. `docs/reports.md` describes the fields.

pub mod phases;
pub mod timeline;
pub mod words;

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::timeline::{Activity, HOST, Machine, Stretch};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Line {
    pub region: String,
    pub engine: String,
    pub tasks: u32,
    pub host_tasks: u32,
    pub workers: u32,
    pub variants: Vec<String>,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub bytes_between_nodes: u64,
    pub resident: bool,
    pub replayed_entries: u32,
    pub pulled_home: Option<Pull>,
    pub retries: u32,
    pub copies: u32,
    pub nodes: Vec<String>,
    pub task_counts: Vec<u32>,
    pub seconds: f64,
    pub fallback: Option<String>,
    pub process: u32,
    pub start: f64,
    pub slots: u32,
    pub nodes_offered: u32,
    pub machines: Vec<Machine>,
    pub spans: Vec<TimedSpan>,
}

impl Line {
    /// The cluster's nodes whose tasks counted.
    pub fn nodes_used(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().map(String::as_str).filter(|&node| node != HOST)
    }
}

/// What the program has fetched from the nodes since the entry before, and the instruction that began it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pull {
    pub bytes: u64,
    pub seconds: f64,
    pub file: String,
    /// As the file has it.
    pub address: u64,
}

/// Times are seconds since the entry's start.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TimedSpan {
    pub machine: usize,
    pub activity: Activity,
    /// The first task, and the one after the last.
    pub tasks: [u32; 2],
    pub from: f64,
    pub to: f64,
    pub compute: f64,
    pub lost: bool,
}

impl TimedSpan {
    pub fn new(stretch: &Stretch, entry_start: SystemTime) -> Self {
        let seconds = |time: Duration| time.as_nanos() as f64 / 1e9;
        let since = |time: SystemTime| seconds(time.duration_since(entry_start).unwrap_or_default());
        Self {
            machine: stretch.machine,
            activity: stretch.activity,
            tasks: [stretch.span.first, stretch.span.end],
            from: since(stretch.start),
            to: since(stretch.end),
            compute: seconds(stretch.computing),
            lost: stretch.is_lost,
        }
    }
}
