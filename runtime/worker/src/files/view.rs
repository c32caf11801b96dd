//! Which files a task finds under which names, and its journal.
//!
//! **Invariant.** Whatever a task learns about a file, or does to it, is claimed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use omr_abi::files::{CONTENTS, Claim, EXISTENCE, FileStep};
use omr_abi::log::{Event, Log, MOST_KEPT_BYTES};
use omr_protocol::questions::{Answer, Found, MOST_PATH_BYTES, Question};
use omr_task::effects::record::too_many_records;

use super::Outcome;
use super::content::{Content, Original};
use crate::channel::refuse;
use crate::questions::{ask, fill, go_home};

const NULL_DEVICE: &[u8] = b"/dev/null";

#[derive(Default)]
pub struct File {
    /// Absent once it is removed.
    pub path: Option<Vec<u8>>,
    pub content: Content,
    /// As `access` takes them.
    permissions: i32,
    /// The task has renamed it, so the host's status of it is outdated.
    is_renamed: bool,
    pub is_mapped: bool,
    /// It is `/dev/null`.
    pub discards: bool,
}

pub type Shared = Rc<RefCell<File>>;

impl File {
    pub fn status(&self) -> libc::stat {
        let original = self.content.unchanged().filter(|_| self.path.is_some() && !self.is_renamed);
        original.map_or_else(
            || go_home("asks for the status of a file that it has changed"),
            |original| original.status,
        )
    }

    /// One of `S_IFREG` and its kin.
    pub fn kind(&self) -> u32 {
        self.content
            .original
            .as_ref()
            .map_or(libc::S_IFREG, |original| original.status.st_mode & libc::S_IFMT)
    }

    pub fn allows(&self, wanted: i32) -> bool {
        self.permissions & wanted == wanted
    }

    /// Its other names would not follow a change.
    fn has_links(&self) -> bool {
        self.content.original.as_ref().is_some_and(|original| original.status.st_nlink > 1)
    }
}

/// A name, and the file that the task finds there.
pub struct Place {
    pub path: Vec<u8>,
    pub file: Option<Shared>,
    changeable_on: Option<u64>,
}

#[derive(Default)]
pub struct View {
    /// The names that the task has looked up.
    names: BTreeMap<Vec<u8>, Option<Shared>>,
    claims: BTreeMap<Vec<u8>, Vec<(Claim, Range<u64>)>>,
    changes: Log,
    /// The name that it has looked up again and again, since when, and its thread's CPU time at the last look.
    watched: Option<(Vec<u8>, Instant, Duration)>,
}

fn folder_of(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&letter| letter == b'/').unwrap_or(0).max(1)]
}

fn from_host(Found { path, status, permissions, .. }: &Found) -> Option<Shared> {
    // SAFETY: the structure is plain numbers, and the host's has the same layout.
    let status = status.as_ref().map(|bytes| unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        fill(&raw mut status, bytes);
        status
    })?;
    Some(Rc::new(RefCell::new(File {
        path: Some(path.to_vec()),
        content: Content::of(Original::new(path.to_vec(), status)),
        permissions: *permissions,
        discards: path[..] == *NULL_DEVICE,
        ..File::default()
    })))
}

impl View {
    /// The caller must claim what it makes of the answer.
    pub fn find(&mut self, name: &[u8], follows: bool) -> Outcome<Place> {
        if name.len() > MOST_PATH_BYTES {
            return Err(libc::ENAMETOOLONG);
        }
        match ask(Question::Look { path: name.to_vec().into(), follows }) {
            Answer::Found(found) if !found.is_in_use => {
                self.notice_waiting(&found.path);
                // Another process may have made or replaced it since the task last looked.
                let is_own = |(claim, _): &(Claim, Range<u64>)| *claim != Claim::Reads;
                let is_in_hand =
                    self.claims.get(&found.path[..]).is_some_and(|claims| claims.iter().any(is_own));
                let file = self.names.entry(found.path.to_vec()).or_insert(None);
                if !is_in_hand
                    && file
                        .as_ref()
                        .is_none_or(|file| Rc::strong_count(file) == 1 && !file.borrow().is_mapped)
                {
                    *file = from_host(&found);
                }
                let file = file.clone();
                Ok(Place { path: found.path.into_vec(), file, changeable_on: found.changeable_on })
            }
            Answer::Failed(errno) => Err(errno),
            _ => go_home(&format!("names `{}` while the host has it open", String::from_utf8_lossy(name))),
        }
    }

