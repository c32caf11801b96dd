//! Redirects the calls that cannot run in a task as they stand.

use std::collections::HashMap;

use omr_abi::bundle::{SiteKind, Split};
use omr_abi::log::Stream;
use omr_abi::symbols;
use omr_abi::symbols::{Leasing, Sharing};
use omr_abi::trap::Trap;
use omr_libcalls::Call;

use super::unpacking_entry;
use crate::analysis::external::{External, is_indirect};
use crate::analysis::points_to::Signatures;
use crate::analysis::streams::is_standard_stream;
use crate::analysis::traps::{at_line, is_trapped};
use crate::legality::{Deferred, FormatSetting, Lasting, Nested, Plan};
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::openmp::{self, Construct};
use crate::queries::{display_name, this_argument};
use crate::transform::prepare::WAS_FINAL_BARRIER;
use crate::transform::traps;

pub fn run_nested(mapper: &Module, nested: &[Nested]) {
    let mut entries = HashMap::new();
    for &Nested { fork, split, calls_by_pointer } in nested {
        let outlined = fork.operand(openmp::FORK_FUNCTION);
        let entry =
            *entries.entry(outlined).or_insert_with(|| unpacking_entry(mapper, outlined, "omr.nested"));
        let builder = Builder::before(mapper, fork);
        let sharing = match split {
            Split::Team => Sharing::Whole,
            Split::Loop(_) if calls_by_pointer => Sharing::PartsWithPointerCalls,
            Split::Loop(_) => Sharing::Parts,
        };
        let flags = [sharing as u64, matches!(split, Split::Loop(shape) if shape.fusable).into()]
            .map(|flag| mapper.integer(32).constant(flag));
        builder.call_void(
            symbols::NESTED,
            &[entry, builder.pack(&fork.arguments()[openmp::FORK_FUNCTION + 1..]), flags[0], flags[1]],
        );
        fork.erase();
    }
}

/// Only the region's own barriers divide it into phases. Nested ones have a team of one.
pub fn mark_barriers(mapper: &Module, root: Value, plan: &Plan) {
    for barrier in Construct::Barrier.among(&root.instructions()) {
        Builder::before(mapper, barrier).call_void(symbols::BARRIER, &[]);
    }
    // Unseen code may have had a barrier of its own, after which threads use each other's variables.
    if plan.split == Split::Team && !plan.unseen_calls.is_empty() {
        for place in root.instructions().into_iter().filter(|call| call.metadata(WAS_FINAL_BARRIER).is_some())
        {
            Builder::before(mapper, place).call_void(symbols::FINAL_BARRIER, &[]);
        }
    }
}

/// A part that is set to the value which the region found may still undo what an earlier task did.
pub fn announce_format_settings(module: &Module, settings: &[FormatSetting]) {
    for &FormatSetting { instruction, stream, parts } in settings {
        let parts = module.integer(32).constant(parts.into());
        Builder::before(module, instruction).call_void(symbols::SETS_FORMAT, &[stream, parts]);
    }
}

/// No code follows a `critical` block that always ends the program, so a task must not go on past its record.
pub fn trap_endless_blocks(mapper: &Module, deferred: &[Deferred]) {
    let returns = |code: Value| code.instructions().iter().any(|last| last.is(Opcode::LLVMRet));
    let endless = deferred.iter().filter(|each| !each.call.callee().is_some_and(returns));
    for next in endless.filter_map(|each| each.call.next()) {
        traps::set(mapper, next, None, Trap::Quiet, "ends the program in a `critical` block");
    }
}

pub fn trap_disguises(mapper: &Module, steps: &[Value]) {
    for &step in steps {
        let deed = format!("keeps a pointer{} that may lie outside its own allocation", at_line(step));
        traps::set(mapper, step, None, Trap::Quiet, &deed);
    }
}

/// The instruction that runs when a call has returned, and at no other time.
pub fn after_return(call: Value) -> Value {
    call.next().unwrap_or_else(|| call.block().successors()[0].split_edges_from(&[call.block()]).terminator())
}

