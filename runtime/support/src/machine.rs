//! The kinds of machine that can be nodes, and how OpenMR's executables are run on one.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// Names a command, such as `qemu-aarch64`, under which this machine runs workers.
pub const EMULATOR: &str = "OMR_EMULATOR";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Machine {
    X86_64,
    Aarch64,
}

impl Machine {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];
    /// What this process was compiled for.
    pub const THIS: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// As `uname -m` prints it.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }
}

/// A worker's position among those that share one machine's cores and GPUs.
#[derive(Clone, Copy)]
pub struct Share {
    pub index: u32,
    pub workers: u32,
}

impl Share {
    const VARIABLE: &str = "OMR_WORKER_SHARE";

    pub fn pass_to(self, worker: &mut Command) {
        worker.env(Self::VARIABLE, format!("{}/{}", self.index, self.workers));
    }

    pub fn own() -> Self {
        static OWN: LazyLock<Option<Share>> = LazyLock::new(|| {
            let text = std::env::var(Share::VARIABLE).ok()?;
            let (index, workers) = text.split_once('/')?;
            Some(Share { index: index.parse().ok()?, workers: workers.parse().ok()? })
        });
        OWN.filter(|share| share.index < share.workers).unwrap_or(Self { index: 0, workers: 1 })
    }
}

/// The user's `OMR_EMULATOR`, unless it is blank.
pub fn emulator() -> Option<String> {
    std::env::var(EMULATOR).ok().filter(|emulator| !emulator.trim().is_empty())
}

/// Runs `file` under an emulator, which the new process will use for its own children too. Without one it runs on this
/// CPU, under `name`.
pub fn command(file: &OsStr, name: &str, emulator: Option<&str>) -> Command {
    let mut words = emulator.into_iter().flat_map(str::split_whitespace);
    let mut command = Command::new(words.next().map_or(file, OsStr::new));
    match emulator {
        Some(emulator) => command.args(words).arg(file).env(EMULATOR, emulator),
        None => command.arg0(name).env_remove(EMULATOR),
    };
    // A preloaded allocator would hide what tasks leave behind.
    command.env_remove("LD_PRELOAD");
    command
}

/// The executable of this process. Under an emulator, the kernel's link would lead to the emulator.
pub fn own_file() -> OsString {
    // The hub and the stager see the variable too, but run on this CPU, under a bare name.
    let path = std::env::args_os().next().filter(|first| first.as_encoded_bytes().contains(&b'/'));
    emulator().and(path).unwrap_or_else(|| "/proc/self/exe".into())
}

/// Whether `main` has called `pthread_exit`. `/proc/self` describes the main thread, so it then shows no executable,
/// memory or descriptors, though the process goes on.
pub fn has_main_thread_ended() -> bool {
    std::fs::read_link("/proc/self/exe").is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}
