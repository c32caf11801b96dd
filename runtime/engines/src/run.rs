//! One entry on a pool: hands out spans as slots come free, and runs a lost worker's batch again.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use omr_format::log::Log;

use omr_format::message::{Number, Reason};
use omr_format::protocol::{Ending, Order, Report, Span, VERSION};
use rustc_hash::FxHashSet;

use crate::link::WorkerId;
use crate::queue::{MOST_ATTEMPTS, Queue};
use crate::staleness::Current;
use crate::{Batch, Job, Outcome, Pool, Usage};

/// A batch is sealed at this age, which bounds the work that a lost worker takes with it.
const LONGEST_BATCH: Duration = Duration::from_secs(60);
/// How long the first workers wait for the rest, and how long any may take to start.
const START_TOGETHER: Duration = Duration::from_secs(2);
const LONGEST_START: Duration = Duration::from_secs(60);
const MOST_FAILED_STARTS: usize = 20;

/// A worker's part in this entry.
#[derive(Default)]
struct Part {
    running: Vec<Span>,
    /// Done, in the open batch.
    done: Vec<Span>,
    opened: Option<Instant>,
    sealing: bool,
    changes: Batch,
    /// Changed by its sealed batches. It drops them when it starts another.
    tainted: Vec<u64>,
    crash: Option<(Option<Span>, i32)>,
    clashed: bool,
}

pub struct Run<'a> {
    pool: &'a mut Pool,
    job: &'a Job<'a>,
    results: &'a mut dyn FnMut(Span, Log) -> Result<(), Reason>,
    usage: &'a mut Usage,
    queue: Queue,
    parts: BTreeMap<WorkerId, Part>,
    /// The first tasks of the spans whose logs were passed on.
    reported: FxHashSet<u32>,
    batches: Vec<Batch>,
    ended: Option<(Span, Log, Ending)>,
    current: Current<'a>,
    failed_starts: usize,
}

impl<'a> Run<'a> {
    pub fn new(
        pool: &'a mut Pool,
        job: &'a Job<'a>,
        results: &'a mut dyn FnMut(Span, Log) -> Result<(), Reason>,
        usage: &'a mut Usage,
    ) -> Self {
        Self {
            pool,
            job,
            results,
            usage,
            queue: Queue::new(job.entry.tasks, job.last_task_waits),
            parts: BTreeMap::new(),
            reported: FxHashSet::default(),
            batches: Vec::new(),
            ended: None,
            current: Current::new(&*job.memory),
            failed_starts: 0,
        }
    }

    pub fn finish(mut self) -> Result<Outcome, Reason> {
        let outcome = self.work();
        for (id, part) in &self.parts {
            let Some(link) = self.pool.links.get(id) else { continue };
            link.served().source = None;
            self.usage.bytes_in += link.take_bytes_sent();
            // Tasks cannot be called back, so a worker in mid-batch is ended.
            if part.opened.is_some() {
                self.pool.links.remove(id);
            }
        }
        outcome
    }

    fn work(&mut self) -> Result<Outcome, Reason> {
        let started = Instant::now();
        // Notices the workers that died between entries.
        while self.hear(Duration::ZERO)? {}
        self.pool.fill()?;
        while self.pool.links.values().any(|link| link.slots == 0)
            && self.hear(START_TOGETHER.saturating_sub(started.elapsed()))?
        {}
        loop {
            self.assign();
            let is_before = |span: &Span, ended: &Span| span.first < ended.first;
            let waits = |ended: &Span| {
                self.parts.values().any(|part| part.running.iter().any(|span| is_before(span, ended)))
                    || self.queue.has_waiting()
            };
            if let Some((span, log, ending)) = self.ended.take_if(|(span, ..)| !waits(span)) {
                return Ok(Outcome::Ended { span, log, ending });
            }
            if self.queue.is_finished() {
                return Ok(Outcome::Finished(std::mem::take(&mut self.batches)));
            }
            if !self.hear(LONGEST_START)? && self.slots() == 0 {
                return Err(Number::ENGINE.because("no worker answers; check the machine's load and limits"));
            }
        }
    }

    fn slots(&self) -> u32 {
        self.pool.links.values().map(|link| link.slots).sum()
    }

    /// Fills free slots, one per worker in turn, and seals the batches that get no more.
    fn assign(&mut self) {
        let slots = self.slots();
        self.usage.slots = self.usage.slots.max(slots);
        let takes_more = |part: &Part, slots: u32| {
            !part.sealing
                && part.running.len() < slots as usize
                && part.opened.is_none_or(|opened| opened.elapsed() < LONGEST_BATCH)
        };
        loop {
            let free = self.pool.links.iter().filter_map(|(&id, link)| match self.parts.get(&id) {
                Some(part) => takes_more(part, link.slots).then_some((part.running.len(), id)),
                None => (link.slots > 0).then_some((0, id)),
            });
            let Some(((_, id), span)) = free.min().and_then(|free| Some((free, self.queue.take(slots)?)))
            else {
                break;
            };
            self.start(id, span);
        }
        for (id, part) in self
            .parts
            .iter_mut()
            .filter(|(_, part)| part.running.is_empty() && part.opened.is_some() && !part.sealing)
        {
            if let Some(link) = self.pool.links.get_mut(id) {
                part.sealing = true;
                link.send(&Order::Seal);
            }
        }
    }

