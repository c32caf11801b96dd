//! The store helper: answers one program or worker, and ends with it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use omr_dataset::{Manifest, Pack, Run, fault};
use omr_memory::BLOCK_BYTES;
use omr_protocol::frame::{FrameReader, FrameWriter};
use omr_protocol::store::{Greeting, MOST_PACK_BLOCKS, StoreAnswer, StoreRequest};
use omr_support::message::Reason;
use tokio::task::JoinHandle;

use crate::Store;
use crate::merge::merge;
use crate::packs::{self, Blocks, PackFile, Uploads, joined};

const MOST_UPLOADS: u64 = 4;

type Reading = JoinHandle<Result<Blocks, Reason>>;

struct Helper {
    store: Store,
    memory: File,
    uploads: Uploads,
    ahead: VecDeque<(Run, Reading)>,
    most_blocks_ahead: u64,
    /// The packs saved since the last flush. No commit can name them yet, so they are removed if the client goes away.
    unreported: Vec<(String, Pack)>,
}

pub fn serve(requests: impl Read, answers: impl Write, memory: File) -> io::Result<()> {
    let (mut requests, mut answers) = (FrameReader::new(requests), FrameWriter::new(answers));
    let Greeting { settings, spare_bytes } = requests.receive()?.0;
    let runtime = crate::runtime(&settings)?;
    let half_in_blocks = spare_bytes / 2 / BLOCK_BYTES as u64;
    let (mut memory, mut helper) = (Some(memory), None);
    while let Ok((request, _)) = requests.receive::<StoreRequest>() {
        let answer = runtime.block_on(async {
            if helper.is_none() {
                let Some(name) = dataset_of(&request) else { return Ok(StoreAnswer::Done) };
                let store = Store::open(settings.clone()).await.map_err(|error| fault(name, error))?;
                helper = memory.take().map(|memory| Helper {
                    uploads: Uploads::new(
                        store.clone(),
                        (half_in_blocks / MOST_PACK_BLOCKS as u64).min(MOST_UPLOADS) as usize,
                    ),
                    store,
                    memory,
                    ahead: VecDeque::new(),
                    most_blocks_ahead: half_in_blocks,
                    unreported: Vec::new(),
                });
            }
            let helper = helper.as_mut().expect("the memory file is taken only once");
            let answer = helper.answer(request).await;
            if answer.is_err() && helper.uploads.finish().await.is_err() {
                helper.discard().await;
            }
            answer
        });
        if answers.send(&answer).is_err() {
            break;
        }
    }
    helper.iter_mut().for_each(|helper| runtime.block_on(helper.discard()));
    runtime.shutdown_background();
    Ok(())
}

fn dataset_of(request: &StoreRequest) -> Option<&str> {
    match request {
        StoreRequest::Prepare { name }
        | StoreRequest::Latest { name, .. }
        | StoreRequest::Fill { name, .. }
        | StoreRequest::Save { name, .. }
        | StoreRequest::Commit { name, .. } => Some(name),
        StoreRequest::Merge { views, batches } => Some(&views.get(*batches.iter().flatten().next()?.0)?.name),
        StoreRequest::Flush => None,
    }
}

fn memory_fault(name: &str, error: &io::Error) -> Reason {
    fault(name, format_args!("its blocks do not fit in memory: {error}; lower OMR_WORKER_MEMORY"))
}

impl Helper {
    async fn answer(&mut self, request: StoreRequest) -> Result<StoreAnswer, Reason> {
        match request {
            StoreRequest::Prepare { name } => {
                return self
                    .store
                    .prepare()
                    .await
                    .map(StoreAnswer::Settings)
                    .map_err(|error| fault(&name, error));
            }
            StoreRequest::Latest { name, is_replaced: false } => {
                return self.store.latest(&name).await.map(StoreAnswer::Manifest);
            }
            StoreRequest::Latest { name, is_replaced: true } => {
                let version = self.store.latest_version(&name).await?;
                return Ok(StoreAnswer::Manifest(Manifest { version, ..Manifest::default() }));
            }
            StoreRequest::Fill { name, runs, ahead } => self.fill(&name, runs, ahead).await?,
            StoreRequest::Save { name, version, addresses } => {
                let copy = |index: usize, block: &mut [u8]| {
                    self.memory
                        .read_exact_at(block, addresses[index])
                        .map_err(|error| memory_fault(&name, &error))
                };
                let pack = self.uploads.start(&name, version, addresses.len(), copy).await?;
                self.unreported.push((name, pack));
                return Ok(StoreAnswer::Pack(pack));
            }
            StoreRequest::Flush => {
                self.uploads.finish().await?;
                self.unreported.clear();
            }
            StoreRequest::Merge { views, batches } => {
                return merge(&self.store, &mut self.uploads, &views, &batches)
                    .await
                    .map(StoreAnswer::Writes);
            }
            StoreRequest::Commit { name, manifest } => self.store.commit(&name, &manifest).await?,
        }
        Ok(StoreAnswer::Done)
    }

    async fn fill(&mut self, name: &str, mut runs: Vec<(u64, Run)>, ahead: Vec<Run>) -> Result<(), Reason> {
        if runs.iter().any(|(_, run)| self.uploads.has(run.pack)) {
            self.uploads.finish().await?;
        }
        runs.retain(|&(address, run)| {
            let mut addresses = (address..).step_by(BLOCK_BYTES);
            let copy = |block: &[u8]| self.memory.write_all_at(block, addresses.next()?).ok();
            PackFile::open(&self.store, name, run.pack).and_then(|file| file.read(run, copy)).is_none()
        });
        let start = |run| tokio::spawn(packs::read(self.store.clone(), name.to_owned(), run));
        let mut readings = Vec::new();
        for (address, run) in runs {
            let started =
                self.ahead.iter().position(|(ahead, _)| *ahead == run).and_then(|at| self.ahead.remove(at));
            readings.push((address, started.map_or_else(|| start(run), |(_, reading)| reading)));
        }
        for run in ahead.into_iter().filter(|run| !self.uploads.has(run.pack)) {
            if self.ahead.iter().all(|(started, _)| *started != run) {
                self.ahead.push_back((run, start(run)));
            }
            while self.ahead.iter().map(|(run, _)| u64::from(run.count)).sum::<u64>() > self.most_blocks_ahead
            {
                self.ahead.pop_front().inspect(|(_, reading)| reading.abort());
            }
        }
        for (address, reading) in readings {
            for (address, block) in (address..).step_by(BLOCK_BYTES).zip(joined(reading).await?.iter()) {
                self.memory.write_all_at(block, address).map_err(|error| memory_fault(name, &error))?;
            }
        }
        Ok(())
    }

    async fn discard(&mut self) {
        let _ = self.uploads.finish().await;
        for (name, pack) in std::mem::take(&mut self.unreported) {
            self.store.discard(&name, [pack]).await;
        }
    }
}
