//! Replaces idioms of clang's and libstdc++'s by plainer code that the analyses know.

use rustc_hash::FxHashSet;

use crate::llvm::AtomicOperator::{LLVMAtomicRMWBinOpFAdd, LLVMAtomicRMWBinOpFSub};
use crate::llvm::{Builder, Kind, Module, Opcode, Value};

/// On a function from which `cancel` was taken out.
pub const CANCELS: &str = "omr-cancels";

/// On libstdc++'s arithmetic on pointers, which never steps before the start of its range.
pub const STAYS_WITHIN: &str = "omr.stays_within";

pub fn simplify(module: &Module) {
    drop_cancellation(module);
    update_reals_at_once(module);
    use_library_facets(module);
    mark_steps_within_ranges(module);
}

fn mark_steps_within_ranges(module: &Module) {
    let is_algorithm =
        |function: &Value| omr_libcalls::is_listed("_ZSt* _ZNSt* _ZN9__gnu_cxx*", &function.name());
    let is_library = |function: Value| {
        is_algorithm(&function) || omr_libcalls::is_listed("_ZNKSt* _ZNK9__gnu_cxx*", &function.name())
    };
    // The program chooses how far these step, if it calls them itself or through each other.
    let (mut steered, mut waiting) = (FxHashSet::default(), module.defined_functions());
    waiting.retain(|&function| !is_library(function));
    while let Some(caller) = waiting.pop() {
        let callees =
            caller.instructions().into_iter().filter(|call| call.is_call()).filter_map(Value::callee);
        waiting.extend(
            callees.filter(|&callee| is_library(callee) && moves_iterator(callee) && steered.insert(callee)),
        );
    }
    let algorithms = module
        .defined_functions()
        .into_iter()
        .filter(|function| is_algorithm(function) && !steered.contains(function));
    (algorithms.flat_map(Value::instructions).filter(|step| step.is(Opcode::LLVMGetElementPtr)))
        .for_each(|step| step.set_metadata(STAYS_WITHIN, module.metadata_node(&[])));
}

/// `prev`, `next`, `advance`, and an iterator's `+`, `-`, `+=`, `-=`, `++` and `--`.
fn moves_iterator(function: Value) -> bool {
    let name = function.name();
    let is_operator = ["EplE", "EmiE", "EpLE", "EmIE", "EppE", "EmmE"].iter().any(|code| name.contains(code));
    omr_libcalls::is_listed("_ZSt4prev* _ZSt4next* _ZSt7advance* _ZSt9__advance*", &name)
        || is_operator && name.contains("iterator")
}

/// These calls do nothing unless `OMP_CANCELLATION` is set, and the runtime then keeps the region on the host.
fn drop_cancellation(module: &Module) {
    for call in ["__kmpc_cancel", "__kmpc_cancellationpoint", "__kmpc_cancel_barrier"]
        .map(|name| module.calls_of(name))
        .concat()
    {
        if call.callee_name() == "__kmpc_cancel_barrier" {
            Builder::before(module, call).call_void("__kmpc_barrier", &call.arguments());
        }
        call.function().set_attribute(CANCELS, "");
        call.replace_with(call.ty().zero());
        call.erase();
    }
    let changed =
        module.defined_functions().into_iter().filter(|function| function.attribute(CANCELS).is_some());
    for function in changed {
        // Clang branches on whether the result is not zero.
        let is_decided = |test: &Value| {
            test.is(Opcode::LLVMICmp) && test.operands().iter().all(|side| side.integer() == Some(0))
        };
        for test in function.instructions().into_iter().filter(is_decided) {
            test.holds_for_unequal()
                .into_iter()
                .for_each(|holds| test.replace_with(test.ty().constant((!holds).into())));
        }
        function.remove_dead_blocks();
    }
}

/// libstdc++ makes `fetch_add` and `+=` on an `atomic<double>` a loop around a comparison of bytes.
fn update_reals_at_once(module: &Module) {
    for (name, operator, then) in [
        ("__fetch_add_flt", LLVMAtomicRMWBinOpFAdd, None),
        ("__fetch_sub_flt", LLVMAtomicRMWBinOpFSub, None),
        ("__add_fetch_flt", LLVMAtomicRMWBinOpFAdd, Some(Opcode::LLVMFAdd)),
        ("__sub_fetch_flt", LLVMAtomicRMWBinOpFSub, Some(Opcode::LLVMFSub)),
    ] {
        let stem = format!("_ZNSt13__atomic_impl15{name}I");
        let functions =
            module.defined_functions().into_iter().filter(|function| function.name().starts_with(&stem));
        let is_plain = |call: &Value| {
            call.is(Opcode::LLVMCall) && matches!(call.ty().kind(), Kind::Float | Kind::Double)
        };
        for call in Vec::from_iter(functions.flat_map(Value::calls).filter(is_plain)) {
            let (builder, operand) = (Builder::before(module, call), call.operand(1));
            let old = builder.update(operator, call.operand(0), operand);
            call.replace_with(then.map_or(old, |opcode| builder.binary(opcode, old, operand)));
            call.erase();
        }
    }
}

/// `std::regex` asks for a `const` facet, so the program gets a lookup of its own, which uses the library's counters.
fn use_library_facets(module: &Module) {
    const EXPORTED: &str = "_ZSt9use_facetISt5ctypeIcEERKT_RKSt6locale";
    if let Some(own) = module.function("_ZSt9use_facetIKSt5ctypeIcEERKT_RKSt6locale") {
        own.replace_with(
            module.function(EXPORTED).unwrap_or_else(|| module.add_function(EXPORTED, own.value_type())),
        );
    }
}
