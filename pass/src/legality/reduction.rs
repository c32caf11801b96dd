//! The private variables of a reduction, read from the list that clang gives libomp.

use std::collections::HashSet;

use omr_format::bundle::{ReductionItem, Scalar};
use omr_format::message::{Number, Reason};

use super::points_to::{Object, PointsTo};
use crate::llvm::{Kind, Module, Opcode, Type, Value};
use crate::openmp;

/// An element with more scalars than this is compared as plain bytes.
const MOST_FIELDS: usize = 4096;

pub struct Reduction {
    pub list: Value,
    /// Their `alloca`s.
    pub items: Vec<Value>,
    pub combine: Value,
}

fn base(pointer: Value) -> Value {
    if pointer.is(Opcode::LLVMGetElementPtr) { base(pointer.operand(0)) } else { pointer }
}

/// Those in the function of the reduction's call.
pub fn stores_to_items(call: Value) -> Vec<Value> {
    let items = Reduction::of(call).map(|reduction| reduction.items).unwrap_or_default();
    let is_wanted = |store: &Value| store.is(Opcode::LLVMStore) && items.contains(&base(store.operand(1)));
    call.function().instructions().into_iter().filter(is_wanted).collect()
}

impl Reduction {
    pub fn of(call: Value) -> Result<Self, Reason> {
        let (list, combine) = (call.operand(openmp::REDUCE_LIST), call.operand(openmp::REDUCE_FUNCTION));
        let stores = call
            .function()
            .instructions()
            .into_iter()
            .filter(|store| store.is(Opcode::LLVMStore) && base(store.operand(1)) == list);
        // The length of a section stands in the list too, as a pointer.
        let is_length =
            |value: &Value| value.is(Opcode::LLVMIntToPtr) || (value.is_constant() && !value.is_global());
        let items: Vec<Value> =
            stores.map(|store| store.operand(0)).filter(|value| !is_length(value)).map(base).collect();
        if !combine.is_function() || !items.iter().chain([&list]).all(|item| item.is(Opcode::LLVMAlloca)) {
            return Err(Number::REDUCTION.because("a reduction's private copy is not on the stack; remove its `allocate` clause or `task` modifier"));
        }
        Ok(Self { list, items, combine })
    }

    pub fn describe(&self, module: &Module, memory: &PointsTo, originals: &[Value]) -> Vec<ReductionItem> {
        let item = |(index, &variable): (usize, &Value)| {
            let mut element = variable.allocated_type();
            while let Kind::Array(inner, _) = element.kind() {
                element = inner;
            }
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

    /// Whether the loop only folds values into the items, with one operator that integers may regroup freely.
    pub fn is_exact(
        &self,
        module: &Module,
        memory: &PointsTo,
        accesses: &[&super::points_to::Access],
    ) -> bool {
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
        let (stores, loads): (Vec<&&super::points_to::Access>, Vec<_>) =
            on_items.partition(|access| access.writes);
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