    fn start(&mut self, id: WorkerId, span: Span) {
        let (job, Some(link)) = (self.job, self.pool.links.get_mut(&id)) else { return };
        let part = self.parts.entry(id).or_insert_with(|| {
            let stale = self.current.take_stale(&mut link.served().held);
            link.served().source = Some(Arc::clone(&job.memory));
            if link.loaded.insert(job.program.key) {
                link.send(&Order::Load(Cow::Borrowed(job.program)));
            }
            link.send(&Order::Begin {
                key: job.program.key,
                entry: Cow::Borrowed(job.entry),
                surroundings: Cow::Borrowed(job.surroundings),
                stale,
            });
            Part::default()
        });
        for block in part.tainted.drain(..) {
            link.served().held.remove(&block);
        }
        part.opened.get_or_insert_with(Instant::now);
        part.running.push(span);
        link.send(&Order::Run { span, singly: self.queue.has_failed(span) });
    }

    /// Handles one report. Returns false if none came in time.
    fn hear(&mut self, patience: Duration) -> Result<bool, Reason> {
        match self.pool.hear(patience) {
            None => return Ok(false),
            Some((id, _)) if !self.pool.links.contains_key(&id) => {}
            Some((id, None)) => self.lose(id)?,
            Some((id, Some((report, bytes)))) => {
                self.usage.bytes_out += bytes;
                if !self.handle(id, report)? {
                    self.lose(id)?;
                }
            }
        }
        Ok(true)
    }

    /// Returns false if the report makes no sense now.
    fn handle(&mut self, id: WorkerId, report: Report) -> Result<bool, Reason> {
        let Some(link) = self.pool.links.get_mut(&id) else { return Ok(false) };
        match (report, self.parts.get_mut(&id)) {
            (Report::Hello { version: VERSION, slots }, None) => link.slots = slots,
            (Report::Refused(reason), _) => return Err(reason),
            (Report::Done { span, log, variant }, Some(part)) if part.running.contains(&span) => {
                part.running.retain(|running| *running != span);
                part.done.push(span);

                if !self.usage.variants.contains(&variant) {
                    self.usage.variants.push(variant);
                }
                // A span's log is the same each time that it runs, so the first counts.
                if self.reported.insert(span.first) {
                    (self.results)(span, log)?;
                }
            }
            (Report::Changes(changes), Some(part)) if part.sealing => part.changes.extend(changes),
            (Report::Sealed, Some(part)) if part.sealing => {
                link.served()
                    .held
                    .extend(part.changes.iter().map(|changes| (changes.block, changes.fingerprint)));
                part.tainted.extend(part.changes.iter().map(|changes| changes.block));
                part.done.drain(..).for_each(|span| self.queue.accept(span));
                (part.sealing, part.opened) = (false, None);
                self.batches.push(std::mem::take(&mut part.changes));
            }
            (Report::Ended { span, log, ending }, Some(part)) if part.running.contains(&span) => {
                if self.ended.as_ref().is_none_or(|(earliest, ..)| span.first < earliest.first) {
                    self.queue.drop_from(span.first);
                    self.ended = Some((span, log, ending));
                }
            }
            (Report::Crashed { tasks, signal }, Some(part)) => part.crash = Some((tasks, signal)),
            (Report::Clash, Some(part)) => part.clashed = true,
            _ => return Ok(false),
        }
        self.usage.workers = self.parts.len() as u32;
        Ok(true)
    }

    /// Discards the worker's open batch whole, and starts another worker.
    fn lose(&mut self, id: WorkerId) -> Result<(), Reason> {
        let Some(link) = self.pool.links.remove(&id) else { return Ok(()) };
        self.usage.bytes_in += link.take_bytes_sent();
        let part = self.parts.remove(&id).unwrap_or_default();
        if link.slots == 0 || part.clashed {
            self.failed_starts += 1;
            if self.failed_starts > MOST_FAILED_STARTS + self.pool.links.len() {
                return Err(Number::ENGINE.because(if part.clashed {
                    "every worker's own memory lies where the host's does; turn on address space randomisation"
                } else {
                    "workers end as soon as they start; check the limits on memory and processes"
                }));
            }
        } else {
            self.blame(&part, &link.process.name())?;
        }
        let before = self.ended.as_ref().map_or(u32::MAX, |(span, ..)| span.first);
        for &span in part.running.iter().chain(&part.done).filter(|span| span.first < before) {
            self.usage.retries += if part.clashed { 0 } else { span.end - span.first };
            self.queue.put_back(span);
        }
        self.pool.fill()
    }

    fn blame(&mut self, part: &Part, worker: &str) -> Result<(), Reason> {
        let crashed = part.crash.and_then(|(tasks, _)| tasks);
        let suspects = if part.running.is_empty() { &part.done } else { &part.running };
        for &span in suspects
            .iter()
            .filter(|span| crashed.is_none_or(|tasks| (span.first..span.end).contains(&tasks.first)))
        {
            if !self.queue.blame(span) {
                let cause = match part.crash {
                    Some((_, libc::SIGSEGV)) => "a segmentation fault".into(),
                    Some((_, libc::SIGFPE)) => "an arithmetic fault".into(),
                    Some((_, libc::SIGABRT)) => "an abort".into(),
                    Some((_, signal)) => format!("signal {signal}"),
                    None => "a kill, as for lack of memory or stack".into(),
                };
                return Err(Number::TASK_CRASH.because(format!(
                    "the task for {} crashed {MOST_ATTEMPTS} times, last with {cause} in {worker}; debug it with OMR_ENGINE=off",
                    (self.job.describe)(crashed.unwrap_or(span))
                )));
            }
        }
        Ok(())
    }
}
