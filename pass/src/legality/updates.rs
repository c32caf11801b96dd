//! Liberty: combining a task's updates of one address, and making them in another order than the tasks'.
//!
//! An `atomic`, or a `critical` block that does no more, applies an associative operator and gives nothing back. So its
//! operands may be combined first. For floating point that changes the rounding, as a reduction does; the runtime stops
//! combining where the range would suffer.
//!
//! On the host an update may run at once, in any order, if its operator is exact and commutative and no other kind of
//! deferred code can touch its target.

use omr_abi::symbols;
use omr_abi::update::{Operator, UpdateKind};

use crate::analysis::alias::Accessed;
use crate::analysis::points_to::{Access, PointsTo};
use crate::llvm::{AtomicOperator, Kind, Module, Opcode, Value};

/// `*pointer = *pointer OPERATOR operand`, or minus the operand if `negates`.
pub struct Update {
    pub pointer: Value,
    /// A value of the target's type.
    pub target: Value,
    pub operator: Operator,
    pub operand: Value,
    pub negates: bool,
}

impl Update {
    fn checked(self, module: &Module) -> Option<Self> {
        let is_number = |value: Value| match value.ty().kind() {
            Kind::Integer(8 | 16 | 32 | 64) => !self.operator.is_float(),
            Kind::Float | Kind::Double => self.operator.is_float() || self.operator == Operator::Store,
            Kind::Pointer => self.operator == Operator::Store,
            _ => false,
        };
        (is_number(self.target) && is_number(self.operand) && self.target.ty().bytes(module) <= 8)
            .then_some(self)
    }

    /// An atomic instruction whose result is not used.
    pub fn of_atomic(module: &Module, atomic: Value) -> Option<Self> {
        use AtomicOperator::*;
        if atomic.is(Opcode::LLVMStore) {
            let value = atomic.operand(0);
            return Self {
                pointer: atomic.operand(1),
                target: value,
                operator: Operator::Store,
                operand: value,
                negates: false,
            }
            .checked(module);
        }
        let kind = (atomic.is(Opcode::LLVMAtomicRMW) && atomic.users().is_empty())
            .then(|| atomic.atomic_operator())?;
        let operator = match kind {
            LLVMAtomicRMWBinOpAdd | LLVMAtomicRMWBinOpSub => Operator::Add,
            LLVMAtomicRMWBinOpAnd => Operator::And,
            LLVMAtomicRMWBinOpOr => Operator::Or,
            LLVMAtomicRMWBinOpXor => Operator::Xor,
            LLVMAtomicRMWBinOpMax => Operator::Max,
            LLVMAtomicRMWBinOpMin => Operator::Min,
            LLVMAtomicRMWBinOpUMax => Operator::UnsignedMax,
            LLVMAtomicRMWBinOpUMin => Operator::UnsignedMin,
            LLVMAtomicRMWBinOpXchg => Operator::Store,
            LLVMAtomicRMWBinOpFAdd | LLVMAtomicRMWBinOpFSub => Operator::FloatAdd,
            LLVMAtomicRMWBinOpFMax => Operator::FloatMax,
            LLVMAtomicRMWBinOpFMin => Operator::FloatMin,
            _ => return None,
        };
        let negates = matches!(kind, LLVMAtomicRMWBinOpSub | LLVMAtomicRMWBinOpFSub);
        Self { pointer: atomic.operand(0), target: atomic, operator, operand: atomic.operand(1), negates }
            .checked(module)
    }

