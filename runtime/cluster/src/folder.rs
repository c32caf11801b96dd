//! The files of a hub or a stager, in a temporary folder that only the user can enter.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

const KEEP_LOGS: Duration = Duration::from_secs(7 * 24 * 3600);
/// Leaves room for the rest of a socket's path, which may have 107 bytes.
const MOST_BASE_BYTES: usize = 70;
const SOCKET: &str = "socket";

pub struct RunFolder {
    /// The parent of `path`. The user's other runs share it, as does the cache of an agent on this machine.
    users: PathBuf,
    pub path: PathBuf,
}

fn private_folder(base: &Path) -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let path = base.join(format!("omr-{user}"));
    let _ = DirBuilder::new().mode(0o700).create(&path);
    let found = fs::symlink_metadata(&path)?;
    if !found.is_dir() || found.uid() != user {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).map(|()| path)
}

/// A scheduler may give each job temporary folders of its own, and delete them at its end. So logs go into the home folder.
fn lasting_folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")))?;
    let folder = state.join("omr/logs");
    DirBuilder::new().mode(0o700).recursive(true).create(&folder).ok()?;
    prune(&folder);
    Some(folder)
}

/// Removes old logs, and what hubs that were killed left behind.
fn prune(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, modified) = (entry.path(), entry.metadata().and_then(|found| found.modified()));
        if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEEP_LOGS)) {
            if path.extension() == Some(OsStr::new("log")) {
                let _ = fs::remove_file(&path);
            } else if path.is_dir() && UnixStream::connect(path.join(SOCKET)).is_err() {
                let _ = fs::remove_dir_all(&path);
            }
        }
    }
}

impl RunFolder {
    pub fn create() -> io::Result<Self> {
        let create = |base: PathBuf| {
            let users = private_folder(&base).ok()?;
            prune(&users);
            let path = tempfile::Builder::new().prefix("run-").tempdir_in(&users).ok()?.keep();
            Some(Self { users, path })
        };
        [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()]
            .into_iter()
            .filter(|base| {
                base.is_absolute() && base.to_str().is_some() && base.as_os_str().len() <= MOST_BASE_BYTES
            })
            .find_map(create)
            .ok_or_else(|| {
                io::Error::other("no private temporary folder can be made; set TMPDIR to a writable one")
            })
    }

    pub fn socket(&self) -> PathBuf {
        self.path.join(SOCKET)
    }

    /// Opens the log, makes it this process's standard error, and returns its path.
    pub fn open_log(&self, wanted: Option<&OsStr>, program: &str) -> io::Result<PathBuf> {
        let open = |path: PathBuf| match File::options().append(true).create(true).mode(0o600).open(&path) {
            Ok(file) => Ok((path, file)),
            Err(error) => Err(io::Error::other(format!(
                "the log {path:?} cannot be written: {error}; set OMR_LOG to another file"
            ))),
        };
        let name = format!("{}-{}.log", program.replace('/', "_"), std::process::id());
        let (path, file) = match wanted {
            Some(path) => open(path.into())?,
            None => lasting_folder()
                .and_then(|folder| open(folder.join(&name)).ok())
                .map_or_else(|| open(self.users.join(&name)), Ok)?,
        };
        rustix::stdio::dup2_stderr(file)?;
        Ok(path)
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Writes a line to the log. Unlike `eprintln!`, it does not panic when the disk is full.
pub fn log(line: &str) {
    let _ = io::Write::write_all(&mut io::stderr(), format!("{line}\n").as_bytes());
}
