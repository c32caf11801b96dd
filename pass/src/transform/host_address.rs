//! How a copy of the region names the host's own version of a function.

use omr_abi::symbols;

use crate::llvm::{Linkage, Module, Value};

pub fn host_address(module: &Module, function: Value) -> Value {
    let name = symbols::host_address(&function.name());
    let linkage = if function.linkage() == Linkage::LLVMExternalWeakLinkage {
        function.linkage()
    } else {
        Linkage::LLVMExternalLinkage
    };
    module.global(&name).unwrap_or_else(|| module.declare_symbol(&name, linkage))
}
