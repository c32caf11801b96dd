//! Decides when to stop replacing lost workers, and says why.
//!
//! A lost worker is charged to one of two budgets. If it never said hello, or its own memory *clashed* with the host's
//! addresses, it is a failed start. Otherwise the spans that it was running are the suspects, or its whole open batch
//! if none was running. A crash report that names a task narrows them to that task's span. The ledger counts each
//! suspect's failures.
//!
//! **Invariant.** A task that always crashes, or workers that never start, end the entry with an error after a bounded
//! number of attempts. A span is never blamed for a crash that names a task outside it.

use omr_abi::span::Span;
use omr_support::message::{Number, Reason, signal_name};

use crate::schedule::board::WorkerState;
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
    /// Counts a worker that failed to start, and fails once too many have. It is not counted while `others_work`, so a
    /// few bad nodes cannot stop an entry that is making progress.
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

/// Blames the spans that may have caused a worker's end. Returns them if the worker crashed, and none if it only
/// vanished. Fails if one of them has had its last attempt.
pub fn blame_spans(
    state: &WorkerState,
    ledger: &mut Ledger,
    policy: Policy,
    division: Division,
) -> Result<Vec<Span>, Reason> {
    // On one machine there is no network to fail and no agent to report a signal, so assume that a worker which
    // vanished was killed.
    let crash = state.crash.or((policy == Policy::OneMachine).then_some((None, libc::SIGKILL)));
    let named = crash.and_then(|(tasks, _)| tasks);
    let suspects: Vec<Span> = (state.spans())
        .filter(|&span| (state.running.is_empty() || state.runs(span)) && ledger.is_wanted(span))
        .filter(|span| named.is_none_or(|tasks| (span.first..span.end).contains(&tasks.first)))
        .collect();
    for &span in &suspects {
        if !ledger.blame(span, &state.node, crash.is_some()) {
            let (task, node) = (division.describe(named.unwrap_or(span)), &state.node);
            let place = if policy == Policy::OneMachine { "in" } else { "on" };
            return Err(Number::TASK_CRASH.because(match crash {
                Some((_, signal)) => format!(
                    "the task for {task} crashed {MOST_CRASHES} times, last with {} {place} {node}; {}",
                    signal_name(signal),
                    remedy(&state.backtrace)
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
