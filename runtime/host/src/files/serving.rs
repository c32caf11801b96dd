//! Answers workers' questions about the host's files.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use omr_protocol::questions::{Answer, Found, MOST_READ_BYTES};
use rustix::fs::{Access, AtFlags, CWD, Dir, FileType, Mode, OFlags};

/// Their files are made up as they are read, or differ by thread.
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];
const ORDINARY_AMONG_THEM: [&str; 2] = ["/dev/shm", "/dev/null"];

/// Serves one run of the engine.
#[derive(Default)]
pub struct Files {
    /// The files that the host has open for writing, or mapped.
    in_use: OnceLock<BTreeSet<Identity>>,
}

/// A device and an inode number.
type Identity = (u64, u64);

/// The file of a line in `/proc/self/maps`. An overlay file system lists the device underneath, so the path counts too.
fn mapped_file(line: &[u8]) -> impl Iterator<Item = Identity> {
    let fields = Vec::from_iter(line.splitn(6, |&byte| byte == b' '));
    let listed = || {
        let (major, minor) = str::from_utf8(fields.get(3)?).ok()?.split_once(':')?;
        let [major, minor] = [major, minor].map(|part| u32::from_str_radix(part, 16).ok());
        Some((libc::makedev(major?, minor?), str::from_utf8(fields.get(4)?).ok()?.parse().ok()?))
    };
    let path = fields.get(5).map(|path| as_path(path.trim_ascii_start())).filter(|path| path.is_absolute());
    let named = path.and_then(|path| path.metadata().ok()).map(|file| (file.dev(), file.ino()));
    listed().into_iter().chain(named)
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn host_only(path: &Path, why: &str) -> Answer {
    Answer::HostOnly(format!("uses `{}`, which {why}", path.display()))
}

impl Files {
    pub fn look(&self, name: &[u8], follows: bool) -> Answer {
        self.find(as_path(name), follows)
            .unwrap_or_else(|error| Answer::Failed(error.raw_os_error().unwrap_or(libc::EIO)))
    }

    fn find(&self, name: &Path, follows: bool) -> io::Result<Answer> {
        let flags = if follows { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
        let status = match rustix::fs::statat(CWD, name, flags) {
            Err(rustix::io::Errno::NOENT) if !name.as_os_str().is_empty() => None,
            status => Some(status?),
        };
        let is_link = name.is_symlink();
        // `Path` overlooks a `/` or `/.` at the end.
        let last = name.file_name().filter(|last| name.as_os_str().as_bytes().ends_with(last.as_bytes()));
        let path: PathBuf = match last {
            _ if status.is_some() && (follows || !is_link) => {
                name.canonicalize().or_else(|_| std::path::absolute(name))?
            }
            Some(last) if !is_link || !follows => {
                Path::new(".").join(name).with_file_name("").canonicalize()?.join(last)
            }
            _ => return Ok(host_only(name, "is a missing folder or a broken link")),
        };
        let is_kernels = |path: &Path| {
            KERNEL_FOLDERS.iter().any(|folder| path.starts_with(folder))
                && !ORDINARY_AMONG_THEM.iter().any(|folder| path.starts_with(folder))
        };
        if is_kernels(&path) || is_kernels(name) {
            return Ok(host_only(name, "the host's kernel makes up"));
        }
        let allows = |path: &Path, access: Access| rustix::fs::access(path, access).is_ok();
        let permissions = [Access::READ_OK, Access::WRITE_OK, Access::EXEC_OK].into_iter();
        let folder = path.parent().filter(|folder| allows(folder, Access::WRITE_OK | Access::EXEC_OK));
        let is_protected = |folder: &fs::Metadata| {
            folder.mode() & libc::S_ISVTX != 0
                && status.is_some_and(|status| status.st_uid != rustix::process::geteuid().as_raw())
        };
        let is_regular = |status: &rustix::fs::Stat| FileType::from_raw_mode(status.st_mode).is_file();
        Ok(Answer::Found(Found {
            status: status.as_ref().map(crate::process::calls::bytes_of),
            permissions: permissions
                .filter(|&access| allows(&path, access))
                .map(|access| access.bits() as i32)
                .sum(),
            is_in_use: status
                .filter(is_regular)
                .is_some_and(|status| self.in_use().contains(&(status.st_dev, status.st_ino))),
            changeable_on: folder
                .and_then(|folder| folder.metadata().ok())
                .filter(|folder| !is_protected(folder))
                .map(|folder| folder.dev()),
            path: path.into_os_string().into_vec().into(),
        }))
    }

    fn in_use(&self) -> &BTreeSet<Identity> {
        self.in_use.get_or_init(|| {
            // The permissions of such a link tell how its file was opened.
            let is_for_writing =
                |link: &PathBuf| link.symlink_metadata().is_ok_and(|link| link.mode() & libc::S_IWUSR != 0);
            let links =
                fs::read_dir("/proc/thread-self/fd").into_iter().flatten().flatten().map(|link| link.path());
            let open = links.filter(is_for_writing).filter_map(|link| link.metadata().ok());
            let maps = fs::read("/proc/thread-self/maps").unwrap_or_default();
            let mapped = maps.split(|&byte| byte == b'\n').flat_map(mapped_file);
            open.filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino())).chain(mapped).collect()
        })
    }
}

pub fn read(path: &[u8], offset: u64, bytes: u32) -> Answer {
    let read = || {
        let (mut file, mut content) = (File::open(as_path(path))?, Vec::new());
        file.seek(SeekFrom::Start(offset))?;
        file.take(bytes.min(MOST_READ_BYTES).into()).read_to_end(&mut content)?;
        io::Result::Ok(Answer::Bytes(content.into()))
    };
    read().unwrap_or_else(|error| host_only(as_path(path), &format!("cannot be read: {error}")))
}

pub fn path_of(descriptor: i32) -> Answer {
    let link = PathBuf::from(format!("/proc/thread-self/fd/{descriptor}"));
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let is_for_reading = link.symlink_metadata().is_ok_and(|link| link.mode() & 0o600 == libc::S_IRUSR);
    match link.read_link() {
        Ok(path) if is_for_reading && identity(&path) == identity(&link) => {
            Answer::Bytes(path.into_os_string().into_vec().into())
        }
        _ => Answer::HostOnly(
            "reads from a descriptor of the host's that is writable, or has no file name".into(),
        ),
    }
}

pub fn list(path: &[u8]) -> Answer {
    let list = || {
        let folder = rustix::fs::open(as_path(path), OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let describe = |entry: rustix::fs::DirEntry| {
            // A `d_type` is the top four bits of a mode.
            let known = Some(entry.file_type()).filter(|&kind| kind != FileType::Unknown);
            let kind = known.map_or(libc::DT_UNKNOWN, |kind| (kind.as_raw_mode() >> 12) as u8);
            (entry.file_name().to_bytes().to_vec().into(), entry.ino(), kind)
        };
        Dir::new(folder)?.map(|entry| entry.map(describe)).collect::<Result<_, _>>()
    };
    list().map_or_else(|error| Answer::Failed(error.raw_os_error()), Answer::Entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_is_known_by_its_device_and_by_its_path() {
        let root = Path::new("/").metadata().unwrap();
        let found = |line: &[u8]| Vec::from_iter(mapped_file(line));
        assert_eq!(
            found(b"1000-2000 r--p 0 fe:01 7     /"),
            [(libc::makedev(0xfe, 1), 7), (root.dev(), root.ino())]
        );
        assert_eq!(found(b"1000-2000 rw-s 0 00:01 7     /memfd:a b (deleted)"), [(libc::makedev(0, 1), 7)]);
    }
}
