//! Makes a planned region's modules: the mapper, which runs a task, and the reducer, which runs deferred code on the host.
//!
//! The mapper is instrumented once, for workers and for the host alike. Where the two need different things, each then
//! gets a copy without what is the other's. The host's is the *live* mapper, since it works in the program's live memory.

mod bind;
mod calls;
mod containers;
mod files;
pub mod kernel;
mod live;
mod records;
mod watch;

use std::collections::BTreeMap;

use omr_abi::bundle::{Symbol, SymbolKind, ThreadLocal, Traits, Variable};
use omr_abi::kernel::Kernel;
use omr_abi::symbols;

use self::calls::Role;
use super::thread_locals::substitute as substitute_thread_locals;
use super::{outline, retry_loops};
use crate::analysis::external::is_indirect;
use crate::analysis::points_to::Signatures;
use crate::legality::Plan;
use crate::llvm::{Builder, Module, Value};
use crate::openmp::{self, Construct};

/// A region that can be distributed, with its deferred code set apart.
pub struct Planned {
    pub module: Module,
    /// The outlined function.
    pub root: Value,
    /// What a call through a pointer may reach.
    pub callable: Vec<Value>,
    pub arguments: Vec<Variable>,
    /// Of the `critical` blocks that became updates.
    pub locks: Vec<String>,
    /// The program's own functions that traps lead to.
    pub host_functions: Vec<String>,
    pub thread_locals: Vec<ThreadLocal>,
    pub cancels: bool,
    pub plan: Plan,
}

pub struct Extracted {
    pub mapper: Module,
    /// Present if the host's threads need another mapper than the workers.
    pub live_mapper: Option<Module>,
    pub reducer: Module,
    pub traits: Traits,
    /// All that the modules may need of the host, by name.
    pub outside: BTreeMap<String, SymbolKind>,
    /// What the runtime needs even if no module names it: locks, and the functions that a pointer may lead to.
    pub required: Vec<Symbol>,
    /// For a GPU, if that was asked for. An error says why the region does not qualify.
    pub kernels: Option<Result<(Module, Kernel), String>>,
}

pub fn extract(planned: Planned, wants_kernels: bool) -> Result<Extracted, String> {
    let kernels = wants_kernels.then(|| kernel::extract(&planned));
    let Planned {
        module: mapper,
        root,
        callable,
        arguments,
        locks,
        host_functions,
        thread_locals,
        cancels,
        plan,
    } = planned;
    let (checks, mut outside) = (&plan.checks, BTreeMap::new());
    calls::announce_format_settings(&mapper, &plan.format_settings);
    for (code, lock) in plan.deferred.iter().filter_map(|each| each.call.callee().zip(each.reduction_lock)) {
        outline::hold_throughout(&mapper, code, lock);
    }
    let reducer = reducer(&mapper, &plan)?;
    substitute_thread_locals(&reducer, &thread_locals);
    bind::bind(&reducer, &mut outside);

    let has_barriers = !Construct::Barrier.among(&root.instructions()).is_empty();
    // Only the watches depend on which copy a pointer leads to.
    let signatures = (has_barriers || checks.defers).then(|| Signatures::of_calls_in(&mapper));
    let function = |&function: &Value| Symbol {
        name: function.name(),
        kind: bind::kind_of(function),
        signature: signatures.as_ref().map_or(0, |signatures| signatures.of_function(function)),
    };
    let address =
        |name: &str| Symbol::new(name, SymbolKind::Data(Variable { name: String::new(), bytes: 0 }));
    let finders = thread_locals.iter().map(|variable| symbols::thread_local(&variable.name));
    let required = callable
        .iter()
        .map(function)
        .chain(locks.iter().cloned().chain(finders).map(|name| address(&name)))
        .collect();

    let holds_back = calls::holds_back(&mapper, &plan);
    calls::trap_disguises(&mapper, &plan.disguises);
    calls::lease(&mapper, &plan.lasting);
    watch::watch(&mapper, root, checks);
    watch::bound(&mapper, checks)?;
    watch::poll(&mapper, &plan.polled);
    live::mark_direct_updates(&mapper, &checks.direct);
    calls::trap_endless_blocks(&mapper, &plan.deferred);
    records::record(&mapper, &plan.deferred);
    calls::run_nested(&mapper, &plan.nested);
    calls::mark_barriers(&mapper, root, &plan);
    let entry = unpacking_entry(&mapper, root, symbols::MAP);
    keep_only(&mapper, &[vec![entry], callable].concat())?;
    if plan.calls_by_pointer {
        // An `atomic` that stays in the task seemed to change private data, but unseen code may hand out any pointer.
        retry_loops::restore_retry_loops(&mapper);
    }
    // The other calls are given a comparison, which may be any function.
    let may_be_unseen = |call: Value| !is_indirect(call) || plan.unseen_calls.contains(&call.call_type());
    calls::redirect(&mapper, Role::Mapper, signatures.as_ref(), |call| holds_back && may_be_unseen(call));
    if plan.tracks_heap() {
        containers::follow_strings(&mapper);
    }
    files::announce(&mapper);
    substitute_thread_locals(&mapper, &thread_locals);
    let live_mapper = live::split_off(&mapper, &plan, &locks);
    for module in live_mapper.iter().chain([&mapper]) {
        bind::bind(module, &mut outside);
    }
    live_mapper.iter().chain([&mapper, &reducer]).try_for_each(Module::verify)?;

    let traits = Traits {
        split: plan.split,
        arguments,
        sites: plan.deferred.into_iter().map(|deferred| deferred.site).collect(),
        locks,
        footprints: plan.footprints,
        has_all_footprints: plan.has_all_footprints,
        exact_accesses: plan.exact_accesses,
        has_barriers,
        defers: checks.defers,
        checks_barriers: checks.barriers,
        checks_deferred: checks.deferred,
        speculates: checks.speculates,
        word_bytes: checks.word_bytes,
        copies_bytes: checks.copies_bytes,
        watches: plan.checks.watched.into_iter().map(|watched| watched.watch).collect(),
        nested_teams: plan.nested_teams,
        stores_library_pointers: plan.stores_library_pointers,
        is_unrepeatable: plan.reads_clock
            || plan.uses_files
            || !plan.polled.is_empty()
            || !plan.lasting.calls.is_empty(),
        uses_files: plan.uses_files,
        calls_by_pointer: plan.calls_by_pointer,
        is_ordered: plan.is_ordered,
        cancels,
        written_through: plan.written_through,
        has_traps: plan.uses_files || !mapper.calls_of(symbols::TRAP).is_empty(),
        host_functions,
        thread_locals,
        polls: !plan.polled.is_empty(),
        logs: plan.logs,
    };
    Ok(Extracted { mapper, live_mapper, reducer, traits, outside, required, kernels })
}

