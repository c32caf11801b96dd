//! The report in Chrome's trace event format, which Perfetto opens.
//!
//! Each machine is a process, and each of its lanes a thread. Each program has a process of its own for its entries.

use super::lanes;
use omr_stats::Line;
use serde_json::{Value, json};
use std::collections::HashMap;

#[derive(Default)]
struct Trace {
    events: Vec<Value>,
    processes: HashMap<String, usize>,
    /// By process, when each of its threads is free again.
    threads: HashMap<usize, Vec<u64>>,
}

impl Trace {
    /// Slices of one thread must not overlap, though entries from several threads of a program may.
    fn add(&mut self, process: &str, [from, to]: [f64; 2], name: &str, category: &str, details: Value) {
        let count = self.processes.len();
        let pid = *self.processes.entry(process.into()).or_insert_with(|| {
            self.events.push(
                json!({"ph": "M", "name": "process_name", "pid": count + 1, "args": {"name": process}}),
            );
            count + 1
        });
        let [from, to] = [from, to].map(|seconds| (seconds * 1e9) as u64);
        // A nanosecond shorter, so that rounding cannot make it overlap one that follows at once.
        let to = to.saturating_sub(1).max(from);
        let threads = self.threads.entry(pid).or_default();
        let lane = threads.iter().position(|&free| free <= from).unwrap_or(threads.len());
        // Perfetto takes a thread's number as unique across processes.
        let tid = pid << 16 | lane;
        if lane == threads.len() {
            threads.push(0);
            let name = format!("slot {lane}");
            self.events.push(
                json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}),
            );
        }
        threads[lane] = to + 1;
        let (ts, dur) = (from as f64 / 1e3, (to - from) as f64 / 1e3);
        self.events.push(json!({"ph": "X", "name": name, "cat": category, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": details}));
    }
}

pub fn render(entries: &[Line]) -> String {
    let mut entries: Vec<&Line> = entries.iter().collect();
    entries.sort_by(|a, b| a.start.total_cmp(&b.start));
    let (origin, mut trace) = (entries.first().map_or(0.0, |entry| entry.start), Trace::default());
    for entry in entries {
        let start = entry.start - origin;
        let details = json!({"engine": entry.engine, "tasks": entry.tasks, "retries": entry.retries, "fallback": entry.fallback});
        trace.add(
            &format!("program {}", entry.process),
            [start, start + entry.seconds],
            &entry.region,
            "entry",
            details,
        );
        for span in &entry.spans {
            let details = json!({"region": entry.region, "compute_seconds": span.compute});
            let (machine, times) = (&entry.machines[span.machine].name, [start + span.from, start + span.to]);
            trace.add(machine, times, &lanes::label(span), lanes::kind(span), details);
        }
    }
    json!({"traceEvents": trace.events, "displayTimeUnit": "ms"}).to_string()
}
