//! Calls that steer a task: barriers, locks and indirect calls.

use omr_abi::log::Event;
use omr_support::message::Number;

use crate::state::{
    await_turn_if_ordered, catch_up, is_final, is_private, refuse, undisturbed, use_host, with_task,
};
use crate::traps::meet_unseen_code;

/// `__omr_await_tasks`: the mapper's own OpenMP tasks have run at once, but the host's code may have left some with libomp.
pub extern "C" fn await_tasks() {
    // Within a nested region, libomp runs them at once too.
    if let Some(node) = with_task(|task| (task.nesting.depth == 0).then_some(task.node)) {
        node.await_tasks();
    }
}

/// `__omr_barrier`: what follows belongs to the region's next phase.
pub extern "C" fn barrier() {
    await_tasks();
    let (node, span, mut log) = with_task(|task| {
        task.pending.flush(&mut task.log);
        task.hand_over_formats();
        task.log.push(&Event::Barrier);
        (task.has_open_reduction, task.is_past_barrier) = (false, true);
        task.ostreams.may_be_outdated = [true; _];
        task.earlier_undos.extend(task.undo.as_mut().map(std::mem::take));
        (task.node, task.span, std::mem::take(&mut task.log))
    });
    if !undisturbed(|| node.barrier(span, &mut log)) {
        refuse(Number::BARRIER.because("another task gave the region back"));
    }
    with_task(|task| {
        if log.0.is_empty() {
            log.push(&Event::Task(task.running.first));
        }
        task.log = log;
    });
}

/// `__omr_final_barrier`: a barrier that nothing follows. It is needed only where the host's own code may have run, since
/// that may have let other threads use this one's variables.
pub extern "C" fn final_barrier() {
    if with_task(|task| task.node.turns().is_some()) {
        barrier();
    }
}

/// `__omr_fence`: stands for a `flush`.
pub extern "C" fn fence() {
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}

/// `__omr_code`: the target of an indirect call.
pub extern "C" fn code(address: usize, signature: u32) -> usize {
    let (mapper, node) = with_task(|task| (task.mapper, task.node));
    match mapper.functions.get(&address) {
        Some(&(here, own)) if own == signature || own == 0 || signature == 0 => here,
        Some(_) => {
            let text = "a task calls a function through a pointer of another type; give the pointer the function's own type";
            use_host(|| Number::HOST_BOUND_STATE.because(text));
            address
        }
        None if !node.is_host_address(address) => address,
        // It may be a library's function that can run anywhere.
        None if !is_final()
            || mapper.traits.defers && node.turns().is_some_and(|turns| !turns.is_unordered()) =>
        {
            let is_watched = mapper.traits.has_barriers || mapper.traits.defers;
            let text = "a task gives its data to a library function through a pointer, which cannot be checked against a barrier \
                or a `critical` block; call the function by name";
            let checked = mapper.translate(address, || node.function_name(address)).and_then(|function| {
                if function.hides_accesses && is_watched {
                    Err(Number::HOST_BOUND_STATE.because(text))
                } else {
                    Ok(function.here)
                }
            });
            checked.unwrap_or_else(|reason| {
                use_host(|| reason);
                meet_unseen_code();
                address
            })
        }
        None if mapper.traits.defers => {
            catch_up(true);
            meet_unseen_code();
            address
        }
        None => {
            node.may_wait();
            let is_ahead =
                mapper.traits.logs || with_task(|task| task.has_open_reduction || task.ostreams.are_used());
            if is_ahead && mapper.translate(address, || node.function_name(address)).is_err() {
                meet_unseen_code();
            }
            address
        }
    }
}

/// `__omr_poll`: returns the address from which to read a flag of up to eight bytes. That is `copy` if the node has put
/// the host's current value there.
pub unsafe extern "C" fn poll(flag: *const u8, bytes: usize, copy: *mut u8) -> *const u8 {
    // SAFETY: the pass gives room for a word.
    let value = unsafe { std::slice::from_raw_parts_mut(copy, bytes) };
    if with_task(|task| task.node).poll(flag as u64, value) { copy } else { flag }
}

/// `__kmpc_critical`, for deferred code, and for `critical` sections that change no shared memory that the pass can
/// see. Those may still guard a library, or data that another thread of the host changes.
pub extern "C" fn enter_critical(_location: usize, _thread: i32, lock: usize) {
    // No other thread knows the record's copy of a mutex, which is gone before a guarded replay lets go of its locks.
    if with_task(|task| task.guard.is_some()) && is_private(lock as u64) {
        return with_task(|task| task.locks.enter_unlocked(lock));
    }
    // It must not wait for its turn at a trap while it holds a lock that an earlier task needs.
    if with_task(|task| task.mapper.traits.has_traps) {
        await_turn_if_ordered();
    }
    with_task(|task| task.locks.enter(task.node, lock)).unwrap_or_else(|reason| refuse(reason));
}

/// `__kmpc_end_critical`. Sections nest, so it is the innermost one that ends.
pub extern "C" fn leave_critical() {
    with_task(|task| task.locks.leave(task.node));
}
