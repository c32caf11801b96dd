//! A task's thread-local variables, which are those of the host's thread with the same number.

use omr_abi::log::{Event, ThreadExit};

use crate::module::libraries::node_function;
use crate::state::{is_final, with_task};

/// `__omr_thread_local`
pub extern "C" fn address(number: u32) -> u64 {
    with_task(|task| {
        let each = task.mapper.traits.thread_locals.len();
        task.entry.thread_locals[task.running.first as usize * each + number as usize]
    })
}

/// `__cxa_thread_atexit`
pub unsafe extern "C" fn register(destructor: u64, object: u64, library: u64) -> i32 {
    let exit = ThreadExit { thread: with_task(|task| task.running.first), destructor, object, library };
    if is_final() {
        // SAFETY: the program's own call, on its own thread.
        unsafe { at_thread_exit(exit) };
    } else {
        with_task(|task| task.log.push(&Event::ThreadExit(exit)));
    }
    0
}

/// # Safety
/// A task must have asked for this, and the calling thread must be that task's.
pub unsafe fn at_thread_exit(ThreadExit { destructor, object, library, .. }: ThreadExit) {
    if let Some(register) = node_function("__cxa_thread_atexit_impl") {
        // SAFETY: glibc's function of this type.
        unsafe {
            std::mem::transmute::<usize, extern "C" fn(u64, u64, u64) -> i32>(register)(
                destructor, object, library,
            )
        };
    }
}