/// Tells the runtime when each of these calls begins and ends.
pub fn lease(mapper: &Module, Lasting { calls, must_be_leased }: &Lasting) {
    let tell = |step: Leasing, before: Value| {
        Builder::before(mapper, before)
            .call_void(symbols::LEASE, &[mapper.integer(32).constant(step as u64)]);
    };
    for &call in calls {
        tell(if *must_be_leased { Leasing::Insist } else { Leasing::Begin }, call);
        tell(Leasing::End, after_return(call));
    }
    for catch in mapper.calls_of("__cxa_begin_catch").into_iter().filter(|_| !calls.is_empty()) {
        tell(Leasing::Catch, catch);
    }
}

/// Whether a task may hold back anything that must take effect before each call of code that only the host has.
pub fn holds_back(mapper: &Module, plan: &Plan) -> bool {
    let mut streams = Stream::ALL.iter().filter_map(|stream| stream.object_name());
    // In a team, such code may wait for the other threads by any means, and then expect the reductions to be complete.
    let is_awaited = |deferred: &Deferred| {
        plan.split == Split::Team || matches!(deferred.site.kind, SiteKind::Critical { .. })
    };
    plan.logs
        || plan.checks.defers
        || plan.deferred.iter().any(is_awaited)
        || streams.any(|name| mapper.global(name).is_some())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Mapper,
    /// It calls the host's code where it is.
    Reducer,
}

/// With `signatures`, a call through a pointer reaches only the copies that the analysis has linked to it.
/// `hands_over` tells the calls before which the host may have more to do than to look up an address.
pub fn redirect(
    module: &Module,
    role: Role,
    signatures: Option<&Signatures>,
    hands_over: impl Fn(Value) -> bool,
) {
    forget_effects(module);
    let translates = role == Role::Mapper;
    let calls_by_pointer =
        module.defined_functions().into_iter().flat_map(Value::instructions).any(is_indirect);
    let translated = |call: Value, pointer: Value| {
        let signature =
            signatures.filter(|_| is_indirect(call)).map_or(0, |all| all.number(call.call_type()));
        let arguments = [pointer, module.integer(32).constant(signature.into())];
        let here = Builder::before(module, call).call_named(symbols::CODE, module.pointer(), &arguments);
        if !hands_over(call) {
            // It is a pure function of the address, which lets LLVM move it out of loops.
            ["memory", "willreturn"].into_iter().for_each(|flag| here.add_flag(flag));
        }
        here
    };
    for call in module
        .defined_functions()
        .into_iter()
        .flat_map(Value::instructions)
        .filter(|instruction| instruction.is_call())
        .collect::<Vec<_>>()
    {
        match External::called_by(call) {
            None if translates && is_indirect(call) && !is_trapped(call) => {
                call.set_target(translated(call, call.target().unwrap_or(call)))
            }
            Some(External::OpenMp(construct)) => {
                if translates && calls_by_pointer && openmp::awaits_tasks(call) {
                    Builder::before(module, call).call_void(symbols::AWAIT_TASKS, &[]);
                }
                simplify_construct(module, call, construct)
            }
            Some(External::Library(Call::Comparing { comparison, .. }))
                if translates && !call.operand(comparison as usize).is_function() =>
            {
                call.set_operand(comparison as usize, translated(call, call.operand(comparison as usize)));
            }
            Some(External::Library(Call::Print { file })) => {
                let stream = Builder::before(module, call).call_named(
                    symbols::STREAM,
                    module.pointer(),
                    &[call.operand(file as usize)],
                );
                call.set_operand(file as usize, stream);
            }
            Some(External::Library(Call::PrintStandard)) if call.callee_name() == "printf" => {
                print_to_file(module, call, "fprintf")
            }
            Some(External::Library(Call::PrintStandard)) if call.callee_name() == "__printf_chk" => {
                print_to_file(module, call, "__fprintf_chk")
            }
            Some(External::Library(_))
                if translates
                    && omr_libcalls::takes_stream(&call.callee_name())
                    && !is_standard_stream(call.operand(0)) =>
            {
                Builder::before(module, call).call_void(symbols::OWN_STREAM, this_argument(call).as_slice());
            }
            Some(External::Library(Call::HostIfReached)) => {
                let kind = match call.callee_name().as_str() {
                    "__cxa_guard_acquire" => Trap::GuardAcquire,
                    "__cxa_atexit" => Trap::Harmless,
                    _ => Trap::GuardRelease,
                };
                let guard = display_name(call.operand(0));
                let variable = guard.strip_prefix("guard variable for ").unwrap_or(&guard);
                let deed = format!("initialises the static `{variable}`{}", at_line(call));
                traps::set(module, call, call.callee(), kind, &deed);
            }
            Some(External::HostBound(_) | External::Unknown) => {
                let name = call.callee().map(display_name).unwrap_or_default();
                traps::set(
                    module,
                    call,
                    call.callee(),
                    Trap::Opaque,
                    &format!("calls `{name}`{}", at_line(call)),
                );
            }
            _ => {}
        }
    }
    substitute_streams(module);
}

