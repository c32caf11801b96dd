//! What tasks need of the process that they run in.

use std::sync::atomic::AtomicI32;

use omr_format::log::Log;
use omr_format::message::Reason;
use omr_format::protocol::{Ending, Span};

/// The host or a worker.
pub trait Node: Sync {
    /// Whether tasks work on the program's live memory.
    fn is_host(&self) -> bool;

    fn is_host_address(&self, address: usize) -> bool;

    /// The name of the library function at a host address.
    fn function_name(&self, address: usize) -> Option<String>;

    /// The host's `omp_get_wtime()`.
    fn clock(&self) -> f64;

    /// How many cores run no task. Nested regions borrow them.
    fn idle_cores(&self) -> &AtomicI32;

    /// Returns false if another task has given the region back.
    fn barrier(&self) -> bool {
        true
    }

    /// Enters the critical section whose lock is at this host address.
    fn lock(&self, lock: usize);

    fn unlock(&self, lock: usize);

    /// A task cannot go on here. If this returns, the task is abandoned.
    fn refuse(&self, _reason: &Reason) {}

    /// A task ends the program. `log` holds what its span has produced so far.
    fn end(&self, span: Span, log: Log, ending: Ending) -> !;
}
