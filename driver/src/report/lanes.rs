//! Lays an entry's spans out in lanes, within which none overlap, and names them.

use omr_stats::timeline::Activity;
use omr_stats::{Line, TimedSpan};

pub type Lane<'a> = Vec<&'a TimedSpan>;

/// For each of the entry's machines.
pub fn of(entry: &Line) -> Vec<Vec<Lane<'_>>> {
    let mut machines = vec![Vec::<Lane>::new(); entry.machines.len()];
    for span in &entry.spans {
        let lanes = &mut machines[span.machine];
        match lanes.iter_mut().find(|lane| lane.last().is_some_and(|last| last.to <= span.from)) {
            Some(lane) => lane.push(span),
            None => lanes.push(vec![span]),
        }
    }
    machines
}

pub fn kind(span: &TimedSpan) -> &'static str {
    match span.activity {
        _ if span.lost => "lost",
        Activity::Run => "compute",
        Activity::Retry => "retry",
        Activity::Copy => "copy",
        Activity::Return => "transfer",
    }
}

pub fn label(span: &TimedSpan) -> String {
    let what = match span.tasks {
        _ if span.activity == Activity::Return => "returning changes".into(),
        [first, end] if end <= first.saturating_add(1) => format!("task {first}"),
        [first, end] => format!("tasks {first} to {}", end - 1),
    };
    match kind(span) {
        "compute" | "transfer" => what,
        unusual => format!("{what} ({unusual})"),
    }
}