/// An optimised file says which memory each function touches. That leaves out the calls of the runtime that are added.
fn forget_effects(module: &Module) {
    for function in module.defined_functions() {
        let calls = function.instructions().into_iter().filter(|&call| is_indirect(call));
        for claim in [function].into_iter().chain(function.calls()).chain(calls) {
            ["memory", "nosync", "nofree", "speculatable"]
                .into_iter()
                .for_each(|flag| claim.remove_flag(flag));
        }
    }
}

fn simplify_construct(module: &Module, call: Value, construct: Construct) {
    use Construct::*;
    let null = module.pointer().zero();
    match construct {
        Critical | CriticalEnd if !call.operand(openmp::CRITICAL_LOCK).is_null() => call.set_operand(0, null),
        ForkClause | StaticLoopEnd | Barrier | ReduceEnd | Critical | CriticalEnd | Nothing => {
            if call.ty().is_integer() {
                call.replace_with(call.ty().zero());
            }
            call.erase();
        }
        StaticLoop | NextChunk => pass_copies(module, call),
        // Their locations and locks would only keep the host's variables in use.
        Reduce => [0, openmp::REDUCE_FUNCTION, openmp::REDUCE_FUNCTION + 1]
            .into_iter()
            .for_each(|index| call.set_operand(index, null)),
        _ if call.callee_name().starts_with("__kmpc_") => call.set_operand(0, null),
        _ => {}
    }
}

/// A bound whose address has escaped is read again after every store, and then its loop cannot be vectorised.
fn pass_copies(module: &Module, call: Value) {
    call.set_operand(0, module.pointer().zero());
    let Some(next) = call.next().filter(|_| call.is(Opcode::LLVMCall)) else { return };
    let (before, after) = (Builder::before(module, call), Builder::before(module, next));
    for (position, bound) in
        call.arguments().into_iter().enumerate().filter(|(_, bound)| bound.is(Opcode::LLVMAlloca))
    {
        let (ty, copy) = (bound.allocated_type(), before.local(bound.allocated_type()));
        before.store(before.load(ty, bound), copy);
        call.set_operand(position, copy);
        after.store(after.load(ty, copy), bound);
    }
}

/// Rust cannot define a variadic function, so these get a file instead.
fn print_to_file(module: &Module, call: Value, name: &str) {
    let call = if call.is(Opcode::LLVMInvoke) { call.invoke_to_call() } else { call };
    let fixed = if name == "fprintf" {
        vec![module.pointer(); 2]
    } else {
        vec![module.pointer(), module.integer(32), module.pointer()]
    };
    let callee =
        module.function(name).unwrap_or_else(|| module.add_function(name, call.ty().function(&fixed, true)));
    let file = Builder::before(module, call).call_named(symbols::STANDARD_OUTPUT, module.pointer(), &[]);
    call.prepend_argument(callee, file);
}

fn substitute_streams(module: &Module) {
    for (index, object) in Stream::ALL.iter().filter_map(|stream| stream.object_name()).enumerate() {
        let Some(object) = module.global(object) else { continue };
        // The host's object is passed only so that the program records its address.
        let arguments = [module.integer(32).constant(index as u64), object];
        module.replace_in_each_function(object, |builder| {
            builder.call_named(symbols::OSTREAM, module.pointer(), &arguments)
        });
    }
}
