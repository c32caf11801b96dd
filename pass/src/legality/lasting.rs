//! Finds the allocations that may outlast their task, so that workers lease those from the host.
//!
//! This takes no liberty. A needless lease costs only time, and a worker finds a pointer to any other allocation in what
//! it is about to send, and then gives the region back.

use omr_libcalls::{Call, is_listed};
use rustc_hash::FxHashSet;

use crate::analysis::external::External;
use crate::analysis::points_to::{Effects, Object, PointsTo};
use crate::llvm::Value;

/// Library functions that allocate their result and nothing else.
const ALLOCATORS: &str = "strdup strndup getline getdelim __getdelim posix_memalign _Znwm* _Znam*";
/// Likewise for the characters of a string, unless they throw. These also move characters between strings, which the
/// pointer analysis does not follow.
const STRINGS: &str = "_ZNSt7__cxx1112basic_string* _ZNKSt7__cxx1112basic_stringI?St11char_traitsI?ESaI?EE6substr* \
    _ZStplI* _ZSt7getline* _ZNKSt7__cxx1115basic_stringbufI?St11char_traitsI?ESaI?EE3strEv \
    _ZNKSt7__cxx1118basic_stringstreamI?St11char_traitsI?ESaI?EE3strEv \
    _ZNKSt7__cxx1119basic_?stringstreamI?St11char_traitsI?ESaI?EE3strEv";

pub struct Lasting {
    /// The calls whose allocations workers lease from the host.
    pub calls: Vec<Value>,
    /// Where the host lends nothing, a task gives the region back at such a call.
    pub must_be_leased: bool,
}

fn allocates_result(call: Value) -> bool {
    match External::called_by(call) {
        Some(External::Library(Call::Allocate | Call::Reallocate)) => true,
        Some(External::Library(_)) => is_listed(ALLOCATORS, &call.callee_name()),
        _ => false,
    }
}

fn changes_string(call: Value) -> bool {
    matches!(External::called_by(call), Some(External::Library(_))) && {
        let name = call.callee_name();
        is_listed(STRINGS, &name) && !name.ends_with("D2Ev") && !name.ends_with("D1Ev")
    }
}

/// Whether all of an object's memory comes from the host, once it is found to last.
pub(super) fn can_be_leased(object: Object) -> bool {
    matches!(object, Object::Heap(call, 0) | Object::Library(call) if allocates_result(call) || changes_string(call))
}

/// `own` are the accesses that must turn out to be private: instruction and pointer. The objects that are `disguised`
/// must be leased.
pub fn allocations(
    memory: &PointsTo,
    in_task: &Effects<'_>,
    own: &[(Value, Value)],
    disguised: &FxHashSet<Object>,
) -> Lasting {
    let own: FxHashSet<_> = own.iter().collect();
    let others = in_task
        .accesses
        .iter()
        .copied()
        .filter(|access| !own.contains(&(access.instruction, access.pointer)));
    let mut published = memory.published(&Vec::from_iter(others), &[]);
    published.extend(disguised);
    let lasts = |call: Value| {
        memory.is_exhausted
            || [Object::Heap(call, 0), Object::Library(call)].iter().any(|made| published.contains(made))
    };
    let all = || in_task.instructions.iter().copied();
    let (mut calls, strings) = (
        Vec::from_iter(all().filter(|&call| allocates_result(call) && lasts(call))),
        Vec::from_iter(all().filter(|&call| changes_string(call))),
    );
    // A block that outlasts its task may be a string's, whose characters the library then replaces.
    if !calls.is_empty() || strings.iter().any(|&call| lasts(call)) {
        calls.extend(strings);
    }
    Lasting { calls, must_be_leased: !disguised.is_empty() }
}
