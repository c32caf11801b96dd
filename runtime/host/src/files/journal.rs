//! Keeps what tasks on workers would have done to files, and does it at the commit.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use omr_abi::files::FileStep;
use omr_abi::log::{self, Event, Log};
use omr_abi::span::Span;
use omr_support::message::{Number, Reason};

use super::claims::Claims;
use crate::backlog::Backlog;
use crate::process::messages;

#[derive(Default)]
pub struct Journal {
    claims: Claims,
    /// The steps that change something, by the first task of their span.
    changes: BTreeMap<u32, Backlog>,
    /// A task has printed to a file that the host has open.
    pub has_text: bool,
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl Journal {
    /// Takes the steps out of a span's log.
    pub fn take_from(&mut self, span: Span, log: Log) -> Log {
        let (mut rest, mut changes, mut task) = (Log::default(), Backlog::default(), span.first);
        for event in log.events() {
            match event {
                // Folding the log reports this.
                Err(_) => return log.clone(),
                Ok(Event::File(FileStep::Claim(path, claim, start, end))) => {
                    self.claims.add(path, start..end, claim, task)
                }
                Ok(step @ Event::File(_)) => changes.push(&step),
                Ok(other) => {
                    self.has_text |= matches!(other, Event::FileText(..) | Event::FileFlush(_));
                    task = if let Event::Task(next) = other { next } else { task };
                    rest.push(&other);
                }
            }
        }
        // Only whole parts can wait on disk.
        changes.append(Log::default());
        self.changes.insert(span.first, changes);
        rest
    }

    pub fn check(&mut self) -> Result<(), Reason> {
        self.claims.conflict().map_or(Ok(()), |path| {
            Err(Number::CONFLICT.because(format!(
                "one task changed `{}` and another used it, so nothing was merged; \
                 let tasks only append to it or write different parts, or give each its own file",
                as_path(path).display()
            )))
        })
    }

    /// Stops the program at an error, which the task can no longer be told of.
    pub fn carry_out(&mut self) {
        let mut writer = Writer::default();
        for changes in std::mem::take(&mut self.changes).values() {
            changes.read(|bytes| {
                for event in log::events(bytes).flatten() {
                    if let Event::File(step) = event {
                        writer.take(step);
                    }
                }
            });
        }
        writer.close();
    }
}

#[derive(Default)]
struct Writer {
    /// The file that was written last: its path, and whether it is open for appending.
    open: Option<(Vec<u8>, bool, File)>,
}

fn or_stop<T>(path: &[u8], outcome: io::Result<T>) -> T {
    outcome.unwrap_or_else(|error| {
        let text = format!(
            "`{}` cannot be changed as a task asked: {error}; mend that and run the program again, \
             since the files of later tasks are missing too",
            as_path(path).display()
        );
        messages::stop(None, &Number::FILE.because(text))
    })
}

impl Writer {
    fn take(&mut self, step: FileStep<'_>) {
        if !matches!(step, FileStep::Write { .. } | FileStep::Sync(_)) {
            self.close();
        }
        match step {
            FileStep::Claim(..) => {}
            FileStep::Create { path, mode, truncates } => {
                let mut options = OpenOptions::new();
                let created =
                    options.write(true).create(true).truncate(truncates).mode(mode).open(as_path(path));
                self.open = Some((path.to_vec(), false, or_stop(path, created)));
            }
            FileStep::Write { path, offset: None, bytes } => {
                or_stop(path, self.file(path, true).write_all(bytes))
            }
            FileStep::Write { path, offset: Some(offset), bytes } => {
                or_stop(path, self.file(path, false).write_all_at(bytes, offset))
            }
            FileStep::Sync(path) => or_stop(path, self.file(path, false).sync_all()),
            FileStep::Remove(path) => or_stop(path, fs::remove_file(as_path(path))),
            FileStep::Rename(from, to) => or_stop(to, fs::rename(as_path(from), as_path(to))),
        }
    }

    fn file(&mut self, path: &[u8], appends: bool) -> &File {
        if self
            .open
            .as_ref()
            .is_some_and(|(known, is_appending, _)| (&known[..], *is_appending) != (path, appends))
        {
            self.close();
        }
        let open = || or_stop(path, OpenOptions::new().write(true).append(appends).open(as_path(path)));
        &self.open.get_or_insert_with(|| (path.to_vec(), appends, open())).2
    }

    /// A network file system reports a full disk only now.
    fn close(&mut self) {
        if let Some((path, _, file)) = self.open.take() {
            // SAFETY: the descriptor was the file's own.
            let has_failed = unsafe { libc::close(std::os::fd::IntoRawFd::into_raw_fd(file)) } != 0;
            or_stop(&path, if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) });
        }
    }
}
