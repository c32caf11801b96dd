//! The state of the task that the current thread is running.
//!
//! A module calls the runtime through plain C functions, which have no argument for a context. They reach the current
//! [`Task`] through [`with_task`]. A replay has a `Task` too, and may run on a thread in the middle of another task.
//!
//! A task is *final* if it runs on the host and cannot be taken back. When a task meets something that only the host
//! can do, a final one goes ahead ([`use_host`]). Any other is *refused* ([`refuse`]): its stack is abandoned, its
//! effects are discarded, and the host runs it again.
//!
//! **Invariant.** There is at most one reference to a `Task` at a time. The closure given to `with_task` therefore
//! never calls into a module, nor anything that may replay. This is why callers take the log out of the task before
//! they pass it to the node, and put it back afterwards.
//!
//! State that lasts across a task's calls into the runtime goes in `Task`, with a file here if it has logic of its own.

pub mod heap;
pub mod locks;
pub mod member;
pub mod ostream;
pub mod share;

use std::cell::Cell;
use std::sync::Arc;

use omr_abi::bundle::Split;
use omr_abi::log::{Log, MOST_KEPT_BYTES};
use omr_abi::span::Span;
use omr_protocol::worker::Entry;
use omr_support::message::{Number, Reason};
use rustc_hash::FxHashSet;

use crate::cpu;
use crate::cpu::{abandon, call_abandonable};
use crate::effects::guard::Guard;
use crate::effects::pending::Pending;
use crate::effects::undo::Undo;
use crate::module::Mapper;
use crate::module::libraries::{errno, set_errno};
use crate::module::stream_buffer::Buffer;
use crate::node::Node;
use crate::state::heap::Heap;
use crate::state::locks::Locks;
use crate::state::member::{Member, Nesting};

pub(crate) struct Task<'a> {
    pub node: &'a dyn Node,
    pub mapper: &'a Mapper,
    pub entry: &'a Entry,
    pub span: Span,
    /// The tasks of the mapper call in progress, whatever regions are nested in it.
    pub running: Span,
    pub member: Member,
    pub nesting: Nesting<'a>,
    /// What came before `log`, set aside during nested loops. Any of their threads may end the program.
    pub earlier_logs: Vec<Arc<Log>>,
    pub log: Log,
    /// How much of the span's log was taken before its end, or was spared by running code in place.
    pub bytes_handed_over: usize,
    /// The host holds earlier parts of the log, which may not have taken effect.
    has_waiting_log: bool,
    /// The region is split by thread, and the task has logged a partial result since its last barrier.
    pub has_open_reduction: bool,
    pub is_past_barrier: bool,
    pub pending: Pending,
    /// The guards of the static variables that it has begun to initialise, each with how much it had logged by then.
    pub open_guards: Vec<(usize, usize)>,
    pub heap: Heap,
    /// It has logged a record that may point to the program's own blocks, so it frees none of those itself.
    pub postpones_frees: bool,
    /// What it allocates now may outlast it.
    pub is_leasing: bool,
    pub must_lease: bool,
    pub locks: Locks,
    /// On the host, the handles and descriptors that it has opened.
    pub own_files: FxHashSet<usize>,
    /// It has logged text for one of the host's files.
    pub has_file_text: bool,
    /// The task runs host code that may print directly, so its own text is printed at once to keep the order.
    pub prints_at_once: bool,
    /// The task has ended the program or crashed, so a further signal must not deliver its log again.
    pub is_ending: bool,
    /// Deferred code is running, in place or in a replay.
    pub is_in_deferred_code: bool,
    pub ostreams: ostream::InUse,
    /// For each printing call in progress that a replay has diverted: its stream, that stream's own buffer, and where text
    /// went before.
    pub diverted: Vec<Option<(ostream::Ostream, Buffer, ostream::Destination)>>,
    /// Present if the task speculates: the old bytes of what it has written in the current phase.
    pub undo: Option<Undo>,
    pub earlier_undos: Vec<Undo>,
    /// Present during a guarded replay.
    pub guard: Option<Guard<'a>>,
    /// Present during a probe: the size of the partial results.
    pub probed_bytes: Option<u64>,
    /// The stack pointer to which [`refuse`] returns.
    escape: usize,
    refusal: Option<Reason>,
}

thread_local! {
    static CURRENT: Cell<*mut ()> = const { Cell::new(std::ptr::null_mut()) };
}

