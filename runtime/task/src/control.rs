//! Calls that steer a task: barriers, locks, indirect calls, and code that only the host can run.

use std::ffi::{CStr, c_char};

use omr_format::log::Event;
use omr_format::message::Number;

use crate::task::{may_use_host, refuse, with_task};

/// `__omr_host_only`: precedes a call that most runs never reach. `why` completes "a task ...".
pub unsafe extern "C" fn host_only(why: *const c_char) {
    if !may_use_host() {
        // SAFETY: the pass made a terminated string.
        let why = unsafe { CStr::from_ptr(why) }.to_string_lossy();
        refuse(Number::HOST_BOUND_STATE.because(format!("a task {why}")));
    }
}

/// `__omr_barrier`: what follows belongs to the region's next phase.
pub extern "C" fn barrier() {
    let node = with_task(|task| {
        task.pending.flush(&mut task.log);
        task.log.push(&Event::Barrier);
        task.earlier_undos.extend(task.undo.as_mut().map(std::mem::take));
        task.node
    });
    if !node.barrier() {
        refuse(Number::BARRIER.because("another task gave the region back"));
    }
}

/// `__omr_code`: the target of an indirect call.
pub extern "C" fn code(address: usize) -> usize {
    let (mapper, node) = with_task(|task| (task.mapper, task.node));
    if let Some(&here) = mapper.functions.get(&address) {
        return here;
    }
    if may_use_host() || !node.is_host_address(address) {
        return address;
    }
    mapper.translate(address, || node.function_name(address)).unwrap_or_else(|reason| refuse(reason))
}

/// `__kmpc_critical`, for blocks that change no shared memory that the pass can see. They may still guard a library, or
/// data that another thread of the host changes.
pub extern "C" fn enter_critical(_location: usize, _thread: i32, lock: usize) {
    with_task(|task| task.node).lock(lock);
    with_task(|task| task.locks.push(lock));
}

/// `__kmpc_end_critical`. Blocks nest, so it is the latest one that ends.
pub extern "C" fn leave_critical() {
    if let (node, Some(lock)) = with_task(|task| (task.node, task.locks.pop())) {
        node.unlock(lock);
    }
}
