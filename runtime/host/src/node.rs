//! The host, as a place where tasks and the reducer run.

use std::sync::atomic::AtomicI32;

use omr_format::log::Log;
use omr_format::protocol::{Ending, Span};
use omr_task::Node;

use crate::barrier::Barrier;
use crate::region::Loaded;
use crate::{libomp, output, symbols};

pub struct HostNode<'a> {
    pub loaded: &'static Loaded,
    pub idle_cores: AtomicI32,
    /// Present where data may cross a barrier. Each task then has a thread.
    pub barrier: Option<&'a Barrier>,
    /// Runs before a task's last output is printed and the program ends.
    pub before_end: &'a (dyn Fn(Span) + Sync),
}

impl HostNode<'_> {
    pub fn alone(loaded: &'static Loaded) -> Self {
        Self { loaded, idle_cores: AtomicI32::new(0), barrier: None, before_end: &|_| () }
    }
}

impl Node for HostNode<'_> {
    fn is_host(&self) -> bool {
        true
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

    fn barrier(&self) -> bool {
        self.barrier.is_none_or(Barrier::wait)
    }

    fn lock(&self, lock: usize) {
        libomp::lock(lock);
    }

    fn unlock(&self, lock: usize) {
        libomp::unlock(lock);
    }

    fn end(&self, span: Span, log: Log, ending: Ending) -> ! {
        (self.before_end)(span);
        output::deliver(&self.loaded.ostreams, &log);
        output::end_program(ending)
    }
}
