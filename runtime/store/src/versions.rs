//! The versions of a dataset, and the commit that adds one.
//!
//! A *manifest* lists the packs that hold one version, and is stored under that version's number. The dataset is the
//! manifest with the highest number. A writer stores its new packs, and then commits by creating the next manifest,
//! which fails if that name exists. It then removes the older manifests and the packs that its version does not use.
//!
//! **Invariant.** Every pack that the latest manifest names is in the store, and of the writers that start from one
//! version at most one commits. A reader of an older version may find a pack gone and fail, but never reads a mixture,
//! since packs are immutable.

use std::collections::HashSet;

use omr_dataset::pack;
use omr_dataset::{Manifest, check_name, fault};
use omr_protocol::frame;
use omr_support::message::Reason;

use crate::{Store, random};

const MAGIC: &[u8; 7] = b"OMRDATA";
const FORMAT: u8 = b'2';
/// How often to try reading the latest manifest, since a commit may remove the one that was just listed.
const MOST_LOOKS: usize = 5;

fn folder(dataset: &str) -> String {
    format!("datasets/{dataset}/versions")
}

/// The version in the name of a pack or a manifest, or of its temporary file.
fn version_in(name: &str) -> Option<u64> {
    name.trim_start_matches('.').split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

/// The random number tells two writers of the same content apart.
fn encode(manifest: &Manifest) -> Vec<u8> {
    [MAGIC, &[FORMAT][..], &frame::encode(&(manifest, random::<8>()))].concat()
}

fn decode(bytes: &[u8], version: u64) -> Result<Manifest, &'static str> {
    const CORRUPT: &str = "is corrupt; restore it, or put the dataset again";
    match bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first) {
        Some((&FORMAT, frame)) => {
            let (manifest, _): (Manifest, [u8; 8]) = frame::decode(frame).map_err(|_| CORRUPT)?;
            let bytes = manifest.shape.as_ref().map_or(Some(0), |shape| shape.bytes());
            let is_sound =
                manifest.version == version && bytes.is_some_and(|bytes| manifest.extents.is_sound(bytes));
            is_sound.then_some(manifest).ok_or(CORRUPT)
        }
        Some((b'2'..=b'9', _)) => Err("was written by a later OpenMR; use that"),
        _ => Err(CORRUPT),
    }
}

impl Store {
    /// The names of all datasets, including removed ones.
    pub async fn dataset_names(&self) -> Result<Vec<String>, crate::StoreError> {
        let mut names = self.folders("datasets").await?;
        names.retain(|name| check_name(name).is_ok());
        names.sort_unstable();
        Ok(names)
    }

    /// The latest version, or zero if there is none. It reads no manifest, so a damaged dataset can still be replaced.
    pub async fn latest_version(&self, dataset: &str) -> Result<u64, Reason> {
        check_name(dataset)?;
        let listed = self.list(&folder(dataset)).await.map_err(|error| fault(dataset, error))?;
        Ok(listed.iter().filter_map(|listed| listed.name.parse().ok()).max().unwrap_or(0))
    }

    pub async fn latest(&self, dataset: &str) -> Result<Manifest, Reason> {
        for _ in 0..MOST_LOOKS {
            let version @ 1.. = self.latest_version(dataset).await? else { return Ok(Manifest::default()) };
            let object = format!("{}/{version}", folder(dataset));
            if let Some(bytes) = self.get(&object).await.map_err(|error| fault(dataset, error))? {
                let place = self.place();
                return decode(&bytes, version)
                    .map_err(|why| fault(dataset, format_args!("{place}/{object} {why}")));
            }
        }
        Err(fault(dataset, "another program keeps changing it; run them one after the other"))
    }

    /// Makes `manifest` the latest version. Its number must be one above the latest that the writer saw, and its packs
    /// must be stored.
    pub async fn commit(&self, dataset: &str, manifest: &Manifest) -> Result<(), Reason> {
        let (version, failed) = (manifest.version, |error| fault(dataset, error));
        let is_first = self.put_new(&format!("{}/{version}", folder(dataset)), encode(manifest).into()).await;
        // The number may have been free only because a later commit has cleaned up.
        let versions = self.list(&folder(dataset)).await.map_err(failed);
        let is_latest = |listed: &[crate::objects::Listed]| {
            listed.iter().filter_map(|listed| listed.name.parse::<u64>().ok()).all(|found| found <= version)
        };
        let versions = match (is_first.map_err(failed)?, versions?) {
            (true, versions) if is_latest(&versions) => versions,
            _ => {
                let text = "another program has written it meanwhile, and that version stands; run them one after the other";
                return Err(fault(dataset, text));
            }
        };

        let older =
            versions.into_iter().map(|listed| listed.name).filter(|name| version_in(name) < Some(version));
        self.remove(&folder(dataset), older).await;
        // A pack that was written for this version or an earlier one can never be committed now.
        let kept: HashSet<String> = manifest.extents.iter().map(|(_, run)| run.pack.name()).collect();
        let stored = self.list(&pack::folder(dataset)).await.into_iter().flatten().map(|listed| listed.name);
        let unused = stored
            .filter(|name| version_in(name).is_some_and(|made| made <= version) && !kept.contains(name));
        self.remove(&pack::folder(dataset), unused).await;
        Ok(())
    }

    /// Takes back the packs of a write that has failed, which may have filled the disk.
    pub async fn discard(&self, dataset: &str, written: impl IntoIterator<Item = omr_dataset::Pack>) {
        self.remove(&pack::folder(dataset), written.into_iter().map(|pack| pack.name())).await;
    }
}

#[cfg(test)]
mod tests {
    use omr_dataset::{Element, Extents, Shape};
    use omr_protocol::store::StoreSettings;

    use super::*;
    use crate::packs::Uploads;

    async fn write(store: &Store, version: u64, byte: u8) -> Manifest {
        let (mut uploads, mut extents) = (Uploads::new(store.clone(), 1), Extents::default());
        let fill = |_, block: &mut [u8]| {
            block.fill(byte);
            Ok(())
        };
        extents.set_pack([0], uploads.start("x", version, 1, fill).await.unwrap());
        uploads.finish().await.unwrap();
        Manifest { version, shape: Some(Shape { element: Element::BYTE, lengths: vec![9] }), extents }
    }

    #[test]
    fn a_writer_that_was_overtaken_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let settings = StoreSettings { place: folder.path().display().to_string(), ..Default::default() };
        crate::runtime(&settings).unwrap().block_on(async {
            let store = Store::open(settings.clone()).await.unwrap();
            let slow = write(&store, 1, 9).await;
            // At first its number is taken. Later that is free again.
            for version in 1..4 {
                let fast = write(&store, version, version as u8).await;
                store.commit("x", &fast).await.unwrap();
                assert!(store.commit("x", &slow).await.unwrap_err().text.contains("another program"));
                assert_eq!(store.latest("x").await.unwrap(), fast);
                let blocks = crate::packs::read(store.clone(), "x".into(), fast.extents.find(0).unwrap())
                    .await
                    .unwrap();
                assert_eq!(blocks.iter().next().unwrap()[0], version as u8);
                assert_eq!(store.list(&pack::folder("x")).await.unwrap().len(), 1);
            }
        });
    }

    #[test]
    fn any_damage_to_a_manifest_is_found() {
        let bytes = encode(&Manifest { version: 3, ..Manifest::default() });
        assert!(decode(&bytes, 3).is_ok() && decode(&bytes, 4).is_err());
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 2;
            assert!(decode(&damaged, 3).is_err() && decode(&bytes[..at], 3).is_err());
        }
    }
}
