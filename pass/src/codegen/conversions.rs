//! Makes a real that does not fit its integer type convert alike in every variant.
//!
//! C leaves that undefined, but programs rely on x86-64's scalar code, which wraps: `(unsigned)floor(-3.5)`. Vector code
//! and AVX-512 saturate instead. Conversions to `int` and `long` agree everywhere, so the others go through those.

use crate::llvm::{Builder, Kind, Module, Opcode, RealPredicate, Value};

pub fn wrap(module: &Module) {
    for conversion in module.defined_functions().into_iter().flat_map(Value::instructions) {
        if let Some(wrapped) = wrapping(module, conversion) {
            conversion.replace_with(wrapped);
            conversion.erase();
        }
    }
}

fn wrapping(module: &Module, conversion: Value) -> Option<Value> {
    let is_signed = is_to_signed(conversion)?;
    let (real, ty) = (conversion.operand(0), conversion.ty());
    let (Kind::Float | Kind::Double, Kind::Integer(bits)) = (real.ty().kind(), ty.kind()) else {
        return None;
    };
    let builder = Builder::before(module, conversion);
    let through = |bits: u32| {
        builder.cast(Opcode::LLVMTrunc, builder.cast(Opcode::LLVMFPToSI, real, module.integer(bits)), ty)
    };
    match (bits, is_signed) {
        (..32, _) => Some(through(32)),
        (32, false) => Some(through(64)),
        (64, false) => {
            let top_bit = ty.constant(1 << 63);
            let limit = builder.cast(Opcode::LLVMUIToFP, top_bit, real.ty());
            let is_large = builder.compare_reals(RealPredicate::LLVMRealOGE, real, limit);
            let excess = builder.select(is_large, limit, real.ty().zero());
            let rest = builder.cast(Opcode::LLVMFPToSI, builder.binary(Opcode::LLVMFSub, real, excess), ty);
            Some(builder.binary(Opcode::LLVMOr, rest, builder.select(is_large, top_bit, ty.zero())))
        }
        _ => None,
    }
}

/// Nothing, unless the instruction converts a real to an integer. Under `-frounding-math` that is a call.
fn is_to_signed(instruction: Value) -> Option<bool> {
    match instruction.opcode()? {
        Opcode::LLVMFPToSI => Some(true),
        Opcode::LLVMFPToUI => Some(false),
        Opcode::LLVMCall => {
            let name = instruction.callee_name();
            Some(name.strip_prefix("llvm.experimental.constrained.fpto")?.starts_with("si"))
        }
        _ => None,
    }
}
