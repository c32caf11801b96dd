//! The host's memory, as a step finds it in the store. For a block that is not staged, it asks and waits.

use std::sync::Mutex;
use std::time::Duration;

use omr_engines::BlockSource;
use omr_memory::{BLOCK_BYTES, HEAD_BYTES, Pages};
use omr_support::lock;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;

use crate::job::{Message, Place, Staged};
use crate::lifeline::give_up;
use crate::vault::{Result, Vault};

pub const MOST_WANTED_BLOCKS: u64 = 1024;
const READ_AHEAD_BLOCKS: u64 = 32;
const POLL: Duration = Duration::from_millis(30);

#[derive(Default)]
struct Known {
    blocks: FxHashMap<u64, Staged>,
    /// A pack, an offset, and the bytes that were last read from there.
    last_read: (u64, u32, Vec<u8>),
}

pub struct StagedMemory {
    vault: Vault,
    entry: u64,
    known: Mutex<Known>,
}

impl StagedMemory {
    pub fn new(vault: Vault, entry: u64, blocks: Vec<(u64, Staged)>) -> Self {
        Self {
            vault,
            entry,
            known: Mutex::new(Known { blocks: blocks.into_iter().collect(), ..Known::default() }),
        }
    }

    /// Sends a message to the stager and polls for its answer. If the entry ends first, the heartbeat thread ends the
    /// step.
    fn ask<T: DeserializeOwned>(&self, message: Message) -> Result<T> {
        for attempt in 0.. {
            if let Some((answer, _)) = self.vault.get(&message.answer(self.entry))? {
                return Ok(answer);
            } else if attempt == 0 {
                self.vault.touch(&message.object(self.entry))?;
            }
            std::thread::sleep(POLL * (1 + attempt / 20).min(20));
        }
        unreachable!()
    }

    fn try_read(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]) -> Result<Pages> {
        let known = &mut *lock(&self.known);
        if !known.blocks.contains_key(&block) {
            // Each answer takes a while, so a sequential sweep asks for half as many blocks as it has just passed.
            let swept = (1..=MOST_WANTED_BLOCKS)
                .take_while(|back| known.blocks.contains_key(&block.wrapping_sub(*back)));
            let count = (swept.count() as u64 / 2).max(1);
            known.blocks.extend(self.ask::<Vec<(u64, Staged)>>(Message::WantBlocks { first: block, count })?);
        }
        // The stager leaves out only what the host cannot read either.
        let staged =
            known.blocks.get(&block).copied().unwrap_or(Staged { pages: Pages::default(), place: None });
        match staged.place {
            None => bytes.fill(0),
            Some(place) => {
                let plain = self.vault.decrypt(&place.label(), self.ciphertext(known, block, place)?)?;
                *bytes = plain.try_into().map_err(|_| self.vault.damaged(&place.object()))?;
            }
        }
        Ok(staged.pages)
    }

    fn ciphertext<'a>(&self, known: &'a mut Known, block: u64, place: Place) -> Result<&'a [u8]> {
        let range_in = |(pack, offset, read): &(u64, u32, Vec<u8>)| {
            let start = place.offset.checked_sub(*offset).filter(|_| *pack == place.pack)? as usize;
            Some(start..start + place.bytes as usize).filter(|range| range.end <= read.len())
        };
        if range_in(&known.last_read).is_none() {
            let following =
                (block..block + READ_AHEAD_BLOCKS).filter_map(|block| known.blocks.get(&block)?.place);
            let end = following.fold(place.offset, |end, next| {
                if (next.pack, next.offset) == (place.pack, end) { end + next.bytes } else { end }
            });
            let path = self.vault.path(&place.object());
            let read = self.vault.wait(self.vault.store.get_range(&path, place.offset.into()..end.into()))?;
            known.last_read = (place.pack, place.offset, read.unwrap_or_default().into());
        }
        let range = range_in(&known.last_read).ok_or_else(|| self.vault.damaged(&place.object()))?;
        Ok(&known.last_read.2[range])
    }
}

impl BlockSource for StagedMemory {
    fn read(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]) -> Pages {
        self.try_read(block, bytes).unwrap_or_else(|error| give_up(&self.vault, self.entry, &error))
    }

    fn is_at_hand(&self, block: u64) -> bool {
        lock(&self.known).blocks.contains_key(&block)
    }

    fn read_head(&self, _: u64, _: &mut [u8; HEAD_BYTES]) -> bool {
        false
    }

    fn expect_changes(&self, _: u64) {}

    fn function_name(&self, address: u64) -> Option<String> {
        self.ask(Message::WantFunctionName(address))
            .unwrap_or_else(|error| give_up(&self.vault, self.entry, &error))
    }
}