    /// The updates that a straight run of instructions consists of, if that is all it does.
    pub fn of_block(module: &Module, instructions: &[Value]) -> Option<Vec<Self>> {
        let is_inner = |value: Value| instructions.contains(&value);
        let mut accounted = Vec::new();
        let mut update = |store: Value| {
            let pointer = store.operand(1);
            let operation = strip_conversions(store.operand(0), &mut accounted);
            let (operator, negates) =
                match operation.opcode().filter(|_| is_inner(operation) && !is_inner(pointer))? {
                    Opcode::LLVMAdd => (Operator::Add, false),
                    Opcode::LLVMSub => (Operator::Add, true),
                    Opcode::LLVMMul => (Operator::Multiply, false),
                    Opcode::LLVMAnd => (Operator::And, false),
                    Opcode::LLVMOr => (Operator::Or, false),
                    Opcode::LLVMXor => (Operator::Xor, false),
                    Opcode::LLVMFAdd => (Operator::FloatAdd, false),
                    Opcode::LLVMFSub => (Operator::FloatAdd, true),
                    Opcode::LLVMFMul => (Operator::FloatMultiply, false),
                    _ => return None,
                };
            let own_side = usize::from(!is_inner(operation.operand(0)));
            let (load, operand) = (
                strip_conversions(operation.operand(own_side), &mut accounted),
                operation.operand(1 - own_side),
            );
            let is_update = load.is(Opcode::LLVMLoad)
                && is_inner(load)
                && load.operand(0) == pointer
                && !is_inner(operand)
                && !(negates && own_side == 1);
            accounted.extend([store, operation, load]);
            // Clang moves a float through an integer.
            let is_bitcast = |user: &Value| user.is(Opcode::LLVMBitCast);
            let target = load.users().into_iter().find(is_bitcast).unwrap_or(load);
            let keeps_width = operation.ty().bytes(module) >= target.ty().bytes(module)
                && store.operand(0).ty().bytes(module) == load.ty().bytes(module);
            Self { pointer, target, operator, operand, negates }
                .checked(module)
                .filter(|_| is_update && keeps_width)
        };
        let updates = instructions
            .iter()
            .filter(|store| store.is(Opcode::LLVMStore))
            .map(|&store| update(store))
            .collect::<Option<Vec<_>>>()?;
        let is_accounted = |instruction: &Value| {
            accounted.contains(instruction) && instruction.users().len() <= 1 && !instruction.is_atomic()
        };
        let targets_differ = updates
            .iter()
            .enumerate()
            .all(|(index, update)| updates[..index].iter().all(|other| other.pointer != update.pointer));
        // Two targets may be one location, so each update must be over before the next one reads.
        let accesses = instructions.iter().filter(|access| access.has_effects());
        let take_turns =
            accesses.enumerate().all(|(index, access)| access.is(Opcode::LLVMLoad) == (index % 2 == 0));
        (take_turns && targets_differ && instructions.iter().all(is_accounted)).then_some(updates)
    }
}

/// At most one change of width, which leaves the low bits or the value as they are.
fn strip_conversions(mut value: Value, stripped: &mut Vec<Value>) -> Value {
    let resizes =
        [Opcode::LLVMTrunc, Opcode::LLVMZExt, Opcode::LLVMSExt, Opcode::LLVMFPTrunc, Opcode::LLVMFPExt];
    for opcodes in [&[Opcode::LLVMBitCast][..], &resizes, &[Opcode::LLVMBitCast]] {
        if opcodes.iter().any(|&opcode| value.is(opcode)) {
            stripped.push(value);
            value = value.operand(0);
        }
    }
    value
}

pub(super) fn kind_of(update: Value) -> UpdateKind {
    UpdateKind(update.operand(2).integer().unwrap_or(0) as u16)
}

pub fn has_float_updates(module: &Module) -> bool {
    module.calls_of(symbols::UPDATE).into_iter().any(|call| kind_of(call).operator().is_float())
}

/// Parts the updates that the host's threads make at once from those that they defer as workers do.
///
/// Combining is quicker than a lock, so a `critical` block runs at once only if the task would otherwise be watched for
/// it, which `is_followed` tells. It would then race with any load of its target that was moved out of a lock.
pub fn by_order<'a>(
    memory: &'a PointsTo,
    updates: &[&'a Access],
    criticals: &Accessed<'_>,
    read_before_locks: &Accessed<'_>,
    is_followed: impl Fn(&Access) -> bool,
) -> (Vec<&'a Access>, Vec<&'a Access>) {
    // Stores commute if they store one constant.
    let sort = |update: &Access| {
        let kind = kind_of(update.instruction);
        (kind, (kind.operator() == Operator::Store).then(|| update.instruction.operand(1)))
    };
    let mut sorts = Vec::new();
    updates.iter().for_each(|update| sorts.extend(Some(sort(update)).filter(|new| !sorts.contains(new))));
    let others: Vec<_> = sorts
        .iter()
        .map(|&own| (own, Accessed::by(memory, updates.iter().copied().filter(|other| sort(other) != own))))
        .collect();
    let commutes = |update: &Access| {
        let (kind, stored) = sort(update);
        let is_exact = !kind.operator().is_float()
            && kind.operator() != Operator::Multiply
            && stored.is_none_or(Value::is_constant);
        is_exact
            && !criticals.may_alias(update)
            && !others.iter().any(|(own, others)| *own == sort(update) && others.may_alias(update))
    };
    // The updates under one lock take effect together.
    let is_direct = |update: &&Access| match kind_of(update.instruction).lock() {
        None => commutes(update),
        lock => {
            let under_lock = || updates.iter().filter(|other| kind_of(other.instruction).lock() == lock);
            under_lock().all(|other| commutes(other) && !read_before_locks.may_alias(other))
                && under_lock().any(|other| is_followed(other))
        }
    };
    updates.iter().copied().partition(is_direct)
}
