//! Starts the copy of `omr-worker` that the program carries.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::fs::{MemfdFlags, memfd_create};

/// From a memory file, so that nothing is left on disk however the host ends.
pub fn spawn(image: &[u8], prepare: impl FnOnce(&mut Command) -> &mut Command) -> io::Result<Child> {
    // A copy lies above the standard descriptors, which the child replaces.
    let mut file = File::from(memfd_create(c"omr-worker", MemfdFlags::CLOEXEC)?).try_clone()?;
    file.write_all(image)?;
    let mut command = Command::new(format!("/proc/self/fd/{}", file.as_raw_fd()));
    // A preloaded allocator would hide what tasks leave behind.
    prepare(command.arg0("omr-worker").env_remove("LD_PRELOAD")).spawn()
}
