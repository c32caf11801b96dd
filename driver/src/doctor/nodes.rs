//! The table of the nodes that took part.

use crate::terminal::printable;
use omr_stats::Line;
use omr_stats::timeline::Timeline;
use std::fmt::Write;

/// `fetch` is the entry in which each node read the same table.
pub fn table(fetch: &Line, others: &[Line]) -> String {
    let mut all = Timeline::default();
    for machine in std::iter::once(fetch).chain(others).flat_map(|entry| &entry.machines) {
        all.add_machine(machine.clone());
    }
    let width =
        all.machines.iter().map(|machine| machine.name.chars().count()).fold("node".len(), usize::max);
    let mut text = format!("{:width$}  slots  {:10}  {:>10}  GPU", "node", "CPU", "bandwidth");
    let mut machines: Vec<_> = all.machines.iter().enumerate().collect();
    machines.sort_by_key(|(_, machine)| &machine.name);
    for (index, machine) in machines {
        let (cpu, gpu) = (
            printable(machine.variant.as_deref().unwrap_or("unknown")),
            machine.gpu.as_deref().unwrap_or("none"),
        );
        let speed = bandwidth(fetch, index).map_or("-".into(), |speed| format!("{:.0} MB/s", speed / 1e6));
        let _ = write!(
            text,
            "\n{:width$}  {:>5}  {cpu:10}  {speed:>10}  {}",
            printable(&machine.name),
            machine.slots,
            printable(gpu)
        );
    }
    text
}

/// A node's first span waits for all of the table.
fn bandwidth(fetch: &Line, machine: usize) -> Option<f64> {
    let bytes = fetch.machines.get(machine).map(|machine| machine.bytes_in).filter(|&bytes| bytes > 0)?;
    let waits = fetch
        .spans
        .iter()
        .filter(|span| span.machine == machine)
        .map(|span| span.to - span.from - span.compute);
    waits.reduce(f64::max).map(|seconds| bytes as f64 / seconds)
}
