//! Liberty: setting a shared variable once, at the end of a task, as for `changed = 1`.
//!
//! Two workers that change one byte are in conflict, even if they agree, since each may have added to what it read. A
//! *mark* is a variable to which the region only ever assigns one constant, and which nothing in it may read. Neither the
//! time nor the number of those assignments can show, so a task makes one, as an update.

use crate::analysis::alias::Accessed;
use crate::analysis::external::is_indirect;
use crate::analysis::order;
use crate::analysis::points_to::{Access, PointsTo};
use crate::llvm::{Opcode, Structure, Value};
use crate::openmp::Construct;

/// The assignments, grouped by variable.
pub fn find(root: Value, memory: &PointsTo) -> Vec<Vec<Value>> {
    let everything = memory.all_effects(root.instructions());
    let may_look = |&step: &Value| is_indirect(step) || Construct::of(step) == Some(Construct::Barrier);
    let structure = Structure::of(root);
    let is_assignment = |store: &Value| {
        store.is(Opcode::LLVMStore)
            && !store.is_volatile()
            && !store.is_atomic()
            && store.operand(0).integer().is_some()
            && (store.operand(1).is_variable() || store.operand(1).is_parameter())
            // Not the copying out of a `lastprivate`, nor anything else that happens once.
            && structure.loop_around(store.block()).is_some()
    };
    let mut groups: Vec<Vec<Value>> = Vec::new();
    if everything.instructions.iter().any(may_look) {
        return groups;
    }
    // Those in `critical` blocks are deferred with them.
    let locked = order::under_locks(memory, root);
    for store in
        root.instructions().into_iter().filter(|store| is_assignment(store) && !locked.contains(store))
    {
        match groups.iter_mut().find(|group| group[0].operands() == store.operands()) {
            Some(group) => group.push(store),
            None => groups.push(vec![store]),
        }
    }
    groups.retain(|group| {
        let is_other = |access: &&Access| !group.contains(&access.instruction);
        let others = Accessed::by(memory, everything.accesses.iter().copied().filter(is_other));
        memory.accesses_of(group[0]).all(|own| memory.is_shared(own) && !others.may_alias(own))
    });
    groups
}
