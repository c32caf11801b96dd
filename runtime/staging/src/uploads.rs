//! The host's blocks in the store. They are found by content, so equal blocks are uploaded once.

use std::collections::{BTreeSet, VecDeque};
use std::io;

use omr_memory::{Pages, fingerprint};
use omr_protocol::memory_client::{MemoryClient, runs};
use omr_protocol::worker::{Block, Supplied};
use omr_store::StoreError;
use omr_store::packs::joined;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::task::JoinHandle;

use crate::job::{Place, Staged};
use crate::vault::{Result, Vault};

const PACK_BYTES: usize = 4 << 20;
const MOST_UPLOADS: usize = 4;

pub fn host_gone(_: io::Error) -> StoreError {
    StoreError("the program has ended".into())
}

pub fn read(
    host: &mut MemoryClient,
    blocks: &[u64],
    mut take: impl FnMut(u64, Block<'_>) -> Result<()>,
) -> Result<()> {
    for run in runs(blocks) {
        host.request(run, false, None).map_err(host_gone)?;
        // The whole answer is read, so that an error leaves the channel fit for the next entry.
        let mut taken = Ok(());
        for &block in run {
            let Supplied::Block(answer) = host.receive().map_err(host_gone)? else {
                unreachable!("a stager has no peers, and no block is withheld unless one is named");
            };
            taken = taken.and_then(|()| take(block, answer));
        }
        taken?;
    }
    Ok(())
}

#[derive(Default)]
pub struct Uploads {
    /// Where the host's current content of each block is staged.
    blocks: FxHashMap<u64, Staged>,
    /// Where each uploaded content is, by its fingerprint.
    contents: FxHashMap<u128, Place>,
    stored_packs: BTreeSet<u64>,
    last_pack: u64,
    pub bytes: u64,
}

impl Uploads {
    /// Forgets the blocks that have changed on the host. Their packs stay until the new entry is staged, since the same
    /// content often turns up at another address.
    pub fn forget(&mut self, stale: &[u64]) {
        for block in stale {
            self.blocks.remove(block);
        }
    }

    pub fn remove_unused(&mut self, vault: &Vault) {
        let used: FxHashSet<u64> =
            self.blocks.values().filter_map(|staged| Some(staged.place?.pack)).collect();
        self.contents.retain(|_, place| used.contains(&place.pack));
        let unused: Vec<_> = self.stored_packs.extract_if(.., |pack| !used.contains(pack)).collect();
        let names = unused.iter().map(u64::to_string);
        vault.runtime.block_on(vault.store.remove(&vault.path("memory"), names));
    }

    pub fn stage(
        &mut self,
        vault: &Vault,
        host: &mut MemoryClient,
        blocks: &BTreeSet<u64>,
    ) -> Result<Vec<(u64, Staged)>> {
        let missing: Vec<u64> =
            blocks.iter().copied().filter(|block| !self.blocks.contains_key(block)).collect();
        // After a failed upload, some recorded places may not exist in the store, so forget them all.
        self.upload(vault, host, &missing)
            .inspect_err(|_| (self.blocks, self.contents) = Default::default())?;
        Ok(blocks.iter().map(|&block| (block, self.blocks[&block])).collect())
    }

    fn upload(&mut self, vault: &Vault, host: &mut MemoryClient, blocks: &[u64]) -> Result<()> {
        let (mut pack, mut running) = (Vec::new(), VecDeque::new());
        self.last_pack += 1;
        read(host, blocks, |block, Block { pages, bytes }| {
            let place = (!bytes.is_empty()).then(|| {
                *self.contents.entry(fingerprint(Pages::default(), bytes)).or_insert_with(|| {
                    let place = Place { pack: self.last_pack, offset: pack.len() as u32, bytes: 0 };
                    pack.extend(vault.encrypt(&place.label(), bytes));
                    Place { bytes: pack.len() as u32 - place.offset, ..place }
                })
            });
            self.blocks.insert(block, Staged { pages, place });
            if pack.len() >= PACK_BYTES {
                self.send(vault, &mut pack, &mut running, MOST_UPLOADS)
            } else {
                Ok(())
            }
        })?;
        self.send(vault, &mut pack, &mut running, 0)
    }

    /// Starts uploading `pack`, and then waits until at most `left` uploads are running.
    fn send(
        &mut self,
        vault: &Vault,
        pack: &mut Vec<u8>,
        running: &mut VecDeque<JoinHandle<Result<()>>>,
        left: usize,
    ) -> Result<()> {
        if !pack.is_empty() {
            let (store, path, pack) = (
                vault.store.clone(),
                vault.path(&format!("memory/{}", self.last_pack)),
                std::mem::take(pack),
            );
            self.bytes += pack.len() as u64;
            self.stored_packs.insert(self.last_pack);
            self.last_pack += 1;
            running.push_back(vault.runtime.spawn(async move { store.put(&path, pack.into()).await }));
        }
        running.drain(..running.len().saturating_sub(left)).try_for_each(|upload| vault.wait(joined(upload)))
    }
}
