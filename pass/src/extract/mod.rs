//! Makes a legal region's two modules: the mapper, which runs a task, and the reducer, which runs on the host.

mod bind;
mod calls;
pub mod kernel;
mod records;
mod watch;

use std::collections::BTreeMap;

use omr_format::abi;
use omr_format::bundle::{Symbol, SymbolKind, Traits, Variable, Watch};
use omr_format::kernel::Kernel;

use self::calls::Role;
use crate::legality::Legal;
use crate::llvm::{Builder, Module, Value};
use crate::openmp;

pub struct Extracted {
    pub mapper: Module,
    pub reducer: Module,
    pub traits: Traits,
    /// All that the modules may need of the host, by name.
    pub outside: BTreeMap<String, SymbolKind>,
    /// What the runtime needs even if no module names it: locks, and the functions that a pointer may lead to.
    pub required: Vec<Symbol>,
    /// For a GPU, if that was asked for. An error says why the region does not qualify.
    pub kernels: Option<Result<(Module, Kernel), String>>,
}

pub fn extract(legal: Legal, wants_kernels: bool) -> Result<Extracted, String> {
    let kernels = wants_kernels.then(|| kernel::extract(&legal));
    let reducer = legal.module.copy();
    let reducer_entries = records::add_reducer_entries(&reducer, &legal.deferred)?;
    let mut outside = BTreeMap::new();
    keep_only(&reducer, &reducer_entries)?;
    crate::legality::restore_retry_loops(&reducer);
    if legal.checks.barriers || legal.checks.deferred {
        watch::guard_replay(&reducer);
    }
    calls::redirect(&reducer, Role::Reducer);
    bind::bind(&reducer, &mut outside);

    let mapper = legal.module;
    let mut required: Vec<Symbol> = legal
        .callable
        .iter()
        .map(|&function| Symbol { name: function.name(), kind: bind::kind_of(function) })
        .collect();
    let lock = |name: &String| Symbol {
        name: name.clone(),
        kind: SymbolKind::Data(Variable { name: String::new(), bytes: 0 }),
    };
    required.extend(legal.locks.iter().map(lock));
    watch::watch(&mapper, legal.root, &legal.checks);
    records::record(&mapper, &legal.deferred);
    calls::run_nested(&mapper, &legal.nested);
    calls::mark_barriers(&mapper, legal.root);
    let entry = unpacking_entry(&mapper, legal.root, abi::MAP);
    keep_only(&mapper, &[vec![entry], legal.callable].concat())?;
    calls::redirect(&mapper, Role::Mapper);
    bind::bind(&mapper, &mut outside);
    mapper.verify().and(reducer.verify())?;

    let traits = Traits {
        split: legal.split,
        arguments: legal.arguments,
        sites: legal.deferred.into_iter().map(|deferred| deferred.site).collect(),
        watches: legal
            .checks
            .watched
            .into_iter()
            .map(|watched| Watch { name: watched.name, writes: watched.writes, field: watched.field })
            .collect(),
        footprints: legal.footprints,
        has_all_footprints: legal.has_all_footprints,
        exact_accesses: legal.exact_accesses,
        locks: legal.locks,
        checks_barriers: legal.checks.barriers,
        checks_deferred: legal.checks.deferred,
        stores_library_pointers: legal.stores_library_pointers,
        reads_clock: legal.reads_clock,
    };
    Ok(Extracted { mapper, reducer, traits, outside, required, kernels })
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
