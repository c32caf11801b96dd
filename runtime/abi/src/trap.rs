//! What a mapper tells the runtime before it does something that only the host can do.

/// Says what the host must put in order before a task goes on past a *trap*. A worker never goes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Trap {
    /// It touches nothing that a task holds back, as a probe of the CPU does not.
    Harmless,
    /// A function's static variable is about to be initialised, under the guard that is the trap's subject.
    GuardAcquire,
    /// That is done, and other threads may now count on all that the task did so far.
    GuardRelease,
    /// `pthread_once` or `std::call_once` on the trap's subject. Once that has run, this is no trap.
    Once,
    /// It may use what deferred code changes, but neither prints nor waits for another thread.
    Quiet,
    /// It may do anything.
    Opaque,
}
