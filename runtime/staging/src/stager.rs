//! The stager: takes a worker's orders from the host, and has a job carry them out. It outlives the program by long
//! enough to cancel the job and remove what was staged.
//!
//! To the host, the stager is one worker that runs the whole entry. It uploads the blocks that the tasks are likely to
//! need and a description of the entry, and submits a job. It then polls the entry's inbox in the store, and answers
//! the steps' requests for more blocks. When the reduce step has stored its results, the stager sends them to the host
//! as a worker's reports.
//!
//! **Invariant.** The host gets results only from the reduce step's one object, which is made from one result for each
//! partition. The first result that is stored under a name stays, so a step that runs twice, or a job that is submitted
//! again, cannot make a task count twice.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use omr_memory::MemoryMap;
use omr_memory::diff::BlockChanges;
use omr_protocol::frame::{FrameReader, FrameWriter};
use omr_protocol::memory_client::MemoryClient;
use omr_protocol::staging::{Progress, Stage};
use omr_protocol::worker::{Entry, Order, Program, Report, Surroundings};
use omr_store::StoreError;
use omr_support::message::Number;
use rustc_hash::FxHashMap;

use crate::job::{self, Description, Message, Record, Results, spans_of};
use crate::launch::Launch;
use crate::reachable::{blocks_of, reachable};
use crate::staged_memory::MOST_WANTED_BLOCKS;
use crate::tools::Tools;
use crate::uploads::{self, Uploads, host_gone};
use crate::vault::{Result, Vault};

const QUICKEST_POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_millis(400);
const MOST_SUBMISSIONS: usize = 3;

struct Stager {
    orders: Receiver<Order<'static>>,
    reports: FrameWriter<UnixStream>,
    host: MemoryClient,
    uploads: Uploads,
    /// By region, the blocks that its tasks have asked for.
    wanted: FxHashMap<u64, BTreeSet<u64>>,
    entry: u64,
}

pub fn run(orders: UnixStream, memory: UnixStream) -> io::Result<()> {
    let (mut reader, (sender, receiver)) = (FrameReader::new(orders.try_clone()?), mpsc::channel());
    std::thread::Builder::new()
        .spawn(move || while reader.receive().is_ok_and(|(order, _)| sender.send(order).is_ok()) {})?;
    let (reports, host, (uploads, wanted, entry)) =
        (FrameWriter::new(orders), MemoryClient::new(memory)?, Default::default());
    let mut stager = Stager { orders: receiver, reports, host, uploads, wanted, entry };
    let (mut programs, mut begun, mut tools) = (FxHashMap::default(), None, None);
    while let Ok(order) = stager.orders.recv() {
        match order {
            Order::Load(program) => drop(programs.insert(program.key, program.into_owned())),
            Order::Begin { key, entry, surroundings, stale, .. } => {
                stager.uploads.forget(&stale);
                begun = programs
                    .get(&key)
                    .map(|program| (program.clone(), entry.into_owned(), surroundings.into_owned()));
            }
            Order::Stage(stage) => {
                let begun = begun.take().ok_or(io::ErrorKind::InvalidData)?;
                let ready = tools.take().map_or_else(|| Tools::new(&stage.setup), Ok);
                if let Err(error) =
                    ready.and_then(|ready| stager.run_entry(tools.insert(ready), &stage, begun))
                {
                    let log = tools
                        .as_ref()
                        .map_or_else(String::new, |tools| format!(" (the log is {})", tools.log));
                    stager.report(&Report::Refused(Number::ENGINE.because(format!("{error}{log}"))));
                }
            }
            _ => {}
        }
    }
    if let Some(Tools { vault, folder, .. }) = tools {
        vault.remove_folder(&vault.folder());
        folder.remove();
    }
    Ok(())
}

impl Stager {
    /// Ignores errors, since the channel of orders closes too when the host is gone.
    fn report(&mut self, report: &Report) {
        let _ = self.reports.send(report);
    }

