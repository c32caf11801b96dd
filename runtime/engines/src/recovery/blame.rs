//! Decides when to stop replacing lost workers, and says why.

use omr_abi::span::Span;
use omr_support::message::{Number, Reason, signal_name};

use crate::schedule::board::Part;
use crate::schedule::ledger::{Ledger, MOST_CRASHES};
use crate::{Division, Policy};

const MOST_FAILED_STARTS: usize = 20;
const MOST_LOST_HUBS: usize = 3;

#[derive(Default)]
pub struct FailedStarts {
    workers: usize,
    hubs: usize,
}

impl FailedStarts {
    /// A few bad nodes do not stop an entry that others work on.
    pub fn count(&mut self, has_clashed: bool, workers: usize, others_work: bool) -> Result<(), Reason> {
        self.workers += usize::from(!others_work);
        if self.workers <= MOST_FAILED_STARTS + workers {
            Ok(())
        } else if has_clashed {
            Err(Number::ENGINE.because(
                "every worker's own memory lies where the host's does; turn on address space randomisation",
            ))
        } else {
            Err(Number::ENGINE
                .because("workers end as soon as they start; check the limits on memory and processes"))
        }
    }

    pub fn may_start_hub(&mut self) -> bool {
        self.hubs += 1;
        self.hubs <= MOST_LOST_HUBS
    }
}

/// Marks the spans that may have caused a worker's end. Returns them if it crashed, and an error if one has had
/// its last attempt.
pub fn judge(
    part: &Part,
    ledger: &mut Ledger,
    policy: Policy,
    division: Division,
) -> Result<Vec<Span>, Reason> {
    // On one machine there is no network to blame, and no agent to tell of a kill.
    let crash = part.crash.or((policy == Policy::OneMachine).then_some((None, libc::SIGKILL)));
    let named = crash.and_then(|(tasks, _)| tasks);
    let suspects: Vec<Span> = (part.spans())
        .filter(|&span| (part.running.is_empty() || part.runs(span)) && ledger.is_wanted(span))
        .filter(|span| named.is_none_or(|tasks| (span.first..span.end).contains(&tasks.first)))
        .collect();
    for &span in &suspects {
        if !ledger.blame(span, &part.node, crash.is_some()) {
            let (task, node) = (division.describe(named.unwrap_or(span)), &part.node);
            let place = if policy == Policy::OneMachine { "in" } else { "on" };
            return Err(Number::TASK_CRASH.because(match crash {
                Some((_, signal)) => format!(
                    "the task for {task} crashed {MOST_CRASHES} times, last with {} {place} {node}; {}",
                    signal_name(signal),
                    remedy(&part.backtrace)
                ),
                None => format!(
                    "the task for {task} keeps losing its node, last {node}; check that the node has the memory for it"
                ),
            }));
        }
    }
    Ok(if crash.is_some() { suspects } else { Vec::new() })
}

fn remedy(backtrace: &str) -> String {
    let hint = if backtrace.is_empty() { ", or build with -g for a backtrace" } else { backtrace };
    format!("debug it with OMR_ENGINE=off{hint}")
}
