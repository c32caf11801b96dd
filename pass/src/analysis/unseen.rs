//! Code that a call through a pointer or a [trap](super::traps) may reach on the host, although the mapper has no copy of it.
//!
//! A worker sends its task home at such a call. The host's threads just make it, and the runtime first puts right what it
//! can: deferred code, reductions, text and formats. It cannot change how a loop was split, so that is decided from these facts.

use omr_libcalls::is_listed;
use rustc_hash::FxHashSet;

use super::external::{ERRNO, External, MODE_SETTERS, is_vouched};
use super::traps::is_trapped;
use crate::llvm::{Type, Value};

/// The C++ library's functions and data.
const CPP_LIBRARY: &str = "_ZSt* _ZNS* _ZNKS* _ZT?S* _ZT?NS* _ZT?N10__cxxabiv1* _ZTI? _ZTIP? _ZTIPK? _ZTh* _ZTv0_n24_NS* \
    _ZN9__gnu_cxx* __cxa_* __dso_handle";
/// Of the functions that only the host can call, those that do the same on every thread.
const SAME_ON_EVERY_THREAD: &str = "open* freopen getchar scanf __isoc99_* dprintf send recv _ZNSt12__basic_file* \
    pthread_mutex_* __atomic_* getppid system popen pclose atexit localtime gmtime ctime* asctime* \
    setenv putenv unsetenv rand srand random srandom ?rand48 srand48";
/// Parts of the C library that no other list has, and that lead to no code.
const PLAIN_IMPORTS: &str = "stdin stdout stderr environ signgam optarg optind opterr optopt getopt getopt_long \
    __libc_single_threaded __isoc23_* __stack_chk_fail";

/// Whether the program takes this from a library that may hand out the addresses of its own functions.
pub(super) fn is_foreign_import(global: Value) -> bool {
    let name = global.name();
    global.is_declaration()
        && !global.users().is_empty()
        && (!global.is_function() || External::of(global) == Some(External::Unknown) || is_vouched(global))
        && !is_listed(CPP_LIBRARY, &name)
        && !is_listed(PLAIN_IMPORTS, &name)
}

/// What a function may do with its thread.
#[derive(Clone, Copy, Default)]
pub struct ThreadUse {
    /// It asks for its thread's number, shares out work, or has thread-local data.
    pub sees_team: bool,
    /// It calls something that is not known to be the same on every thread, such as a shared library's generator.
    pub may_keep_state: bool,
    /// It may give a later nested region more than one thread.
    pub sets_nesting: bool,
    /// It may change the floating-point mode.
    pub sets_mode: bool,
}

impl ThreadUse {
    /// Of a function without a body.
    pub(super) fn of(function: Value) -> Self {
        let name = function.name();
        let may_keep_state = match External::of(function) {
            // The C++ library's own functions have none.
            Some(External::Unknown) => {
                !is_listed(CPP_LIBRARY, &name) && !is_listed(SAME_ON_EVERY_THREAD, &name)
            }
            Some(External::UnsupportedOpenMp) => !name.contains("lock") && name != "__kmpc_flush",
            Some(External::HostBound(_)) => !is_listed(SAME_ON_EVERY_THREAD, &name),
            _ => name == ERRNO || is_listed(MODE_SETTERS, &name),
        };
        let sets_nesting = is_listed("omp_set_nested omp_set_max_active_levels", &name);
        // OpenMP's other functions ask about the team, or change its settings.
        let sees_team = may_keep_state && name.starts_with("omp_");
        let sets_mode =
            is_listed(MODE_SETTERS, &name) || is_listed("fesetround fesetenv fesetmode feupdateenv", &name);
        Self { sees_team, may_keep_state, sets_nesting, sets_mode }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.sees_team |= other.sees_team;
        self.may_keep_state |= other.may_keep_state;
        self.sets_nesting |= other.sets_nesting;
        self.sets_mode |= other.sets_mode;
    }
}

#[derive(Default)]
pub struct Unseen {
    /// Of all such functions, and all that they may call.
    pub thread_use: ThreadUse,
    /// Of the calls that may reach one.
    pub(super) signatures: FxHashSet<Type>,
}

impl Unseen {
    pub fn may_be_called_by(&self, call: Value) -> bool {
        is_trapped(call) || self.may_have_type(call.call_type())
    }

    pub(super) fn may_have_type(&self, function: Type) -> bool {
        self.signatures.contains(&function.without_variadic())
    }
}
