//! Runs tasks on the host that may touch the targets of their own deferred code.
//!
//! Deferring a `critical` section is right only if no task needed its effects. Where the pass cannot prove that, tasks
//! *speculate*: each saves a byte before it first writes it, and logs the ranges that it touched. When all the tasks of
//! a *round* are done, their deferred code is replayed under a guard. If it meets those ranges, the whole round is
//! taken back. A loop is cut into many rounds, so that logs and saved bytes stay small. A region that is split by
//! thread is one round.
//!
//! **Invariant.** A round takes effect whole or not at all. Until its replay has passed, every shared byte that it
//! wrote can be restored, and none of its output is printed. A loop's rounds are consecutive runs of tasks, so the
//! tasks that have taken effect are always a prefix of the loop.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use omr_abi::log;
use omr_abi::log::{Event, Log};
use omr_abi::span::Span;
use omr_abi::update::Update;
use omr_protocol::worker::Entry;
use omr_support::lock;
use omr_support::message::Reason;
use omr_task::deferred::replay::{Replay, Touched};
use omr_task::effects::totals::Totals;
use omr_task::effects::undo::Undo;

use crate::backlog::Backlog;
use crate::commit::{Memory, Pending};
use crate::process::output;
use crate::region::Loaded;
use crate::results::node::HostNode;
use crate::results::{Cursor, Effects, Results};

/// A round is full at this many bytes of logs and saved memory for each thread. That outweighs the cost of starting a
/// round, and still fits the cache.
const BYTES_PER_THREAD: usize = 2 << 20;

#[derive(Default)]
pub struct Round {
    /// By the span's first task.
    logs: Mutex<BTreeMap<u32, (Span, Backlog)>>,
    /// Each undo, with the number of the phase whose writes it takes back.
    undos: Mutex<Vec<(usize, Undo)>>,
    bytes: AtomicUsize,
    pub refusal: OnceLock<Reason>,
}

impl Round {
    /// Takes a span's log, or the start of it. `saved` is how many more bytes its tasks have saved.
    pub fn keep(&self, span: Span, log: &mut Log, saved: usize) {
        self.bytes.fetch_add(log.0.len() + saved, Relaxed);
        lock(&self.logs)
            .entry(span.first)
            .or_insert((span, Backlog::default()))
            .1
            .append(std::mem::take(log));
    }

    /// Takes one thread's undos, which are indexed by phase.
    pub fn keep_undos(&self, undos: Vec<Undo>) {
        lock(&self.undos).extend(undos.into_iter().enumerate());
    }

    pub fn is_full(&self, threads: u32) -> bool {
        self.bytes.load(Relaxed) > BYTES_PER_THREAD * threads as usize
    }

    /// Passes the logs to `keep`. If that fails, or a task was refused, takes back the tasks' writes. Otherwise returns
    /// the undos.
    fn close(
        self,
        keep: impl FnOnce(Vec<(Span, Backlog)>) -> Result<(), Reason>,
    ) -> Result<Vec<Undo>, Reason> {
        // Threads may write one byte in different phases, so the latest is taken back first.
        let mut undos = self.undos.into_inner().unwrap_or_else(PoisonError::into_inner);
        undos.sort_by_key(|&(phase, _)| std::cmp::Reverse(phase));
        let undos = undos.into_iter().map(|(_, undo)| undo);
        let logs = self.logs.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().collect();
        match self.refusal.into_inner().map_or_else(|| keep(logs), Err) {
            Ok(()) => Ok(undos.collect()),
            Err(reason) => {
                ::log::debug!("a speculative round is taken back: {reason}");
                undos.for_each(Undo::apply);
                Err(reason)
            }
        }
    }

    /// Folds a round that is the whole entry, and leaves its check to the commit.
    pub fn into_pending(self, entry: &Entry, mut results: Results) -> Result<Pending, Reason> {
        let undos = self.close(|logs| {
            logs.into_iter().try_for_each(|(span, log)| results.add_backlog(entry, span, log))
        })?;
        Ok(Pending { results, memory: Memory::Speculated(undos) })
    }

    /// Checks a round of a loop, and lets it take effect. On an error, memory and `results` are as they were before the
    /// round.
    pub fn settle(self, loaded: &'static Loaded, entry: &Entry, results: &mut Results) -> Result<(), Reason> {
        let settled = self.close(|logs| {
            let earlier = results.phases.first().map(|phase| &phase.updates);
            let printed = replay(loaded, entry, &logs, earlier)?;
            printed.read(|bytes| output::deliver(&loaded.ostreams, bytes));
            for (span, log) in logs {
                debug_assert_eq!(span.first, results.next, "a round's spans must be consecutive");
                let mut cursor = Cursor::default();
                super::in_turn::or_stop(
                    log.try_read(|bytes| results.fold(entry, bytes, &mut cursor, Effects::Callers).map(drop)),
                );
                results.next = span.end;
            }
            Ok(())
        });
        settled.map(drop)
    }
}

/// Replays a round's `critical` sections under a guard, and returns the output. `earlier` has the updates of earlier
/// rounds, which wait for the loop's end.
fn replay(
    loaded: &'static Loaded,
    entry: &Entry,
    logs: &[(Span, Backlog)],
    earlier: Option<&Totals>,
) -> Result<Backlog, Reason> {
    let (mut touched, mut updated) = (Touched::new(), Totals::default());
    for (_, log) in logs {
        log.read(|bytes| {
            for event in log::events(bytes).flatten() {
                match event {
                    Event::Touched { watch, start, end } => {
                        touched.entry(watch as usize).or_default().add(start..end)
                    }
                    Event::Updates { packed, .. } if loaded.has_criticals() => {
                        updated.add_all(Update::unpack(packed))
                    }
                    _ => {}
                }
            }
        });
    }
    touched.values_mut().for_each(|ranges| ranges.settle());

    let (node, mut printed, mut task) = (HostNode::alone(loaded), Backlog::default(), 0);
    let mut replay = Replay::new(&node, loaded.modules(), entry, &loaded.locks, true);
    replay.avoid(touched, earlier.into_iter().chain([&updated]).collect());
    for (_, log) in logs {
        log.try_read(|bytes| {
            for event in log::events(bytes).flatten() {
                if let Event::Updates { start, end, packed } = event {
                    replay.check_updates(&(start..end), Update::unpack(packed))?;
                }
            }
            replay
                .run_log(bytes, &mut task, |kind| !kind.ends_phase())
                .map(|()| printed.append(replay.take_output()))
        })?;
    }
    replay.commit();
    Ok(printed)
}
