//! What tasks tell the runtime and the host about files.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A worker numbers its tasks' open files from here, so that none can be taken for one of the host's or of its own.
pub const FIRST_TASK_DESCRIPTOR: i32 = 1 << 30;

/// Tells [`crate::symbols::FILE`] what the task does with its subject.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(u32)]
pub enum FileUse {
    /// It is about to read, list or examine the file of this name.
    Looks,
    /// It is about to change the file of this name, or may be.
    Changes,
    /// It is about to use a `FILE *` or the like, which may be the host's.
    Handle,
    Descriptor,
    /// It is about to read from a descriptor at an offset of its own.
    ReadsAt,
    /// It has opened this handle or descriptor itself.
    Opened,
}

/// How a task has used a part of a file. Two tasks may use one part only if both read or both append.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Claim {
    Reads,
    Appends,
    Writes,
}

/// The part of a file that stands for whether it exists. Creating it counts as appending there.
pub const EXISTENCE: Range<u64> = u64::MAX - 1..u64::MAX;
/// All its bytes or, of a folder, the names in it.
pub const CONTENTS: Range<u64> = 0..EXISTENCE.start;

/// One line of a task's *journal*. Paths are the host's, absolute and without symbolic links.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum FileStep<'a> {
    /// A claim, and the start and end of its part.
    Claim(#[serde(with = "serde_bytes")] &'a [u8], Claim, u64, u64),
    /// Creates the file with these permissions if it is missing.
    Create {
        #[serde(with = "serde_bytes")]
        path: &'a [u8],
        mode: u32,
        truncates: bool,
    },
    /// Appends if there is no offset.
    Write {
        #[serde(with = "serde_bytes")]
        path: &'a [u8],
        offset: Option<u64>,
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
    },
    Sync(#[serde(with = "serde_bytes")] &'a [u8]),
    Remove(#[serde(with = "serde_bytes")] &'a [u8]),
    Rename(#[serde(with = "serde_bytes")] &'a [u8], #[serde(with = "serde_bytes")] &'a [u8]),
}
