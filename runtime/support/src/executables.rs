//! OpenMR's own executables, which every program carries so that nodes need nothing installed.
//!
//! Each runs from a memory file, so nothing is left on disk however the program ends. One that starts others, or hands
//! them to nodes, finds those *packed* behind itself in that file.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::process::Command;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::file_size::without_signal;
use crate::machine::{self, Machine};

pub const WORKER: &str = "omr-worker";
pub const HUB: &str = "omr-hub";
pub const STORE_HELPER: &str = "omr-store-helper";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Executable {
    Worker(Machine),
    StoreHelper(Machine),
    /// Only the host runs one.
    Hub,
}

/// Gives an executable's bytes, or none if this OpenMR was built without support for its machine.
pub type Source = fn(Executable) -> io::Result<Vec<u8>>;

/// One file that runs as the first executable, and holds the others too.
///
/// The loader ignores what follows the first. At the end comes a table of them all, and then eight bytes that say where
/// it starts.
pub fn pack(source: Source, executables: &[Executable]) -> io::Result<Vec<u8>> {
    const MOST_TABLE_BYTES: usize = 256;
    let (mut file, mut table) = (Vec::new(), Vec::new());
    for &executable in executables {
        let start = file.len();
        let bytes = source(executable)?;
        file.try_reserve_exact(bytes.len() + MOST_TABLE_BYTES)?;
        file.extend(bytes);
        table.push((executable, start..file.len()));
    }
    let table_start = file.len() as u64;
    crate::encode_into(&table, &mut file);
    file.extend(table_start.to_le_bytes());
    Ok(file)
}

fn find_packed(file: &[u8], wanted: Executable) -> Option<&[u8]> {
    let (rest, table_start) = file.split_last_chunk()?;
    let table: Vec<(Executable, Range<usize>)> =
        postcard::from_bytes(rest.get(u64::from_le_bytes(*table_start) as usize..)?).ok()?;
    file.get(table.into_iter().find(|(executable, _)| *executable == wanted)?.1)
}

/// The [`Source`] of a process whose file was made by [`pack`].
pub fn from_own_file(executable: Executable) -> io::Result<Vec<u8>> {
    let file = std::fs::read(machine::own_file())?;
    find_packed(&file, executable).map(<[u8]>::to_vec).ok_or(io::ErrorKind::InvalidData.into())
}

/// An executable in a memory file.
pub struct InMemory {
    name: &'static str,
    file: File,
}

impl InMemory {
    pub fn new(name: &'static str, bytes: &[u8]) -> io::Result<Self> {
        if bytes.is_empty() {
            return Err(io::Error::other("this OpenMR was built without support for aarch64"));
        }
        // Under `vm.memfd_noexec=1` only a file that is made as executable can be run. Linux before 6.3 lacks that flag.
        let created = match memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::EXEC) {
            Err(Errno::INVAL) => memfd_create(name, MemfdFlags::CLOEXEC)?,
            Err(Errno::ACCESS) => {
                return Err(io::Error::new(
                    io::ErrorKind::PermissionDenied,
                    "this machine forbids running programs from memory (vm.memfd_noexec=2)",
                ));
            }
            created => created?,
        };
        // Duplicating the descriptor moves it above the standard ones, which the child replaces.
        let mut file = File::from(created).try_clone()?;
        without_signal(|| file.write_all(bytes))?;
        Ok(Self { name, file })
    }

    /// An emulator opens the file by name after the process has started, so `self` must live until then.
    pub fn command(&self, emulator: Option<&str>) -> Command {
        let owner = match emulator {
            None => "self".into(),
            Some(_) if machine::has_main_thread_ended() => rustix::thread::gettid().as_raw_pid().to_string(),
            Some(_) => std::process::id().to_string(),
        };
        machine::command(format!("/proc/{owner}/fd/{}", self.file.as_raw_fd()).as_ref(), self.name, emulator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_file_starts_with_its_first_executable_and_gives_each_back() {
        let packed = [Executable::Hub, Executable::Worker(Machine::Aarch64)];
        let file = pack(|executable| Ok(format!("{executable:?}").into()), &packed).unwrap();
        assert!(file.starts_with(b"Hub"));
        assert_eq!(packed.map(|each| find_packed(&file, each).unwrap()), [&b"Hub"[..], b"Worker(Aarch64)"]);
        assert_eq!(find_packed(&file, Executable::Worker(Machine::X86_64)), None);
        assert_eq!(find_packed(b"a file with nothing packed", Executable::Hub), None);
    }
}
