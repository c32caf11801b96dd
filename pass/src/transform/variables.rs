//! Changes to a file's own variables. A tagged file's stay as quick to use as they would be without the tag.

use omr_abi::symbols;

use crate::llvm::{Linkage, Module, Opcode, Value};

/// Sharing their addresses would stop LLVM from finding this out.
pub fn mark_constants(module: &Module) {
    let statics = module
        .variables()
        .into_iter()
        .filter(|variable| variable.is_local() && variable.section().is_empty());
    statics.filter(|&variable| is_never_written(variable)).for_each(|variable| variable.set_constant(true));
}

/// Whether a file's static variable is only ever read.
fn is_never_written(pointer: Value) -> bool {
    pointer.users().into_iter().all(|user| match user.opcode() {
        Some(Opcode::LLVMLoad) => !user.is_atomic() && !user.is_volatile(),
        Some(Opcode::LLVMGetElementPtr) => is_never_written(user),
        _ => false,
    })
}

/// Clang aligns arrays for SSE2, and wider vectors would straddle cache lines.
pub fn align_arrays(module: &Module) {
    const LINE_BYTES: u32 = 64;
    let is_large = |variable: &Value| variable.value_type().bytes(module) >= 64 * u64::from(LINE_BYTES);
    // The linker or the loader may pick another file's definition of any other.
    let is_final = |variable: &Value| {
        !variable.is_declaration()
            && !variable.may_be_interposed()
            && (variable.is_local() || variable.linkage() == Linkage::LLVMExternalLinkage)
    };
    for array in module
        .variables()
        .into_iter()
        .filter(is_large)
        .filter(is_final)
        .filter(|array| array.section().is_empty())
    {
        array.set_alignment(array.alignment().max(LINE_BYTES));
    }
}

/// Tells the runtime, through symbols, of what the program does to its libraries. Returns whether it did.
pub fn add_markers(module: &Module) -> bool {
    let mut operators = omr_libcalls::OPERATOR_NEW.split(' ').filter_map(|name| module.function(name));
    let markers = [
        operators.any(|operator| !operator.is_declaration()).then_some(symbols::REPLACES_NEW),
        module.global("signgam").map(|_| symbols::USES_SIGNGAM),
    ];
    for marker in markers.into_iter().flatten() {
        module.add_constant(marker, module.integer(8).zero()).set_linkage(Linkage::LLVMWeakAnyLinkage);
    }
    markers.iter().any(Option::is_some)
}
