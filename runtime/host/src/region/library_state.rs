//! State of the C and C++ libraries that tasks could see, and that does not travel to workers.

use std::ffi::CStr;

use omr_libcalls::{EXCEPTION_COUNTERS, is_listed};
use omr_support::message::{Number, Reason};
use omr_task::{GLOBAL_LOCALE, node_function};

use crate::process::symbols;
use crate::region::Loaded;

pub fn check_travels(loaded: &Loaded) -> Result<(), Reason> {
    let keep = |text: &str| Err(Number::NO_CODE.because(text));
    // SAFETY: a null locale only asks.
    if unsafe { libc::uselocale(std::ptr::null_mut()) } != GLOBAL_LOCALE {
        return keep(
            "the thread that enters it has a locale of its own; use `setlocale`, or restore the locale before the region",
        );
    }
    let names = || loaded.code.symbols.iter().map(|symbol| symbol.name.as_str());
    if names().any(|name| is_listed("erand48 jrand48 nrand48", name)) && !has_standard_generator() {
        return Err(Number::HOST_BOUND_STATE.because(
            "`lcong48` has changed a generator that it uses; use `erand48_r` and its kin, which are given their parameters",
        ));
    }
    if names().any(|name| name == "gsl_rng_alloc") && has_gsl_seed(&loaded.program.libraries) {
        return keep(
            "GSL's default seed is set, and a worker's copy of the library would not know it; use `gsl_rng_set` in its place",
        );
    }
    if names().any(|name| name.contains("printf")) && has_own_conversions() {
        return keep("the program has added conversions to `printf`; call their code directly in the region");
    }
    if names().any(|name| is_listed(EXCEPTION_COUNTERS, name)) && is_unwinding() {
        return keep("it asks about an exception that is unwinding the stack; ask before the region");
    }
    Ok(())
}

/// The program may have a copy of the library's variable, which the library then uses.
fn has_gsl_seed(libraries: &[String]) -> bool {
    const SEED: &CStr = c"gsl_rng_default_seed";
    let copies = libraries.iter().map(|library| symbols::address_in(library, SEED));
    let mut seeds = copies.chain([symbols::address_of(libc::RTLD_DEFAULT, SEED)]).filter(|&seed| seed != 0);
    // SAFETY: it is an `unsigned long`, in a library that the region's code keeps loaded.
    seeds.any(|seed| unsafe { *(seed as *const u64) } != 0)
}

fn is_unwinding() -> bool {
    let count = node_function("_ZSt19uncaught_exceptionsv");
    // SAFETY: `int std::uncaught_exceptions()`.
    count.is_some_and(|count| unsafe { std::mem::transmute::<usize, extern "C" fn() -> i32>(count)() } > 0)
}

/// Whether `erand48` and its kin draw here as they do on a worker. `lcong48` changes them.
fn has_standard_generator() -> bool {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;
    const ADDEND: u64 = 0xB;
    let successor = |seed: u16| {
        let mut state = [seed, 0, 0];
        // SAFETY: the state has three elements.
        unsafe { libc::nrand48(state.as_mut_ptr()) };
        state.iter().rev().fold(0, |whole, &part| whole << 16 | u64::from(part))
    };
    [0, 1].map(successor) == [ADDEND, MULTIPLIER + ADDEND]
}

/// Whether a letter that means nothing to glibc takes an argument. `Q` is left out: libquadmath adds it whenever it is
/// loaded, as it is with most builds of BLAS.
fn has_own_conversions() -> bool {
    unsafe extern "C" {
        fn parse_printf_format(format: *const libc::c_char, room: usize, types: *mut i32) -> usize;
    }
    // SAFETY: the format is terminated, and no type is asked for.
    unsafe {
        parse_printf_format(c"%D%H%J%K%M%N%O%P%R%T%U%V%W%Y%k%r%v%y".as_ptr(), 0, std::ptr::null_mut()) > 0
    }
}
