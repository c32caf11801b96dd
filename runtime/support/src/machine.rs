//! The kinds of machine that a program carries a worker for, and how a worker's file is run.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// As `uname -m` names them, in the order of [`pack`].
pub const MACHINES: [&str; 2] = ["x86_64", "aarch64"];
/// Names a command, such as `qemu-aarch64`, under which this machine runs workers.
pub const EMULATOR: &str = "OMR_EMULATOR";

/// The parts of one file that runs as the first worker, and hands out both. A worker that was not built is empty.
pub fn pack(
    workers: [&[u8]; 2],
    write: &mut impl FnMut(&[u8]) -> std::io::Result<()>,
) -> std::io::Result<()> {
    workers.into_iter().chain([&(workers[0].len() as u64).to_le_bytes()[..]]).try_for_each(write)
}

pub fn unpack(file: &[u8]) -> Option<[&[u8]; 2]> {
    let (workers, first_bytes) = file.split_last_chunk()?;
    workers.split_at_checked(u64::from_le_bytes(*first_bytes) as usize).map(Into::into)
}

/// Runs a worker's file, under `OMR_EMULATOR` or else under `default_emulator`, if either names one.
pub fn worker_command(file: &OsStr, default_emulator: Option<&str>) -> Command {
    let emulator = std::env::var(EMULATOR).ok().filter(|emulator| !emulator.trim().is_empty());
    let mut words = emulator.as_deref().or(default_emulator).into_iter().flat_map(str::split_whitespace);
    let Some(program) = words.next() else {
        let mut command = native_command(file);
        command.env_remove(EMULATOR);
        return command;
    };
    let mut command = bare_command(program.as_ref());
    command
        .args(words)
        .arg(file)
        .envs(emulator.as_deref().or(default_emulator).map(|emulator| (EMULATOR, emulator)));
    command
}

/// Runs a worker's file on this CPU, whatever `OMR_EMULATOR` says.
pub fn native_command(file: &OsStr) -> Command {
    let mut command = bare_command(file);
    command.arg0("omr-worker");
    command
}

/// A preloaded allocator would hide what tasks leave behind.
fn bare_command(program: &OsStr) -> Command {
    let mut command = Command::new(program);
    command.env_remove("LD_PRELOAD");
    command
}

/// For a process that is `omr-worker` itself.
pub fn own_command() -> Command {
    let is_emulated = std::env::var_os(EMULATOR).is_some_and(|emulator| !emulator.is_empty());
    let file = std::env::args_os().next().filter(|_| is_emulated);
    worker_command(file.as_deref().unwrap_or("/proc/self/exe".as_ref()), None)
}
