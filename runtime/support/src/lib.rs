//! Small things that every part of OpenMR needs. Depends on no other part.

pub mod daemon;
pub mod environment;
pub mod executables;
pub mod file_size;
pub mod machine;
pub mod memory_limit;
pub mod message;
pub mod signals;
pub mod trace;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex and ignores poisoning. Use it for data that stays usable when a thread has panicked.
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
pub fn encode_into(value: &impl serde::Serialize, bytes: &mut Vec<u8>) {
    postcard::to_io(value, bytes).expect("writing to a vector cannot fail");
}
