//! Gives a span's iterations to one of the node's GPUs, and whatever that cannot do to the CPU.

use std::ops::Range;
use std::sync::Arc;

use omr_abi::bundle::{Code, SiteKind, Split};
use omr_abi::kernel::Kernel;
use omr_abi::log::{Captured, Event, Log, OBJECTS_BEFORE_PARTIALS};
use omr_abi::span::Span;
use omr_abi::variant::Variant;
use omr_gpu::{Device, Kernels, Trouble, Work};
use omr_memory::MemoryMap;
use omr_protocol::worker::{Entry, FloatControl, Program, Report, Surroundings};
use omr_support::message::{Number, Reason};
use omr_task::Runner;

use crate::cards::Cards;
use crate::channel::{report, report_and_exit};
use crate::host_memory::HostMemory;
use crate::job::Job;

/// The most iterations that are compared with the CPU: first for a heavy loop, then for a light one.
const SAMPLE: [u64; 2] = [256, 4096];

/// The node's GPUs.
#[derive(Default)]
pub struct Gpu {
    cards: Arc<Cards>,
    entries: u64,
}

/// One entry's use of the GPU.
pub struct Offload {
    cards: Arc<Cards>,
    program: Program,
    code: &'static Code,
    kernel: &'static Kernel,
    clauses: Vec<(u64, u64)>,
    map: MemoryMap,
    serial: u64,
    is_forced: bool,
    stays: bool,
}

fn pass_over(why: &dyn std::fmt::Display, is_forced: bool) {
    if is_forced {
        report_and_exit(&Report::Refused(
            Number::NO_CODE.because(format!("OMR_VARIANT is nvptx64, but {why}")),
        ));
    }
    report(&Report::Warning(Number::GPU.because(format!("the work runs on the CPU: {why}"))));
}

impl Gpu {
    /// Prepares the GPU for an entry, or returns `None` if the entry runs on the CPU. Call it before a batch opens: the
    /// CUDA driver reads the environment, which is the host's during a batch.
    pub fn offload(
        &mut self,
        host_memory: &HostMemory,
        program: &Program,
        code: &'static Code,
        entry: &Entry,
        surroundings: &Surroundings,
    ) -> Option<Offload> {
        surroundings.wants_gpu.then_some(())?;
        let is_forced = surroundings.variant == Some(Variant::Nvptx64);
        let ptx = code.mappers.iter().find(|(variant, _)| *variant == Variant::Nvptx64);
        let Some(((_, ptx), kernel)) = ptx.zip(code.kernel.as_ref()) else {
            if is_forced {
                pass_over(
                    &"it has no such variant; add it to -fomr-targets, and build with -Rpass=omr to see why",
                    true,
                );
            }
            return None;
        };
        if entry.float_control.mxcsr & !(if kernel.is_approximate { FloatControl::FLUSH_BOTH } else { 0 })
            != FloatControl::MASKED_EXCEPTIONS
        {
            pass_over(
                &"a GPU has no other floating-point mode than the default; enter the region in that one",
                is_forced,
            );
            return None;
        }
        let is_loaded = self.cards.load(program.key, &ptx.0, kernel, |why| pass_over(why, is_forced));
        self.entries += 1;
        is_loaded.then(|| Offload {
            cards: Arc::clone(&self.cards),
            program: program.clone(),
            code,
            kernel,
            clauses: [&surroundings.inputs[..], &surroundings.outputs].concat(),
            map: host_memory.map(),
            serial: self.entries,
            is_forced,
            stays: surroundings.stays_on_gpu,
        })
    }
}

