//! Files for child processes that need no cleaning up.

use crate::error::{Context, Result};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;

/// Above the descriptors that build tools pass down, so that paths are the same in every build.
const FIRST_DESCRIPTOR: i32 = 100;

/// An open file or folder that children reach by a path with nothing random in it.
pub struct Inherited(File);

impl Inherited {
    pub fn new(file: impl AsFd) -> io::Result<Self> {
        let descriptor: OwnedFd = rustix::io::fcntl_dupfd_cloexec(file, FIRST_DESCRIPTOR)?;
        rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::empty())?;
        Ok(Self(descriptor.into()))
    }

    pub fn in_memory(contents: &[u8]) -> Result<Self> {
        Self::new(memory_file(contents)?).context("share a file with clang")
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    pub fn read(mut self) -> Result<Vec<u8>> {
        let mut contents = Vec::new();
        self.0.read_to_end(&mut contents).context("read what clang wrote")?;
        Ok(contents)
    }
}

/// A nameless file, positioned at its start.
pub fn memory_file(contents: &[u8]) -> Result<File> {
    let create = || -> io::Result<File> {
        let mut file = File::from(rustix::fs::memfd_create("omr", rustix::fs::MemfdFlags::CLOEXEC)?);
        file.write_all(contents)?;
        file.rewind()?;
        Ok(file)
    };
    create().context("create a file in memory")
}
