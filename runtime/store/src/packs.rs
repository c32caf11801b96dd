//! Reads and writes packs.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use futures::future::try_join;
use omr_dataset::pack::CHECKSUM_BYTES;
use omr_dataset::{Pack, Run, fault};
use omr_memory::BLOCK_BYTES;
use omr_support::message::Reason;
use tokio::task::JoinHandle;

use crate::{Store, StoreError, random};

/// Blocks that have been checked.
pub struct Blocks(Bytes);

impl Blocks {
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.chunks(BLOCK_BYTES)
    }
}

/// Fetches a run's blocks and their checksums, in one request if they lie close together.
async fn fetch(store: &Store, object: &str, run: Run) -> Result<Option<(Bytes, Bytes)>, StoreError> {
    let (blocks, checksums) = (run.block_bytes(), run.checksum_bytes());
    if checksums.start - blocks.end >= BLOCK_BYTES as u64 {
        let (blocks, checksums) =
            try_join(store.get_range(object, blocks), store.get_range(object, checksums)).await?;
        return Ok(blocks.zip(checksums));
    }
    Ok(store.get_range(object, blocks.start..checksums.end).await?.map(|both| {
        let within = |offset: u64| both.len().min((offset - blocks.start) as usize);
        (both.slice(..within(blocks.end)), both.slice(within(checksums.start)..))
    }))
}

pub async fn read(store: Store, dataset: String, run: Run) -> Result<Blocks, Reason> {
    let object = run.pack.object(&dataset);
    let Some((blocks, checksums)) =
        fetch(&store, &object, run).await.map_err(|error| fault(&dataset, error))?
    else {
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
    if run.is_whole(&blocks, &checksums) {
        return Ok(Blocks(blocks));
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
        File::open(store.file(&pack.object(dataset))?).ok().map(Self)
    }

    /// Gives `take` each checked block. Returns `None` if anything fails; [`read`] then finds out what.
    pub fn read(&self, run: Run, mut take: impl FnMut(&[u8]) -> Option<()>) -> Option<()> {
        let (mut block, mut checksums) = ([0; BLOCK_BYTES], vec![0; run.count as usize * CHECKSUM_BYTES]);
        self.0.read_exact_at(&mut checksums, run.checksum_bytes().start).ok()?;
        (run.first..).zip(checksums.chunks(CHECKSUM_BYTES)).try_for_each(|(first, checksum)| {
            let one = Run { first, count: 1, ..run };
            self.0.read_exact_at(&mut block, one.block_bytes().start).ok()?;
            one.is_whole(&block, checksum).then(|| take(&block))?
        })
    }
}

/// Stores packs in the background, a few at a time.
pub struct Uploads {
    store: Store,
    most: usize,
    running: VecDeque<(Pack, JoinHandle<Result<(), Reason>>)>,
    /// The first failed upload. Every later call fails with it, so that nothing is committed after a pack is lost.
    failure: Option<Reason>,
}

impl Uploads {
    pub fn new(store: Store, most: usize) -> Self {
        Self { store, most: most.max(1), running: VecDeque::new(), failure: None }
    }

    /// Starts uploading a new pack. `fill` is given each block's index and its zeroed bytes.
    pub async fn start(
        &mut self,
        dataset: &str,
        version: u64,
        blocks: usize,
        mut fill: impl FnMut(usize, &mut [u8]) -> Result<(), Reason>,
    ) -> Result<Pack, Reason> {
        self.wait_until(self.most - 1).await?;
        let pack = Pack { version, random: u64::from_le_bytes(random()), blocks: blocks as u32 };
        let mut bytes = vec![0; blocks * (BLOCK_BYTES + CHECKSUM_BYTES)];
        let (content, checksums) = bytes.split_at_mut(blocks * BLOCK_BYTES);
        for (index, (block, checksum)) in
            content.chunks_mut(BLOCK_BYTES).zip(checksums.chunks_mut(CHECKSUM_BYTES)).enumerate()
        {
            fill(index, block)?;
            checksum.copy_from_slice(&pack.checksum(index as u32, block));
        }
        let (store, dataset) = (self.store.clone(), dataset.to_owned());
        let upload = async move {
            let object = pack.object(&dataset);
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