    fn run_entry(
        &mut self,
        tools: &Tools,
        stage: &Stage,
        begun: (Program, Entry, Surroundings),
    ) -> Result<()> {
        let (vault, mut launches) = (&tools.vault, Vec::new());
        self.entry += 1;
        self.uploads.bytes = 0;
        let outcome = self.describe(vault, stage, begun).and_then(|description| {
            self.follow(tools, &description, &mut launches)?;
            self.deliver(vault)
        });
        // A job that has reduced ends by itself.
        launches
            .iter()
            .rev()
            .skip(usize::from(outcome.is_ok()))
            .for_each(|launch| tools.launcher.cancel(launch));
        vault.remove_folder(&vault.path(&self.entry.to_string()));
        outcome
    }

    fn describe(
        &mut self,
        vault: &Vault,
        stage: &Stage,
        begun: (Program, Entry, Surroundings),
    ) -> Result<Description> {
        let (program, entry, surroundings) = begun;
        let map = &surroundings.map;
        let mut blocks = if stage.setup.follows_pointers {
            reachable(&stage.named, map, |block| {
                let mut bytes = Vec::new();
                uploads::read(&mut self.host, &[block], |_, answer| {
                    bytes.extend(answer.bytes);
                    Ok(())
                })?;
                Ok(bytes)
            })?
        } else {
            blocks_of(&stage.named, map)
        };
        let wanted = self.wanted.entry(program.key).or_default();
        wanted.retain(|&block| map.pages(block).readable != 0);
        blocks.extend(wanted.iter());
        let description = Description {
            name: stage.name.clone(),
            bundle: self.host.bundle().map_err(host_gone)?,
            blocks: self.uploads.stage(vault, &mut self.host, &blocks)?,
            partitions: stage.setup.partitions.min(stage.division.left().size()),
            division: stage.division,
            program,
            entry,
            surroundings,
        };
        self.uploads.remove_unused(vault);
        self.uploads.bytes += vault.put(&job::description(self.entry), &description)?;
        vault.touch(&job::lifeline(self.entry))?;
        Ok(description)
    }

    /// Submits the job, again if need be, and serves its steps until it has reduced.
    fn follow(
        &mut self,
        tools: &Tools,
        description: &Description,
        launches: &mut Vec<Arc<Launch>>,
    ) -> Result<()> {
        let (vault, patience) = (&tools.vault, tools.launcher.setup.patience);
        let (mut messages, mut answered) = (BTreeMap::new(), BTreeSet::new());
        let (mut last_news, mut last_success, mut pause) = (Instant::now(), Instant::now(), QUICKEST_POLL);
        launches.push(self.submit(tools, description, &messages, 0));
        loop {
            if self.orders.recv_timeout(pause).is_err_and(|error| error == RecvTimeoutError::Disconnected) {
                return Err(StoreError("the program has ended".into()));
            }
            pause = (pause * 2).min(SLOWEST_POLL);
            let launch = &launches[launches.len() - 1];
            // Check for the job's end before listing the inbox, so that the listing shows all that an ended job has
            // done.
            let complaint = launch.ended.get();
            let heard =
                vault.wait(vault.store.list(&vault.path(&job::inbox(self.entry)))).and_then(|listed| {
                    for (message, time) in listed
                        .iter()
                        .filter_map(|listed| Some((Message::parse(&listed.name)?, listed.modified)))
                    {
                        if messages.insert(message, time) != Some(time) {
                            last_news = Instant::now();
                        }
                        if !answered.contains(&message) && self.answer(vault, description, message)? {
                            answered.insert(message);
                            pause = QUICKEST_POLL;
                        }
                    }
                    Ok(())
                });
            if heard.is_ok() {
                last_success = Instant::now();
            }
            if messages.contains_key(&Message::Reduced) {
                return Ok(());
            }
            self.report(&Report::Progress(progress(description, &messages)));

            let is_overdue = launch
                .submitted
                .get()
                .is_some_and(|&submitted| submitted.max(last_news).elapsed() > patience);
            let failure = match (heard, complaint) {
                (Err(error), _) if last_success.elapsed() > patience => return Err(error),
                (Ok(()), Some(complaint)) => format!("the job has ended without a result: {complaint}"),
                (Ok(()), None) if is_overdue => format!(
                    "no step of the job has run for {} s; check that the nodes are free and can reach the store, \
                     or raise OMR_CLUSTER_TIMEOUT",
                    patience.as_secs()
                ),
                _ => continue,
            };
            if messages.is_empty() || launches.len() == MOST_SUBMISSIONS {
                return Err(StoreError(failure));
            }
            omr_cluster::folder::log(&format!("omr: submitting again, because {failure}"));
            tools.launcher.cancel(launch);
            launches.push(self.submit(tools, description, &messages, launches.len()));
        }
    }

