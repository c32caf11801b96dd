//! What the pass, the host and the workers agree on. Depends on nothing else in OpenMR.

pub mod abi;
pub mod bundle;
pub mod changes;
pub mod dataset;
pub mod environment;
pub mod file_size;
pub mod footprint;
pub mod frame;
pub mod hub;
pub mod kept;
pub mod kernel;
pub mod library;
pub mod log;
pub mod machine;
pub mod memory;
pub mod memory_client;
pub mod message;
pub mod pack;
pub mod printf;
pub mod protocol;
mod span;
mod split;
pub mod staging;
pub mod stats;
pub mod store;
pub mod timeline;
pub mod update;
pub mod variant;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// For data that stays usable when a thread has panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Data that does not follow its format.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Malformed(pub String);

impl std::fmt::Display for Malformed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Malformed {}

impl From<postcard::Error> for Malformed {
    fn from(error: postcard::Error) -> Self {
        Self(error.to_string())
    }
}

/// Appends `value` in postcard's encoding.
fn encode_into(value: &impl serde::Serialize, bytes: &mut Vec<u8>) {
    postcard::to_io(value, bytes).expect("writing to a vector cannot fail");
}
