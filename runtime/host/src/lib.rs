//! The runtime that is linked into programs. The *host* is the program's own process, and an *entry* is one execution
//! of a tagged region. The host splits an entry into tasks, runs them on its own threads or sends them to an engine,
//! and makes their results take effect. `omr_task` runs the tasks, and defines the words *span*, *log*, *phase* and
//! *watch*.
//!
//! - [`region`]: a region's loaded code, and the memory that it refers to.
//! - [`invocation`]: one entry from start to finish. Begin reading there.
//! - [`placement`]: the cost model that chooses between the host's threads and the engine.
//! - [`threads`]: runs tasks on the program's OpenMP threads.
//! - [`remote`]: runs tasks on workers, to which [`address_space`] serves the host's memory.
//! - [`residence`]: leaves the data of a time loop on the nodes, and guards the program against its absence.
//! - [`results`]: folds the tasks' logs in task order. [`backlog`] holds those that must wait.
//! - [`commit`]: checks the results, and writes them into the program's memory.
//! - [`leases`] and [`files`]: the host's allocator and its files, as tasks on workers use them.
//! - [`datasets`]: arrays that live in the store and appear as memory.
//! - [`process`]: the program's libomp, streams, symbols and signals.
//! - [`settings`], [`stats`], [`summary`], [`progress`], [`check`] and [`unloading`]: the `OMR_*` variables, `OMR_STATS`,
//!   `OMR_SUMMARY`, the progress line, `OMR_CHECK` and `dlclose`.
//!
//! This file holds the C interface that the pass calls for each entry. No panic crosses it.

mod address_space;
mod backlog;
mod check;
mod commit;
mod datasets;
mod files;
mod invocation;
mod leases;
mod placement;
mod process;
mod progress;
mod region;
mod remote;
mod residence;
mod results;
mod settings;
mod stats;
mod summary;
mod threads;
mod unloading;

use std::panic::{AssertUnwindSafe, catch_unwind};

use omr_support::message::{Number, panic_text};
use omr_task::{errno, set_errno};

use crate::invocation::Invocation;
use crate::process::messages;
use crate::region::names::Hint;
use crate::region::{Descriptor, Region};

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn start() {
        std::panic::set_hook(Box::new(|panic| {
            let place = panic.location().map_or_else(String::new, |place| format!(" at {place}"));
            let text = format!(
                "a fault in OpenMR{place}: {}; please report it, and use OMR_ENGINE=off",
                panic_text(panic.payload())
            );
            messages::stop(None, &Number::RUNTIME_FAULT.because(text));
        }));
        guarded(|| {
            if settings::read_or_stop().summary {
                summary::begin();
            }
            omr_support::trace::start("program");
        });
    }
    start
};

/// Wraps each call from C, and leaves `errno` as it was. The panic hook normally ends the program with a message. A
/// panic that unwinds this far aborts.
fn guarded<R>(action: impl FnOnce() -> R) -> R {
    let programs_errno = errno();
    let result = catch_unwind(AssertUnwindSafe(action)).unwrap_or_else(|_| std::process::abort());
    set_errno(programs_errno);
    result
}

/// # Safety
/// `start` must point to `count` values that outlive `'a`, unless there are none.
unsafe fn slice<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: by the contract above.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

/// Begins an entry into a region. `threads` is the `num_threads` clause, or zero.
#[unsafe(no_mangle)]
unsafe extern "C" fn __omr_push_input(
    descriptor: &'static Descriptor,
    arguments: *const u64,
    argument_count: usize,
    hints: *const Hint,
    hint_count: usize,
    threads: i32,
) -> Box<Invocation> {
    // SAFETY: the pass passes arrays in the caller's frame, with their lengths.
    let (arguments, hints) = unsafe { (slice(arguments, argument_count), slice(hints, hint_count)) };
    let errno = errno();
    guarded(|| Box::new(Invocation::new(Region::of(descriptor), arguments, hints, threads, errno)))
}

#[unsafe(no_mangle)]
extern "C" fn __omr_trigger_and_wait(invocation: &mut Invocation) {
    guarded(|| invocation.run());
}

/// Returns false if nothing has changed, and the original region must run.
#[unsafe(no_mangle)]
extern "C" fn __omr_retrieve_output(invocation: &mut Invocation) -> bool {
    guarded(|| invocation.retrieve()).map(set_errno).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn __omr_finish(invocation: Box<Invocation>) {
    guarded(|| invocation.finish());
}

/// Objects of version 0.1 call this and `__omr_wait`. They must link, so that the compiler wrapper can then tell the
/// user to rebuild them.
#[unsafe(no_mangle)]
unsafe extern "C" fn __omr_waitpid(
    id: libc::pid_t,
    status: *mut libc::c_int,
    options: libc::c_int,
) -> libc::pid_t {
    // SAFETY: the program's own argument.
    unsafe { libc::waitpid(id, status, options) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __omr_wait(status: *mut libc::c_int) -> libc::pid_t {
    // SAFETY: the program's own argument.
    unsafe { __omr_waitpid(-1, status, 0) }
}
