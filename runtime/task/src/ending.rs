//! Calls by which a task ends the program.

use std::ffi::{CStr, c_char, c_int, c_uint};

use omr_format::log::{Log, Stream};
use omr_format::message::Number;
use omr_format::protocol::Ending;

use crate::task::{check_arithmetic, is_final, refuse, release_locks, with_task};
use crate::{backtrace, output};

fn end(ending: Ending) -> ! {
    let is_provisional =
        with_task(|task| task.mapper.traits.is_checked() || task.mapper.traits.defers) && !is_final();
    if is_provisional {
        refuse(Number::HOST_BOUND_STATE.because(
            "a task ends the program before the region's barriers or deferred blocks could be checked; \
             test for the error after the region",
        ));
    }
    // Earlier tasks must be able to finish.
    release_locks();
    let (node, entry, span, log) = with_task(|task| {
        task.pending.flush(&mut task.log);
        let parts = task.earlier_logs.iter().map(|log| &log.0[..]).chain([&task.log.0[..]]);
        (task.node, task.entry, task.span, Log(parts.collect::<Vec<_>>().concat()))
    });
    check_arithmetic(node, entry);
    node.end(span, log, ending)
}

pub extern "C" fn exit(status: c_int) -> ! {
    end(Ending::Exit(status))
}

pub extern "C" fn exit_at_once(status: c_int) -> ! {
    end(Ending::ExitAtOnce(status))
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
    let program = text(with_task(|task| task.entry.program_name) as *const c_char);
    let message = format!(
        "{program}: {}:{line}: {}: Assertion `{}' failed.\n",
        text(file),
        text(function),
        text(condition)
    );
    output::print(Stream::Stderr, message.as_bytes());
    abort()
}
