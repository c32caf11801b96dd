//! What a worker's task asks the host about its files and its process. No question changes anything.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub const MOST_PATH_BYTES: usize = 4095;
pub const MOST_READ_BYTES: u32 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Question {
    /// Answered with [`Answer::Found`] if the path's folder exists. `follows` concerns a symbolic link at its end.
    Look { path: ByteBuf, follows: bool },
    /// Answered with [`Answer::Bytes`], which are fewer only at the end of the file.
    Read { path: ByteBuf, offset: u64, bytes: u32 },
    /// Answered with [`Answer::Bytes`]: the name of the file that the host has open for reading under this descriptor.
    PathOf(i32),
    /// Answered with [`Answer::Entries`].
    List(ByteBuf),
    /// Answered with [`Answer::Returned`].
    Call(HostCall),
}

/// A function of the C library whose result depends on the host's process. Structures travel as their bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum HostCall {
    ProcessId,
    UserId,
    HostName,
    Clock,
    IsTerminal(i32),
    Configuration(i32),
    Usage(i32),
    LocalTime(i64),
    UniversalTime(i64),
    MakeTime(ByteBuf),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    /// The task must go home. The text completes "a task ...".
    HostOnly(String),
    /// With this `errno`.
    Failed(i32),
    Found(Found),
    Bytes(ByteBuf),
    /// Each with its inode number and its `d_type`, in the order of `readdir`.
    Entries(Vec<(ByteBuf, u64, u8)>),
    Returned {
        value: i64,
        errno: i32,
        /// The structure that the call has filled.
        filled: ByteBuf,
        /// The text that the structure points to.
        text: ByteBuf,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Found {
    /// Absolute, and without symbolic links.
    pub path: ByteBuf,
    /// The bytes of its `struct stat`, unless it is missing.
    pub status: Option<ByteBuf>,
    /// What `access` allows, as a mask of `R_OK`, `W_OK` and `X_OK`.
    pub permissions: i32,
    /// The host may change it during the region, or has it mapped, so a journal would come too late.
    pub is_in_use: bool,
    /// The device of its folder, if the host may add and remove this name there.
    pub changeable_on: Option<u64>,
}
