//! The state of the task on this thread.

use std::cell::Cell;
use std::sync::Arc;

use omr_format::bundle::Split;
use omr_format::log::Log;
use omr_format::message::{Number, Reason};
use omr_format::protocol::{Entry, Span};

use crate::cpu::{abandon, call_abandonable};
use crate::guard::Guard;
use crate::heap::Heap;
use crate::member::{Member, Nesting};
use crate::module::Mapper;
use crate::node::Node;
use crate::pending::Pending;
use crate::undo::Undo;
use crate::{cpu, ostream};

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
    pub pending: Pending,
    pub heap: Heap,
    /// Of the critical sections that it is in.
    pub locks: Vec<usize>,
    pub ostreams: ostream::InUse,
    /// Of the current phase.
    pub undo: Option<Undo>,
    pub earlier_undos: Vec<Undo>,
    /// Present while the host replays deferred code.
    pub guard: Option<Guard>,
    /// Present during a probe: the size of the partial results.
    pub probed_bytes: Option<u64>,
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

/// Whether the task may do what only the host can, since it will never have to be taken back.
pub(crate) fn may_use_host() -> bool {
    with_task(|task| task.node.is_host() && task.undo.is_none() && task.guard.is_none())
}

/// For a task that will not come to the ends of its `critical` blocks.
pub(crate) fn release_locks() {
    let (node, locks) = with_task(|task| (task.node, std::mem::take(&mut task.locks)));
    locks.into_iter().rev().for_each(|lock| node.unlock(lock));
}

/// Gives the region back to the host. Only for where [`may_use_host`] is false.
pub(crate) fn refuse(reason: Reason) -> ! {
    with_task(|task| task.node).refuse(&reason);
    release_locks();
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
            pending: Pending::default(),
            heap: Heap::default(),
            locks: Vec::new(),
            ostreams: ostream::InUse::default(),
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
