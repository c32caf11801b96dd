//! The threads that run spans of tasks.
//!
//! A *slot* is one such thread. All slots take spans from one queue, and share the process's copy of the host's memory.
//! Each reports a span's log as soon as the span is done.
//!
//! **Invariant.** A span counts as unfinished from [`Slots::assign`] until its report has been sent. So during
//! the action of [`Slots::when_idle`], no task is running and every log precedes the batch's changes on the wire.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

use omr_abi::bundle::{Site, SiteKind};
use omr_abi::span::Span;
use omr_protocol::worker::{Places, Report};
use omr_support::lock;
use omr_task::{Node, Runner};

use crate::channel::report;
use crate::job::{IDLE_CORES, Job};
use crate::offload::Offload;
use crate::{binding, escapes, faults};

/// The stack sizes to try, in order. Private arrays live on the stack, and untouched pages cost nothing. The smaller
/// size is for when `ulimit -v` or YARN forbids the larger.
const STACK_BYTES: [usize; 2] = [1 << 30, 64 << 20];

pub struct Assignment {
    pub job: Arc<Job>,
    pub offload: Option<Arc<Offload>>,
    pub span: Span,
    pub singly: bool,
    pub places: Option<Places>,
}

#[derive(Default)]
struct Queue {
    /// The assignments that no slot has taken.
    waiting: VecDeque<Assignment>,
    /// How many are waiting or running.
    unfinished: usize,
    when_idle: Option<Box<dyn FnOnce() + Send>>,
}

#[derive(Default)]
pub struct Slots {
    queue: Mutex<Queue>,
    assigned: Condvar,
}

impl Slots {
    pub fn start(count: u32) -> io::Result<&'static Self> {
        let slots: &Self = Box::leak(Box::default());
        IDLE_CORES.store(count as i32, Ordering::Relaxed);
        // YARN kills a container for the address space that it has reserved, whether or not it is used.
        let is_in_yarn = std::env::var_os("CONTAINER_ID").is_some() && std::env::var_os("NM_HOST").is_some();
        if is_in_yarn {
            // SAFETY: only sets a limit. Each arena reserves 64 MiB.
            unsafe { libc::mallopt(libc::M_ARENA_MAX, count as i32 + 1) };
        }
        for slot in 0..count {
            let spawn =
                |bytes| std::thread::Builder::new().stack_size(bytes).spawn(move || slots.work(slot, count));
            spawn(STACK_BYTES[usize::from(is_in_yarn)]).or_else(|_| spawn(STACK_BYTES[1]))?;
        }
        Ok(slots)
    }

    pub fn assign(&self, assignment: Assignment) {
        let mut queue = lock(&self.queue);
        queue.waiting.push_back(assignment);
        queue.unfinished += 1;
        drop(queue);
        self.assigned.notify_one();
    }

    /// Has the slot that finishes last run `action`. The caller must not wait for anything, since a task elsewhere may need a
    /// block that the host asks this worker for.
    pub fn when_idle(&self, action: impl FnOnce() + Send + 'static) {
        let mut queue = lock(&self.queue);
        queue.when_idle = Some(Box::new(action));
        if queue.unfinished == 0 {
            self.assigned.notify_one();
        }
    }

    fn work(&self, slot: u32, slots: u32) -> ! {
        let mut queue = lock(&self.queue);
        loop {
            if let Some(assignment) = queue.waiting.pop_front() {
                drop(queue);
                assignment.places.inspect(|&places| binding::pin_once(slot, slots, places));
                run(assignment);
                queue = lock(&self.queue);
                queue.unfinished -= 1;
            } else if queue.unfinished == 0
                && let Some(action) = queue.when_idle.take()
            {
                drop(queue);
                action();
                queue = lock(&self.queue);
            } else {
                queue = self.assigned.wait(queue).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }
}

fn run(Assignment { job, offload, span, singly, .. }: Assignment) {
    IDLE_CORES.fetch_sub(1, Ordering::Relaxed);
    // Each thread keeps its own pointers to the tables of `ctype.h`, which another thread's `setlocale` leaves as they
    // are.
    // SAFETY: the constant stands for the process's locale.
    unsafe { libc::uselocale(omr_task::GLOBAL_LOCALE) };
    let started = Instant::now();
    let on_cpu =
        || Runner::new(&*job, &job.mapper, &job.entry).run(span, singly).map(|log| (log, job.mapper.variant));
    let outcome = offload.and_then(|offload| offload.run(&job, span)).unwrap_or_else(on_cpu);
    IDLE_CORES.fetch_add(1, Ordering::Relaxed);
    let computing = started.elapsed().saturating_sub(faults::take_waited());
    match outcome.and_then(|done| escapes::check_partials(&job.mapper.traits, &done.0).map(|()| done)) {
        Ok((log, variant)) => {
            let sites = &job.mapper.traits.sites;
            let is_plain = |site: u32| {
                matches!(sites[site as usize], Site { deep: false, kind: SiteKind::Reduction(_), .. })
            };
            let log = job.is_step.then(|| log.as_series(is_plain)).flatten().unwrap_or(log);
            report(&Report::Done { span, log, variant, computing })
        }
        Err(reason) => job.refuse(&reason),
    }
}
