//! Packs: blocks, each followed by a checksum that also covers its place.

use std::collections::VecDeque;

use bytes::Bytes;
use omr_format::dataset::{Pack, Run, fault};
use omr_format::memory::BLOCK_BYTES;
use omr_format::message::Reason;
use tokio::task::JoinHandle;
use twox_hash::XxHash3_128;

use crate::{Store, random};

const STORED_BYTES: usize = BLOCK_BYTES + size_of::<u128>();

pub(crate) fn folder(dataset: &str) -> String {
    format!("datasets/{dataset}/packs")
}

pub(crate) fn name(pack: Pack) -> String {
    format!("{}-{:016x}", pack.version, pack.random)
}

fn checksum(pack: Pack, index: u32, block: &[u8]) -> [u8; 16] {
    XxHash3_128::oneshot_with_seed(pack.random.wrapping_add(index.into()), block).to_le_bytes()
}

/// Blocks that have been checked.
pub struct Blocks(Bytes);

impl Blocks {
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.chunks(STORED_BYTES).map(|stored| &stored[..BLOCK_BYTES])
    }
}

pub async fn read(store: Store, dataset: String, run: Run) -> Result<Blocks, Reason> {
    let object = format!("{}/{}", folder(&dataset), name(run.pack));
    let offset = |block: u32| u64::from(block) * STORED_BYTES as u64;
    let bytes = store.get_range(&object, offset(run.first)..offset(run.first + run.count)).await;
    let Some(bytes) = bytes.map_err(|error| fault(&dataset, error))? else {
        let is_newer = store.latest(&dataset).await.is_ok_and(|latest| {
            latest.version >= run.pack.version && latest.extents.iter().all(|(_, kept)| kept.pack != run.pack)
        });
        return Err(if is_newer {
            fault(
                &dataset,
                "another program has changed it while this one uses it; run them one after the other",
            )
        } else {
            fault(
                &dataset,
                format_args!("{}/{object} is missing; restore it, or put the dataset again", store.place()),
            )
        });
    };
    let is_whole = |(index, stored): (u32, &[u8])| {
        stored[BLOCK_BYTES..] == checksum(run.pack, index, &stored[..BLOCK_BYTES])
    };
    if bytes.len() as u64 == offset(run.count) && (run.first..).zip(bytes.chunks(STORED_BYTES)).all(is_whole)
    {
        return Ok(Blocks(bytes));
    }
    let place = store.place();
    Err(fault(
        &dataset,
        format_args!("a block in {place}/{object} is corrupt; restore it, or put the dataset again"),
    ))
}

/// Stores packs in the background, a few at a time.
pub struct Uploads {
    store: Store,
    most: usize,
    running: VecDeque<(Pack, JoinHandle<Result<(), Reason>>)>,
    /// Kept, so that nothing is committed after a lost pack.
    failure: Option<Reason>,
}

impl Uploads {
    pub fn new(store: Store, most: usize) -> Self {
        Self { store, most: most.max(1), running: VecDeque::new(), failure: None }
    }

    /// `fill` is given each block's index and its zeroed bytes.
    pub async fn start(
        &mut self,
        dataset: &str,
        version: u64,
        blocks: usize,
        mut fill: impl FnMut(usize, &mut [u8]) -> Result<(), Reason>,
    ) -> Result<Pack, Reason> {
        self.wait_until(self.most - 1).await?;
        let pack = Pack { version, random: u64::from_le_bytes(random()), blocks: blocks as u32 };
        let mut bytes = vec![0; blocks * STORED_BYTES];
        for (index, stored) in bytes.chunks_mut(STORED_BYTES).enumerate() {
            let (block, sum) = stored.split_at_mut(BLOCK_BYTES);
            fill(index, block)?;
            sum.copy_from_slice(&checksum(pack, index as u32, block));
        }
        let (store, dataset) = (self.store.clone(), dataset.to_owned());
        let upload = async move {
            let object = format!("{}/{}", folder(&dataset), name(pack));
            store.put(&object, bytes.into()).await.map_err(|error| fault(&dataset, error))
        };
        self.running.push_back((pack, tokio::spawn(upload)));
        Ok(pack)
    }

    pub fn has(&self, pack: Pack) -> bool {
        self.running.iter().any(|(running, _)| *running == pack)
    }

    pub async fn finish(&mut self) -> Result<(), Reason> {
        self.wait_until(0).await
    }

    async fn wait_until(&mut self, left: usize) -> Result<(), Reason> {
        while self.running.len() > left
            && let Some((_, upload)) = self.running.pop_front()
        {
            self.failure = self.failure.take().or(joined(upload).await.err());
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}

pub async fn joined<T>(task: JoinHandle<T>) -> T {
    task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
