//! Makes a shift by its type's width or more give the same bits in every variant.
//!
//! C leaves that undefined. x86-64's scalar shifts take the count modulo the width, and vector shifts do not.

use crate::llvm::{Builder, Kind, Module, Opcode, Value};

pub fn wrap_counts(module: &Module) {
    let is_shift = |value: &Value| {
        matches!(value.opcode(), Some(Opcode::LLVMShl | Opcode::LLVMLShr | Opcode::LLVMAShr))
            && value.operand(1).integer().is_none()
    };
    for shift in module.defined_functions().into_iter().flat_map(Value::instructions).filter(is_shift) {
        if let Kind::Integer(bits @ (32 | 64)) = shift.ty().kind() {
            let mask = shift.ty().constant(u64::from(bits) - 1);
            let count = Builder::before(module, shift).binary(Opcode::LLVMAnd, shift.operand(1), mask);
            shift.set_operand(1, count);
        }
    }
}
