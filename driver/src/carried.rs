//! The plugin, runtime and header inside an executable from `cargo install`.

use crate::error::{Code, Context, Error, Result};
use std::io;
use std::path::{Path, PathBuf};

// `FILES` has each one's path and content, and `HASH` stands for all of them.
include!(concat!(env!("OUT_DIR"), "/carried.rs"));

/// Returns their folder in the user's cache, or `None` if nothing is carried.
pub fn unpack(commands: &Path) -> Result<Option<PathBuf>> {
    if FILES.is_empty() {
        return Ok(None);
    }
    // Cargo cannot name an executable so. Where the link cannot be made, `--driver-mode=g++` does the same.
    let _ = std::os::unix::fs::symlink("omr-cc", commands.join("omr-c++"));
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache =
        absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache"))).ok_or_else(|| {
            Error::new(
                Code::IncompleteInstallation,
                "OpenMR has nowhere to unpack its files; set HOME or XDG_CACHE_HOME",
            )
        })?;
    let folder = cache.join("omr").join(HASH);
    let restore = |(name, content): &(&str, &[u8])| restore(&folder.join(name), content);
    FILES
        .iter()
        .try_for_each(restore)
        .context(format_args!("unpack OpenMR's files into {}", folder.display()))?;
    Ok(Some(folder))
}

/// A file appears whole, so that compilers may start side by side, and a cache that was partly cleaned is mended.
fn restore(path: &Path, content: &[u8]) -> io::Result<()> {
    if path.metadata().is_ok_and(|found| found.len() == content.len() as u64) {
        return Ok(());
    }
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    std::fs::create_dir_all(folder)?;
    let new = tempfile::NamedTempFile::new_in(folder)?;
    std::fs::write(&new, content)?;
    new.persist(path).map(drop).map_err(|error| error.error)
}