    /// A task that does little else than look at one name may be waiting for a task whose changes come only at the commit.
    fn notice_waiting(&mut self, path: &[u8]) {
        const PATIENCE: Duration = Duration::from_secs(2);
        const WORK: Duration = Duration::from_millis(1);
        let now =
            rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default();
        match &mut self.watched {
            Some((known, since, used)) if known == path && now < *used + WORK => {
                *used = now;
                if since.elapsed() > PATIENCE {
                    go_home("waits for a file to change");
                }
            }
            watched => *watched = Some((path.to_vec(), Instant::now(), now)),
        }
    }

    /// As [`Self::find`], for a file that must exist.
    pub fn existing(&mut self, name: &[u8], follows: bool) -> Outcome<(Place, Shared)> {
        let place = self.find(name, follows)?;
        self.claim(&place.path, Claim::Reads, EXISTENCE);
        let file = place.file.clone().ok_or(libc::ENOENT)?;
        Ok((place, file))
    }

    pub fn claim(&mut self, path: &[u8], claim: Claim, part: Range<u64>) {
        // The commit would notice a stale read, but a task that has made one may never end.
        if claim == Claim::Reads && omr_task::is_past_barrier() {
            go_home("reads a file after a barrier, before which another task may have written it");
        }
        let claims = self.claims.entry(path.to_vec()).or_default();
        let joins = |(kind, known): &&mut (Claim, Range<u64>)| {
            *kind == claim && known.start <= part.end && part.start <= known.end
        };
        // Reading and writing in turns, the last few are the ones that grow.
        match claims.iter_mut().rev().take(4).find(joins) {
            Some((_, known)) => *known = known.start.min(part.start)..known.end.max(part.end),
            None => claims.push((claim, part)),
        }
    }

    /// Whether the task has removed or replaced the file that the host has under this name.
    pub fn has_taken_over(&self, path: &[u8]) -> bool {
        let takes_over =
            |(claim, part): &(Claim, Range<u64>)| *claim == Claim::Writes && part.end == EXISTENCE.end;
        self.claims.get(path).is_some_and(|claims| claims.iter().any(takes_over))
    }

    pub fn change(&mut self, step: FileStep<'_>) {
        self.changes.push(&Event::File(step));
        if self.changes.0.len() > MOST_KEPT_BYTES {
            refuse(too_many_records());
        }
    }

    /// Gives a name to another file, or to none.
    fn set(&mut self, place: &Place, file: Option<Shared>) {
        if place.changeable_on.is_none() {
            go_home("changes a folder that it may have no right to");
        }
        self.claim(folder_of(&place.path), Claim::Appends, CONTENTS);
        place.file.iter().for_each(|old| old.borrow_mut().path = None);
        file.iter().for_each(|new| new.borrow_mut().path = Some(place.path.clone()));
        self.names.insert(place.path.clone(), file);
    }

