//! Keeps the timeline of one entry on a pool.

use std::time::{Duration, SystemTime};

use omr_abi::span::Span;
use omr_abi::variant::Variant;
use omr_protocol::hub::WorkerId;
use omr_stats::timeline::{Activity, Machine, Stretch, Timeline};
use rustc_hash::FxHashMap;

use crate::Usage;
use crate::link::Link;

/// One worker's machine and stretches, as indices into the timeline.
struct WorkerLanes {
    machine: usize,
    running: Vec<usize>,
    /// The finished stretches of the worker's open batch.
    done: Vec<usize>,
}

#[derive(Default)]
pub struct Recorder {
    timeline: Timeline,
    workers: FxHashMap<WorkerId, WorkerLanes>,
    lost: Vec<Span>,
    /// The bytes that were sent to the workers that have left.
    bytes_in: u64,
}

impl Recorder {
    pub fn start_tasks(&mut self, id: WorkerId, link: &Link, span: Span, is_copy: bool) {
        let activity = if is_copy {
            Activity::Copy
        } else if self.lost.iter().any(|lost| lost.first < span.end && span.first < lost.end) {
            Activity::Retry
        } else {
            Activity::Run
        };
        self.start(id, link, span, activity);
    }

    pub fn start_return(&mut self, id: WorkerId, link: &Link) {
        self.start(id, link, Span { first: 0, end: 0 }, Activity::Return);
    }

    fn start(&mut self, id: WorkerId, link: &Link, span: Span, activity: Activity) {
        let worker = self.workers.entry(id).or_insert_with(|| {
            let machine = Machine { name: link.node.clone(), slots: link.slots, ..Machine::default() };
            WorkerLanes { machine: self.timeline.add_machine(machine), running: Vec::new(), done: Vec::new() }
        });
        worker.running.push(self.timeline.stretches.len());
        let (machine, now, computing) = (worker.machine, SystemTime::now(), Duration::ZERO);
        self.timeline.stretches.push(Stretch {
            machine,
            activity,
            span,
            start: now,
            end: now,
            computing,
            is_lost: false,
        });
    }

    pub fn finish_tasks(&mut self, id: WorkerId, span: Span, computing: Duration, variant: Variant) {
        let (Some(worker), Timeline { machines, stretches }) =
            (self.workers.get_mut(&id), &mut self.timeline)
        else {
            return;
        };
        machines[worker.machine].note(variant);
        if let Some(place) = worker.running.iter().position(|&index| stretches[index].span == span) {
            let index = worker.running.swap_remove(place);
            (stretches[index].end, stretches[index].computing) = (SystemTime::now(), computing);
            // A worker may be told to seal while its last tasks run.
            for &other in &worker.running {
                if stretches[other].activity == Activity::Return {
                    stretches[other].start = stretches[index].end;
                }
            }
            worker.done.push(index);
        }
    }

    pub fn close_batch(&mut self, id: WorkerId, is_lost: bool) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        worker.running.iter().for_each(|&index| self.timeline.stretches[index].end = SystemTime::now());
        for index in worker.running.drain(..).chain(worker.done.drain(..)).filter(|_| is_lost) {
            self.timeline.stretches[index].is_lost = true;
            self.lost.push(self.timeline.stretches[index].span);
        }
    }

    /// Records that a worker leaves the entry: its open batch is lost, and the bytes that it was sent are counted.
    pub fn leave(&mut self, id: WorkerId, link: &Link) {
        let bytes_in = link.take_bytes_sent();
        self.bytes_in += bytes_in;
        self.close_batch(id, true);
        if let Some(worker) = self.workers.remove(&id) {
            let machine = &mut self.timeline.machines[worker.machine];
            machine.bytes_in += bytes_in;
            machine.gpu = machine.gpu.take().or_else(|| link.gpu.clone());
        }
    }

    /// Adds the timeline to `usage`. Call it after [`Self::leave`] for every worker.
    pub fn finish(mut self, has_failed: bool, usage: &mut Usage) {
        self.timeline.stretches.iter_mut().for_each(|stretch| stretch.is_lost |= has_failed);
        usage.bytes_in += self.bytes_in;
        usage.timeline.append(self.timeline);
    }
}
