//! The memory that one instruction touches.

use crate::llvm::{Module, Opcode, Type, Value};

#[derive(Clone, Copy)]
pub enum Size {
    Fixed(u64),
    Variable(Value),
    /// A library decides.
    Unknown,
}

impl Size {
    pub fn fixed(self) -> Option<u64> {
        if let Self::Fixed(bytes) = self { Some(bytes) } else { None }
    }

    fn of(length: Value) -> Self {
        length.integer().map_or(Self::Variable(length), |bytes| Self::Fixed(bytes as u64))
    }
}

#[derive(Clone, Copy)]
pub struct Touch {
    pub pointer: Value,
    pub size: Size,
    pub writes: bool,
}

/// Of loads, stores, atomics, intrinsics and arguments passed by value. A copy lists its source last.
pub fn direct_accesses(module: &Module, instruction: Value) -> Vec<Touch> {
    let touch =
        |index: usize, size: Size, writes: bool| Touch { pointer: instruction.operand(index), size, writes };
    let size_of = |value: Value| Size::Fixed(value.ty().stored_bytes(module));
    match instruction.opcode() {
        Some(Opcode::LLVMLoad) => return vec![touch(0, size_of(instruction), false)],
        Some(Opcode::LLVMStore) => return vec![touch(1, size_of(instruction.operand(0)), true)],
        Some(Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg) => {
            return vec![touch(0, size_of(instruction.operand(1)), true)];
        }
        _ if !instruction.is_call() => return Vec::new(),
        _ => {}
    }
    let indices = 0..instruction.arguments().len();
    if !instruction.callee().is_some_and(Value::is_intrinsic) {
        return indices
            .filter_map(|index| {
                Some(touch(index, Size::Fixed(instruction.passed_by_value(index)?.bytes(module)), false))
            })
            .collect();
    }
    let name = instruction.callee_name();
    match name.split('.').nth(1).unwrap_or_default() {
        "memset" => vec![touch(0, Size::of(instruction.operand(2)), true)],
        "memcpy" | "memmove" => vec![
            touch(0, Size::of(instruction.operand(2)), true),
            touch(1, Size::of(instruction.operand(2)), false),
        ],
        "lifetime" | "stackrestore" | "prefetch" | "invariant" | "assume" | "va_end" | "eh"
        | "objectsize" | "var" | "ptr" => Vec::new(),
        _ if !instruction.has_effects() => Vec::new(),
        _ => {
            let writes = !["load", "gather", "ldu"].iter().any(|part| name.contains(part));
            indices
                .filter(|&index| instruction.operand(index).ty().is_pointer())
                .map(|index| touch(index, Size::Unknown, writes))
                .collect()
        }
    }
}

/// How much of its argument a library function with small, fixed state touches.
pub fn library_size(name: &str) -> Size {
    match name {
        "erand48" | "jrand48" | "nrand48" => Size::Fixed(6),
        "rand_r" | "frexp" | "frexpf" | "sincosf" | "modff" => Size::Fixed(4),
        "time" | "sincos" | "modf" => Size::Fixed(8),
        _ => Size::Unknown,
    }
}

/// The types of the comparisons that `qsort`, `qsort_r` and `bsearch` take.
pub fn comparison_types(call: Value) -> [Type; 2] {
    let pointer = call.operand(0).ty();
    [2, 3].map(|count| pointer.sibling_integer(32).function(&vec![pointer; count], false))
}