    fn submit(
        &self,
        tools: &Tools,
        description: &Description,
        messages: &Messages,
        attempt: usize,
    ) -> Arc<Launch> {
        let mut missing: Vec<u32> =
            (0..description.partitions).filter(|&k| !messages.contains_key(&Message::Mapped(k))).collect();
        // The reduce step needs a record too.
        missing.resize(missing.len().max(1), 0);
        let record =
            |partition| Record { access: tools.vault.access.clone(), entry: self.entry, partition }.to_line();
        let name = format!("job-{}-{}-{attempt}", tools.vault.access.run, self.entry);
        tools.launcher.start(name, &description.name, missing.into_iter().map(record).collect())
    }

    /// Answers a step's request. Returns false if the message needs no answer.
    fn answer(&mut self, vault: &Vault, description: &Description, message: Message) -> Result<bool> {
        let object = message.answer(self.entry);
        match message {
            Message::WantBlocks { first, count } if first >> 47 == 0 && count <= MOST_WANTED_BLOCKS => {
                let blocks = mapped(first..first + count, &description.surroundings.map);
                vault.put(&object, &self.uploads.stage(vault, &mut self.host, &blocks)?)?;
                self.wanted.entry(description.program.key).or_default().extend(blocks);
            }
            Message::WantFunctionName(address) => {
                vault.put(&object, &self.host.function_name(address).map_err(host_gone)?)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn deliver(&mut self, vault: &Vault) -> Result<()> {
        let (Results { logs, batches, mut writes, ended, failure, mut usage }, bytes) =
            vault.expect(&Message::Reduced.object(self.entry))?;
        if let Some(reason) = failure {
            self.report(&Report::Refused(reason));
            return Ok(());
        }
        (usage.bytes_in, usage.bytes_out) = (self.uploads.bytes, bytes);
        for batch in batches {
            for object in batch {
                let (changes, bytes) = vault.expect::<Vec<BlockChanges>>(&object)?;
                usage.bytes_out += bytes;
                self.report(&Report::Changes(changes));
            }
            self.report(&Report::Sealed(std::mem::take(&mut writes)));
        }
        for (span, log) in logs {
            self.report(&Report::Done {
                span,
                log,
                variant: omr_abi::variant::Variant::ALL[0],
                computing: Default::default(),
            });
        }
        ended.into_iter().for_each(|(span, log, ending)| self.report(&Report::Ended { span, log, ending }));
        self.report(&Report::Staged(usage));
        Ok(())
    }
}

type Messages = BTreeMap<Message, SystemTime>;

fn mapped(blocks: std::ops::Range<u64>, map: &MemoryMap) -> BTreeSet<u64> {
    blocks.filter(|&block| map.pages(block).readable != 0).collect()
}

fn progress(description: &Description, messages: &Messages) -> Progress {
    let partitions = |message: fn(u32) -> Message| {
        (0..description.partitions).filter(move |&k| messages.contains_key(&message(k)))
    };
    let spans = partitions(Message::Mapped)
        .flat_map(|k| spans_of(k, description.partitions, description.division.left()));
    Progress {
        done: spans.map(|span| span.size()).sum(),
        nodes: partitions(Message::Alive).count() as u32,
        retries: 0,
    }
}
