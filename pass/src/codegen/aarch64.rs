//! The variant for aarch64. The IR was made for x86-64's types and calling convention, so it may call only those of the
//! node's functions for which the two agree.

use super::Settings;
use crate::analysis::external::External;
use crate::llvm::{self, Module, Opcode, Value};
use crate::queries::display_name;

const TRIPLE: &str = "aarch64-unknown-linux-gnu";
const CPU: &str = "generic";
/// Only the sign of their result is the same everywhere.
const COMPARISONS: [&str; 3] = ["memcmp", "strcmp", "strncmp"];

/// An error says why there is none.
pub(super) fn start(mapper: &Module, settings: &Settings<'_>) -> Result<llvm::Child, String> {
    for function in mapper.defined_functions() {
        if !function.has_plain_convention() {
            return Err(format!("`{}` has a calling convention of x86-64's", display_name(function)));
        }
        function.instructions().into_iter().try_for_each(vet)?;
    }
    let compile = || {
        mapper.retarget(TRIPLE, CPU, "+neon")?;
        settings.finish(mapper, CPU, 0, "mapper.aarch64")
    };
    llvm::start_child(compile)
}

fn vet(instruction: Value) -> Result<(), String> {
    let name = instruction.callee_name();
    let is_sign_only = || {
        instruction
            .users()
            .iter()
            .all(|user| user.predicate().is_some() && user.operand(1).integer() == Some(0))
    };
    if let Some(what) = instruction.host_bound_feature() {
        return Err(format!("it uses {what}"));
    } else if instruction.is(Opcode::LLVMVAArg) || name.starts_with("llvm.va_") {
        return Err(format!(
            "`{}` takes variable arguments, which aarch64 passes in another way",
            display_name(instruction.function())
        ));
    }
    match External::called_by(instruction) {
        None | Some(External::Intrinsic | External::Own | External::OpenMp(_)) => Ok(()),
        Some(External::Library(_))
            if omr_libcalls::is_portable(&name)
                || (COMPARISONS.contains(&name.as_str()) && is_sign_only()) =>
        {
            Ok(())
        }
        Some(_) => Err(format!(
            "it calls `{}`, which is neither scalar math nor a memory function",
            llvm::demangle(&name)
        )),
    }
}
