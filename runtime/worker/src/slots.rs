//! The threads that run spans of tasks.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

use omr_format::lock;
use omr_format::log::Log;
use omr_format::message::Reason;
use omr_format::protocol::{Ending, Entry, Report, Span};
use omr_task::{Mapper, Node, Runner};

use crate::channel::{report, report_and_exit};
use crate::offload::Offload;
use crate::session::Worker;
use crate::{escapes, faults};

/// Private arrays live on the stack. Untouched pages cost nothing; the smaller size is for `ulimit -v`.
const STACK_BYTES: [usize; 2] = [1 << 30, 64 << 20];

static HELD_LOCKS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
static LOCK_RELEASED: Condvar = Condvar::new();
static IDLE_CORES: AtomicI32 = AtomicI32::new(0);

/// The entry that the worker takes part in.
pub struct Job {
    pub worker: &'static Worker,
    pub mapper: Arc<Mapper>,
    pub offload: Option<Offload>,
    pub entry: Entry,
    /// The host's clock, and this machine's at the same moment.
    pub clocks: (f64, Instant),
}

pub struct Assignment {
    pub job: Arc<Job>,
    pub span: Span,
    pub singly: bool,
}

#[derive(Default)]
pub struct Slots {
    /// Those that no thread has taken, and how many are not done.
    assignments: Mutex<(VecDeque<Assignment>, usize)>,
    assigned: Condvar,
    idle: Condvar,
}

impl Slots {
    pub fn start(count: u32) -> io::Result<&'static Self> {
        let slots: &Self = Box::leak(Box::default());
        IDLE_CORES.store(count as i32, Ordering::Relaxed);
        let spawn = |stack_bytes| std::thread::Builder::new().stack_size(stack_bytes).spawn(|| slots.work());
        (0..count).try_for_each(|_| spawn(STACK_BYTES[0]).or_else(|_| spawn(STACK_BYTES[1])).map(drop))?;
        Ok(slots)
    }

    pub fn assign(&self, assignment: Assignment) {
        let mut assignments = lock(&self.assignments);
        assignments.0.push_back(assignment);
        assignments.1 += 1;
        drop(assignments);
        self.assigned.notify_one();
    }

    pub fn wait_until_idle(&self) {
        drop(self.idle.wait_while(lock(&self.assignments), |(_, open)| *open > 0));
    }

    fn work(&self) -> ! {
        loop {
            let waiting =
                self.assigned.wait_while(lock(&self.assignments), |(waiting, _)| waiting.is_empty());
            let next = waiting.unwrap_or_else(PoisonError::into_inner).0.pop_front();
            next.into_iter().for_each(run);
            lock(&self.assignments).1 -= 1;
            self.idle.notify_one();
        }
    }
}

fn run(Assignment { job, span, singly }: Assignment) {
    IDLE_CORES.fetch_sub(1, Ordering::Relaxed);
    let started = Instant::now();
    let on_cpu =
        || Runner::new(&*job, &job.mapper, &job.entry).run(span, singly).map(|log| (log, job.mapper.variant));
    let outcome = job.offload.as_ref().and_then(|offload| offload.run(&job, span)).unwrap_or_else(on_cpu);
    IDLE_CORES.fetch_add(1, Ordering::Relaxed);
    let computing = started.elapsed().saturating_sub(faults::take_waited());
    match outcome.and_then(|done| escapes::check_partials(&job.mapper.traits, &done.0).map(|()| done)) {
        Ok((log, variant)) => report(&Report::Done { span, log, variant, computing }),
        Err(reason) => job.refuse(&reason),
    }
}

impl Node for Job {
    fn is_host(&self) -> bool {
        false
    }

    fn is_host_address(&self, address: usize) -> bool {
        self.worker.is_host_address(address as u64)
    }

    fn function_name(&self, address: usize) -> Option<String> {
        self.worker.mirror().source().ok()?.function_name(address as u64)
    }

    fn clock(&self) -> f64 {
        self.clocks.0 + self.clocks.1.elapsed().as_secs_f64()
    }

    fn idle_cores(&self) -> &AtomicI32 {
        &IDLE_CORES
    }

    fn lock(&self, address: usize) {
        let free = LOCK_RELEASED.wait_while(lock(&HELD_LOCKS), |held| held.contains(&address));
        free.unwrap_or_else(PoisonError::into_inner).push(address);
    }

    fn unlock(&self, address: usize) {
        lock(&HELD_LOCKS).retain(|&held| held != address);
        LOCK_RELEASED.notify_all();
    }

    fn refuse(&self, reason: &Reason) {
        report_and_exit(&Report::Refused(reason.clone()));
    }

    /// The other slots go on, since the host prints the output of earlier tasks first.
    fn end(&self, span: Span, log: Log, ending: Ending) -> ! {
        report(&Report::Ended { span, log, ending });
        loop {
            std::thread::park();
        }
    }
}
