//! Thread-local variables. A task uses those of the host's thread with its own number, at the host's addresses.
//!
//! The program has a small function for each such variable, which returns its address in the calling thread. The host
//! calls those on each thread of the team before an entry.

use omr_abi::bundle::ThreadLocal;
use omr_abi::symbols;

use crate::llvm::{BasicBlock, Builder, Module, Opcode, Value};
use crate::openmp::Construct;

/// Adds the function for a variable that other modules know as `name`.
pub fn add_finder(module: &Module, variable: Value, name: &str) -> Value {
    let finder = module.add_function(&symbols::thread_local(name), module.pointer().function(&[], false));
    let builder = Builder::in_new_block(module, finder);
    builder.return_value(builder.call_named("llvm.threadlocal.address.p0", module.pointer(), &[variable]));
    finder
}

pub fn all(module: &Module) -> Vec<Value> {
    module
        .variables()
        .into_iter()
        .filter(|variable| variable.is_thread_local() && !variable.users().is_empty())
        .collect()
}

/// Takes out a `copyin` of plain data and the barrier after it, since the host does that before the entry. Returns the
/// names of its variables.
pub fn take_out_copying(module: &Module, root: Value) -> Vec<String> {
    let copied = |step: Value| {
        let (to, from, bytes) = match step.opcode()? {
            Opcode::LLVMStore if step.operand(0).is(Opcode::LLVMLoad) => {
                (step.operand(1), step.operand(0).operand(0), step.operand(0).ty().bytes(module))
            }
            _ if step.calls_any("llvm.memcpy") => {
                (step.operand(0), step.operand(1), step.operand(2).integer()? as u64)
            }
            _ => return None,
        };
        (to.is_thread_local() && from.is_parameter() && bytes == to.value_type().bytes(module))
            .then(|| to.name())
    };
    let is_copying =
        |block: &BasicBlock| block.name().starts_with("copyin.not.master") && !block.name().contains(".end");
    let Some(block) = root.blocks().into_iter().find(is_copying) else {
        return Vec::new();
    };
    let steps = Vec::from_iter(
        block.instructions().into_iter().filter(|step| step.has_effects() && !step.is(Opcode::LLVMLoad)),
    );
    let barrier = Construct::Barrier.among(&block.onward(|_| false).instructions()).first().copied();
    let is_whole =
        matches!(block.successors()[..], [next] if next.name().starts_with("copyin.not.master.end"));
    let names = steps.iter().map(|&step| copied(step)).collect::<Option<Vec<_>>>().filter(|_| is_whole);
    let Some((names, barrier)) = names.zip(barrier) else { return Vec::new() };
    steps.into_iter().chain([barrier]).for_each(Value::erase);
    names
}

/// Describes those that the region uses or copies in, in the order of their numbers.
pub fn describe(source: &Module, module: &Module, copied_in: &[String]) -> Vec<ThreadLocal> {
    let mut names: Vec<String> =
        all(module).into_iter().map(Value::name).chain(copied_in.iter().cloned()).collect();
    names.sort();
    names.dedup();
    let describe = |name: String| {
        let copied = source.global(&name).filter(|_| copied_in.contains(&name));
        ThreadLocal { copied_bytes: copied.map_or(0, |variable| variable.value_type().bytes(source)), name }
    };
    names.into_iter().map(describe).collect()
}

/// Has a mapper or a reducer ask the runtime for their addresses.
pub fn substitute(module: &Module, known: &[ThreadLocal]) {
    for (number, variable) in
        known.iter().enumerate().filter_map(|(number, each)| Some((number, module.global(&each.name)?)))
    {
        module.replace_in_each_function(variable, |builder| {
            builder.call_named(
                symbols::THREAD_LOCAL,
                module.pointer(),
                &[module.integer(32).constant(number as u64)],
            )
        });
        variable.remove_dead_constant_users();
        variable.erase();
    }
}
