//! Finds set-up that a program guards by hand, as in `if (!table) table = make_table();`.
//!
//! Each worker would run it, and their writes would conflict. A [trap](crate::analysis::traps) there lets one task run it
//! on the host, before the others. This takes no liberty, since a trap is always right.

use rustc_hash::FxHashMap;

use crate::analysis::order;
use crate::analysis::points_to::PointsTo;
use crate::llvm::{Opcode, Structure, Value};
use crate::openmp::Construct;

/// Whether a load is only compared with a constant, and the store runs on one of the outcomes alone.
fn guards(load: Value, store: Value, structure: &Structure) -> bool {
    let is_test = |test: &Value| {
        test.is(Opcode::LLVMTrunc)
            || test.is(Opcode::LLVMICmp)
                && test.holds_for_unequal().is_some()
                && test.operand(1).is_constant()
    };
    let branches = load.users().into_iter().filter(is_test).flat_map(Value::users);
    branches.filter(|branch| branch.is(Opcode::LLVMBr)).flat_map(|branch| branch.block().successors()).any(
        |side| {
            let entries = side.predecessors().into_iter().filter(|&from| !structure.dominates(side, from));
            entries.count() == 1 && structure.dominates(side, store.block())
        },
    )
}

/// The assignments to globals that end such set-up.
pub fn assignments(root: Value, memory: &PointsTo) -> Vec<Value> {
    let everything = memory.all_effects(root.instructions()).instructions;
    let is_plain = |access: Value| !access.is_volatile() && !access.is_atomic();
    let assigns_global = |store: &Value| {
        store.is(Opcode::LLVMStore)
            && is_plain(*store)
            && store.operand(1).is_variable()
            && !store.operand(1).is_thread_local()
    };
    let stores = Vec::from_iter(everything.iter().copied().filter(assigns_global));
    // No task can go home alone from a region with barriers.
    if stores.is_empty() || !Construct::Barrier.among(&everything).is_empty() {
        return Vec::new();
    }
    let (locked, mut structures) = (order::under_locks(memory, root), FxHashMap::default());
    let is_guarded = |store: &Value| {
        let function = store.function();
        let structure = structures.entry(function).or_insert_with(|| Structure::of(function));
        let is_own_load =
            |load: &Value| load.is(Opcode::LLVMLoad) && is_plain(*load) && load.function() == function;
        store.operand(1).users().into_iter().filter(is_own_load).any(|load| guards(load, *store, structure))
    };
    stores.into_iter().filter(|store| !locked.contains(store)).filter(is_guarded).collect()
}
