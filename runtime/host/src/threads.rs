//! The `threads` engine: tasks run on the program's OpenMP threads, in its live memory.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use omr_format::bundle::Split;
use omr_format::lock;
use omr_format::message::{Number, Reason};
use omr_format::protocol::{Entry, Span};
use omr_format::timeline::{Activity, HOST, Machine, Stretch, Timeline};
use omr_task::Runner;
use omr_task::undo::Undo;

use crate::barrier::Barrier;
use crate::commit::{Memory, Pending};
use crate::dealer::{ByShares, InOrder, Stops, share};
use crate::node::HostNode;
use crate::region::Loaded;
use crate::results::Results;
use crate::settings::settings;
use crate::{libomp, output};

struct Team<'a> {
    loaded: &'static Loaded,
    entry: &'a Entry,
    /// The logs of the tasks before this one are not wanted.
    folded: u32,
    results: Mutex<Results>,
    /// With their phases.
    undos: Mutex<Vec<(usize, Undo)>>,
    refusal: OnceLock<Reason>,
    /// Present if statistics are wanted.
    timeline: Option<&'a Mutex<Timeline>>,
}

/// An entry that is shorter gains from what the last one left in each core's cache.
const BRIEF: Duration = Duration::from_millis(20);
/// In one that is shorter, threads lose more than they gain by helping each other.
const TINY: Duration = Duration::from_micros(50);
/// The same for a loop whose schedule says that its iterations are even.
const TINY_IF_STATIC: Duration = Duration::from_millis(1);

/// The tasks of a loop from one on.
pub struct Portion<'a> {
    pub first: u32,
    /// How long the region's last entry took.
    pub last_time: Duration,
    pub is_static: bool,
    /// May hold the logs of later tasks already, from a trip that failed.
    pub results: Results,
    pub stops: Option<Stops<'a>>,
}

/// On an error the program's memory is as it was. `before_end` runs if a task ends the program.
pub fn run(
    loaded: &'static Loaded,
    entry: &Entry,
    threads: u32,
    Portion { first, last_time, is_static, mut results, stops }: Portion<'_>,
    timeline: &Mutex<Timeline>,
    before_end: &(dyn Fn() + Sync),
) -> Result<Pending, Reason> {
    let traits = &loaded.code.traits;
    results.forget_early();
    let folded = results.next;
    let team = Team {
        loaded,
        entry,
        folded,
        results: Mutex::new(results),
        undos: Mutex::default(),
        refusal: OnceLock::new(),
        timeline: settings().stats.as_ref().map(|_| timeline),
    };
    if let Some(timeline) = team.timeline {
        let variant = Some(loaded.mapper.variant.name().into());
        lock(timeline).add_machine(Machine {
            name: HOST.into(),
            slots: threads,
            variant,
            ..Machine::default()
        });
    }
    let has_real_barriers = traits.checks_barriers;
    let barrier = Barrier::new(entry.tasks);
    let before_end = |span: Span| {
        // Earlier tasks print first, and may end the program first. At a barrier they would wait for this one.
        while !has_real_barriers && lock(&team.results).next < span.first {
            std::thread::sleep(Duration::from_millis(1));
        }
        // What earlier tasks printed, if it was held back.
        if let Some(phase) = lock(&team.results).phases.first_mut() {
            output::deliver(&loaded.ostreams, &std::mem::take(&mut phase.ordered));
        }
        before_end();
    };
    let working = threads.min(entry.tasks);
    let idle_cores = AtomicI32::new((threads - working) as i32);
    let node = HostNode {
        loaded,
        idle_cores,
        barrier: has_real_barriers.then_some(&barrier),
        before_end: &before_end,
    };
    let single = |task: u32| Span { first: task, end: task + 1 };

    match traits.split {
        _ if entry.tasks == 0 => {}
        Split::Team => libomp::parallel(entry.tasks, |thread, size| {
            if has_real_barriers && size != entry.tasks {
                let text = "OpenMP gave it fewer threads than its barriers need; unset OMP_DYNAMIC";
                team.refusal.get_or_init(|| Number::BARRIER.because(text));
                return;
            }
            team.work(&node, (thread..entry.tasks).step_by(size as usize).map(single));
        }),
        Split::Loop(shape) => {
            let end = entry.tasks - u32::from(shape.last_task_waits);
            let in_order = InOrder::new(Span { first, end }, folded, stops);
            let last_time = if first == 0 && stops.is_none() { last_time } else { Duration::MAX };
            if last_time < if is_static { TINY_IF_STATIC } else { TINY } {
                libomp::parallel(working, |thread, size| {
                    team.work(&node, share(end, thread, size).into_iter())
                });
            } else if last_time < BRIEF {
                let shares = ByShares::new(end, working);
                libomp::parallel(working, |thread, size| team.work(&node, shares.spans(thread, size)));
            } else {
                libomp::parallel(working, |_, size| team.work(&node, in_order.spans(size)));
            }
            if shape.last_task_waits && !in_order.is_stopped() {
                libomp::parallel(1, |_, _| team.work(&node, std::iter::once(single(end))));
            }
        }
    }

    // Threads may write one byte in different phases, so the latest is taken back first.
    let mut undos = team.undos.into_inner().unwrap_or_else(PoisonError::into_inner);
    undos.sort_by_key(|&(phase, _)| std::cmp::Reverse(phase));
    let undos: Vec<Undo> = undos.into_iter().map(|(_, undo)| undo).collect();
    if let Some(reason) = team.refusal.into_inner() {
        if !traits.checks_deferred && reason.number != Number::BARRIER {
            // Tasks have written, and nothing can take that back. Only invalid OpenMP leads here.
            crate::messages::stop(None, &reason);
        }
        undos.into_iter().for_each(Undo::apply);
        return Err(reason);
    }
    let results = team.results.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(Pending { results, memory: Memory::Written(undos) })
}

impl Team<'_> {
    fn timed<T>(&self, span: Span, run: impl FnOnce() -> T) -> T {
        let Some(timeline) = self.timeline else { return run() };
        let (start, outcome, end) = (SystemTime::now(), run(), SystemTime::now());
        let (activity, computing) = (Activity::Run, end.duration_since(start).unwrap_or_default());
        lock(timeline).stretches.push(Stretch {
            machine: 0,
            activity,
            span,
            start,
            end,
            computing,
            is_lost: false,
        });
        outcome
    }

    fn work(&self, node: &HostNode<'_>, spans: impl Iterator<Item = Span>) {
        let mut runner = Runner::new(node, &self.loaded.mapper, self.entry);
        for span in spans.take_while(|_| self.refusal.get().is_none()) {
            let collected = self.timed(span, || runner.run(span, false)).and_then(|log| {
                let mut results = lock(&self.results);
                if span.first >= self.folded {
                    results.add(self.entry, span, log)?;
                }
                // Output need not wait for the end, unless it may be taken back or is to be compared.
                let is_final = !self.loaded.code.traits.checks_deferred && !settings().check;
                if let Some(phase) = results.phases.first_mut().filter(|_| is_final) {
                    output::deliver(&self.loaded.ostreams, &std::mem::take(&mut phase.ordered));
                }
                Ok(())
            });
            if let Err(reason) = collected {
                self.refusal.get_or_init(|| reason);
                node.barrier.into_iter().for_each(Barrier::call_off);
            }
        }
        node.idle_cores.fetch_add(1, Relaxed);
        let undos = runner.take_undos();
        if !undos.is_empty() {
            lock(&self.undos).extend(undos.into_iter().enumerate());
        }
    }
}
