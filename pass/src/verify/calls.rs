//! Accounts for each call of a mapper.

use omr_abi::symbols;
use omr_libcalls::Call;
use rustc_hash::FxHashSet;

use crate::llvm::{Module, Value};

/// The functions that a task can run: those that its entry names, and all the exported ones once it calls through a pointer.
pub fn runnable(mapper: &Module) -> Vec<Value> {
    let (mut all, mut visited) = (Vec::from_iter(mapper.function(symbols::MAP)), 0);
    let mut exported: Vec<Value> =
        mapper.defined_functions().into_iter().filter(|function| !function.is_local()).collect();
    let mut seen: FxHashSet<Value> = all.iter().copied().collect();
    while let Some(&function) = all.get(visited) {
        visited += 1;
        for call in function.instructions().into_iter().filter(|call| call.is_call()) {
            let is_through_pointer =
                call.target().is_some_and(|target| target.callee_name() == symbols::CODE);
            let named = call
                .operands()
                .into_iter()
                .filter(|operand| operand.is_function() && !operand.is_declaration());
            let by_pointer = if is_through_pointer { std::mem::take(&mut exported) } else { Vec::new() };
            all.extend(named.chain(by_pointer).filter(|&callee| seen.insert(callee)));
        }
    }
    all
}

pub fn classify(call: Value) -> Result<(), String> {
    let Some(target) = call.target() else { return Ok(()) };
    let name = target.name();
    let is_known = if !target.is_function() {
        target.is_inline_assembly() || [symbols::CODE, symbols::TRAP].contains(&target.callee_name().as_str())
    } else if !target.is_declaration()
        || target.is_intrinsic()
        || omr_libcalls::is_listed(symbols::PROVIDED, &name)
        || target.attribute(symbols::VOUCHED).is_some()
        || omr_libcalls::is_safe_foreign(&name)
    {
        true
    } else {
        match omr_libcalls::classify(&name) {
            Some(Call::Print { file }) => [symbols::STREAM, symbols::STANDARD_OUTPUT]
                .contains(&call.operand(file as usize).callee_name().as_str()),
            // The runtime has its own of the others.
            Some(Call::PrintStandard) => !["printf", "__printf_chk"].contains(&name.as_str()),
            Some(_) if omr_libcalls::files::subject(&name).is_some() => {
                call.previous().is_some_and(|before| before.callee_name() == symbols::FILE)
            }
            Some(Call::HostBound(_) | Call::HostIfReached) | None => false,
            Some(_) => true,
        }
    };
    if is_known { Ok(()) } else { Err(format!("a call of `{name}` that a worker cannot make")) }
}
