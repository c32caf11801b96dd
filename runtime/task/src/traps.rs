//! What happens when a task reaches code that only the host can run.
//!
//! A task that is not [final](crate::state) is refused, and so goes home. A final one goes on, but the host's code
//! knows nothing of logs. What the task has held back, and that code could notice, must therefore take effect first.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicI32, Ordering};

use omr_abi::log::{self, Event};
use omr_abi::trap::Trap;
use omr_support::message::Number;

use crate::state::{
    Task, catch_up, is_final, print_at_once, print_so_far, refuse, undisturbed, use_host, with_task,
};

/// What glibc leaves in a `pthread_once_t` whose function has run.
const ONCE_IS_DONE: i32 = 2;

extern "C" fn do_nothing() -> c_int {
    0
}

/// `__omr_trap`: returns the function to call, which is `callee`. `deed` completes "a task ...".
pub unsafe extern "C" fn trap(callee: usize, deed: *const c_char, kind: Trap, subject: usize) -> usize {
    // SAFETY: the pass made a terminated string.
    let deed = || unsafe { CStr::from_ptr(deed) }.to_string_lossy();
    let why = || Number::HOST_BOUND_STATE.because(format!("a task {}, which only the host can do", deed()));
    // SAFETY: the subject of such a trap is the program's own `pthread_once_t`.
    let has_run = || unsafe { AtomicI32::from_ptr(subject as _) }.load(Ordering::Acquire) == ONCE_IS_DONE;
    match kind {
        Trap::Once if has_run() => return do_nothing as *const () as usize,
        _ if !is_final() => refuse(why()),
        Trap::Harmless => {}
        Trap::GuardAcquire => with_task(|task| task.open_guards.push((subject, logged_bytes(task)))),
        Trap::GuardRelease => {
            let (has_deferred, has_logged) = with_task(|task| {
                let at_start = task.open_guards.iter().rfind(|&&(guard, _)| guard == subject);
                (holds_deferred_code(task), at_start.is_none_or(|&(_, bytes)| bytes != logged_bytes(task)))
            });
            if has_deferred {
                use_host(why);
            }
            if has_logged {
                print_so_far();
            }
        }
        Trap::Quiet => use_host(why),
        Trap::Once => {
            use_host(why);
            print_at_once();
        }
        Trap::Opaque => {
            use_host(why);
            meet_unseen_code();
        }
    }
    callee
}

fn logged_bytes(task: &Task<'_>) -> usize {
    task.bytes_handed_over + task.log.0.len()
}

fn holds_deferred_code(task: &Task<'_>) -> bool {
    let sites = &task.mapper.traits.sites;
    let is_deferred = |event: Event<'_>| match event {
        Event::Record { site } => !sites[site as usize].kind.ends_phase(),
        event => matches!(event, Event::Updates { .. }),
    };
    task.bytes_handed_over > 0
        || task.pending.has_updates()
        || log::events(&task.log.0).flatten().any(is_deferred)
}

/// Code that the pass has not seen may print or wait, and may hold a barrier, after which a `nowait` reduction must be complete.
pub(crate) fn meet_unseen_code() {
    with_task(|task| task.node).may_wait();
    print_at_once();
    let turns = with_task(|task| {
        // No barrier of this team can be inside a `critical` section or a nested region.
        let may_meet_team = task.locks.are_free() && task.nesting.depth == 0;
        task.node.turns().filter(|_| may_meet_team && std::mem::take(&mut task.has_open_reduction))
    });
    if let Some(turns) = turns {
        undisturbed(|| turns.complete_reductions());
        catch_up(false);
    }
}
