//! Brings a region into the form that the analyses read: SSA, with its OpenMP constructs in its own function,
//! each in a block of its own.

use std::collections::HashSet;

use omr_libcalls::Call;
use omr_support::message::{Number, Reason};

use super::inlining::{
    KEPT_DESTRUCTOR, MOST_INSTRUCTIONS, SMALL_INSTRUCTIONS, functions_containing, inline, inline_accessors,
    size,
};
use super::{locks, retry_loops, thread_locals};
use crate::analysis::external::{External, is_indirect};
use crate::analysis::points_to::Signatures;
use crate::analysis::streams::is_manipulator;
use crate::frontend::reduction;
use crate::frontend::source::{IMPLICIT, UNOPTIMISED};
use crate::legality::dying::is_destructor;
use crate::legality::fault;
use crate::llvm::{Builder, Kind, Module, Opcode, Value};
use crate::openmp::{self, Construct};
use crate::queries::{self, display_name, is_address_taken};

pub const SIMPLIFY: &str = "function(sroa,instsimplify,simplifycfg,early-cse,adce)";
/// On the call that stands where a final barrier was dropped, in a region that calls through pointers.
pub const WAS_FINAL_BARRIER: &str = "omr.was_final_barrier";
/// Each lets the simplified functions of the round before count as small.
const ACCESSOR_ROUNDS: usize = 3;
/// Inlining copies code, so a region of this size may no longer fit into one function.
const LARGE_INSTRUCTIONS: usize = MOST_INSTRUCTIONS / 4;

/// With `keeps_destructors`, those of the region's variables are still calls afterwards, until [`inline_destructors`].
/// Returns the names of the variables that the host must copy in.
pub fn prepare(
    module: &Module,
    root: Value,
    callable: &mut Vec<Value>,
    keeps_destructors: bool,
) -> Result<Vec<String>, Reason> {
    thread_locals::all(module).into_iter().for_each(Value::expand_constant_users);
    for function in module.defined_functions().into_iter().filter(|function| function.has_flag("optnone")) {
        function.remove_flag("optnone");
        function.set_attribute(UNOPTIMISED, "");
    }
    module.defined_functions().into_iter().for_each(|function| copy_parameters(module, function));
    use_library_manipulators(module, callable);
    let simplify = || simplify(module);
    simplify()?;
    let nested = module.calls_of(openmp::FORK).into_iter().map(|fork| fork.operand(openmp::FORK_FUNCTION));
    let mut seen = HashSet::new();
    let roots: Vec<Value> =
        std::iter::once(root).chain(nested).filter(|&root| root.is_function() && seen.insert(root)).collect();

    let shaping = || {
        functions_containing(module, |instruction| {
            Construct::of(instruction).is_some_and(Construct::shapes_region)
        })
    };
    let is_synchronising = |step: Value| queries::synchronises(step) || locks::takes_or_releases_lock(step);
    let synchronising = functions_containing(module, is_synchronising);
    let destructors = module.defined_functions().into_iter().filter(|function| {
        keeps_destructors && is_destructor(*function) && !synchronising.contains(function)
    });
    destructors.for_each(|destructor| destructor.set_attribute(KEPT_DESTRUCTOR, ""));
    // Clang's function for a task is given the one that finds its private variables.
    let is_task_body = |callee: Value| {
        callee.name().starts_with(".omp_outlined.")
            && callee.parameters().iter().any(|each| each.name() == ".copy_fn.")
    };
    let task_entries = Vec::from_iter(
        module
            .defined_functions()
            .into_iter()
            .filter(|function| function.name().starts_with(".omp_task_entry.")),
    );
    task_entries.iter().for_each(|&entry| inline(entry, usize::MAX, is_task_body));
    // Much of a large region stays in functions of its own, and an accessor that they share would mix all their pointers.
    if module.defined_functions().into_iter().map(size).sum::<usize>() > LARGE_INSTRUCTIONS {
        for _ in 0..ACCESSOR_ROUNDS {
            inline_accessors(module);
            drop_unused(module, root, callable);
            simplify()?;
        }
    }
    let needed = shaping();
    let mut copied_in = Vec::new();
    let is_debug_body =
        |callee: Value| callee.name().contains(".omp_outlined") && callee.name().contains("_debug__");
    for &root in &roots {
        inline(root, usize::MAX, |callee| needed.contains(&callee) || is_debug_body(callee));
        inline(root, MOST_INSTRUCTIONS, |callee| size(callee) <= SMALL_INSTRUCTIONS);
        if root == roots[0] && !thread_locals::all(module).is_empty() {
            simplify()?;
            copied_in = thread_locals::take_out_copying(module, root);
        }
        drop_final_barriers(module, root);
    }
    let synchronising = functions_containing(module, is_synchronising);
    let has_barrier = !Construct::Barrier.among(&root.instructions()).is_empty();
    let calls_library =
        |call: Value| call.callee().is_some_and(|callee| callee.is_declaration() && !callee.is_intrinsic());
    let allocating = functions_containing(module, calls_library);
    let has_owning_reduction = Construct::Reduce
        .among(&root.instructions())
        .iter()
        .any(|reduce| allocating.contains(&reduce.operand(openmp::REDUCE_FUNCTION)));
    if !synchronising.is_empty() || has_barrier || has_owning_reduction {
        inline(root, MOST_INSTRUCTIONS, |callee| synchronising.contains(&callee));
        inline(root, MOST_INSTRUCTIONS, |_| true);
        measure_string_copies(module);
    }
    drop_unused(module, root, callable);
    simplify()?;
    drop_uncalled(module, root, callable);
    let needed = shaping();
    if locks::make_sections(module) | retry_loops::replace_retry_loops(module) {
        simplify()?;
    }
    if let Some(callee) =
        root.instructions().into_iter().filter_map(Value::callee).find(|callee| needed.contains(callee))
    {
        let text = format!(
            "`{}`, which it calls, shares out work recursively; put its `omp for` in the region itself",
            display_name(callee)
        );
        return Err(Number::OPENMP_CONSTRUCT.because(text));
    }
    read_thread_number_once(root);
    module.defined_functions().into_iter().flat_map(Value::instructions).for_each(isolate);
    locks::replace_flushes(module, root);
    module.verify().map_err(fault).map(|()| copied_in)
}