impl Offload {
    /// Runs a span. Returns `None` if the GPU has been given up, and the caller must use the CPU.
    pub fn run(&self, job: &Job, span: Span) -> Option<Result<(Log, Variant), Reason>> {
        let mut turn = self.cards.take(self.program.key)?;
        let trip = Runner::new(job, &job.mapper, &job.entry).probe().ok()?.trip;
        let work = Work {
            kernel: self.kernel,
            arguments: &job.entry.arguments,
            trip,
            clauses: &self.clauses,
            map: &self.map,
            entry: self.serial,
            symbol: &|name| self.code.address_of(name, &self.program.addresses),
            version: &|block| job.host_memory.mirror().version(block),
        };
        let mut run = SpanRun { job, span, left: job.entry.iterations(span, trip), log: Log::default() };
        let mut outcome = Ok(());
        if turn.is_first {
            let (gpu, kernels) = turn.card();
            outcome = self.check_sample(&mut run, gpu, kernels, &work);
            if outcome.is_ok() {
                turn.admit_others();
            }
        }
        let (may_stay, before) = (self.stays && turn.is_only, run.left.start);
        let (gpu, kernels) = turn.card();
        if may_stay && outcome.is_ok() && !run.left.is_empty() {
            let partials = gpu.run_in_place(kernels, &work, run.left.clone(), job.host_memory);
            let fail = |trouble: Trouble| {
                report_and_exit(&Report::Refused(Number::GPU.because(trouble.to_string())))
            };
            partials.unwrap_or_else(fail).inspect(|partials| run.accept(run.left.end, partials));
        }
        outcome = outcome.and_then(|()| {
            gpu.run(kernels, &work, run.left.clone(), &mut |end, partials| run.accept(end, partials))
        });
        let used_gpu = outcome.is_ok() || run.left.start > before;
        if let Err(trouble) = outcome {
            pass_over(&trouble, self.is_forced);
            turn.give_up(trouble);
            run.on_cpu(run.left.end);
        }
        Some(Ok((run.log, if used_gpu { Variant::Nvptx64 } else { job.mapper.variant })))
    }

    /// Runs the first iterations on both the GPU and the CPU, and compares them. The CPU's results are kept.
    fn check_sample(
        &self,
        run: &mut SpanRun<'_>,
        gpu: &mut Device,
        kernels: &mut Kernels,
        work: &Work<'_>,
    ) -> Result<(), Trouble> {
        let is_light = matches!(self.code.traits.split, Split::Loop(shape) if shape.light);
        let Range { start, end } = run.left;
        let end = end.min(start + ((end - start) / 8).clamp(2, SAMPLE[usize::from(is_light)]));
        let sample = gpu.sample(kernels, work, start..end)?;
        run.on_cpu(sample.end);
        let items = match self.code.traits.sites.first().map(|site| &site.kind) {
            Some(SiteKind::Reduction(items)) => items.as_slice(),
            _ => &[],
        };
        let partials = objects(&run.log).skip(OBJECTS_BEFORE_PARTIALS).map(|object| object.bytes);
        sample.compare(items.iter().zip(partials))
    }
}

fn objects(log: &Log) -> impl Iterator<Item = Captured<'_>> {
    log.events().filter_map(|event| if let Ok(Event::Object(object)) = event { Some(object) } else { None })
}

struct SpanRun<'a> {
    job: &'a Job,
    span: Span,
    left: Range<u64>,
    log: Log,
}

impl SpanRun<'_> {
    fn log_of(&self, iterations: Range<u64>) -> Log {
        let log =
            Runner::new(self.job, &self.job.mapper, &self.job.entry).run_iterations(self.span, iterations);
        log.unwrap_or_else(|reason| report_and_exit(&Report::Refused(reason)))
    }

    fn on_cpu(&mut self, end: u64) {
        self.log.0.extend(self.log_of(self.left.start..end).0);
        self.left.start = end;
    }

    /// Logs the GPU's partial results. Running no iterations on the CPU gives a log of the right form to put them in.
    fn accept(&mut self, end: u64, partials: &[Vec<u8>]) {
        let (empty, mut seen) = (self.log_of(end..end), 0usize);
        for mut event in empty.events().flatten() {
            if let Event::Object(object) = &mut event {
                object.bytes = seen
                    .checked_sub(OBJECTS_BEFORE_PARTIALS)
                    .and_then(|item| partials.get(item))
                    .map_or(object.bytes, Vec::as_slice);
                seen += 1;
            }
            self.log.push(&event);
        }
        self.left.start = end;
    }
}
