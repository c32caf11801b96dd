//! The host, as a place where tasks and the reducer run.

use std::sync::Mutex;
use std::sync::atomic::AtomicI32;

use omr_abi::log::Log;
use omr_abi::span::Span;
use omr_protocol::worker::Ending;
use omr_task::state::ostream::Ostream;
use omr_task::{Node, TaskSettings, Turns};

use crate::backlog::Backlog;
use crate::process::{libomp, output, symbols};
use crate::region::Loaded;
use crate::results::task_settings;

/// What tasks on the host's threads need of the run that they are part of.
pub trait Run: Sync {
    fn turns(&self) -> Option<&dyn Turns>;

    /// As [`Node::barrier`].
    fn barrier(&self, span: Span, log: &mut Log) -> bool;

    /// As [`Node::relieve`], and it always takes the log.
    fn relieve(&self, span: Span, log: &mut Log, may_replay: bool);

    /// As [`Node::may_wait`].
    fn may_wait(&self);

    /// Lets a task's last log take effect, before the task ends the program.
    fn end(&self, span: Span, log: Log);
}

pub struct HostNode<'a> {
    pub loaded: &'static Loaded,
    pub idle_cores: AtomicI32,
    /// Absent for a probe or a replay.
    pub run: Option<&'a dyn Run>,
    /// The output of a replay so far, which waits for the commit or for the program's end.
    pub printed: Mutex<Backlog>,
    /// As [`Node::prints_late`].
    pub prints_late: bool,
    /// Runs if a replay ends the program.
    pub before_end: &'a (dyn Fn() + Sync),
}

impl HostNode<'_> {
    pub fn alone(loaded: &'static Loaded) -> Self {
        Self {
            loaded,
            idle_cores: AtomicI32::new(0),
            run: None,
            printed: Mutex::default(),
            prints_late: false,
            before_end: &|| {},
        }
    }

    /// Whether a task may call, through a pointer, program code that the pass has not seen. Such tasks run within a
    /// libomp task group. A speculating task never calls such code.
    pub fn may_run_unseen_code(&self) -> bool {
        self.loaded.code.traits.calls_by_pointer && self.turns().is_some()
    }
}

impl Node for HostNode<'_> {
    fn is_host(&self) -> bool {
        true
    }

    fn prints_late(&self) -> bool {
        self.prints_late
    }

    fn is_host_address(&self, _: usize) -> bool {
        true
    }

    fn function_name(&self, address: usize) -> Option<String> {
        symbols::function_name(address as u64)
    }

    fn clock(&self) -> f64 {
        libomp::omp_get_wtime()
    }

    fn idle_cores(&self) -> &AtomicI32 {
        &self.idle_cores
    }

    fn turns(&self) -> Option<&dyn Turns> {
        self.run?.turns()
    }

    fn barrier(&self, span: Span, log: &mut Log) -> bool {
        self.run.is_none_or(|run| run.barrier(span, log))
    }

    fn relieve(&self, span: Span, log: &mut Log, may_replay: bool) -> bool {
        self.run.map(|run| run.relieve(span, log, may_replay)).is_some()
    }

    fn may_wait(&self) {
        self.run.inspect(|run| run.may_wait());
    }

    fn await_tasks(&self) {
        if self.may_run_unseen_code() {
            libomp::await_task_group();
        }
    }

    fn own_max_threads(&self) -> Option<i32> {
        self.may_run_unseen_code().then(|| libomp::omp_get_max_threads())
    }

    fn task_settings(&self) -> Option<TaskSettings> {
        self.may_run_unseen_code().then(task_settings::current)
    }

    fn restore_task_settings(&self, earlier: TaskSettings) {
        task_settings::restore(earlier);
    }

    fn shared_ostream(&self, index: usize) -> Option<usize> {
        self.loaded.ostreams[index].filter(|_| self.may_run_unseen_code()).map(Ostream::address)
    }

    fn nest(&self, part: &(dyn Fn() + Sync)) {
        if self.may_run_unseen_code() { libomp::parallel(1, |_, _| part()) } else { part() }
    }

    fn lock(&self, lock: usize) {
        libomp::lock(lock);
    }

    fn try_lock(&self, lock: usize) -> bool {
        libomp::try_lock(lock)
    }

    fn unlock(&self, lock: usize) {
        libomp::unlock(lock);
    }

    fn lock_beside(&self, lock: usize) -> Option<Box<dyn Send>> {
        libomp::lock_by_proxy(lock).map(|holder| Box::new(holder) as _)
    }

    fn print_last(&self, log: Log) {
        let mut printed = omr_support::lock(&self.printed);
        printed.append(log);
        printed.read(|bytes| output::deliver(&self.loaded.ostreams, bytes));
    }

    fn end(&self, span: Span, log: Log, ending: Ending) -> ! {
        match self.run {
            Some(run) => run.end(span, log),
            None => {
                (self.before_end)();
                self.print_last(log);
            }
        }
        output::end_program(ending)
    }
}