/// Completes [`prepare`].
pub fn inline_destructors(module: &Module, root: Value, callable: &[Value]) -> Result<(), Reason> {
    module.defined_functions().into_iter().for_each(|function| function.remove_attribute(KEPT_DESTRUCTOR));
    inline(root, MOST_INSTRUCTIONS, |_| true);
    drop_unused(module, root, callable);
    simplify(module)?;
    module.defined_functions().into_iter().flat_map(Value::instructions).for_each(isolate);
    module.verify().map_err(fault)
}

/// The thread's number lies in the runtime's memory, which code that is deferred later could not read.
fn read_thread_number_once(root: Value) {
    let loads = root.parameters()[0].users().into_iter().filter(|user| user.is(Opcode::LLVMLoad));
    let mut loads = loads.filter(|load| load.ty().kind() == Kind::Integer(32));
    let Some(kept) = loads.next() else { return };
    for load in loads {
        load.replace_with(kept);
        load.erase();
    }
    let start = root.entry().instructions().into_iter().find(|step| !step.is(Opcode::LLVMAlloca));
    start.into_iter().filter(|&start| start != kept).for_each(|start| kept.move_before(start));
}

/// When it optimises, clang also shows the bodies of `<< setw(n)` and its kin, which libstdc++ exports. The analyses know
/// more of a call of the library: that it returns the very stream which it was given.
fn use_library_manipulators(module: &Module, callable: &[Value]) {
    let is_exported = |function: &Value| {
        is_manipulator(*function) && function.name().starts_with("_ZStlsIc") && !callable.contains(function)
    };
    for function in module.defined_functions().into_iter().filter(is_exported) {
        let name = function.name();
        function.set_name("");
        function.replace_with(module.add_function(&name, function.value_type()));
        function.erase();
    }
}

/// A structure that is passed by value looks like a pointer to the caller's, but is the function's own.
fn copy_parameters(module: &Module, function: Value) {
    for (index, parameter) in function.parameters().into_iter().enumerate() {
        let Some(ty) = function.takes_by_value(index) else { continue };
        let builder = Builder::before(module, function.entry().first());
        let own = builder.local(ty);
        own.set_alignment(own.alignment().max(function.parameter_alignment(index)));
        parameter.replace_with(own);
        builder.copy(own, parameter, ty.bytes(module), 1);
    }
}

/// Keeps the stores to reductions apart. Folded into its initialiser, `sum += 1` before the loop would count once per task.
fn simplify(module: &Module) -> Result<(), Reason> {
    const KEPT: &str = "omr.kept";
    let instructions = || module.defined_functions().into_iter().flat_map(Value::instructions);
    let reductions = instructions().filter(|&call| Construct::of(call) == Some(Construct::Reduce));
    for store in reductions.flat_map(reduction::stores_to_items).filter(|store| !store.is_volatile()) {
        store.set_volatile(true);
        store.set_metadata(KEPT, module.metadata_node(&[]));
    }
    module.run_passes(SIMPLIFY, "x86-64").map_err(fault)?;
    for store in instructions().filter(|store| store.metadata(KEPT).is_some()) {
        store.set_volatile(false);
        store.remove_metadata(KEPT);
    }
    Ok(())
}

