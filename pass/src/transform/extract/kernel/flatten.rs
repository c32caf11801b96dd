//! Inlines all that a function calls, so that each pointer can be followed to its array.

use omr_abi::kernel;

use crate::analysis::obstacles::returning_blocks;
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::openmp::Construct;
use crate::queries::display_name;
use crate::transform::{inlining, prepare};

const MOST_INSTRUCTIONS: usize = 50_000;

pub fn flatten(module: &Module, functions: &[Value]) -> Result<(), String> {
    module.defined_functions().into_iter().for_each(|function| cut_error_paths(module, function));
    for &function in functions {
        inlining::inline(function, MOST_INSTRUCTIONS, |_| true);
    }
    module.run_passes("function(sroa)", "x86-64")?;
    for &function in functions {
        // A function that was passed as an argument is called directly by now.
        inlining::inline(function, MOST_INSTRUCTIONS, |_| true);
        if let Some(callee) = function
            .instructions()
            .into_iter()
            .filter_map(Value::callee)
            .find(|callee| !callee.is_declaration())
        {
            return Err(format!(
                "`{}`, which it calls, is recursive, variadic or very large",
                display_name(callee)
            ));
        }
        function.instructions().into_iter().filter(|&call| is_idle(call)).for_each(|call| {
            if call.ty().is_integer() {
                call.replace_with(call.ty().zero());
            }
            call.erase();
        });
    }
    module.run_passes(prepare::SIMPLIFY, "x86-64")?;
    module.run_passes(prepare::SIMPLIFY, "x86-64")
}

fn is_idle(call: Value) -> bool {
    matches!(Construct::of(call), Some(Construct::StaticLoopEnd | Construct::Nothing))
        || call.callee_name().starts_with("llvm.prefetch")
}

/// A thread that would throw, fail an assertion or exit gives its iterations to the CPU, which then does that.
fn cut_error_paths(module: &Module, function: Value) {
    for invoke in function.instructions().into_iter().filter(|call| call.is(Opcode::LLVMInvoke)) {
        invoke.invoke_to_call();
    }
    let returning = returning_blocks(function);
    for block in function.blocks().into_iter().filter(|&block| !returning.contains(block)) {
        if let Some(call) = block.instructions().into_iter().find(|call| call.is_call()) {
            let stop = Builder::before(module, call)
                .call_void("omr.stop", &[module.integer(64).constant(kernel::GAVE_UP)]);
            stop.callee().into_iter().for_each(|stop| stop.add_flag("noreturn"));
        }
    }
    function.remove_dead_blocks();
    function.remove_personality();
}
