//! One line for a region where something is plainly wrong.

use super::regions::Region;
use omr_stats::Line;
use omr_stats::words::counted;

/// A region that takes less in all has nothing worth gaining.
const NOTEWORTHY_SECONDS: f64 = 0.1;
/// In a shorter entry, keeping the statistics is itself a large part.
const MEASURABLE_SECONDS: f64 = 0.005;
/// An entry that moves less waits for something else than the host's memory.
const FEW_BYTES: u64 = 1 << 20;

pub fn on(region: &Region<'_>) -> Option<String> {
    let (entries, phases) = (&region.entries, region.phases);
    let reasons: Vec<&str> =
        entries.iter().filter_map(|entry| entry.fallback.as_deref()?.lines().next()).collect();
    if let Some(reason) = reasons.first() {
        return Some(format!("{} fell back: {reason}", counted(reasons.len() as u64, "entry", "entries")));
    }
    let longest: &Line = entries.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    let has_left_host = !["threads", "off"].contains(&longest.engine.as_str());
    if phases.total() < NOTEWORTHY_SECONDS || (!has_left_host && longest.seconds < MEASURABLE_SECONDS) {
        return None;
    }
    let exceeds = |seconds: f64, share: f64| phases.share(seconds) > share;
    let is_starved = has_left_host && exceeds(phases.transfer, 0.4) && phases.transfer > phases.compute;
    Some(if exceeds(phases.lost, 0.15) {
        "much work is lost with its workers; see the cluster's log (OMR_LOG) for nodes that die or lack memory".into()
    } else if has_left_host && exceeds(phases.start_up, 0.5) {
        "starting the engine takes longer than the work; give it more work, or unset OMR_STRICT and OMR_PLACEMENT".into()
    } else if is_starved
        && region.sum(|entry| entry.bytes_in.saturating_add(entry.bytes_out))
            < FEW_BYTES * entries.len() as u64
    {
        "tasks wait for the store or the network longer than they compute; do more in each entry, and with each byte".into()
    } else if is_starved {
        "moving data takes longer than computing; keep large arrays in datasets, or unset OMR_STRICT and OMR_PLACEMENT".into()
    } else if exceeds(phases.merge, 0.4) {
        "the host's merge takes much of the time; use reductions in place of `critical` and `atomic`, and datasets for large results".into()
    } else if exceeds(phases.idle, 0.3) && longest.tasks < longest.slots {
        format!(
            "{} cannot fill {} slots; raise OMR_TASKS, use `collapse`, or raise OMP_NUM_THREADS if the region sees its team",
            counted(longest.tasks.into(), "task", "tasks"),
            longest.slots
        )
    } else if exceeds(phases.idle, 0.4) && has_long_tail(longest) {
        "a few long tasks keep the other slots waiting; raise OMR_TASKS, or split the longest iterations"
            .into()
    } else {
        return None;
    })
}

fn has_long_tail(entry: &Line) -> bool {
    entry.spans.iter().any(|span| span.compute > 0.4 * entry.seconds)
}

#[cfg(test)]
mod tests {
    use super::*;
    use omr_stats::TimedSpan;
    use omr_stats::phases::Phases;

    fn advice(engine: &str, tasks: u32, phases: Phases) -> Option<String> {
        let spans = vec![TimedSpan { compute: phases.idle, ..TimedSpan::default() }];
        let entry = Line {
            engine: engine.into(),
            seconds: phases.total(),
            tasks,
            slots: 8,
            spans,
            ..Line::default()
        };
        on(&Region { name: "", entries: vec![&entry], phases })
    }

    #[test]
    fn the_largest_loss_is_named() {
        let work = Phases { compute: 1.0, ..Phases::default() };
        for (tasks, phases, words) in [
            (99, Phases { start_up: 2.0, ..work }, "starting the engine"),
            (99, Phases { transfer: 2.0, ..work }, "the store or the network"),
            (99, Phases { merge: 2.0, ..work }, "merge"),
            (99, Phases { idle: 2.0, lost: 1.0, ..work }, "work is lost"),
            (2, Phases { idle: 2.0, ..work }, "2 tasks cannot fill 8 slots"),
            (99, Phases { idle: 2.0, ..work }, "long tasks"),
        ] {
            assert!(advice("mpi", tasks, phases).unwrap().contains(words), "{words}");
        }
    }

    #[test]
    fn a_healthy_or_brief_region_gets_none() {
        assert_eq!(
            advice("mpi", 99, Phases { compute: 1.0, transfer: 0.2, idle: 0.2, ..Phases::default() }),
            None
        );
        assert_eq!(advice("mpi", 99, Phases { start_up: 0.01, ..Phases::default() }), None);
    }
}
