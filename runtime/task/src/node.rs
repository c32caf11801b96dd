//! What tasks need of the process that they run in.

use std::sync::atomic::AtomicI32;

use omr_abi::log::{Captured, Log, Stream};
use omr_abi::span::Span;
use omr_protocol::worker::Ending;
use omr_support::message::Reason;

use crate::module::Reducer;

/// Lets the deferred code and output of tasks on the host take effect while the entry runs. A span has its *turn* once
/// all earlier spans have taken effect. Task order is kept unless a log is forced out of turn, or the order is given
/// up.
pub trait Turns: Sync {
    fn reducer(&self) -> &Reducer;

    /// The addresses of the locks that updates name by number.
    fn locks(&self) -> &[usize];

    fn has_turn(&self, span: Span) -> bool;

    /// Takes the start of a span's log. All that the span has logged takes effect now, out of turn if need be.
    fn force(&self, span: Span, log: &mut Log);

    /// Prints a span's text now, and takes it out of its log.
    fn print(&self, span: Span, log: &mut Log);

    /// Prints the text in part of a log, and returns the rest. Unlike [`Self::print`] it does not wait for a replay,
    /// which may itself be waiting for a lock that the caller holds.
    fn print_now(&self, bytes: &[u8]) -> Log;

    /// Folds partial results where they are, if the span's turn comes soon. Returns whether it did.
    fn fold(&self, span: Span, log: &mut Log, site: usize, objects: &[Captured<'_>]) -> bool;

    /// From now on, partial results reach their variables as soon as they are handed over, and not at the phase's end.
    fn complete_reductions(&self);

    /// Whether tasks run their deferred code at once and in any order, as OpenMP's threads do.
    fn is_unordered(&self) -> bool;

    /// Makes [`Self::is_unordered`] true for the rest of the entry.
    fn give_up_order(&self, why: Reason);
}

/// The settings that OpenMP keeps for each of its tasks. A change to one ends with the task that made it.
#[derive(Clone, Copy, PartialEq)]
pub struct TaskSettings {
    pub max_threads: i32,
    pub max_active_levels: i32,
    pub is_dynamic: bool,
    pub schedule: (u32, i32),
}

/// The host or a worker.
pub trait Node: Sync {
    /// Whether tasks work on the program's live memory.
    fn is_host(&self) -> bool;

    fn is_host_address(&self, address: usize) -> bool;

    /// Whether a replay's output waits for the commit. Its text for the host's files must then wait too.
    fn prints_late(&self) -> bool {
        false
    }

    /// Is told of what this thread's task prints to standard error, which its log has too.
    fn copy_error(&self, _task: u32, _stream: Stream, _text: &[u8]) {}

    /// Adds to a task's log what it has done to files.
    fn finish_files(&self, _log: &mut Log) {}

    /// Flushes the streams that this thread's task has opened, unless they are the C library's own.
    fn flush_files(&self) {}

    /// The name of the library function at a host address.
    fn function_name(&self, address: usize) -> Option<String>;

    /// The host's `omp_get_wtime()`.
    fn clock(&self) -> f64;

    /// How many cores run no task. Nested regions borrow them.
    fn idle_cores(&self) -> &AtomicI32;

    /// Present on the host, unless what tasks do may have to be taken back.
    fn turns(&self) -> Option<&dyn Turns> {
        None
    }

    /// Called at a barrier. May take the span's log, which ends with that barrier. Returns false if another task was
    /// refused.
    fn barrier(&self, _span: Span, _log: &mut Log) -> bool {
        true
    }

    /// May take the start of a log that has grown long, and returns whether it did. `may_replay` is false while the task
    /// is inside the C library's printing, which replayed code could enter again.
    fn relieve(&self, _span: Span, _log: &mut Log, _may_replay: bool) -> bool {
        false
    }

    /// Fills `value` with what a flag holds on the host now. Returns false if the task should read its own memory.
    fn poll(&self, _address: u64, _value: &mut [u8]) -> bool {
        false
    }

    /// A task is about to run code that may wait for another thread of its team.
    fn may_wait(&self) {}

    /// Waits for the OpenMP tasks that the host's own code has made on this thread.
    fn await_tasks(&self) {}

    /// This thread's `omp_get_max_threads()`, if the host's own code may have changed that since the entry began.
    fn own_max_threads(&self) -> Option<i32> {
        None
    }

    /// This thread's settings, if the host's own code may change them.
    fn task_settings(&self) -> Option<TaskSettings> {
        None
    }

    fn restore_task_settings(&self, _earlier: TaskSettings) {}

    /// The address of the real stream behind a stand-in, if the host's own code may use it while tasks run.
    fn shared_ostream(&self, _index: usize) -> Option<usize> {
        None
    }

    /// Runs a part of a nested region, so that the host's own code finds itself in a team of one.
    fn nest(&self, part: &(dyn Fn() + Sync)) {
        part();
    }

    /// Enters the `critical` section whose lock is at this host address.
    fn lock(&self, lock: usize);

    /// As [`Self::lock`], if that needs no waiting.
    fn try_lock(&self, _lock: usize) -> bool {
        false
    }

    fn unlock(&self, lock: usize);

    /// Holds a lock until the result is dropped, for a caller that already holds another. Returns `None` if the wait is
    /// so long that it may be a deadlock.
    fn lock_beside(&self, _lock: usize) -> Option<Box<dyn Send>> {
        None
    }

    /// A task cannot go on here. If this returns, the task is abandoned.
    fn refuse(&self, _reason: &Reason) {}

    /// Prints the output of a replay that will not come to its end.
    fn print_last(&self, _log: Log) {}

    /// A task ends the program. `log` holds what its span has produced so far.
    fn end(&self, span: Span, log: Log, ending: Ending) -> !;
}
