//! Gives a module's references to the program the names that the loader binds to host addresses.

use std::collections::BTreeMap;

use omr_abi::bundle::{SymbolKind, Variable};
use omr_abi::symbols;

use crate::analysis::external::External;
use crate::frontend::source::UNOPTIMISED;
use crate::llvm::{Module, Value};
use crate::queries::{self, display_name};
use crate::transform::host_address::host_address;

pub fn kind_of(function: Value) -> SymbolKind {
    match External::of(function) {
        Some(External::Library(_)) => SymbolKind::Library { foreign: false },
        Some(External::Foreign) => SymbolKind::Library { foreign: true },
        _ => SymbolKind::Function,
    }
}

/// A function's address as data is always the host's, so that pointers compare equal and can be stored.
pub fn replace_function_addresses(module: &Module) {
    for function in module.functions().into_iter().filter(|function| !function.is_intrinsic()) {
        function.expand_constant_users();
        let is_data = |user: &Value| {
            user.is_instruction()
                && !queries::is_called_by(function, *user)
                && user.callee_name() != symbols::NESTED
        };
        for user in function.users().into_iter().filter(is_data) {
            let operands = if user.is_call() { user.arguments() } else { user.operands() };
            let positions = operands.into_iter().enumerate().filter(|&(_, operand)| operand == function);
            positions.for_each(|(position, _)| user.set_operand(position, host_address(module, function)));
        }
    }
}

/// Notes in `outside` what the module may need of the host.
pub fn bind(module: &Module, outside: &mut BTreeMap<String, SymbolKind>) {
    let prefix = symbols::host_address("");
    for variable in module.variables().into_iter().filter(|variable| !variable.is_local()) {
        let name = variable.name();
        if let Some(function) = name.strip_prefix(&prefix) {
            outside.entry(function.to_owned()).or_insert(SymbolKind::Function);
            continue;
        }
        let shown = if variable.is_constant_variable() { String::new() } else { display_name(variable) };
        outside.insert(
            name.clone(),
            SymbolKind::Data(Variable { name: shown, bytes: variable.value_type().bytes(module) }),
        );
        variable.set_name(&symbols::host_address(&name));
    }
    let libraries = module.functions().into_iter().map(|function| (function.name(), kind_of(function)));
    outside.extend(libraries.filter(|(_, kind)| *kind != SymbolKind::Function));

    for function in module.defined_functions() {
        if function.attribute(UNOPTIMISED).is_some() {
            function.remove_flag("alwaysinline");
            ["optnone", "noinline"].into_iter().for_each(|flag| function.add_flag(flag));
        }
    }
}
