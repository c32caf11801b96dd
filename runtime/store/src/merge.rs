//! Joins the batches' writes to datasets. A block that several have written is merged byte by byte, by how each
//! differs from the old one.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use omr_dataset::{Extents, Run, View, Writes};
use omr_memory::BLOCK_BYTES;
use omr_protocol::store::MOST_PACK_BLOCKS;
use omr_support::message::{Number, Reason};

use crate::Store;
use crate::packs::{self, Uploads};

const READS_AT_ONCE: usize = 16;

pub async fn merge(
    store: &Store,
    uploads: &mut Uploads,
    views: &[View],
    batches: &[Writes],
) -> Result<Writes, Reason> {
    let mut all = Writes::new();
    for (index, view) in views.iter().enumerate() {
        let (mut writes, mut versions) = (Extents::default(), BTreeMap::<u64, Vec<Run>>::new());
        for (first, run) in batches.iter().filter_map(|batch| batch.get(&index)).flat_map(Extents::iter) {
            for (start, earlier) in writes.within(first..first + u64::from(run.count)) {
                for block in start..start + u64::from(earlier.count) {
                    let known = versions.entry(block).or_insert_with(|| vec![earlier.part(block - start, 1)]);
                    known.push(run.part(block - first, 1));
                }
            }
            writes.set(first, run);
        }
        if writes.is_empty() {
            continue;
        }
        rewrite(store, uploads, view, versions, &mut writes).await?;
        let mut after = view.extents.clone();
        after.apply(&writes);
        let stragglers =
            after.stragglers().into_iter().map(|block| (block, Vec::from_iter(after.find(block))));
        rewrite(store, uploads, view, stragglers.collect(), &mut writes).await?;
        all.insert(index, writes);
    }
    Ok(all)
}

async fn rewrite(
    store: &Store,
    uploads: &mut Uploads,
    view: &View,
    versions: BTreeMap<u64, Vec<Run>>,
    writes: &mut Extents,
) -> Result<(), Reason> {
    for group in Vec::from_iter(versions).chunks(MOST_PACK_BLOCKS) {
        let mut merged = Vec::new();
        for some in group.chunks(READS_AT_ONCE) {
            merged.extend(
                try_join_all(some.iter().map(|(block, runs)| merge_block(store, view, *block, runs))).await?,
            );
        }
        let fill = |index: usize, bytes: &mut [u8]| {
            bytes.copy_from_slice(&merged[index]);
            Ok(())
        };
        let pack = uploads.start(&view.name, view.next_version, group.len(), fill).await?;
        writes.set_pack(group.iter().map(|(block, _)| *block), pack);
    }
    uploads.finish().await
}

async fn merge_block(store: &Store, view: &View, block: u64, versions: &[Run]) -> Result<Vec<u8>, Reason> {
    let read = async |run: Option<Run>| match run {
        Some(run) => {
            Ok(packs::read(store.clone(), view.name.clone(), run).await?.iter().collect::<Vec<_>>().concat())
        }
        None => Ok(vec![0; BLOCK_BYTES]),
    };
    if let &[only] = versions {
        return read(Some(only)).await;
    }
    let old = read(view.extents.find(block)).await?;
    let mut merged = old.clone();
    for &version in versions {
        if let Err(offset) = take_changes(&old, &read(Some(version)).await?, &mut merged) {
            let element = (block * BLOCK_BYTES as u64 + offset as u64) / view.shape.element.bytes;
            return Err(Number::CONFLICT.because(format!(
                "two workers changed element {element} of dataset {:?}, so nothing was merged; \
                 give each element to one iteration, or guard it with `atomic`",
                view.name
            )));
        }
    }
    Ok(merged)
}

/// Fails with the offset of a byte that has been changed already.
fn take_changes(old: &[u8], new: &[u8], merged: &mut [u8]) -> Result<(), usize> {
    let is_twice = |((old, new), merged): ((&u8, &u8), &u8)| (old != new) & (old != merged);
    let bytes = || old.iter().zip(new).zip(&*merged);
    // Without an early exit this vectorises.
    if bytes().fold(false, |any, byte| any | is_twice(byte)) {
        return Err(bytes().position(is_twice).unwrap_or(0));
    }
    merged.iter_mut().zip(old.iter().zip(new)).for_each(|(merged, (old, new))| *merged ^= old ^ new);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn different_bytes_merge_and_the_same_byte_conflicts() {
        let (old, mut merged) = ([5, 5, 5], [5, 5, 5]);
        assert_eq!(take_changes(&old, &[1, 5, 5], &mut merged), Ok(()));
        assert_eq!(take_changes(&old, &[5, 5, 0], &mut merged), Ok(()));
        assert_eq!(take_changes(&old, &[5, 7, 0], &mut merged), Err(2));
        assert_eq!(merged, [1, 5, 0]);
    }
}
