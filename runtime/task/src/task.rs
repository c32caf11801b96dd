//! The state of the task on this thread, and running spans of tasks.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::atomic::AtomicI32;

use omr_format::bundle::Split;
use omr_format::log::{Event, Log};
use omr_format::message::{Number, Reason};
use omr_format::protocol::{Ending, Entry, FloatControl, Span};

use crate::cpu::{abandon, call_abandonable};
use crate::deferred::Pending;
use crate::heap::Heap;
use crate::module::Mapper;
use crate::nested::Nesting;
use crate::replay::Guard;
use crate::undo::Undo;
use crate::worksharing::Member;
use crate::{cpu, ostream};

/// The process that tasks run in: the host or a worker.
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

pub(crate) struct Task<'a> {
    pub node: &'a dyn Node,
    pub mapper: &'a Mapper,
    pub entry: &'a Entry,
    pub span: Span,
    /// The tasks of the mapper call in progress, whatever regions are nested in it.
    pub running: Span,
    pub member: Member,
    pub nesting: Nesting<'a>,
    pub log: Log,
    pub pending: Pending,
    pub heap: Heap,
    /// Of the critical sections that it is in.
    pub locks: Vec<usize>,
    pub ostreams: ostream::InUse,
    /// Of the current phase.
    pub undo: Option<Undo>,
    earlier_undos: Vec<Undo>,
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

/// Gives the region back to the host. Only for where [`may_use_host`] is false.
pub(crate) fn refuse(reason: Reason) -> ! {
    with_task(|task| task.node).refuse(&reason);
    crate::critical::leave_all();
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

/// `__omr_host_only`: precedes a call that most runs never reach. `why` completes "a task ...".
pub unsafe extern "C" fn host_only(why: *const c_char) {
    if !may_use_host() {
        // SAFETY: the pass made a terminated string.
        let why = unsafe { CStr::from_ptr(why) }.to_string_lossy();
        refuse(Number::HOST_BOUND_STATE.because(format!("a task {why}")));
    }
}

/// `__omr_barrier`: what follows belongs to the region's next phase.
pub extern "C" fn barrier() {
    let node = with_task(|task| {
        task.pending.flush(&mut task.log);
        task.log.push(&Event::Barrier);
        task.earlier_undos.extend(task.undo.as_mut().map(std::mem::take));
        task.node
    });
    if !node.barrier() {
        refuse(Number::BARRIER.because("another task gave the region back"));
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

/// What a run with no iterations tells of a loop.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Probe {
    pub trip: u64,
    pub partial_bytes: u64,
    /// Its schedule asks for even shares.
    pub is_static: bool,
}

/// Runs tasks of one entry on the thread that made it.
pub struct Runner<'a> {
    task: Task<'a>,
    outer_control: FloatControl,
}

impl<'a> Runner<'a> {
    pub fn new(node: &'a dyn Node, mapper: &'a Mapper, entry: &'a Entry) -> Self {
        let mut task = Task::new(node, mapper, entry);
        task.undo = (node.is_host() && mapper.traits.checks_deferred).then(Undo::default);
        let outer_control = cpu::float_control();
        cpu::set_float_control(entry.float_control);
        Self { task, outer_control }
    }

    /// Only for [`Split::Loop`], which has no effects outside its iterations.
    pub fn probe(mut self) -> Result<Probe, Reason> {
        let task = &mut self.task;
        task.probed_bytes = Some(0);
        task.call(task.mapper.entry, task.entry.arguments.as_ptr())?;
        Ok(Probe {
            trip: task.member.chunks.trip,
            partial_bytes: task.probed_bytes.unwrap_or(0),
            is_static: task.member.is_static,
        })
    }

    /// Runs the span's tasks: as one where that gives the same bits, unless `singly`.
    pub fn run(&mut self, span: Span, singly: bool) -> Result<Log, Reason> {
        let task = &mut self.task;
        let fuses = !singly && matches!(task.mapper.traits.split, Split::Loop(shape) if shape.fusable);
        let step = if fuses { span.end - span.first } else { 1 };
        task.span = span;
        for first in (span.first..span.end).step_by(step as usize) {
            self.task.start(Span { first, end: first + step });
            self.call_mapper()?;
        }
        Ok(std::mem::take(&mut self.task.log))
    }

    /// Runs some of a span's iterations as one task, which gives other bits. Only for [`Split::Loop`].
    pub fn run_iterations(&mut self, span: Span, iterations: Range<u64>) -> Result<Log, Reason> {
        self.task.span = span;
        self.task.start(span);
        self.task.member.iterations = Some((iterations.start, iterations.end));
        self.call_mapper().map(|()| std::mem::take(&mut self.task.log))
    }

    #[inline]
    fn call_mapper(&mut self) -> Result<(), Reason> {
        let task = &mut self.task;
        task.log.push(&Event::Task(task.running.first));
        task.call(task.mapper.entry, task.entry.arguments.as_ptr())?;
        check_arithmetic(task.node, task.entry);
        task.pending.flush(&mut task.log);
        task.ostreams.finish(&mut task.log);
        task.heap.finish()
    }

    /// How to take back what the tasks wrote in each phase, for regions whose check may fail.
    pub fn take_undos(&mut self) -> Vec<Undo> {
        self.task.earlier_undos.drain(..).chain(self.task.undo.take()).collect()
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        cpu::set_float_control(self.outer_control);
    }
}
