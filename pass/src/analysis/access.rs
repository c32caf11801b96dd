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

/// How many bytes a write of this size stores at once, up to a word, and whether its address is a multiple of that.
pub fn word_written(instruction: Value, size: Size) -> (u8, bool) {
    let bytes = 1 << size.fixed().map_or(0, |bytes| bytes.trailing_zeros().min(3));
    match instruction.opcode() {
        Some(Opcode::LLVMStore) => (bytes, u32::from(bytes) <= instruction.alignment()),
        _ if instruction.calls_any("llvm.mem") => {
            (u64::from(bytes).min(instruction.argument_alignment(0)) as u8, true)
        }
        _ if instruction.is_atomic() => (bytes, true),
        _ => (1, true),
    }
}

/// An access to the same field of an array's elements.
#[derive(Clone, Copy)]
pub struct Strided {
    /// The array, or the variable that points to it.
    pub array: (Value, bool),
    pub stride: u64,
    pub offset: u64,
    pub bytes: u64,
}

impl Strided {
    pub fn of(module: &Module, mut pointer: Value, size: Size) -> Option<Self> {
        let (mut offset, mut scales) = (0i64, Vec::new());
        while pointer.is(Opcode::LLVMGetElementPtr) {
            let (constant, steps) = pointer.steps(module);
            offset = offset.wrapping_add(constant);
            scales.extend(steps.iter().map(|step| step.scale));
            pointer = pointer.operand(0);
        }
        let array = if pointer.is(Opcode::LLVMLoad) { (pointer.operand(0), true) } else { (pointer, false) };
        // Steps within the field, as in `force[k]`, widen it; that is not followed.
        let (stride, bytes) = (*scales.iter().min()?, size.fixed()?);
        let is_fixed = array.0.is_variable() || array.0.is_parameter();
        (is_fixed && stride > bytes as i64 && scales.iter().all(|scale| scale % stride == 0)).then(|| Self {
            array,
            stride: stride as u64,
            offset: offset.rem_euclid(stride) as u64,
            bytes,
        })
    }

    pub fn is_apart_from(self, other: Self) -> bool {
        let gap = (other.offset + self.stride - self.offset) % self.stride;
        self.array == other.array
            && self.stride == other.stride
            && gap >= self.bytes
            && gap + other.bytes <= self.stride
    }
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
        Some(Opcode::LLVMVAArg) => return vec![touch(0, Size::Unknown, true)],
        _ if !instruction.is_call() => return Vec::new(),
        _ => {}
    }
    let indices = 0..instruction.arguments().len();
    let length = instruction
        .callee()
        .filter(|callee| callee.is_declaration())
        .and_then(|callee| measured_argument(&callee.name()));
    if let Some((buffer, length)) = length.filter(|(_, length)| indices.contains(length)) {
        return vec![touch(buffer, Size::of(instruction.operand(length)), true)];
    }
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
                .filter(|&index| instruction.operand(index).ty().contains(&Type::is_pointer))
                .map(|index| touch(index, Size::Unknown, writes))
                .collect()
        }
    }
}

/// For a library function that fills a buffer, the positions of that and of the argument that limits how much.
pub fn measured_argument(name: &str) -> Option<(usize, usize)> {
    match name {
        "snprintf" | "vsnprintf" | "__snprintf_chk" | "__vsnprintf_chk" => Some((0, 1)),
        "fgets" | "strftime" | "gethostname" => Some((0, 1)),
        "strncpy" | "__strncpy_chk" => Some((0, 2)),
        "read" | "pread" | "pread64" => Some((1, 2)),
        _ => None,
    }
}

/// How much of its argument a library function with small, fixed state touches.
pub fn library_size(name: &str) -> Size {
    match name {
        "erand48" | "jrand48" | "nrand48" => Size::Fixed(6),
        "rand_r" | "frexp" | "frexpf" | "sincosf" | "modff" => Size::Fixed(4),
        "time" | "sincos" | "modf" => Size::Fixed(8),
        "localtime_r" | "gmtime_r" | "mktime" => Size::Fixed(56),
        _ if name.contains("_Prime_rehash_policy") => Size::Fixed(16),
        _ => Size::Unknown,
    }
}

/// The types of the comparisons that `qsort`, `qsort_r` and `bsearch` take.
pub fn comparison_types(call: Value) -> [Type; 2] {
    let pointer = call.operand(0).ty();
    [2, 3].map(|count| pointer.sibling_integer(32).function(&vec![pointer; count], false))
}

/// Whether a function reads the state that it then changes. Other functions with such a size only write.
pub fn advances_state(name: &str) -> bool {
    omr_libcalls::is_listed(
        "erand48 jrand48 nrand48 rand_r mktime _ZNKSt8__detail20_Prime_rehash_policy*",
        name,
    )
}
