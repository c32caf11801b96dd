//! A block's changes, from when they are received until they are merged.
//!
//! Their buffers are reused: fresh pages cost several times the copy that fills them, and the allocator gives large
//! amounts back to the kernel after every entry.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::BLOCK_BYTES;
use omr_support::file_size;

/// The capacity of a reusable buffer, which fits the changes of a whole block. Changes that would fill less than half
/// of it get an ordinary allocation.
const CAPACITY: usize = BLOCK_BYTES + BLOCK_BYTES / 8 + 64;
const MOST_SPARE_BYTES: usize = 128 << 20;

/// Buffers for reuse. Only `try_lock` is used, since in a forked child the lock may be held by a thread that is gone.
static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

#[derive(Debug, Clone)]
pub enum Kept {
    InMemory(Vec<u8>),
    OnDisk { file: Arc<File>, offset: u64, bytes: usize },
}

impl Kept {
    pub fn size(&self) -> usize {
        match self {
            Self::InMemory(bytes) => bytes.len(),
            Self::OnDisk { bytes, .. } => *bytes,
        }
    }

    pub fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::InMemory(bytes) => bytes.into(),
            Self::OnDisk { file, offset, bytes } => {
                let mut content = vec![0; *bytes];
                file.read_exact_at(&mut content, *offset)
                    .expect("results that were kept on disk cannot be read");
                content.into()
            }
        }
    }

    /// Moves the bytes to the end of a file, which one thread writes at a time. On an error, `ulimit -f` included, they
    /// stay in memory.
    pub fn spill(&mut self, file: &Arc<File>) -> io::Result<()> {
        let offset = file.as_ref().stream_position()?;
        file_size::without_signal(|| file.as_ref().write_all(&self.bytes()))?;
        *self = Self::OnDisk { file: Arc::clone(file), offset, bytes: self.size() };
        Ok(())
    }
}

impl PartialEq for Kept {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

impl From<&[u8]> for Kept {
    fn from(bytes: &[u8]) -> Self {
        if !(CAPACITY / 2..=CAPACITY).contains(&bytes.len()) {
            return Self::InMemory(bytes.to_vec());
        }
        let mut buffer = SPARE
            .try_lock()
            .ok()
            .and_then(|mut spare| {
                // The list must not grow later, on a thread that uses the program's heap.
                if spare.capacity() == 0 {
                    spare.reserve_exact(MOST_SPARE_BYTES / CAPACITY);
                }
                spare.pop()
            })
            .unwrap_or_else(|| Vec::with_capacity(CAPACITY));
        buffer.clear();
        buffer.extend_from_slice(bytes);
        Self::InMemory(buffer)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if let Self::InMemory(buffer) = self
            && buffer.capacity() == CAPACITY
            && let Ok(mut spare) = SPARE.try_lock()
            && spare.len() < spare.capacity()
        {
            spare.push(std::mem::take(buffer));
        }
    }
}

impl Serialize for Kept {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.bytes())
    }
}

impl<'de> Deserialize<'de> for Kept {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Self::from)
    }
}
