//! A scratch copy of a file or of a whole program, from which regions are cut.
//!
//! Clang's idioms are brought into one form here, and what it claims without proof is dropped. In particular it calls
//! the iterations of every `dynamic`, `guided` and `runtime` loop independent, although those of one thread run in order
//! and may share its state.

use std::collections::HashSet;

use super::idioms;
use crate::frontend::recognise::preceding_clauses;
use crate::llvm::{Builder, Linkage, Module, Opcode, Value};
use crate::openmp::{self, FORK};
use crate::queries::{REFERENCE_COUNT, is_address_taken};

/// On a nested fork that must keep to one thread.
pub const UNSPLIT: &str = "omr.unsplit";
/// On a nested fork whose `if` clause is false, so that it has a team of one under libomp too.
pub const SERIALISED: &str = "omr.serialised";
/// On a function of a file that was compiled with `--coverage`. Its counters come after the pass.
pub const COVERED: &str = "omr-covered";
/// On a barrier that clang added by itself, for a loop or its clauses.
pub const IMPLICIT: &str = "omr.implicit";
/// On a copy of characters, which holds no pointer.
pub const COPIES_TEXT: &str = "omr.copies_text";
/// Stands for `optnone` while the pass's own simplifications run.
pub const UNOPTIMISED: &str = "omr-unoptimised";

pub struct Source {
    pub module: Module,
    /// The functions that a pointer may lead to.
    pub address_taken: Vec<Value>,
}

/// Drops what only the program itself needs.
pub fn strip(module: &Module) {
    if module.named_metadata("llvm.gcov").is_some() {
        module.defined_functions().into_iter().for_each(|function| function.set_attribute(COVERED, ""));
    }
    module.keep_only_lines();
    module.erase_named_metadata();
    module.set_assembly("");
    module
        .variables()
        .into_iter()
        .filter(|variable| variable.linkage() == Linkage::LLVMAppendingLinkage)
        .for_each(Value::erase);
}

impl Source {
    pub fn new(module: Module) -> Self {
        for alias in
            module.aliases().into_iter().filter(|alias| alias.linkage() != Linkage::LLVMWeakAnyLinkage)
        {
            alias.replace_with(alias.operand(0));
        }
        module.functions().into_iter().for_each(Value::remove_dead_constant_users);
        name_thread_locals_directly(&module);
        mark_copies_of_text(&module);
        idioms::simplify(&module);
        drop_atomic_reductions(&module);
        drop_task_reductions(&module);
        mark_unsplit_forks(&module);
        mark_implicit_barriers(&module);
        drop_flushes_of_updates(&module);
        mark_reference_counts(&module);
        fix_multiply_adds(&module);
        module.defined_functions().into_iter().for_each(Value::drop_implied_independence);
        let address_taken =
            module.functions().into_iter().filter(|&function| is_address_taken(function)).collect();
        Self { module, address_taken }
    }
}

/// A task stays on one thread, so to the analyses such a variable is a global like any other.
fn name_thread_locals_directly(module: &Module) {
    for call in module.calls_of("llvm.threadlocal.address.p0") {
        call.replace_with(call.operand(0));
        call.erase();
    }
}

/// A short string points into itself, so a copy of its characters would otherwise seem to copy that pointer.
fn mark_copies_of_text(module: &Module) {
    let copies = |function: &Value| {
        omr_libcalls::is_listed(
            "_ZNSt11char_traitsIcE4copy* _ZNSt11char_traitsIcE4move* _ZNSt11char_traitsIcE6assignERcRKc*",
            &function.name(),
        )
    };
    let is_copy = |step: &Value| {
        let moved = if step.is(Opcode::LLVMStore) { step.operand(0) } else { *step };
        step.calls_any("llvm.mem") || moved.is(Opcode::LLVMLoad) && moved.ty() == module.integer(8)
    };
    for copy in
        module.defined_functions().into_iter().filter(copies).flat_map(Value::instructions).filter(is_copy)
    {
        copy.set_metadata(COPIES_TEXT, module.metadata_node(&[]));
    }
}

/// Clang emits a reduction twice, and libomp picks one. OpenMR always takes the first, without atomics.
fn drop_atomic_reductions(module: &Module) {
    let calls = [module.calls_of("__kmpc_reduce"), module.calls_of("__kmpc_reduce_nowait")].concat();
    let functions: HashSet<Value> = calls.iter().map(|call| call.function()).collect();
    calls.into_iter().for_each(|call| call.replace_with(call.ty().constant(1)));
    functions.into_iter().for_each(Value::remove_dead_blocks);
}

/// A task's explicit tasks run one after the other, so they can reduce into the variable itself, as libomp lets them in a
/// team of one.
fn drop_task_reductions(module: &Module) {
    if module.function("__kmpc_taskred_modifier_init").is_some() {
        return;
    }
    for call in module.calls_of("__kmpc_task_reduction_get_th_data") {
        call.replace_with(call.operand(2));
        call.erase();
    }
    for call in module.calls_of("__kmpc_taskred_init") {
        call.replace_with(call.ty().zero());
        call.erase();
    }
}

/// A barrier's kind stands in its location, whose contents are not copied with a region.
fn mark_implicit_barriers(module: &Module) {
    const KIND: i64 = 0x1e0;
    const IMPLICIT_KIND: i64 = 0x40;
    let flags = |barrier: &Value| barrier.operand(0).initializer()?.operands().get(1)?.integer();
    for barrier in module
        .calls_of("__kmpc_barrier")
        .into_iter()
        .filter(|barrier| flags(barrier).is_some_and(|flags| flags & KIND == IMPLICIT_KIND))
    {
        barrier.set_metadata(IMPLICIT, module.metadata_node(&[]));
    }
}

