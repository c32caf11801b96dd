//! OpenMR's own executables, which every program carries in compressed form so that nodes need nothing installed.
//!
//! An executable is unpacked into a memory file and run from there, so nothing is left on disk however the program
//! ends. One that starts others, or hands them to nodes, finds those appended to its own file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::process::Command;

use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::file_size::without_signal;
use crate::machine::{self, Machine};

pub const WORKER: &str = "omr-worker";
pub const HUB: &str = "omr-hub";
pub const STORE_HELPER: &str = "omr-store-helper";

/// One executable in the zstd format. Empty if it was not built.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Compressed<'a>(#[serde(borrow)] &'a Bytes);

impl<'a> Compressed<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Bytes::new(bytes))
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn is_built(self) -> bool {
        !self.0.is_empty()
    }

    pub fn unpack(self) -> io::Result<Vec<u8>> {
        if !self.is_built() {
            return Err(io::Error::other("this OpenMR was built without support for aarch64"));
        }
        let mut unpacked = Vec::new();
        ruzstd::decoding::StreamingDecoder::new(self.bytes())
            .map_err(io::Error::other)?
            .read_to_end(&mut unpacked)?;
        Ok(unpacked)
    }
}

impl Default for Compressed<'_> {
    fn default() -> Self {
        Self::new(&[])
    }
}

/// The arrays are indexed by [`Machine`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Executables<'a> {
    #[serde(borrow)]
    pub workers: [Compressed<'a>; 2],
    pub store_helpers: [Compressed<'a>; 2],
    /// Only the host runs one.
    pub hub: Compressed<'a>,
}

impl Executables<'_> {
    /// What a node of one kind needs.
    pub fn for_node(self, machine: Machine) -> Self {
        let (mut kept, index) = (Self::default(), machine as usize);
        (kept.workers[index], kept.store_helpers[index]) = (self.workers[index], self.store_helpers[index]);
        kept
    }

    /// Adds these to the end of an executable's file, where the loader ignores them. The last eight bytes say where they start.
    pub fn append_to(self, mut file: Vec<u8>) -> Vec<u8> {
        let start = file.len() as u64;
        crate::encode_into(&self, &mut file);
        file.extend(start.to_le_bytes());
        file
    }

    /// Those at the end of this process's own file.
    pub fn appended() -> io::Result<Executables<'static>> {
        Self::at_end_of(std::fs::read(machine::own_file())?.leak()).ok_or(io::ErrorKind::InvalidData.into())
    }

    fn at_end_of(file: &[u8]) -> Option<Executables<'_>> {
        let (rest, start) = file.split_last_chunk()?;
        postcard::from_bytes(rest.get(u64::from_le_bytes(*start) as usize..)?).ok()
    }
}

/// An executable in a memory file.
pub struct Unpacked {
    name: &'static str,
    file: File,
}

impl Unpacked {
    pub fn new(name: &'static str, bytes: &[u8]) -> io::Result<Self> {
        // The copy lies above the standard descriptors, which the child replaces.
        let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC)?).try_clone()?;
        without_signal(|| file.write_all(bytes))?;
        Ok(Self { name, file })
    }

    /// An emulator opens the file by name after the process has started, so `self` must live until then.
    pub fn command(&self, emulator: Option<&str>) -> Command {
        let owner = emulator.map_or("self".into(), |_| std::process::id().to_string());
        machine::command(format!("/proc/{owner}/fd/{}", self.file.as_raw_fd()).as_ref(), self.name, emulator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_finds_only_its_own_executables_after_a_file() {
        let pair = |first: &'static [u8], second: &'static [u8]| [first, second].map(Compressed::new);
        let all = Executables {
            workers: pair(b"x86 worker", b"arm worker"),
            store_helpers: pair(b"x86 helper", b"arm helper"),
            hub: Compressed::new(b"hub"),
        };
        let file = all.for_node(Machine::Aarch64).append_to(b"ELF".into());
        let found = Executables::at_end_of(&file).unwrap();
        assert!(file.starts_with(b"ELF") && !found.hub.is_built() && !found.workers[0].is_built());
        assert_eq!(
            [found.workers[1].bytes(), found.store_helpers[1].bytes()],
            [b"arm worker", b"arm helper"]
        );
        assert!(Executables::at_end_of(b"a file with nothing appended").is_none());
    }
}
