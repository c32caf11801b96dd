//! Liberty: telling LLVM, through `llvm.access.group`, that a loop's iterations do not depend on each other.
//!
//! Only the loops that the user marked `simd` or `order(concurrent)` still have the claim here. It holds for shared
//! memory, by the user's word. It does not hold for private memory: all lanes have one copy of a local array, or of an
//! array that is being reduced. So every write to private memory loses its mark. LLVM then finds the dependences itself,
//! unless the variable ends up in registers.

use crate::analysis::points_to::{Object, PointsTo};
use crate::llvm::{Module, Value};

pub fn dependent_accesses(module: &Module, memory: &PointsTo) -> Vec<Value> {
    let private_writes = memory.accesses.iter().filter(|access| {
        access.writes && (memory.is_exhausted || memory.objects_of(access).any(Object::is_private))
    });
    let writers: Vec<Value> = private_writes.map(|access| access.instruction).collect();
    // Inlining gives a call's mark to the callee's accesses.
    let mut all = memory.calls_leading_to(&writers);
    all.extend(writers);
    module
        .defined_functions()
        .into_iter()
        .flat_map(Value::instructions)
        .filter(|each| all.contains(each))
        .collect()
}
