//! Finds code that LLVM has vectorised at a loss. It underrates the cost of filling vectors one load at a time, and of
//! loads and stores that straddle two cache lines.

use crate::llvm::{BasicBlock, Kind, Module, Opcode, Value, Vectors};

const MOST_BYTE_INSERTIONS: usize = 32;
const CACHE_LINE_BYTES: u32 = 64;
/// A loop with more operations than this for each access is limited by its arithmetic.
const MOST_OPERATIONS_PER_ACCESS: usize = 2;

/// What to optimise a fresh copy with, if that is likely to be quicker than the `optimised` one.
pub fn fewer_vectors(optimised: &Module) -> Option<Vectors> {
    let inserts = |instruction: &Value, bits: u32| {
        instruction.is(Opcode::LLVMInsertElement) && instruction.operand(1).ty().kind() == Kind::Integer(bits)
    };
    let gathers_bytes = |function: Value| {
        function.instructions().iter().filter(|each| inserts(each, 8)).count() > MOST_BYTE_INSERTIONS
    };
    // Look-ups of whole words in a table, with no data that comes in vectors.
    let all: Vec<Value> = optimised.defined_functions().into_iter().flat_map(Value::instructions).collect();
    let gathers_word = |each: &Value| {
        inserts(each, 64) && each.operand(1).is(Opcode::LLVMLoad) && each.operand(2).integer() > Some(0)
            || each.is_call() && each.callee_name().starts_with("llvm.masked.gather.v8i64")
    };
    let is_vector = |value: Value| matches!(value.ty().kind(), Kind::Array(..));
    let is_worthwhile = |each: &Value| {
        each.is(Opcode::LLVMStore) && is_vector(each.operand(0))
            || (each.is(Opcode::LLVMLoad) || each.computes_with_reals()) && is_vector(*each)
    };
    if optimised.defined_functions().into_iter().any(gathers_bytes) {
        Some(Vectors::Loops)
    } else {
        (all.iter().any(gathers_word) && !all.iter().any(is_worthwhile)).then_some(Vectors::None)
    }
}

/// Whether 256 bits are likely to be quicker than the 512 of the `optimised` module. `malloc` aligns to 16 bytes, so
/// nearly every 512-bit access touches two cache lines. That outweighs the width where loops do little but move reals.
pub fn prefers_half_width(optimised: &Module) -> bool {
    let is_wide = |value: Value| match value.ty().kind() {
        Kind::Array(element, _) if matches!(element.kind(), Kind::Float | Kind::Double) => {
            value.ty().bytes(optimised) >= CACHE_LINE_BYTES.into()
        }
        _ => false,
    };
    let straddles = |access: Value, data: Value| is_wide(data) && access.alignment() < CACHE_LINE_BYTES;
    let stores = |each: &Value| each.is(Opcode::LLVMStore) && straddles(*each, each.operand(0));
    let loads = |each: &Value| each.is(Opcode::LLVMLoad) && straddles(*each, *each);
    let operates = |each: &Value| (each.computes_with_reals() || each.is_call()) && is_wide(*each);
    let calls_library =
        |each: &Value| each.is_call() && is_wide(*each) && !each.callee_name().starts_with("llvm.");
    let is_limited_by_memory = |block: &Vec<Value>| {
        let accesses = block.iter().filter(|each| stores(each) || loads(each)).count();
        !block.iter().any(calls_library)
            && block.iter().filter(|each| operates(each)).count() <= MOST_OPERATIONS_PER_ACCESS * accesses
    };
    let blocks = optimised.defined_functions().into_iter().flat_map(Value::blocks);
    let blocks: Vec<Vec<Value>> = blocks.map(BasicBlock::instructions).collect();
    blocks.iter().flatten().any(stores) && blocks.iter().all(is_limited_by_memory)
}
