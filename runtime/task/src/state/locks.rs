//! The `critical` locks that a task or a replay holds, and updates made under them.
//!
//! Locks are taken when the program's code takes them, and no others. A replay that may be taken back must keep each
//! until it is committed, or another thread could see its effects. It then holds locks together that the program takes
//! one after the other, which could deadlock with another thread. So it waits only a while for each further lock, and
//! then fails.

use std::sync::atomic::{self, Ordering::SeqCst};

use omr_abi::update::Update;
use omr_support::message::{Number, Reason};
use rustc_hash::FxHashMap;

use crate::node::Node;

/// Lets go of a lock when it is dropped.
type Holder = Box<dyn Send>;

#[derive(Default)]
pub(crate) struct Locks {
    /// The locks of the `critical` sections that the code is in, outermost first.
    entered: Vec<usize>,
    /// Present if locks are kept past the ends of their sections. One for which this thread might have had to wait, while
    /// it held another, has a [`Holder`].
    kept: Option<FxHashMap<usize, Option<Holder>>>,
}

impl Locks {
    pub fn keeping() -> Self {
        Self { entered: Vec::new(), kept: Some(FxHashMap::default()) }
    }

    pub fn are_free(&self) -> bool {
        self.entered.is_empty()
    }

    /// Fails only if locks are kept.
    pub fn enter(&mut self, node: &dyn Node, lock: usize) -> Result<(), Reason> {
        match &mut self.kept {
            // Only a recursive mutex is taken again, and the thread has it already.
            None if self.entered.contains(&lock) => {}
            None => node.lock(lock),
            Some(kept) if kept.contains_key(&lock) => {}
            Some(kept) if kept.is_empty() => {
                node.lock(lock);
                kept.insert(lock, None);
            }
            Some(kept) if node.try_lock(lock) => drop(kept.insert(lock, None)),
            Some(kept) => {
                let text = "another thread holds a `critical` lock that the region needs together with others; use one name for its blocks";
                kept.insert(lock, Some(node.lock_beside(lock).ok_or_else(|| Number::OVERLAP.because(text))?));
            }
        }
        self.entered.push(lock);
        Ok(())
    }

    /// Enters a section without its lock. Only if locks are kept, so that leaving it does nothing either.
    pub fn enter_unlocked(&mut self, lock: usize) {
        self.entered.push(lock);
    }

    pub fn leave(&mut self, node: &dyn Node) {
        let lock = self.entered.pop();
        let is_last = |lock: &usize| self.kept.is_none() && !self.entered.contains(lock);
        lock.filter(is_last).into_iter().for_each(|lock| node.unlock(lock));
    }

    pub fn release_all(&mut self, node: &dyn Node) {
        while !self.entered.is_empty() {
            self.leave(node);
        }
        let kept = self.kept.take().into_iter().flatten();
        kept.filter(|(_, holder)| holder.is_none()).for_each(|(lock, _)| node.unlock(lock));
    }

    /// Applies updates, each under the lock of its `critical` section, if it has one. `addresses` has the locks by
    /// number.
    ///
    /// # Safety
    /// Every target must be writable. If locks are kept, those of the updates must be held already.
    pub unsafe fn apply(
        &mut self,
        node: &dyn Node,
        addresses: &[usize],
        updates: impl IntoIterator<Item = Update>,
    ) {
        let mut held = None;
        for update in updates {
            let lock = update
                .kind
                .lock()
                .and_then(|number| addresses.get(usize::from(number)).copied().filter(|&lock| lock != 0));
            let lock = lock.filter(|lock| self.kept.is_none() && !self.entered.contains(lock));
            if lock != held {
                held.into_iter().for_each(|lock| node.unlock(lock));
                lock.into_iter().for_each(|lock| node.lock(lock));
                held = lock;
            }
            // SAFETY: by the contract above.
            unsafe { apply_atomically(update) };
        }
        held.into_iter().for_each(|lock| node.unlock(lock));
    }
}

/// Other threads of the program may be updating the same location.
///
/// # Safety
/// The address must be writable.
unsafe fn apply_atomically(Update { address, operand, kind }: Update) {
    macro_rules! apply {
        ($atomic:ident, $integer:ident) => {{
            let updated = |old: $integer| {
                let mut bytes = old.to_ne_bytes();
                kind.apply(&mut bytes, operand);
                Some($integer::from_ne_bytes(bytes))
            };
            // SAFETY: by the contract above; the match has checked the alignment.
            let target = unsafe { atomic::$atomic::from_ptr(address as *mut _) };
            let _ = target.fetch_update(SeqCst, SeqCst, updated);
        }};
    }
    match kind.bytes() {
        bytes if !address.is_multiple_of(bytes as u64) => {
            // SAFETY: by the contract above. It is a field of a packed structure, in a `critical` section.
            kind.apply(unsafe { std::slice::from_raw_parts_mut(address as *mut u8, bytes) }, operand)
        }
        1 => apply!(AtomicU8, u8),
        2 => apply!(AtomicU16, u16),
        4 => apply!(AtomicU32, u32),
        _ => apply!(AtomicU64, u64),
    }
}
