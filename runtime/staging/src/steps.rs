//! The map and reduce steps of a job. Each reads records on standard input, and stands in for the host beside a worker.

use std::io::{self, BufRead, Write};
use std::sync::Arc;
use std::time::Duration;

use omr_abi::log::{Event, Log};
use omr_abi::span::Span;
use omr_engines::launch::processes::Processes;
use omr_engines::{Batch, Engine, Job, Outcome, Policy, Pool, Spawner};
use omr_protocol::hub::Timeouts;
use omr_protocol::staging::{Submitter, Usage};
use omr_protocol::worker::Reduction;
use omr_stats::timeline::Activity;
use omr_store::StoreError;
use omr_support::executables::from_own_file;
use omr_support::machine::Machine;
use omr_support::message::Number;

use crate::job::{self, Description, Message, Record, Results, spans_of};
use crate::lifeline::{end_if_unwanted, fail, give_up, start_heartbeat};
use crate::staged_memory::StagedMemory;
use crate::vault::{Result, Vault};

/// These are long, since the cluster's manager decides whether a step is stuck.
const TIMEOUTS: Timeouts = Timeouts { node: Duration::from_secs(600), cluster: Duration::from_secs(600) };
/// A block's changes are at most a little larger than the block.
const BLOCKS_PER_OBJECT: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Map,
    Reduce,
}

pub fn run(step: Step, submitter: &Submitter) -> io::Result<()> {
    // The input may start with the archive of executables, if the node had them cached and did not read it. Skip that.
    let lines = io::stdin().lock().split(b'\n').map_while(io::Result::ok);
    let mut records: Vec<Record> = lines.filter_map(|line| Record::from_line(&line)).collect();
    records.truncate(if step == Step::Reduce { 1 } else { usize::MAX });
    let Some(first) = records.first() else {
        return Err(io::Error::other("there is no record on standard input"));
    };
    let vault = Vault::open(first.access.clone()).unwrap_or_else(|error| fail(&error));
    start_heartbeat(vault.clone(), first, *submitter == Submitter::Hadoop)?;
    for record in &records {
        let (entry, node) = (record.entry, Node { vault: &vault, entry: record.entry, submitter });
        let (message, results) = match step {
            Step::Map => (Message::Mapped(record.partition), node.map(record.partition)),
            Step::Reduce => (Message::Reduced, node.reduce()),
        };
        let stored = results.and_then(|results| {
            results.map(|results| vault.put(&message.object(entry), &results)).transpose()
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

struct Node<'a> {
    vault: &'a Vault,
    entry: u64,
    submitter: &'a Submitter,
}

impl Node<'_> {
    fn map(&self, partition: u32) -> Result<Option<Results>> {
        let inbox = self.vault.wait(self.vault.store.list(&self.vault.path(&job::inbox(self.entry))))?;
        if inbox.iter().any(|listed| Message::parse(&listed.name) == Some(Message::Mapped(partition))) {
            return Ok(None);
        }
        let description: Description = self.vault.expect(&job::description(self.entry))?.0;
        let spans = spans_of(partition, description.partitions, description.division.left());
        let (mut results, batches) = self.work(description, &spans, Reduction::default())?;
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
        results.usage.timeline = std::mem::take(&mut results.usage.timeline).renamed(&node_name());
        results.usage.nodes = [(node_name(), results.usage.nodes.values().sum())].into();
        count_earlier_attempts(&mut results.usage, spans.iter().map(|span| span.size()).sum());
        Ok(Some(results))
    }

    /// `None` if a partition is missing, which the stager then submits again.
    fn reduce(&self) -> Result<Option<Results>> {
        let description: Description = self.vault.expect(&job::description(self.entry))?.0;
        let (mut all, mut reduction) = (Results::default(), Reduction::default());
        for partition in 0..description.partitions {
            let object = Message::Mapped(partition).object(self.entry);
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
            let (Results { logs, writes, failure, .. }, _) = self.work(description, &[], reduction)?;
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
    ) -> Result<(Results, Vec<Batch>)> {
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
            singly: false,
            sends_home: &|_| false,
            show: &|_| {},
            show_errors: &|_, _| {},
        };
        let spawner = Spawner { source: from_own_file, is_in_program: false };
        let workers = Processes::new(spawner, Machine::THIS, 1, slots as usize, TIMEOUTS.node);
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
            // The next attempt may land on another kind of node.
            Err(reason) if reason.number == Number::NO_CODE => {
                return Err(StoreError(reason.on(&node_name()).to_string()));
            }
            Err(reason) => results.failure = Some(reason.on(&node_name())),
        }
        Ok((results, batches))
    }
}

fn node_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Hadoop counts a task's attempts from zero, at the end of their names. A restarted job adds 1,000.
fn count_earlier_attempts(usage: &mut Usage, tasks: u32) {
    let name = std::env::var("mapreduce_task_attempt_id").unwrap_or_default();
    let earlier = name.rsplit('_').next().and_then(|number| number.parse().ok()).unwrap_or(0u32) % 1000;
    usage.retries += earlier * tasks;
    let runs = usage.timeline.stretches.iter_mut().filter(|stretch| stretch.activity == Activity::Run);
    runs.filter(|_| earlier > 0).for_each(|stretch| stretch.activity = Activity::Retry);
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
