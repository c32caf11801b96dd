//! `parallel` inside a task. A plain loop is spread over the node's idle cores; anything else gets a team of one.
//!
//! Such a loop is cut into [`TASKS`] inner tasks. The outer task's thread starts on them alone. If enough work is left,
//! it borrows idle cores and starts an extra thread on each. A loop that is `fusable`, which means that any split gives
//! the same bits, runs as one task if no core is idle.
//!
//! **Invariant.** The result does not depend on how many cores were idle: the split is fixed unless it cannot matter,
//! and inner tasks combine their reductions in task order.

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use omr_abi::span::Span;
use omr_abi::symbols::Sharing;

use crate::cpu;
use crate::state::member::{Member, Nesting, Team};
use crate::state::{Task, check_arithmetic, with_task};

/// Fixed, so that the bits do not depend on how many cores are idle.
const TASKS: u32 = 64;
/// Below this, starting threads costs more than they save.
const WORTH_THREADS: Duration = Duration::from_micros(400);
const THREAD_STACK_BYTES: usize = 256 << 20;

#[derive(Clone, Copy)]
struct Body {
    function: unsafe extern "C" fn(usize),
    arguments: usize,
}

impl Body {
    fn run(self, member: Member, team: Option<&Team>) {
        // SAFETY: the reference is removed from the task again below.
        let lasting = team.map(|team| unsafe { &*std::ptr::from_ref(team) });
        let outer = with_task(|task| {
            let nesting = Nesting { depth: task.nesting.depth + 1, team: lasting, has_turn: false };
            (std::mem::replace(&mut task.member, member), std::mem::replace(&mut task.nesting, nesting))
        });
        // SAFETY: the pass paired this function with these arguments.
        with_task(|task| task.node).nest(&|| unsafe { (self.function)(self.arguments) });
        let had_turn = with_task(|task| {
            task.member = outer.0;
            std::mem::replace(&mut task.nesting, outer.1).has_turn
        });
        if let Some(team) = team.filter(|_| had_turn) {
            team.turn.store(member.span.end, Ordering::Release);
        }
    }

    /// Returns false if every task was taken.
    fn run_next(self, team: &Team) -> bool {
        let first = team.next.fetch_add(1, Ordering::Relaxed);
        if first < TASKS {
            self.run(Member::new(Span { first, end: first + 1 }, TASKS, false), Some(team));
        }
        first < TASKS
    }
}

/// `__omr_nested`
pub extern "C" fn parallel(
    function: unsafe extern "C" fn(usize),
    arguments: usize,
    sharing: Sharing,
    fusable: bool,
) {
    let body = Body { function, arguments };
    let (node, mapper, entry, span, running) =
        with_task(|task| (task.node, task.mapper, task.entry, task.span, task.running));
    // The extra threads are not OpenMP's, so the host's own code would take each of them for thread 0.
    let may_meet_host = sharing == Sharing::PartsWithPointerCalls && node.is_host();
    let no_cores = AtomicI32::new(0);
    let idle = if may_meet_host { &no_cores } else { node.idle_cores() };
    if sharing == Sharing::Whole || (fusable && idle.load(Ordering::Relaxed) <= 0) {
        return body.run(Member::new(Span { first: 0, end: 1 }, 1, false), None);
    }
    let team = Team::default();
    let earlier_logs = with_task(|task| {
        task.earlier_logs.push(Arc::new(std::mem::take(&mut task.log)));
        task.earlier_logs.clone()
    });
    let depth = with_task(|task| task.nesting.depth);
    let extra_logs = Mutex::new(Vec::new());
    let extra_thread = || {
        let mut task = Task::new(node, mapper, entry);
        (task.span, task.running, task.earlier_logs) = (span, running, earlier_logs.clone());
        task.nesting.depth = depth;
        cpu::set_float_control(entry.float_control);
        task.enter(|| while body.run_next(&team) {});
        check_arithmetic(node, entry);
        task.pending.flush(&mut task.log);
        omr_support::lock(&extra_logs).extend(task.log.0);
        idle.fetch_add(1, Ordering::Relaxed);
    };
    let started = Instant::now();
    std::thread::scope(|scope| {
        while body.run_next(&team) {
            let taken = team.next.load(Ordering::Relaxed).min(TASKS);
            let is_worthwhile = || started.elapsed() * (TASKS - taken) > WORTH_THREADS * taken;
            let borrow = |cores: i32| (cores > 0 && is_worthwhile()).then_some(cores - 1);
            for _ in taken + 1..TASKS {
                if idle.fetch_update(Ordering::Relaxed, Ordering::Relaxed, borrow).is_err() {
                    break;
                }
                if std::thread::Builder::new()
                    .stack_size(THREAD_STACK_BYTES)
                    .spawn_scoped(scope, extra_thread)
                    .is_err()
                {
                    idle.fetch_add(1, Ordering::Relaxed);
                }
            }
        }
    });
    drop(earlier_logs);
    with_task(|task| {
        let earlier = task.earlier_logs.pop().map(Arc::unwrap_or_clone).unwrap_or_default();
        let later = std::mem::replace(&mut task.log, earlier);
        task.log.0.extend(later.0.into_iter().chain(omr_support::lock(&extra_logs).drain(..)));
    });
}

/// `__kmpc_reduce`, which only nested regions still call. Tasks update the originals in task order.
pub extern "C" fn reduce() -> i32 {
    let (team, first) = with_task(|task| {
        task.nesting.has_turn = true;
        (task.nesting.team, task.member.span.first)
    });
    while team.is_some_and(|team| team.turn.load(Ordering::Acquire) != first) {
        std::thread::yield_now();
    }
    1
}
