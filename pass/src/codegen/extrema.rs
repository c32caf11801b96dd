//! Makes `fmin` and `fmax` give the same bits in every variant.

use crate::llvm::{Builder, Module, RealPredicate, Value};

/// Of 0 and -0, `fmin` and `fmax` may give either. Every variant gives what x86-64's instructions do.
pub fn order(module: &Module) {
    for (prefix, predicate) in
        [("llvm.minnum.", RealPredicate::LLVMRealOLT), ("llvm.maxnum.", RealPredicate::LLVMRealOGT)]
    {
        let intrinsics =
            module.functions().into_iter().filter(|function| function.name().starts_with(prefix));
        for call in intrinsics.flat_map(Value::calls).filter(|call| !call.ignores_sign_of_zero()) {
            let (builder, a, b) = (Builder::before(module, call), call.operand(0), call.operand(1));
            let pick = |a: Value, b: Value| builder.select(builder.compare_reals(predicate, a, b), a, b);
            call.replace_with(match (a.is_finite_constant(), b.is_finite_constant()) {
                (_, true) => pick(a, b),
                (true, _) => pick(b, a),
                _ => builder.select(builder.compare_reals(RealPredicate::LLVMRealUNO, a, a), b, pick(b, a)),
            });
            call.erase();
        }
    }
}
