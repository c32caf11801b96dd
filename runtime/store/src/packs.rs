//! Packs: blocks, each followed by a checksum that also covers its place.

use std::collections::VecDeque;
use std::fs::File;
use std::num::NonZero;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use omr_format::dataset::{Pack, Run, fault};
use omr_format::memory::BLOCK_BYTES;
use omr_format::message::Reason;
use rustix::fs::{Advice, fadvise};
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

fn is_whole(pack: Pack, index: u32, stored: &[u8]) -> bool {
    stored[BLOCK_BYTES..] == checksum(pack, index, &stored[..BLOCK_BYTES])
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
    let mut blocks = (run.first..).zip(bytes.chunks(STORED_BYTES));
    if bytes.len() as u64 == offset(run.count)
        && blocks.all(|(index, stored)| is_whole(run.pack, index, stored))
    {
        return Ok(Blocks(bytes));
    }
    let place = store.place();
    Err(fault(
        &dataset,
        format_args!("a block in {place}/{object} is corrupt; restore it, or put the dataset again"),
    ))
}

/// A pack in a folder, whose blocks are read one at a time and so stay in the CPU's cache.
pub struct PackFile(File);

impl PackFile {
    pub fn open(store: &Store, dataset: &str, pack: Pack) -> Option<Self> {
        File::open(store.file(&format!("{}/{}", folder(dataset), name(pack)))?).ok().map(Self)
    }

    /// Has the kernel fetch the blocks in the background.
    pub fn expect(&self, run: Run) {
        let [start, bytes] = [run.first, run.count].map(|blocks| u64::from(blocks) * STORED_BYTES as u64);
        let _ = fadvise(&self.0, start, NonZero::new(bytes), Advice::WillNeed);
    }

    /// Gives `take` each checked block. Returns `None` if anything fails; [`read`] then finds out what.
    pub fn read(&self, run: Run, mut take: impl FnMut(&[u8]) -> Option<()>) -> Option<()> {
        let mut stored = [0; STORED_BYTES];
        (run.first..run.first + run.count).try_for_each(|index| {
            self.0.read_exact_at(&mut stored, u64::from(index) * STORED_BYTES as u64).ok()?;
            is_whole(run.pack, index, &stored).then(|| take(&stored[..BLOCK_BYTES]))?
        })
    }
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
