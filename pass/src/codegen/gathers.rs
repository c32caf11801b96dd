//! Finds code that LLVM has vectorised at a loss. It underrates the cost of filling vectors one load at a time.

use crate::llvm::{Kind, Module, Opcode, Value, Vectors};

const MOST_BYTE_INSERTIONS: usize = 32;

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