    pub fn open(&mut self, name: &[u8], flags: i32, mode: u32) -> Outcome<Shared> {
        use libc::{
            O_ACCMODE, O_APPEND, O_CLOEXEC, O_CREAT, O_EXCL, O_NOCTTY, O_NONBLOCK, O_RDONLY, O_TRUNC,
            O_WRONLY,
        };
        const KNOWN: i32 =
            O_ACCMODE | O_APPEND | O_CLOEXEC | O_CREAT | O_EXCL | O_NOCTTY | O_NONBLOCK | O_TRUNC;
        let has = |flag: i32| flags & flag == flag;
        let (reads, writes) = (flags & O_ACCMODE != O_WRONLY, flags & O_ACCMODE != O_RDONLY);
        if flags & !KNOWN != 0
            || !writes && flags & (O_CREAT | O_TRUNC) != 0
            || has(O_CREAT) && mode & 0o600 != 0o600
        {
            go_home("opens a file with unusual flags or permissions");
        }
        let is_exclusive = has(O_CREAT | O_EXCL);
        let place = self.find(name, !is_exclusive)?;
        if is_exclusive || !has(O_CREAT) {
            self.claim(&place.path, Claim::Reads, EXISTENCE);
        }
        let file = match &place.file {
            Some(_) if is_exclusive => return Err(libc::EEXIST),
            None if !has(O_CREAT) => return Err(libc::ENOENT),
            Some(file) if file.borrow().discards => return Ok(Rc::clone(file)),
            Some(file) => Rc::clone(file),
            None => Rc::new(RefCell::new(File { permissions: libc::R_OK | libc::W_OK, ..File::default() })),
        };
        let wanted = if reads { libc::R_OK } else { 0 } | if writes { libc::W_OK } else { 0 };
        let is_usual = |file: &File| {
            file.kind() == libc::S_IFREG
                && file.allows(wanted)
                && !(writes && (file.has_links() || file.is_mapped))
        };
        if !is_usual(&file.borrow()) {
            go_home(&format!(
                "opens `{}`, a special, protected or linked file",
                String::from_utf8_lossy(name)
            ));
        }
        if place.file.is_none() {
            self.set(&place, Some(Rc::clone(&file)));
            self.claim(&place.path, Claim::Appends, EXISTENCE);
        }
        if has(O_TRUNC) {
            file.borrow_mut().content = Content::default();
            self.claim(&place.path, Claim::Writes, CONTENTS);
        }
        if place.file.is_none() || has(O_TRUNC) {
            self.change(FileStep::Create { path: &place.path, mode, truncates: has(O_TRUNC) });
        }
        Ok(file)
    }

    /// Precedes the removal of a name, or its replacement.
    fn take_over(&mut self, place: &Place) {
        let is_usual = |file: &Shared| file.borrow().kind() == libc::S_IFREG && !file.borrow().has_links();
        if !place.file.iter().all(is_usual) {
            go_home("removes or renames a folder, a link or a special file");
        }
        self.claim(&place.path, Claim::Writes, 0..EXISTENCE.end);
    }

    pub fn remove(&mut self, name: &[u8]) -> Outcome<()> {
        let (place, _) = self.existing(name, false)?;
        self.take_over(&place);
        self.set(&place, None);
        self.change(FileStep::Remove(&place.path));
        Ok(())
    }

    pub fn rename(&mut self, from: &[u8], to: &[u8]) -> Outcome<()> {
        let ((from, file), to) = (self.existing(from, false)?, self.find(to, false)?);
        if from.changeable_on != to.changeable_on || from.path == to.path {
            go_home("renames a file to itself or to another file system");
        }
        [&from, &to].into_iter().for_each(|place| self.take_over(place));
        file.borrow_mut().is_renamed = true;
        self.set(&from, None);
        self.set(&to, Some(file));
        self.change(FileStep::Rename(&from.path, &to.path));
        Ok(())
    }

    pub fn list(&mut self, name: &[u8]) -> Outcome<Vec<(Vec<u8>, u64, u8)>> {
        let (place, _) = self.existing(name, true)?;
        if self.claims[&place.path].iter().any(|(claim, _)| *claim == Claim::Appends) {
            go_home("lists a folder that it has changed");
        }
        self.claim(&place.path, Claim::Reads, CONTENTS);
        match ask(Question::List(place.path.into())) {
            Answer::Entries(all) => {
                Ok(all.into_iter().map(|(name, inode, kind)| (name.into_vec(), inode, kind)).collect())
            }
            Answer::Failed(errno) => Err(errno),
            _ => Err(libc::EIO),
        }
    }

    pub fn finish(self, log: &mut Log) {
        for (path, claims) in &self.claims {
            for (claim, part) in claims {
                log.push(&Event::File(FileStep::Claim(path, *claim, part.start, part.end)));
            }
        }
        log.0.extend(self.changes.0);
        if log.0.len() > MOST_KEPT_BYTES {
            refuse(too_many_records());
        }
    }
}