/// `atomic seq_cst` ends in a flush. It orders nothing in a region where no task may read what another updates.
fn drop_flushes_of_updates(module: &Module) {
    let updates = |instruction: &Value| instruction.is_atomic() && !instruction.is(Opcode::LLVMLoad);
    let follows_update = |flush: &Value| match flush.previous() {
        Some(previous) => updates(&previous),
        None => {
            flush.block().predecessors().iter().all(|retrying| retrying.instructions().iter().any(updates))
        }
    };
    module
        .calls_of("__kmpc_flush")
        .into_iter()
        .filter(|flush| follows_update(flush) && flush.function().entry().first() != *flush)
        .for_each(Value::erase);
}

/// A task that copies a `shared_ptr` and drops the copy leaves the count as it was, so these may run in a worker's
/// own memory. A count that stays changed merges or conflicts as any write does, and one that reaches zero frees
/// the host's memory, which gives the region back.
fn mark_reference_counts(module: &Module) {
    let single_threaded = module.global("__libc_single_threaded").map(Value::users).unwrap_or_default();
    let inlined_into: HashSet<Value> =
        single_threaded.into_iter().filter(|user| user.is_instruction()).map(Value::function).collect();
    for function in module.defined_functions() {
        let is_own =
            ["_ZN9__gnu_cxx18__exchange_and_add", "_ZN9__gnu_cxx12__atomic_add", "_ZNSt16_Sp_counted_base"]
                .iter()
                .any(|prefix| function.name().starts_with(prefix));
        if !is_own && !inlined_into.contains(&function) {
            continue;
        }
        let instructions = function.instructions();
        let is_step = |atomic: &&Value| {
            atomic.is(Opcode::LLVMAtomicRMW) && atomic.is_volatile() && atomic.ty().bytes(module) == 4
        };
        let counts: Vec<Value> = instructions.iter().filter(is_step).map(|step| step.operand(0)).collect();
        for &atomic in instructions
            .iter()
            .filter(|atomic| atomic.is_atomic() && (is_own || counts.contains(&atomic.operand(0))))
        {
            atomic.set_metadata(REFERENCE_COUNT, module.metadata_node(&[]));
        }
    }
}

/// `if(false)` calls the outlined function directly. That becomes a fork too, so that nesting has one form.
fn mark_unsplit_forks(module: &Module) {
    let mark = |fork: Value| fork.set_metadata(UNSPLIT, module.metadata_node(&[]));
    let has_own_size = |fork: &Value| {
        fork.metadata(crate::frontend::recognise::TAG).is_none() && !preceding_clauses(*fork).is_empty()
    };
    module.calls_of(FORK).into_iter().filter(has_own_size).for_each(mark);

    for begin in module.calls_of("__kmpc_serialized_parallel") {
        let rest = begin.following();
        let calls: Vec<Value> =
            rest.filter(|call| call.callee().is_some_and(|callee| !callee.is_intrinsic())).take(2).collect();
        let [body, end] = calls[..] else { continue };
        let Some(outlined) = body.callee().filter(|callee| callee.name().contains(".omp_outlined")) else {
            continue;
        };
        if end.callee_name() == "__kmpc_end_serialized_parallel"
            && body.arguments().len() >= openmp::THREAD_PARAMETERS
        {
            let (pointer, integer) = (module.pointer(), module.integer(32));
            let fork = module.function(FORK).unwrap_or_else(|| {
                module.add_function(FORK, module.void().function(&[pointer, integer, pointer], true))
            });
            let arguments =
                [&[pointer.zero(), integer.zero(), outlined], &body.arguments()[openmp::THREAD_PARAMETERS..]]
                    .concat();
            let fork = Builder::before(module, body).call(fork, &arguments);
            mark(fork);
            fork.set_metadata(SERIALISED, module.metadata_node(&[]));
            [begin, body, end].into_iter().for_each(Value::erase);
        }
    }
}

/// `fmuladd` rounds once or twice, as the CPU likes. Every variant must do what the host build does.
fn fix_multiply_adds(module: &Module) {
    for intrinsic in module
        .functions()
        .into_iter()
        .filter(|function| function.is_intrinsic() && function.name().contains(".fmuladd."))
    {
        let name = |operation: &str| intrinsic.name().replace("fmuladd", operation);
        for call in intrinsic.calls() {
            let features = call.function().attribute("target-features").unwrap_or_default();
            let (builder, operands) = (Builder::before(module, call), call.arguments());
            let step = |opcode: Opcode, operation: &str, left: Value, right: Value| {
                // With -frounding-math, the rounding mode and exception behaviour follow the numbers.
                let result = match &operands[3..] {
                    [] => builder.binary(opcode, left, right),
                    modes => {
                        builder.call_named(&name(operation), call.ty(), &[&[left, right], modes].concat())
                    }
                };
                result.copy_fast_math_flags(call);
                result
            };
            let has_fused_type = !intrinsic.name().ends_with("f80") && !intrinsic.name().ends_with("f128");
            if has_fused_type && features.split(',').any(|feature| feature == "+fma" || feature == "+fma4") {
                call.set_target(
                    module
                        .function(&name("fma"))
                        .unwrap_or_else(|| module.add_function(&name("fma"), intrinsic.value_type())),
                );
            } else {
                call.replace_with(step(
                    Opcode::LLVMFAdd,
                    "fadd",
                    step(Opcode::LLVMFMul, "fmul", operands[0], operands[1]),
                    operands[2],
                ));
                call.erase();
            }
        }
    }
}
