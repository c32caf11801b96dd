//! What the runtime must know of a reduction's items, and whether neighbouring tasks may share one partial result.
//!
//! Running two tasks as one regroups the reduction. That cannot show if every item is an integer, and the loop does
//! nothing to it but fold values in with the combiner's own operator, which is associative and commutative.

use std::collections::HashSet;

use omr_abi::bundle::{ReductionItem, Scalar};

use crate::analysis::points_to::{Access, Object, PointsTo};
use crate::frontend::reduction::Reduction;
use crate::llvm::{Kind, Module, Opcode, Type, Value};

/// An element with more scalars than this is compared as plain bytes.
const MOST_FIELDS: usize = 4096;

impl Reduction {
    pub fn describe(&self, module: &Module, memory: &PointsTo, originals: &[Value]) -> Vec<ReductionItem> {
        let item = |(index, &variable): (usize, &Value)| {
            let element = variable.allocated_type().innermost();
            let (stride, mut fields) = (element.bytes(module), Vec::new());
            scalars(module, element, 0, &mut fields);
            if fields.len() > MOST_FIELDS {
                fields = fields
                    .iter()
                    .find(|field| field.1 == Scalar::Pointer)
                    .map_or(vec![(0, Scalar::Exact { bytes: stride })], |&pointer| vec![pointer]);
            }
            let name = originals
                .get(index)
                .filter(|_| originals.len() == self.items.len())
                .and_then(|&original| memory.pointer_name(original));
            ReductionItem { name: name.unwrap_or_else(|| format!("item {}", index + 1)), stride, fields }
        };
        self.items.iter().enumerate().map(item).collect()
    }

    /// Whether every item is a sum, which other additions may pass.
    pub fn only_adds(&self) -> bool {
        let adds = |value: Value| value.is(Opcode::LLVMAdd) || value.is(Opcode::LLVMFAdd);
        self.combine.instructions().into_iter().all(|step| match step.opcode() {
            Some(Opcode::LLVMStore) => adds(without_casts(step.operand(0))),
            _ => !step.is_call() || step.calls_any("llvm.lifetime"),
        })
    }

    /// Whether the loop only folds values into the items, with one operator that integers may regroup freely.
    pub fn is_exact(&self, module: &Module, memory: &PointsTo, accesses: &[&Access]) -> bool {
        const REGROUPABLE: [Opcode; 5] =
            [Opcode::LLVMAdd, Opcode::LLVMMul, Opcode::LLVMAnd, Opcode::LLVMOr, Opcode::LLVMXor];
        let combining = self.combine.instructions();
        let stored = combining
            .iter()
            .filter(|store| store.is(Opcode::LLVMStore))
            .map(|store| without_casts(store.operand(0)).opcode());
        let operators: HashSet<Option<usize>> =
            stored.map(|opcode| REGROUPABLE.iter().position(|&known| Some(known) == opcode)).collect();
        let [Some(operator)] = Vec::from_iter(operators)[..] else { return false };
        let is_fold = |store: Value| {
            let value = without_casts(store.operand(0));
            let is_own_load =
                |operand: Value| operand.is(Opcode::LLVMLoad) && operand.operand(0) == store.operand(1);
            let sides = if value.is(REGROUPABLE[operator]) {
                2
            } else {
                usize::from(operator == 0 && value.is(Opcode::LLVMSub))
            };
            let own: Vec<Value> = value
                .operands()
                .into_iter()
                .take(sides)
                .map(without_casts)
                .filter(|&operand| is_own_load(operand))
                .collect();
            own.len() == 1 && [own[0], value].iter().all(|step| step.users().len() == 1)
        };
        let on_items = accesses.iter().filter(|access| {
            memory
                .objects_of(access)
                .any(|object| matches!(object, Object::Stack(item) if self.items.contains(&item)))
        });
        let (stores, loads): (Vec<&&Access>, Vec<_>) = on_items.partition(|access| access.writes);
        let is_integer = |item: &ReductionItem| {
            item.fields.iter().all(|(_, scalar)| matches!(scalar, Scalar::Exact { .. }))
        };
        self.describe(module, memory, &[]).iter().all(is_integer)
            && stores.len() == loads.len()
            && stores
                .iter()
                .all(|store| store.instruction.is(Opcode::LLVMStore) && is_fold(store.instruction))
    }
}

fn without_casts(value: Value) -> Value {
    let is_resize = matches!(value.opcode(), Some(Opcode::LLVMTrunc | Opcode::LLVMZExt | Opcode::LLVMSExt));
    if is_resize && value.users().len() == 1 { without_casts(value.operand(0)) } else { value }
}

fn scalars(module: &Module, ty: Type, offset: u64, found: &mut Vec<(u64, Scalar)>) {
    match ty.kind() {
        Kind::Struct(fields) => fields.into_iter().enumerate().for_each(|(index, field)| {
            scalars(module, field, offset + ty.field_offset(index, module), found)
        }),
        Kind::Array(element, count) => (0..count.min(MOST_FIELDS as u64 + 1))
            .for_each(|index| scalars(module, element, offset + index * element.bytes(module), found)),
        Kind::Float => found.push((offset, Scalar::Float)),
        Kind::Double => found.push((offset, Scalar::Double)),
        Kind::LongDouble => found.push((offset, Scalar::LongDouble)),
        Kind::Pointer => found.push((offset, Scalar::Pointer)),
        _ => found.push((offset, Scalar::Exact { bytes: ty.stored_bytes(module) })),
    }
}
