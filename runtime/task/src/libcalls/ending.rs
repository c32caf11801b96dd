//! Calls by which a task ends the program.

use std::ffi::{CStr, c_char, c_int, c_uint};

use omr_abi::log::{Log, Stream};
use omr_protocol::worker::Ending;
use omr_support::message::Number;

use crate::libcalls::output;
use crate::module::backtrace;
use crate::module::libraries::node_function;
use crate::state::{
    catch_up, check_arithmetic, is_final, print_at_once, print_so_far, refuse, release_locks, with_task,
};

fn end(ending: Ending) -> ! {
    let traits = with_task(|task| &task.mapper.traits);
    let is_provisional = (traits.is_checked() || traits.defers || traits.has_barriers) && !is_final();
    if is_provisional {
        refuse(Number::HOST_BOUND_STATE.because(
            "a task ends the program before the region's barriers or deferred blocks could be checked; \
             test for the error after the region",
        ));
    }
    if traits.uses_files && !with_task(|task| task.node.is_host()) {
        refuse(Number::HOST_BOUND_STATE.because(
            "a task ends the program, and its files and those of earlier tasks must be written first",
        ));
    }
    // Earlier tasks must be able to finish.
    release_locks();
    let (node, entry, span, log) = with_task(|task| {
        task.is_ending = true;
        task.pending.flush(&mut task.log);
        task.ostreams.finish(&mut task.log);
        let parts = task.earlier_logs.iter().map(|log| &log.0[..]).chain([&task.log.0[..]]);
        (task.node, task.entry, task.span, Log(parts.collect::<Vec<_>>().concat()))
    });
    check_arithmetic(node, entry);
    node.end(span, log, ending)
}

/// For a signal handler on the host, where this thread's task has crashed. Returns if the crash is the program's own.
///
/// A task that speculates may have followed a stale pointer, so it is refused. Any other first lets its deferred code
/// run, which might have ended the program before the crash, and prints its output.
pub fn after_crash() {
    if !is_final() {
        refuse(Number::OVERLAP.because(
            "a task crashed, perhaps on data that its deferred code was to change; keep that data out of the rest of the region",
        ));
    }
    if with_task(|task| std::mem::replace(&mut task.is_ending, true)) {
        return;
    }
    with_task(|task| task.ostreams.finish(&mut task.log));
    match with_task(|task| (task.node, !task.is_in_deferred_code && task.locks.are_free())) {
        (node, _) if node.turns().is_none() => {
            node.print_last(with_task(|task| std::mem::take(&mut task.log)))
        }
        (_, true) => catch_up(false),
        (_, false) => print_so_far(),
    }
}

pub extern "C" fn exit(status: c_int) -> ! {
    end(Ending::Exit(status))
}

pub extern "C" fn exit_at_once(status: c_int) -> ! {
    end(Ending::ExitAtOnce(status))
}

/// `std::terminate`. The program's handler may print, and need not raise a signal.
pub extern "C" fn terminate() -> ! {
    if is_final() {
        print_at_once();
    }
    let Some(own) = node_function("_ZSt9terminatev") else { abort() };
    // SAFETY: libstdc++'s function of this type.
    unsafe { std::mem::transmute::<usize, extern "C" fn() -> !>(own)() }
}

pub extern "C" fn abort() -> ! {
    let frames = backtrace::describe(None);
    if !frames.is_empty() {
        output::print(Stream::Stderr, format!("omr: a task aborted:{frames}\n").as_bytes());
    }
    end(Ending::Abort)
}

pub unsafe extern "C" fn assertion_failed(
    condition: *const c_char,
    file: *const c_char,
    line: c_uint,
    function: *const c_char,
) -> ! {
    let text = |text: *const c_char| {
        // SAFETY: `assert` passes literals; only the function's name may be missing.
        if text.is_null() { "".into() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy() }
    };
    let program = text(with_task(|task| task.entry.short_name) as *const c_char);
    let message = format!(
        "{program}: {}:{line}: {}: Assertion `{}' failed.\n",
        text(file),
        text(function),
        text(condition)
    );
    output::print(Stream::Stderr, message.as_bytes());
    abort()
}
