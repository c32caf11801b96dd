//! Logs that wait for their turn. Once all of them together are large, further parts wait on disk.

use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use omr_abi::log::{Event, Log};
use omr_memory::spillable::Kept;

const MOST_BYTES_IN_MEMORY: usize = 40 << 20;
const PART_BYTES: usize = 256 << 10;

static BYTES_IN_MEMORY: AtomicUsize = AtomicUsize::new(0);
/// The spill file that all backlogs share. It has no name, and is closed with the last part that it holds.
static FILE: Mutex<Weak<File>> = Mutex::new(Weak::new());

/// A piece of a log that can be read by itself: it splits no event, and no record from its objects.
struct Part(Kept);

impl Part {
    /// What cannot be written stays in memory.
    fn new(bytes: Vec<u8>) -> Self {
        let mut kept = Kept::InMemory(bytes);
        if BYTES_IN_MEMORY.load(Relaxed) + kept.size() > MOST_BYTES_IN_MEMORY {
            let mut shared = omr_support::lock(&FILE);
            if let Some(file) = shared.upgrade().or_else(omr_engines::spill_file) {
                *shared = Arc::downgrade(&file);
                let _ = kept.spill(&file);
            }
        }
        let part = Self(kept);
        BYTES_IN_MEMORY.fetch_add(part.bytes_in_memory(), Relaxed);
        part
    }

    fn bytes_in_memory(&self) -> usize {
        if let Kept::InMemory(bytes) = &self.0 { bytes.len() } else { 0 }
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        BYTES_IN_MEMORY.fetch_sub(self.bytes_in_memory(), Relaxed);
    }
}

#[derive(Default)]
pub struct Backlog {
    parts: Vec<Part>,
    /// The newest events, which come after all the parts.
    open: Log,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.open.0.is_empty()
    }

    pub fn push(&mut self, event: &Event<'_>) {
        self.open.push(event);
        if self.open.0.len() >= PART_BYTES && !matches!(event, Event::Object(_)) {
            self.append(Log::default());
        }
    }

    pub fn append(&mut self, log: Log) {
        let logs = [std::mem::take(&mut self.open), log].into_iter().filter(|log| !log.0.is_empty());
        self.parts.extend(logs.map(|log| Part::new(log.0)));
    }

    /// Gives `read` the bytes of each part in turn.
    pub fn try_read<E>(&self, mut read: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        self.parts.iter().try_for_each(|part| read(&part.0.bytes()))?;
        if self.open.0.is_empty() { Ok(()) } else { read(&self.open.0) }
    }

    /// The memory of the parts, emptied, to serve other logs.
    pub fn into_spare_logs(self) -> impl Iterator<Item = Log> {
        self.parts.into_iter().filter_map(|mut part| {
            BYTES_IN_MEMORY.fetch_sub(part.bytes_in_memory(), Relaxed);
            let Kept::InMemory(bytes) = &mut part.0 else { return None };
            bytes.clear();
            Some(Log(std::mem::take(bytes)))
        })
    }

    pub fn read(&self, mut read: impl FnMut(&[u8])) {
        let Ok(()) = self.try_read(|bytes| {
            read(bytes);
            Ok::<_, std::convert::Infallible>(())
        });
    }
}

impl Clone for Backlog {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        self.read(|bytes| copy.append(Log(bytes.to_vec())));
        copy
    }
}

impl From<Log> for Backlog {
    fn from(log: Log) -> Self {
        let mut backlog = Self::default();
        backlog.append(log);
        backlog
    }
}

#[cfg(test)]
mod tests {
    use omr_abi::log::Stream;

    use super::*;

    #[test]
    fn a_long_backlog_comes_back_whole_from_disk() {
        let (mut backlog, mut whole) = (Backlog::default(), Log::default());
        for line in 0..MOST_BYTES_IN_MEMORY / 4000 + 1000 {
            let event = Event::Text(Stream::Stdout, &[line as u8; 4000]);
            backlog.push(&event);
            whole.push(&event);
        }
        let mut read = Vec::new();
        backlog.read(|bytes| read.extend_from_slice(bytes));
        assert!(read == whole.0 && backlog.parts.iter().any(|part| part.bytes_in_memory() == 0));
    }
}
