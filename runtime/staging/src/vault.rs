//! One run's folder in the store. Its objects are compressed, and encrypted with a key that is made for the run, so
//! they are private whatever the store's permissions.

use std::sync::Arc;
use std::time::Duration;

use omr_protocol::frame;
use omr_protocol::store::StoreSettings;
use omr_store::{Store, StoreError, random};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

/// The HDFS client may wait for ever.
const LONGEST_CALL: Duration = Duration::from_secs(600);

pub type Result<T> = std::result::Result<T, StoreError>;

/// Has no `Debug`, so that it cannot slip into a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Access {
    pub store: StoreSettings,
    pub run: String,
    key: [u8; 32],
}

#[derive(Clone)]
pub struct Vault {
    pub access: Access,
    pub store: Store,
    pub runtime: Arc<Runtime>,
    key: LessSafeKey,
}

impl Vault {
    pub fn create(store: StoreSettings) -> Result<Self> {
        let mut vault = Self::open(Access { store, run: hex::encode(random::<12>()), key: random() })?;
        vault.access.store = vault.wait(vault.store.prepare())?;
        Ok(vault)
    }

    /// Call while no other thread runs.
    pub fn open(access: Access) -> Result<Self> {
        let runtime = omr_store::runtime(&access.store).map_err(|error| StoreError(error.to_string()))?;
        let store = runtime.block_on(Store::open(access.store.clone()))?;
        let key =
            LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &access.key).expect("the key has the right size"));
        Ok(Self { access, store, runtime: Arc::new(runtime), key })
    }

    pub fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| Err(StoreError(format!("the store {} does not answer; check it", self.store.place())));
        self.runtime.block_on(async { tokio::time::timeout(LONGEST_CALL, work).await }).unwrap_or_else(late)
    }

    pub fn folder(&self) -> String {
        format!("staging/{}", self.access.run)
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder())
    }

    /// It opens only under the same `label`, so one object cannot pass for another.
    pub fn seal(&self, label: &str, plain: &[u8]) -> Vec<u8> {
        let (nonce, mut sealed) = (random::<NONCE_LEN>(), lz4_flex::compress_prepend_size(plain));
        let encrypted = self.key.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(label),
            &mut sealed,
        );
        encrypted.expect("an object is far below the cipher's limit");
        sealed.extend(nonce);
        sealed
    }

    pub fn unseal(&self, label: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let open = || {
            let (sealed, &nonce) = sealed.split_last_chunk()?;
            let mut sealed = sealed.to_vec();
            let packed =
                self.key.open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(label), &mut sealed);
            lz4_flex::decompress_size_prepended(packed.ok()?).ok()
        };
        open().ok_or_else(|| self.damaged(label))
    }

    pub fn damaged(&self, name: &str) -> StoreError {
        StoreError(format!(
            "{}/{} is corrupt or missing; check the store",
            self.store.place(),
            self.path(name)
        ))
    }

    /// The first object of a name stays. Returns the size of this one.
    pub fn put(&self, name: &str, value: &impl Serialize) -> Result<u64> {
        let sealed = self.seal(name, &frame::encode(value));
        let bytes = sealed.len() as u64;
        self.wait(self.store.put_new(&self.path(name), sealed.into())).map(|_| bytes)
    }

    /// An object whose name and time say it all.
    pub fn touch(&self, name: &str) -> Result<()> {
        self.wait(self.store.put(&self.path(name), Default::default()))
    }

    /// With its size.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<(T, u64)>> {
        let Some(sealed) = self.wait(self.store.get(&self.path(name)))? else { return Ok(None) };
        let value = frame::decode(&self.unseal(name, &sealed)?).map_err(|_| self.damaged(name))?;
        Ok(Some((value, sealed.len() as u64)))
    }

    pub fn expect<T: DeserializeOwned>(&self, name: &str) -> Result<(T, u64)> {
        self.get(name)?.ok_or_else(|| self.damaged(name))
    }

    pub fn remove_folder(&self, path: &str) {
        let _ = self.wait(async {
            self.store.remove_folder(path).await;
            Ok(())
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_opens_only_unchanged_under_its_own_name_and_key() {
        let open = |key| {
            let store = StoreSettings { place: "/nowhere".into(), ..Default::default() };
            Vault::open(Access { store, run: String::new(), key }).unwrap()
        };
        let (vault, plain) = (open([1; 32]), b"a secret ".repeat(100));
        let mut sealed = vault.seal("a", &plain);
        assert!(sealed.len() < 100 && !sealed.windows(6).any(|part| part == b"secret"));
        assert_eq!(vault.unseal("a", &sealed).unwrap(), plain);
        assert!(vault.unseal("b", &sealed).is_err() && open([2; 32]).unseal("a", &sealed).is_err());
        sealed[3] ^= 1;
        assert!(vault.unseal("a", &sealed).is_err());
    }
}
