//! Works out what a step's writes mean for each holder of the written blocks.
//!
//! **Invariant.** A holder either gets the diff of every other worker that changed the block, or drops the block. Where two
//! workers changed one block, the host's check of conflicts sees every line that both may have changed.

use std::collections::BTreeMap;

use omr_memory::diff::{self, BlockChanges};
use omr_protocol::hub::WorkerId;
use omr_protocol::peers::Outline;

use super::directory::{Directory, Holder};
use super::home::Guard;

/// A writer that then only reads the block keeps it for so many changes. It may well write it in another region.
const WRITERS_PUSHES: u32 = 3;

/// The outlines of a step, by block.
pub struct Writes(BTreeMap<u64, Vec<(WorkerId, Outline)>>);

fn changers(writers: &[(WorkerId, Outline)]) -> impl Iterator<Item = &(WorkerId, Outline)> {
    writers.iter().filter(|(_, outline)| outline.ends.size() > 0)
}

fn keeps(holder: &Holder, writers: &[(WorkerId, Outline)]) -> bool {
    holder.pushes_left > 0 || writers.iter().any(|(writer, _)| *writer == holder.worker)
}

/// Whether a line that is not an end of its own outline may have been changed by two workers.
fn interleave(writers: &[(WorkerId, Outline)]) -> bool {
    let extent = |(_, outline): &(WorkerId, Outline)| {
        let mut lines = Vec::new();
        let _ = diff::decode(&outline.ends.bytes(), |line| lines.push(line.index));
        (lines.first().copied(), lines.last().copied())
    };
    let mut extents = Vec::from_iter(changers(writers).map(extent));
    extents.sort_unstable();
    extents.windows(2).any(|pair| pair[0].1 > pair[1].0)
}

impl Writes {
    /// Returns `None` if a worker tells of a block that it does not hold.
    pub fn new(outlines: Vec<(WorkerId, Outline)>, directory: &Directory) -> Option<Self> {
        let mut by_block = BTreeMap::<_, Vec<_>>::new();
        for (worker, outline) in outlines {
            directory.guarded.get(&outline.block)?.holders.iter().find(|holder| holder.worker == worker)?;
            by_block.entry(outline.block).or_default().push((worker, outline));
        }
        Some(Self(by_block))
    }

    /// For each worker, the blocks whose whole diffs the host must yet ask for.
    pub fn lacking(&self, directory: &Directory) -> BTreeMap<WorkerId, Vec<u64>> {
        let mut lacking = BTreeMap::<_, Vec<_>>::new();
        for (&block, writers) in &self.0 {
            let (holders, is_interleaved) =
                (&directory.guarded[&block].holders, writers.len() > 1 && interleave(writers));
            for (writer, outline) in changers(writers).filter(|(_, outline)| outline.whole.is_none()) {
                let is_left_out = |holder: &Holder| {
                    holder.worker != *writer
                        && keeps(holder, writers)
                        && !outline.pushed_to.contains(&holder.worker)
                };
                if is_interleaved || holders.iter().any(is_left_out) {
                    lacking.entry(*writer).or_default().push(block);
                }
            }
        }
        lacking
    }

    pub fn add_whole(&mut self, worker: WorkerId, block: u64, whole: omr_protocol::peers::Diff) {
        let outline = self.0.get_mut(&block).into_iter().flatten().find(|(writer, _)| *writer == worker);
        if let Some((_, outline)) = outline {
            outline.whole = Some(whole);
        }
    }

    /// The changes that may conflict with each other.
    pub fn contested(&self) -> Vec<BlockChanges> {
        let shared = self.0.values().filter(|writers| changers(writers).nth(1).is_some());
        let changes = |(_, outline): &(WorkerId, Outline)| BlockChanges {
            block: outline.block,
            fingerprint: 0,
            encoded: outline.whole.as_ref().unwrap_or(&outline.ends).clone(),
        };
        shared.flat_map(|writers| changers(writers).map(changes)).collect()
    }

    /// Call once nothing is [lacking](Self::lacking), and the step has passed its checks.
    pub fn accept(self, directory: &mut Directory) {
        let mut left = Vec::new();
        for (block, writers) in self.0 {
            let Some(guarded) = directory.guarded.get_mut(&block) else { continue };
            let mut is_resubscribed = false;
            guarded.holders.retain_mut(|holder| {
                let (told, is_kept) =
                    (directory.pending.entry(holder.worker).or_default(), keeps(holder, &writers));
                for (writer, outline) in changers(&writers).filter(|(writer, _)| *writer != holder.worker) {
                    let was_pushed = outline.pushed_to.contains(&holder.worker);
                    is_resubscribed |= was_pushed != is_kept;
                    match &outline.whole {
                        _ if !is_kept => {}
                        Some(whole) if !was_pushed => told.updates.push((block, whole.clone())),
                        _ => told.pushes.push((*writer, block)),
                    }
                }
                if writers.iter().any(|(writer, _)| *writer == holder.worker) {
                    is_resubscribed |= !std::mem::replace(&mut holder.has_written, true);
                    holder.pushes_left = holder.pushes_left.max(WRITERS_PUSHES + 1);
                }
                holder.pushes_left = holder.pushes_left.saturating_sub(1);
                told.dropped.extend((!is_kept).then_some(block));
                is_kept
            });
            match guarded.holders.as_slice() {
                [owner] => directory.pending.entry(owner.worker).or_default().owned.push(block),
                _ if changers(&writers).next().is_none() && !is_resubscribed => continue,
                _ => {}
            }
            // Each writer may have been told of a reader that is now gone.
            let has_readers = guarded.holders.len() > 1
                || writers
                    .iter()
                    .any(|(_, outline)| !outline.pushed_to.is_empty() || outline.whole.is_some());
            directory.resubscribed.extend((is_resubscribed && has_readers).then_some(block));
            if !std::mem::replace(&mut guarded.is_away, true) {
                left.push(block);
            }
        }
        directory.away += left.len();
        directory.set_guards(&left, Guard::Closed);
    }
}
