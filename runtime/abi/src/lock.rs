//! How the address of a `critical` block's lock tells which kind of lock it is.

/// Every lock is aligned to four bytes, and this is added to its address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockKind {
    /// The variable that clang makes for a `critical` block's name.
    Named,
    /// A `pthread_mutex_t`, as in `std::mutex`.
    Mutex,
    OpenMp,
    NestedOpenMp,
}

impl LockKind {
    /// The kind of a lock, and its own address.
    pub fn split(lock: usize) -> (Self, usize) {
        ([Self::Named, Self::Mutex, Self::OpenMp, Self::NestedOpenMp][lock % 4], lock - lock % 4)
    }
}