/// `action` must not call into a module, so that there is only ever one reference.
#[inline]
pub(crate) fn with_task<R>(action: impl FnOnce(&mut Task<'static>) -> R) -> R {
    // SAFETY: `Task::call` keeps the task alive and untouched while it is current, and modules run within it only.
    action(unsafe { CURRENT.get().cast::<Task<'static>>().as_mut() }.expect("a module runs outside a task"))
}

/// The tasks that this thread is running.
pub fn current_tasks() -> Option<Span> {
    (!CURRENT.get().is_null()).then(|| with_task(|task| task.running))
}

/// Whether this thread runs a task of a program that has called `std::set_new_handler`.
pub fn has_new_handler() -> bool {
    !CURRENT.get().is_null() && with_task(|task| task.entry.has_new_handler)
}

/// Whether this thread runs a task, and what that allocates now may outlast it.
pub fn is_leasing() -> bool {
    !CURRENT.get().is_null() && with_task(|task| task.is_leasing)
}

/// Whether an allocation that [`is_leasing`] must not be the worker's own instead.
pub fn must_lease() -> bool {
    with_task(|task| task.must_lease)
}

/// Whether this thread runs a task of a region that uses files.
pub fn uses_files() -> bool {
    !CURRENT.get().is_null() && with_task(|task| task.mapper.traits.uses_files)
}

/// Whether this thread runs a task of a region that has barriers.
pub fn has_barriers() -> bool {
    !CURRENT.get().is_null() && with_task(|task| task.mapper.traits.has_barriers)
}

/// Whether this thread runs a task that has passed a barrier.
pub fn is_past_barrier() -> bool {
    !CURRENT.get().is_null() && with_task(|task| task.is_past_barrier)
}

/// Whether the task works on the host, and will never have to be taken back.
pub(crate) fn is_final() -> bool {
    with_task(|task| task.node.is_host() && task.undo.is_none() && task.guard.is_none())
}

/// Whether an address lies on the task's stack, in what it has allocated, or in the record of a guarded replay.
pub(crate) fn is_private(address: u64) -> bool {
    let frame = &raw const address as u64;
    with_task(|task| {
        // SAFETY: `Replay::run` keeps the record alive while it is set.
        let is_recorded =
            |guard: &Guard<'_>| guard.record.is_some_and(|record| unsafe { &*record }.contains(address));
        task.guard.as_ref().is_some_and(is_recorded)
            || (frame..task.stack_top()).contains(&address)
            || task.heap.find(address).is_some()
    })
}

/// Precedes code that only the host can run, and whose accesses are therefore not known. A task that is not final is
/// refused. Otherwise, as the code might use what the task has deferred, that takes effect first and task order is
/// given up. `why` is the reason for either outcome.
pub(crate) fn use_host(why: impl FnOnce() -> Reason) {
    if !is_final() {
        refuse(why());
    }
    await_turn_if_ordered();
    let turns = with_task(|task| {
        task.node.turns().filter(|_| task.mapper.traits.defers && !task.is_in_deferred_code)
    });
    if let Some(turns) = turns {
        if !turns.is_unordered() {
            undisturbed(|| turns.give_up_order(why()));
        }
        catch_up(true);
    }
}

/// In a region with `ordered` blocks nothing may take effect out of turn, so a task waits for its turn instead.
pub(crate) fn await_turn_if_ordered() {
    let (turns, span) =
        with_task(|task| (task.node.turns().filter(|_| task.mapper.traits.is_ordered), task.span));
    while turns.is_some_and(|turns| !turns.has_turn(span)) {
        std::thread::sleep(std::time::Duration::from_micros(50));
    }
}

/// Lets the task's deferred code so far take effect now. Only where [`is_final`] is true.
pub(crate) fn catch_up(with_updates: bool) {
    let (node, span, log) = with_task(|task| {
        let has_log = std::mem::take(&mut task.has_waiting_log) || !task.log.0.is_empty();
        let is_behind = has_log && task.node.turns().is_some();
        (task.node, task.span, is_behind.then(|| std::mem::take(&mut task.log)))
    });
    let Some(turns) = node.turns() else { return };
    if let Some(mut log) = log {
        undisturbed(|| turns.force(span, &mut log));
        with_task(|task| task.log = log);
    }
    if with_updates {
        // SAFETY: the program's own accesses, made late.
        with_task(|task| unsafe { task.locks.apply(node, turns.locks(), task.pending.take_updates()) });
    }
}

/// Precedes code of the host's that may print directly. The task's text so far must come first, and all its later text
/// must keep its place, so none waits for the task's turn any more.
pub(crate) fn print_at_once() {
    await_turn_if_ordered();
    if !with_task(|task| std::mem::replace(&mut task.prints_at_once, task.node.turns().is_some())) {
        print_so_far();
    }
    with_task(|task| {
        task.hand_over_formats();
        task.ostreams.lend_widths(task.node);
    });
}

/// Prints the text that the task has logged, whether or not it is its turn.
pub(crate) fn print_so_far() {
    let Some(turns) = with_task(|task| task.node.turns()) else { return };
    await_turn_if_ordered();
    let (span, mut log) = with_task(|task| (task.span, std::mem::take(&mut task.log)));
    if with_task(|task| task.locks.are_free()) {
        turns.print(span, &mut log);
        with_task(|task| task.has_waiting_log = true);
    } else {
        log = turns.print_now(&log.0);
    }
    with_task(|task| task.log = log);
}

/// Runs something that may replay code on this thread, which shares the task's `errno` and its stand-ins for streams.
pub(crate) fn undisturbed<R>(action: impl FnOnce() -> R) -> R {
    let state = |ostream::StandIn { ostream, .. }| (ostream, ostream.format(), ostream.width());
    let formats = with_task(|task| task.ostreams.stand_ins.map(|used| used.map(state)));
    let own_errno = errno();
    let result = action();
    formats.into_iter().flatten().for_each(|(ostream, format, width)| ostream.reset(format, width));
    set_errno(own_errno);
    result
}

/// Keeps a log from growing without bound. Must be called between records.
#[inline]
pub(crate) fn relieve_log(may_replay: bool) {
    const LONG_BYTES: usize = 256 << 10;
    // Replaying the log may take locks, so the task must hold none. In a nested region, other threads share the earlier
    // part of the log.
    let is_due = |task: &Task<'_>| {
        task.log.0.len() >= LONG_BYTES
            && task.locks.are_free()
            && task.nesting.team.is_none()
            && task.guard.is_none()
    };
    if let Some((node, span, mut log)) =
        with_task(|task| is_due(task).then(|| (task.node, task.span, std::mem::take(&mut task.log))))
    {
        let bytes = log.0.len();
        if undisturbed(|| node.relieve(span, &mut log, may_replay)) {
            with_task(|task| {
                task.bytes_handed_over += bytes;
                task.has_waiting_log = true;
            });
        } else if !node.is_host() && bytes > MOST_KEPT_BYTES {
            refuse(crate::effects::record::too_many_records());
        }
        with_task(|task| task.log = log);
    }
}

/// Releases the locks of a task that will not reach the ends of its `critical` sections.
pub(crate) fn release_locks() {
    with_task(|task| task.locks.release_all(task.node));
}

/// Abandons the task, so that [`Task::call`] returns `reason` as its error. Only for where [`is_final`] is false.
pub(crate) fn refuse(reason: Reason) -> ! {
    with_task(|task| task.node).refuse(&reason);
    // A replay keeps its locks until it has been taken back.
    if with_task(|task| task.guard.is_none()) {
        release_locks();
    }
    let escape = with_task(|task| {
        task.refusal = Some(reason);
        task.escape
    });
    // SAFETY: the `call_abandonable` that stored this is further up this thread's stack.
    unsafe { abandon(escape) }
}

/// Passes the work to another kind of node if this thread's arithmetic may have differed from the host's.
#[inline]
pub(crate) fn check_arithmetic(node: &dyn Node, entry: &Entry) {
    if let Some(why) = cpu::divergence(entry.float_control) {
        node.refuse(&Number::NO_CODE.because(format!(
            "a task {why}, which gives other bits on aarch64; avoid that, or use x86-64 nodes"
        )));
    }
}

impl<'a> Task<'a> {
    pub fn new(node: &'a dyn Node, mapper: &'a Mapper, entry: &'a Entry) -> Self {
        let span = Span { first: 0, end: 0 };
        Self {
            node,
            mapper,
            entry,
            span,
            running: span,
            member: Member::new(span, 1, false),
            nesting: Nesting::default(),
            earlier_logs: Vec::new(),
            log: Log::default(),
            bytes_handed_over: 0,
            has_waiting_log: false,
            has_open_reduction: false,
            is_past_barrier: false,
            pending: Pending::default(),
            open_guards: Vec::new(),
            heap: Heap::default(),
            postpones_frees: false,
            is_leasing: false,
            must_lease: false,
            locks: Locks::default(),
            own_files: FxHashSet::default(),
            has_file_text: false,
            prints_at_once: false,
            is_ending: false,
            is_in_deferred_code: false,
            ostreams: ostream::InUse::default(),
            diverted: Vec::new(),
            undo: None,
            earlier_undos: Vec::new(),
            guard: None,
            probed_bytes: None,
            escape: 0,
            refusal: None,
        }
    }

    pub fn start(&mut self, tasks: Span) {
        self.running = tasks;
        self.member = Member::new(tasks, self.entry.tasks.max(1), self.mapper.traits.split == Split::Team);
    }

    /// Passes on the formats that the task has set, in their place among its text.
    #[inline]
    pub fn hand_over_formats(&mut self) {
        if self.prints_at_once
            && let Some(turns) = self.node.turns()
        {
            let mut formats = Log::default();
            self.ostreams.log_formats(&mut formats);
            if !formats.0.is_empty() {
                turns.print_now(&formats.0);
            }
        } else {
            self.ostreams.log_formats(&mut self.log);
        }
    }

    /// Where the frames of the module's current call begin.
    pub fn stack_top(&self) -> u64 {
        self.escape as u64
    }

    /// Makes this the thread's task while `action` runs.
    pub fn enter<R>(&mut self, action: impl FnOnce() -> R) -> R {
        let outer = CURRENT.replace((&raw mut *self).cast());
        let result = action();
        CURRENT.set(outer);
        result
    }

    /// Runs a module's function of one pointer.
    pub fn call(&mut self, function: usize, argument: *const u64) -> Result<(), Reason> {
        self.enter(|| {
            let escape = with_task(|task| &raw mut task.escape);
            // SAFETY: callers pass a function of this region's modules with the argument that it expects.
            unsafe { call_abandonable(argument, function, escape) }
        });
        self.refusal.take().map_or(Ok(()), Err)
    }
}
