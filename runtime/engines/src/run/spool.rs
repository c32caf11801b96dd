//! Moves the changes that an entry receives to disk, once they would take too much memory.

use std::fs::File;
use std::sync::Arc;

use omr_memory::spillable::Kept;

/// Changes take up to an eighth more than the bytes that changed, so this keeps the excess near 100 MiB.
const MOST_BYTES_IN_MEMORY: usize = 1 << 30;

pub struct Spool {
    room: usize,
    file: Option<Arc<File>>,
}

/// A nameless file for what would take too much memory. /tmp is often in memory itself.
pub fn spill_file() -> Option<Arc<File>> {
    tempfile::tempfile_in(std::env::var_os("TMPDIR").unwrap_or("/var/tmp".into())).ok().map(Arc::new)
}

impl Default for Spool {
    fn default() -> Self {
        Self {
            room: MOST_BYTES_IN_MEMORY.min(omr_support::memory_limit::usable_bytes() as usize / 8),
            file: None,
        }
    }
}

impl Spool {
    /// Moves `changes` to disk if the budget for memory is used up. Once a write fails, all later ones stay in memory.
    pub fn keep(&mut self, changes: &mut Kept) {
        if let Some(room) = self.room.checked_sub(changes.size()) {
            self.room = room;
            return;
        }
        self.file = self.file.take().or_else(spill_file).filter(|file| changes.spill(file).is_ok());
        if self.file.is_none() {
            self.room = usize::MAX;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_exceeds_the_room_comes_back_from_disk() {
        let mut spool = Spool { room: 150, file: None };
        let mut all = [1, 2, 3].map(|byte| Kept::from(&[byte; 100][..]));
        all.iter_mut().for_each(|changes| spool.keep(changes));
        assert_eq!(all.each_ref().map(|changes| matches!(changes, Kept::OnDisk { .. })), [false, true, true]);
        assert_eq!(all.map(|changes| changes.bytes().into_owned()), [1, 2, 3].map(|byte| vec![byte; 100]));
    }
}
