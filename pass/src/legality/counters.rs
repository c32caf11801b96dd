//! Liberty: making `calls++` atomic, where a program keeps statistics without a lock.
//!
//! Threads may lose each other's increments of such a variable, and programs put up with that. Workers would be in
//! conflict. A *counter* is a global integer to which the region only ever adds, and which nothing else in it may touch.
//! Losing no increment is one of the ways in which threads may run, and no task can tell when the increments take effect.

use rustc_hash::FxHashSet;

use crate::analysis::alias::Accessed;
use crate::analysis::order;
use crate::analysis::points_to::PointsTo;
use crate::llvm::{Kind, Opcode, Value};
use crate::openmp::Construct;

/// `variable = variable + amount`, or minus it.
pub struct Increment {
    pub load: Value,
    pub sum: Value,
    pub store: Value,
}

impl Increment {
    fn of(store: Value) -> Option<Self> {
        let is_plain = |access: Value| !access.is_volatile() && !access.is_atomic();
        let (sum, variable) = store.is(Opcode::LLVMStore).then(|| (store.operand(0), store.operand(1)))?;
        let sides = match sum.opcode()? {
            Opcode::LLVMAdd => 2,
            Opcode::LLVMSub => 1,
            _ => return None,
        };
        let is_own = |load: &Value| load.is(Opcode::LLVMLoad) && load.operand(0) == variable;
        let load = sum.operands().into_iter().take(sides).find(is_own)?;
        // Another increment between the two would be overwritten.
        let mut between = load.following().take_while(|&step| step != store);
        let is_increment = variable.is_variable()
            && !variable.is_thread_local()
            && matches!(sum.ty().kind(), Kind::Integer(8 | 16 | 32 | 64))
            && sum.operand(0) != sum.operand(1)
            && [load, store].into_iter().all(is_plain)
            && [load, sum].iter().all(|value| value.users().len() == 1)
            && load.block() == store.block()
            && between.all(|step| !step.has_effects() || step.is(Opcode::LLVMLoad));
        is_increment.then_some(Self { load, sum, store })
    }

    pub fn amount(&self) -> Value {
        self.sum.operand(usize::from(self.sum.operand(0) == self.load))
    }
}

pub fn find(root: Value, memory: &PointsTo) -> Vec<Increment> {
    let everything = memory.all_effects(root.instructions());
    let mut all = Vec::from_iter(everything.instructions.iter().copied().filter_map(Increment::of));
    // With barriers, one thread at a time may be counting, and that needs no help.
    if all.is_empty() || !Construct::Barrier.among(&everything.instructions).is_empty() {
        return Vec::new();
    }
    let locked = order::under_locks(memory, root);
    all.retain(|each| !locked.contains(&each.store));
    let own: FxHashSet<Value> = all.iter().flat_map(|each| [each.load, each.store]).collect();
    let others = everything.accesses.iter().copied().filter(|access| !own.contains(&access.instruction));
    let others = Accessed::by(memory, others);
    all.retain(|each| memory.accesses_of(each.store).all(|access| !others.may_alias(access)));
    all
}
