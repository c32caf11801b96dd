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

/// The calls that make them. `own` are the accesses that must turn out to be private: instruction and pointer.
pub fn allocations(memory: &PointsTo, in_task: &Effects<'_>, own: &[(Value, Value)]) -> Vec<Value> {
    let own: FxHashSet<_> = own.iter().collect();
    let others = in_task
        .accesses
        .iter()
        .copied()
        .filter(|access| !own.contains(&(access.instruction, access.pointer)));
    let published = memory.published(&Vec::from_iter(others), &[]);
    let lasts = |call: Value| {
        memory.is_exhausted
            || [Object::Heap(call, 0), Object::Library(call)].iter().any(|made| published.contains(made))
    };
    let (mut lasting, mut strings) = (Vec::new(), Vec::new());
    for &call in &in_task.instructions {
        let Some(External::Library(kind)) = External::called_by(call) else { continue };
        let name = call.callee_name();
        if is_listed(STRINGS, &name) && !name.ends_with("D2Ev") && !name.ends_with("D1Ev") {
            strings.push(call);
        } else if (matches!(kind, Call::Allocate | Call::Reallocate) || is_listed(ALLOCATORS, &name))
            && lasts(call)
        {
            lasting.push(call);
        }
    }
    // A block that outlasts its task may be a string's, whose characters the library then replaces.
    if !lasting.is_empty() || strings.iter().any(|&call| lasts(call)) {
        lasting.extend(strings);
    }
    lasting
}
