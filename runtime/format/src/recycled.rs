//! Byte buffers whose memory is used again. Fresh pages cost several times the copy that fills them, and the
//! allocator gives large amounts back to the kernel after every entry.

use std::sync::Mutex;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::memory::BLOCK_BYTES;

/// Fits the changes of a whole block. Buffers that would fill less than half of it are ordinary ones.
const CAPACITY: usize = BLOCK_BYTES + BLOCK_BYTES / 8 + 64;
const MOST_SPARE_BYTES: usize = 256 << 20;

/// Only ever tried, so that a forked child cannot wait for a thread that it does not have.
static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

#[derive(Debug, Clone, PartialEq)]
pub struct Recycled(Vec<u8>);

impl From<&[u8]> for Recycled {
    fn from(bytes: &[u8]) -> Self {
        if !(CAPACITY / 2..=CAPACITY).contains(&bytes.len()) {
            return Self(bytes.to_vec());
        }
        let mut buffer = SPARE
            .try_lock()
            .ok()
            .and_then(|mut spare| spare.pop())
            .unwrap_or_else(|| Vec::with_capacity(CAPACITY));
        buffer.clear();
        buffer.extend_from_slice(bytes);
        Self(buffer)
    }
}

impl Drop for Recycled {
    fn drop(&mut self) {
        if self.0.capacity() == CAPACITY
            && let Ok(mut spare) = SPARE.try_lock()
            && spare.len() * CAPACITY < MOST_SPARE_BYTES
        {
            spare.push(std::mem::take(&mut self.0));
        }
    }
}

impl std::ops::Deref for Recycled {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for Recycled {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Recycled {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Self::from)
    }
}
