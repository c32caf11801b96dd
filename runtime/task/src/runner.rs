//! Runs spans of tasks.

use std::ops::Range;

use omr_abi::bundle::Split;
use omr_abi::log::{Event, Log};
use omr_abi::span::Span;
use omr_protocol::worker::Entry;
use omr_support::message::Reason;

use crate::cpu::HostModes;
use crate::effects::undo::Undo;
use crate::module::Mapper;
use crate::module::libraries::{errno, set_errno};
use crate::node::Node;
use crate::state::ostream::InUse;
use crate::state::{Task, check_arithmetic, with_task};

/// What a run with no iterations tells of a loop.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Probe {
    pub trip: u64,
    pub chunk: u64,
    pub partial_bytes: u64,
    /// The loop's schedule is `static` with no chunk size, which gives each thread one even share.
    pub is_static: bool,
}

/// Runs tasks of one entry on the thread that made it.
pub struct Runner<'a> {
    task: Task<'a>,
    _modes: HostModes,
}

impl<'a> Runner<'a> {
    pub fn new(node: &'a dyn Node, mapper: &'a Mapper, entry: &'a Entry) -> Self {
        let mut task = Task::new(node, mapper, entry);
        task.undo =
            (node.is_host() && mapper.traits.speculates && node.turns().is_none()).then(Undo::default);
        Self { task, _modes: HostModes::enter(entry.float_control) }
    }

    /// Calls the mapper with no iterations. Only for [`Split::Loop`], which has no effects outside its iterations.
    pub fn probe(mut self) -> Result<Probe, Reason> {
        let task = &mut self.task;
        task.probed_bytes = Some(0);
        task.call(task.mapper.entry, task.entry.arguments.as_ptr())?;
        Ok(Probe {
            trip: task.member.chunks.trip,
            chunk: task.member.chunk,
            partial_bytes: task.probed_bytes.unwrap_or(0),
            is_static: task.member.is_static,
        })
    }

    /// Runs the span's tasks. Unless `singly`, they run in one call of the mapper if that gives the same bits.
    pub fn run(&mut self, span: Span, singly: bool) -> Result<Log, Reason> {
        let task = &mut self.task;
        let fuses = !singly && matches!(task.mapper.traits.split, Split::Loop(shape) if shape.fusable);
        let step = if fuses { span.end - span.first } else { 1 };
        (task.span, task.bytes_handed_over) = (span, 0);
        // The new span may not have its turn, and holds nothing that the host's code has yet to see.
        task.prints_at_once &= !task.mapper.traits.is_ordered;
        for first in (span.first..span.end).step_by(step as usize) {
            self.task.start(Span { first, end: first + step });
            self.call_mapper()?;
        }
        Ok(std::mem::take(&mut self.task.log))
    }

    /// Runs some of a span's iterations as one task. Reductions may then have other bits than under [`Self::run`]. Only
    /// for [`Split::Loop`].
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
        task.is_past_barrier = false;
        let is_first_thread = task.mapper.traits.split == Split::Team && task.running.first == 0;
        if is_first_thread {
            set_errno(task.entry.errno);
        }
        task.call(task.mapper.entry, task.entry.arguments.as_ptr())?;
        if is_first_thread && errno() != task.entry.errno {
            task.log.push(&Event::Errno(errno()));
        }
        check_arithmetic(task.node, task.entry);
        if task.mapper.traits.uses_files {
            task.own_files.clear();
            let (node, mut log) = (task.node, std::mem::take(&mut task.log));
            task.enter(|| node.finish_files(&mut log));
            task.log = log;
        }
        task.pending.flush(&mut task.log);
        task.hand_over_formats();
        (task.ostreams, task.postpones_frees) = (InUse::default(), false);
        if task.heap.is_empty() {
            return Ok(());
        }
        // A worker's `free` must know that a task calls it.
        task.enter(|| with_task(|task| std::mem::take(&mut task.heap)).finish())
    }

    /// Gives back a log that has been read, so that its memory serves the next span.
    pub fn recycle(&mut self, mut log: Log) {
        log.0.clear();
        self.task.log = log;
    }

    /// The total size of the last span's log, of which `log` is the end. It includes what running code in place has
    /// spared, since a worker would have logged that.
    pub fn logged_bytes(&self, log: &Log) -> usize {
        self.task.bytes_handed_over + log.0.len()
    }

    /// How many bytes the tasks have saved since [`Self::take_undos`].
    pub fn saved_bytes(&self) -> usize {
        self.task.earlier_undos.iter().chain(&self.task.undo).map(Undo::bytes).sum()
    }

    /// How to take back what the tasks wrote in each phase, for regions whose check may fail.
    pub fn take_undos(&mut self) -> Vec<Undo> {
        self.task.earlier_undos.drain(..).chain(self.task.undo.take()).collect()
    }
}
