//! State of the entering thread that its tasks could see, and that does not travel to workers.

use omr_format::library::{EXCEPTION_COUNTERS, is_listed};
use omr_format::message::{Number, Reason};
use omr_task::{GLOBAL_LOCALE, node_function};

use crate::region::Loaded;

pub fn check_travels(loaded: &Loaded) -> Result<(), Reason> {
    let keep = |text: &str| Err(Number::NO_CODE.because(text));
    // SAFETY: a null locale only asks.
    if unsafe { libc::uselocale(std::ptr::null_mut()) } != GLOBAL_LOCALE {
        return keep(
            "the thread that enters it has a locale of its own; use `setlocale`, or restore the locale before the region",
        );
    }
    if loaded.code.symbols.iter().any(|symbol| is_listed(EXCEPTION_COUNTERS, &symbol.name)) && is_unwinding()
    {
        return keep("it asks about an exception that is unwinding the stack; ask before the region");
    }
    Ok(())
}

fn is_unwinding() -> bool {
    let count = node_function("_ZSt19uncaught_exceptionsv");
    // SAFETY: `int std::uncaught_exceptions()`.
    count.is_some_and(|count| unsafe { std::mem::transmute::<usize, extern "C" fn() -> i32>(count)() } > 0)
}
