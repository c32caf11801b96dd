//! The map and reduce steps of a job. Each reads records on standard input, and stands in for the host beside a worker.

use std::io::{self, BufRead, Write};
use std::sync::Arc;
use std::time::Duration;

use omr_engines::processes::Processes;
use omr_engines::{Batch, Engine, Image, Job, Outcome, Policy, Pool};
use omr_format::hub::Timeouts;
use omr_format::log::{Event, Log};
use omr_format::message::Number;
use omr_format::protocol::{Reduction, Span};
use omr_format::staging::{Submitter, Usage};
use omr_format::timeline::Activity;
use omr_store::StoreError;

use crate::job::{self, Description, Letter, Record, Results, spans_of};
use crate::staged_memory::StagedMemory;
use crate::vault::{Result, Vault};

const PULSE: Duration = Duration::from_secs(2);
/// The manager judges whether a step is stuck.
const TIMEOUTS: Timeouts = Timeouts { node: Duration::from_secs(600), cluster: Duration::from_secs(600) };
/// A block's changes are at most a little larger than the block.
const BLOCKS_PER_OBJECT: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Map,
    Reduce,
}

pub fn run(step: Step, submitter: &Submitter) -> io::Result<()> {
    // A worker that a node had in its cache still comes first on the input, and is skipped here.
    let lines = io::stdin().lock().split(b'\n').map_while(io::Result::ok);
    let mut records: Vec<Record> = lines.filter_map(|line| Record::from_line(&line)).collect();
    records.truncate(if step == Step::Reduce { 1 } else { usize::MAX });
    let Some(first) = records.first() else {
        return Err(io::Error::other("there is no record on standard input"));
    };
    let vault = Vault::open(first.access.clone()).unwrap_or_else(|error| fail(&error));
    start_pulse(vault.clone(), first, *submitter == Submitter::Hadoop)?;
    for record in &records {
        let (entry, node) = (record.entry, Node { vault: &vault, entry: record.entry, submitter });
        let (letter, results) = match step {
            Step::Map => (Letter::Mapped(record.partition), node.map(record.partition)),
            Step::Reduce => (Letter::Reduced, node.reduce()),
        };
        let stored = results.and_then(|results| {
            results.map(|results| vault.put(&letter.object(entry), &results)).transpose()
        });
        stored.unwrap_or_else(|error| give_up(&vault, entry, &error));
        // The stager may be reading what the reduce step has stored.
        end_if_unwanted(&vault, entry);
        if (step, submitter) == (Step::Map, &Submitter::Hadoop) {
            io::stdout().write_all(record.to_line().as_bytes())?;
        }
    }
    Ok(())
}

fn fail(error: &StoreError) -> ! {
    let _ = writeln!(io::stderr(), "omr: error: {error}");
    std::process::exit(1)
}

/// The manager then runs the step again.
pub(crate) fn give_up(vault: &Vault, entry: u64, error: &StoreError) -> ! {
    end_if_unwanted(vault, entry);
    fail(error)
}

/// Also removes what this step has written since the stager cleaned up.
fn end_if_unwanted(vault: &Vault, entry: u64) {
    if vault.wait(vault.store.get(&vault.path(&job::lifeline(entry)))) == Ok(None) {
        vault.remove_folder(&vault.path(&entry.to_string()));
        vault.store.file(&vault.folder()).inspect(|run| drop(std::fs::remove_dir(run)));
        std::process::exit(0);
    }
}

fn start_pulse(vault: Vault, &Record { entry, partition, .. }: &Record, is_hadoop: bool) -> io::Result<()> {
    let beat = move || {
        end_if_unwanted(&vault, entry);
        let _ = vault.touch(&Letter::Alive(partition).object(entry));
        if is_hadoop {
            let _ = writeln!(io::stderr(), "reporter:status:running");
        }
    };
    beat();
    let pulse = move || loop {
        std::thread::sleep(PULSE);
        beat();
    };
    std::thread::Builder::new().spawn(pulse).map(drop)
}

struct Node<'a> {
    vault: &'a Vault,
    entry: u64,
    submitter: &'a Submitter,
}

