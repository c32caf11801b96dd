//! Code that a call through a pointer may reach on the host, although the mapper has no copy of it.
//!
//! Workers give the region back at such a call. The host's threads just make it, and the runtime first puts right what it
//! can: deferred code, reductions, text and formats. It cannot change how a loop was split, so that is decided from these facts.

use omr_libcalls::is_listed;
use rustc_hash::FxHashSet;

use super::external::External;
use crate::llvm::{Type, Value};

/// What a function may do with its thread.
#[derive(Clone, Copy, Default)]
pub struct ThreadUse {
    /// It asks for its thread's number, shares out work, or has thread-local data.
    pub sees_team: bool,
    /// It calls something that is not known to be the same on every thread, such as a shared library's generator.
    pub may_keep_state: bool,
    /// It may give a later nested region more than one thread.
    pub sets_nesting: bool,
}

impl ThreadUse {
    /// Of a function without a body.
    pub(super) fn of(function: Value) -> Self {
        let name = function.name();
        let may_keep_state = match External::of(function) {
            // The C++ library's own functions have none.
            Some(External::Unknown) => !is_listed("_ZSt* _ZNS* _ZNKS* __cxa_*", &name),
            Some(External::UnsupportedOpenMp) => !name.contains("lock") && name != "__kmpc_flush",
            Some(External::HostBound(_)) => {
                is_listed("pthread_self pthread_getspecific thrd_current gettid", &name)
            }
            _ => false,
        };
        let sets_nesting = is_listed("omp_set_nested omp_set_max_active_levels", &name);
        Self { sees_team: false, may_keep_state, sets_nesting }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.sees_team |= other.sees_team;
        self.may_keep_state |= other.may_keep_state;
        self.sets_nesting |= other.sets_nesting;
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
        self.signatures.contains(&call.call_type().without_variadic())
    }
}