fn reducer(module: &Module, plan: &Plan) -> Result<Module, String> {
    let reducer = module.copy();
    keep_only(&reducer, &records::add_reducer_entries(&reducer, &plan.deferred)?)?;
    retry_loops::restore_retry_loops(&reducer);
    if plan.checks.deferred || plan.checks.speculates {
        watch::guard_replay(&reducer);
        containers::guard(&reducer);
    }
    if plan.checks.deferred || plan.checks.speculates || plan.tracks_heap() {
        containers::follow_strings(&reducer);
    }
    if plan.deferred.iter().any(|deferred| deferred.prints_to_stream) {
        containers::divert_printing(&reducer);
    }
    calls::redirect(&reducer, Role::Reducer, None, |_| false);
    Ok(reducer)
}

/// The other functions become internal, and go unless these use them.
fn keep_only(module: &Module, exported: &[Value]) -> Result<(), String> {
    bind::replace_function_addresses(module);
    for function in module.defined_functions().into_iter().filter(|function| !exported.contains(function)) {
        function.set_linkage(crate::llvm::Linkage::LLVMInternalLinkage);
    }
    module.run_passes("globaldce", "x86-64")
}

/// A `void (void *)` that calls `function` with the fields of a structure.
fn entry_point(
    module: &Module,
    function: Value,
    name: &str,
    arguments: impl FnOnce(&Builder<'_>, Value) -> Vec<Value>,
) -> Value {
    let entry = module.add_function(name, module.void().function(&[module.pointer()], false));
    entry.inherit_attributes(function);
    let builder = Builder::in_new_block(module, entry);
    builder.call(function, &arguments(&builder, entry.parameters()[0]));
    builder.return_void();
    entry
}

/// For an outlined function, whose arguments are all of a pointer's size.
fn unpacking_entry(module: &Module, outlined: Value, name: &str) -> Value {
    entry_point(module, outlined, name, |builder, packed| {
        let types: Vec<_> = outlined
            .parameters()
            .iter()
            .skip(openmp::THREAD_PARAMETERS)
            .map(|parameter| parameter.ty())
            .collect();
        let thread_numbers =
            [(); openmp::THREAD_PARAMETERS].map(|()| builder.pack(&[module.integer(32).zero()]));
        [thread_numbers.to_vec(), builder.unpack(&types, packed)].concat()
    })
}