/// Inlining has made some calls direct, as that of `std::endl`, and then no pointer may lead to their functions.
fn drop_uncalled(module: &Module, root: Value, callable: &mut Vec<Value>) {
    let signatures = Signatures::of_calls_in(module);
    let compares =
        |function: Value| matches!(External::of(function), Some(External::Library(Call::Comparing { .. })));
    if !module.functions().into_iter().any(|function| compares(function) && !function.users().is_empty()) {
        callable
            .retain(|function| signatures.number(function.value_type()) != 0 || is_address_taken(*function));
        drop_unused(module, root, callable);
    }
}

fn drop_unused(module: &Module, root: Value, callable: &[Value]) {
    let kept: HashSet<Value> = callable.iter().copied().chain([root]).collect();
    let is_unused = |function: &Value| !kept.contains(function) && function.users().is_empty();
    while let unused @ [_, ..] =
        module.defined_functions().into_iter().filter(is_unused).collect::<Vec<_>>().as_slice()
    {
        unused.iter().copied().for_each(Value::erase);
    }
}

/// A write can only be checked and taken back if its size is known beforehand.
fn measure_string_copies(module: &Module) {
    let word = module.integer(64);
    for call in module
        .calls_of("strcpy")
        .into_iter()
        .filter(|call| call.is(Opcode::LLVMCall) && call.arguments().len() == 2)
    {
        let (builder, to, from) = (Builder::before(module, call), call.operand(0), call.operand(1));
        let bytes =
            builder.binary(Opcode::LLVMAdd, builder.call_named("strlen", word, &[from]), word.constant(1));
        builder.call_void("llvm.memcpy.p0.p0.i64", &[to, from, bytes, module.integer(1).zero()]);
        call.replace_with(to);
        call.erase();
    }
}

/// A barrier that nothing follows is needless, since the region's end is one too. After another barrier it stays: threads
/// may have reached that one by different ways, or have shown each other variables that die before the region ends.
/// Whether one may lie behind a pointer is known only later, so the place is marked.
fn drop_final_barriers(module: &Module, root: Value) {
    let is_idle = |instruction: Value| match instruction.opcode() {
        Some(Opcode::LLVMLoad) => {
            instruction.operand(0).is_parameter() && instruction.operand(0) == root.parameters()[0]
        }
        _ if Construct::of(instruction)
            .is_some_and(|construct| matches!(construct, Construct::Barrier | Construct::Nothing)) =>
        {
            true
        }
        _ => {
            !instruction.has_effects()
                || ["llvm.lifetime", "llvm.stackrestore"]
                    .iter()
                    .any(|prefix| instruction.callee_name().starts_with(prefix))
        }
    };
    let is_final = |barrier: &Value| {
        barrier.following().chain(barrier.block().onward(|_| false).instructions()).all(is_idle)
    };
    let (last, others): (Vec<Value>, Vec<Value>) =
        Construct::Barrier.among(&root.instructions()).into_iter().partition(is_final);
    // Clang adds one for `firstprivate`, which the program cannot count on.
    let precedes_all_work = |barrier: &Value| {
        let earlier = std::iter::successors(barrier.previous(), |each| each.previous());
        let mut earlier = earlier.chain(barrier.block().earlier().instructions()).filter_map(Construct::of);
        barrier.metadata(IMPLICIT).is_some() && !earlier.any(Construct::shapes_region)
    };
    if others.iter().all(precedes_all_work) {
        // Code behind a pointer may have left tasks with libomp that use the thread's variables.
        let may_leave_tasks = !last.is_empty() && !functions_containing(module, is_indirect).is_empty();
        for barrier in last {
            if may_leave_tasks {
                let wait = Builder::before(module, barrier).call_named(
                    "__kmpc_omp_taskwait",
                    module.integer(32),
                    &barrier.arguments(),
                );
                wait.set_metadata(WAS_FINAL_BARRIER, module.metadata_node(&[]));
            }
            barrier.erase();
        }
    }
}

pub fn isolate(instruction: Value) {
    use Construct::*;
    if matches!(
        Construct::of(instruction),
        Some(
            StaticLoop
                | StaticLoopEnd
                | DynamicLoop
                | NextChunk
                | Barrier
                | Reduce
                | ReduceEnd
                | Critical
                | CriticalEnd
        )
    ) {
        instruction.split_before();
        instruction.next().into_iter().for_each(Value::split_before);
    }
}
