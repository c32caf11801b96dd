//! `critical` blocks that run in the task, because they change no shared memory that the pass can see. They may
//! still guard a library, or data that another thread of the host changes.

use crate::task::with_task;

/// `__kmpc_critical`
pub extern "C" fn enter(_location: usize, _thread: i32, lock: usize) {
    with_task(|task| task.node).lock(lock);
    with_task(|task| task.locks.push(lock));
}

/// `__kmpc_end_critical`. Blocks nest, so it is the latest one that ends.
pub extern "C" fn leave() -> bool {
    let (node, lock) = with_task(|task| (task.node, task.locks.pop()));
    lock.map(|lock| node.unlock(lock)).is_some()
}

/// For a task that will not come to the ends of its blocks.
pub fn leave_all() {
    while leave() {}
}
