//! The *vault* is one run's encrypted folder in the store. Its objects are compressed, and encrypted with a key that is
//! made for the run, so they are private whatever the store's permissions.

use std::sync::Arc;
use std::time::Duration;

use omr_protocol::frame;
use omr_protocol::store::StoreSettings;
use omr_store::{Store, StoreError, random};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

/// The time limit on each call to the store, since the HDFS client may wait for ever.
const LONGEST_CALL: Duration = Duration::from_secs(600);

pub type Result<T> = std::result::Result<T, StoreError>;

/// What a step needs to open the vault. It has no `Debug`, so that the key cannot slip into a log.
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

    /// Compresses and encrypts. The result decrypts only under the same `label`, so one object cannot pass for another.
    pub fn encrypt(&self, label: &str, plain: &[u8]) -> Vec<u8> {
        let (nonce, mut ciphertext) = (random::<NONCE_LEN>(), lz4_flex::compress_prepend_size(plain));
        let encrypted = self.key.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(label),
            &mut ciphertext,
        );
        encrypted.expect("an object is far below the cipher's limit");
        ciphertext.extend(nonce);
        ciphertext
    }

    pub fn decrypt(&self, label: &str, ciphertext: &[u8]) -> Result<Vec<u8>> {
        let open = || {
            let (ciphertext, &nonce) = ciphertext.split_last_chunk()?;
            let mut ciphertext = ciphertext.to_vec();
            let packed = self.key.open_in_place(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(label),
                &mut ciphertext,
            );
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

    /// Stores `value` unless an object of that name exists. Returns its encrypted size in either case.
    pub fn put(&self, name: &str, value: &impl Serialize) -> Result<u64> {
        let ciphertext = self.encrypt(name, &frame::encode(value));
        let bytes = ciphertext.len() as u64;
        self.wait(self.store.put_new(&self.path(name), ciphertext.into())).map(|_| bytes)
    }

    /// Writes an empty object, whose name and modification time carry the information.
    pub fn touch(&self, name: &str) -> Result<()> {
        self.wait(self.store.put(&self.path(name), Default::default()))
    }

    /// Returns an object's value and its stored size, or `None` if it does not exist.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<(T, u64)>> {
        let Some(ciphertext) = self.wait(self.store.get(&self.path(name)))? else { return Ok(None) };
        let value = frame::decode(&self.decrypt(name, &ciphertext)?).map_err(|_| self.damaged(name))?;
        Ok(Some((value, ciphertext.len() as u64)))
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
        let mut ciphertext = vault.encrypt("a", &plain);
        assert!(ciphertext.len() < 100 && !ciphertext.windows(6).any(|part| part == b"secret"));
        assert_eq!(vault.decrypt("a", &ciphertext).unwrap(), plain);
        assert!(vault.decrypt("b", &ciphertext).is_err() && open([2; 32]).decrypt("a", &ciphertext).is_err());
        ciphertext[3] ^= 1;
        assert!(vault.decrypt("a", &ciphertext).is_err());
    }
}