impl Node<'_> {
    fn map(&self, partition: u32) -> Result<Option<Results>> {
        let inbox = self.vault.wait(self.vault.store.list(&self.vault.path(&job::inbox(self.entry))))?;
        if inbox.iter().any(|listed| Letter::parse(&listed.name) == Some(Letter::Mapped(partition))) {
            return Ok(None);
        }
        let description: Description = self.vault.expect(&job::description(self.entry))?.0;
        let spans = spans_of(partition, description.partitions, description.division.left());
        let (mut results, batches) = self.work(description, &spans, Reduction::default());
        let attempt = hex::encode(omr_store::random::<8>());
        for (number, batch) in batches.iter().enumerate() {
            let store = |(part, changes)| {
                let object = format!("{}/changes/{attempt}-{number}-{part}", self.entry);
                self.vault.put(&object, &changes).map(|_| object)
            };
            results
                .batches
                .push(batch.chunks(BLOCKS_PER_OBJECT).enumerate().map(store).collect::<Result<_>>()?);
        }
        let node = rustix::system::uname().nodename().to_string_lossy().into_owned();
        if let Some(reason) = &mut results.failure {
            *reason = reason.on(&node);
            if reason.number == Number::NO_CODE {
                // The next attempt may land on another kind of node.
                return Err(StoreError(reason.to_string()));
            }
        }
        // Hadoop counts a task's attempts from zero, at the end of their names. A restarted job adds 1,000.
        let attempts = std::env::var("mapreduce_task_attempt_id")
            .ok()
            .and_then(|id| id.rsplit('_').next()?.parse::<u32>().ok());
        results.usage.retries +=
            attempts.map_or(0, |earlier| earlier % 1000) * spans.iter().map(|span| span.size()).sum::<u32>();
        results.usage.timeline = std::mem::take(&mut results.usage.timeline).renamed(&node);
        if attempts.is_some_and(|earlier| earlier % 1000 > 0) {
            let runs = results
                .usage
                .timeline
                .stretches
                .iter_mut()
                .filter(|stretch| stretch.activity == Activity::Run);
            runs.for_each(|stretch| stretch.activity = Activity::Retry);
        }
        results.usage.nodes = [(node, results.usage.nodes.values().sum())].into();
        Ok(Some(results))
    }

    /// `None` if a partition is missing, which the stager then submits again.
    fn reduce(&self) -> Result<Option<Results>> {
        let description: Description = self.vault.expect(&job::description(self.entry))?.0;
        let (mut all, mut reduction) = (Results::default(), Reduction::default());
        for partition in 0..description.partitions {
            let object = Letter::Mapped(partition).object(self.entry);
            let Some((mapped, _)) = self.vault.get::<Results>(&object)? else { return Ok(None) };
            all.logs.extend(mapped.logs);
            all.batches.extend(mapped.batches);
            reduction.writes.push(mapped.writes);
            all.ended = all.ended.into_iter().chain(mapped.ended).min_by_key(|(span, ..)| *span);
            all.failure = all.failure.or(mapped.failure);
            add(&mut all.usage, mapped.usage);
        }
        all.logs.sort_by_key(|(span, _)| *span);
        if let Some((ending, ..)) = all.ended {
            all.logs.retain(|(span, _)| span.first < ending.first);
            all.batches.clear();
            // A task that fails after the program's end does not count.
            all.failure.take_if(|_| {
                all.logs.iter().map(|(span, _)| span.size()).sum::<u32>()
                    == ending.first - description.division.first
            });
        } else if all.failure.is_none() {
            for (span, log) in std::mem::take(&mut all.logs) {
                reduction.log.push(&Event::Task(span.first));
                reduction.log.0.extend(log.0);
            }
            let (Results { logs, writes, failure, .. }, _) = self.work(description, &[], reduction);
            (all.logs, all.writes, all.failure) = (logs, writes, failure);
        }
        Ok(Some(all))
    }

    /// What the manager has granted: cores, and memory for datasets.
    fn grant(&self) -> (u64, Option<u64>) {
        let setting = |name| std::env::var(name).ok()?.parse::<u64>().ok();
        match self.submitter {
            Submitter::Hadoop => (
                setting("mapreduce_map_cpu_vcores").unwrap_or(1).max(1),
                // The task's JVM shares the container.
                Some(setting("mapreduce_map_memory_mb").unwrap_or(1024).max(256) << 20 >> 2),
            ),
            Submitter::Spark => (1, None),
            Submitter::Slurm => (omr_cluster::node::cores(), None),
        }
    }

    fn work(
        &self,
        mut description: Description,
        spans: &[Span],
        reduction: Reduction,
    ) -> (Results, Vec<Batch>) {
        let (slots, memory) = self.grant();
        let most_bytes = &mut description.surroundings.datasets.most_bytes;
        *most_bytes = most_bytes.or(memory);
        let job = Job {
            name: &description.name,
            program: &description.program,
            bundle: description.bundle.leak(),
            entry: &description.entry,
            surroundings: &description.surroundings,
            memory: Arc::new(StagedMemory::new(self.vault.clone(), self.entry, description.blocks)),
            division: description.division,
            spans,
            reduction: &reduction,
            named: &[],
            show: &|_| {},
        };
        let workers = Processes::new(Image::Own, 1, slots as usize, TIMEOUTS.node);
        let (mut results, mut batches) = (Results::default(), Vec::new());
        let mut keep = |span, log: Log| {
            results.logs.push((span, log));
            Ok(())
        };
        match Pool::new(Box::new(workers), Policy::OneMachine, TIMEOUTS).run(
            &job,
            &mut keep,
            &mut results.usage,
        ) {
            Ok(Outcome::Finished(changes, writes)) => (batches, results.writes) = (changes, writes),
            Ok(Outcome::Ended { span, log, ending }) => results.ended = Some((span, log, ending)),
            Err(reason) => results.failure = Some(reason),
        }
        (results, batches)
    }
}

fn add(all: &mut Usage, part: Usage) {
    all.workers += part.workers;
    all.retries += part.retries;
    all.timeline.append(part.timeline);
    all.warnings.extend(part.warnings);
    all.variants.extend(part.variants);
    all.variants.sort_unstable();
    all.variants.dedup();
    part.nodes.into_iter().for_each(|(node, tasks)| *all.nodes.entry(node).or_default() += tasks);
}
