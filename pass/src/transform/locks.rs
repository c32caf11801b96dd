//! Brings other ways to take turns into the form of a `critical` block, so that they are deferred as those are.
//!
//! A mutex or an OpenMP lock starts as a pair of [traps](crate::analysis::traps). Where one function takes it and
//! releases it on every path, the pair becomes a block, whose lock is the mutex's address with a [`LockKind`] added.
//! Any other use stays a trap, which is always right.

use omr_abi::lock::LockKind;
use omr_abi::symbols;

use crate::analysis::traps::is_trapped;
use crate::frontend::loops::{SharedLoop, unwinding_to_the_end};
use crate::llvm::{BasicBlock, Blocks, Builder, Module, Opcode, Structure, Value, reachable};
use crate::openmp::{CRITICAL_LOCK, Construct, MUTEX, ORDERED};
use crate::transform::retry_loops::lock_call;

const PAIRS: [(LockKind, [&str; 2]); 3] = [
    (LockKind::Mutex, ["pthread_mutex_lock", "pthread_mutex_unlock"]),
    (LockKind::OpenMp, ["omp_set_lock", "omp_unset_lock"]),
    (LockKind::NestedOpenMp, ["omp_set_nest_lock", "omp_unset_nest_lock"]),
];

fn calls(call: Value, name: &str) -> bool {
    is_trapped(call)
        && call.target().is_some_and(|trap| trap.operand(0).name() == symbols::host_address(name))
}

pub fn takes_or_releases_lock(call: Value) -> bool {
    is_trapped(call) && PAIRS.iter().flat_map(|(_, names)| names).any(|name| calls(call, name))
}

/// Returns whether there was any.
pub fn make_sections(module: &Module) -> bool {
    let all: Vec<Value> = module.defined_functions().into_iter().flat_map(Value::instructions).collect();
    let mut changed = false;
    for &call in all.iter().filter(|&&call| Construct::of(call) == Some(Construct::Ordered)) {
        let is_begin = call.callee_name() == "__kmpc_ordered";
        let construct = if is_begin { Construct::Critical } else { Construct::CriticalEnd };
        lock_call(module, construct, module.pointer().zero(), call)
            .set_metadata(ORDERED, module.metadata_node(&[]));
    }
    let (ordered, others): (Vec<Value>, Vec<Value>) =
        all.into_iter().partition(|&call| Construct::of(call) == Some(Construct::Ordered));
    ordered.into_iter().for_each(Value::erase);

    let mut uses: Vec<Value> = others.into_iter().filter(|&call| takes_or_releases_lock(call)).collect();
    // None of them throws. With each at the end of its block, blocks lie wholly inside or outside a lock.
    for call in &mut uses {
        *call = if call.is(Opcode::LLVMInvoke) { call.invoke_to_call() } else { *call };
        call.target().into_iter().chain(call.next()).for_each(Value::split_before);
    }
    // An inner lock comes later, and must be converted first.
    let takes = |&call: &Value| Some((call, *PAIRS.iter().find(|(_, [take, _])| calls(call, take))?));
    for (take, (kind, [_, release])) in Vec::from_iter(uses.iter().filter_map(takes)).into_iter().rev() {
        let reports_failure = |user: &Value| user.is_call() && user.block() != take.block();
        if !take.users().iter().all(|user| is_test_for_failure(user) || reports_failure(user)) {
            continue;
        }
        // Taking it cannot fail. What would follow a failure must not count as a way out.
        if !take.users().is_empty() {
            take.replace_with(take.ty().zero());
        }
        let Some(Held { releases, unwinding }) = Held::by(take, release) else { continue };
        let lock = Builder::before(module, take).offset(take.operand(0), kind as u64);
        lock_call(module, Construct::Critical, lock, take).set_metadata(MUTEX, module.metadata_node(&[]));
        for &end in &releases {
            lock_call(module, Construct::CriticalEnd, lock, end);
        }
        [vec![take], releases, unwinding].concat().into_iter().for_each(erase_with_trap);
        changed = true;
    }
    changed
}

/// A `flush` that runs once in each iteration cannot be waiting for another thread, and a task need never see what others
/// write meanwhile. So it only has to keep the task's own accesses in order. Any other stays a trap.
pub fn replace_flushes(module: &Module, root: Value) {
    let structure = Structure::of(root);
    let counters = SharedLoop::all(root).into_iter().flatten().flat_map(|each| each.counters());
    let shared_loops: Vec<_> = counters.map(|counter| structure.loop_around(counter.block())).collect();
    for flush in
        root.instructions().into_iter().filter(|&call| calls(call, "__kmpc_flush")).collect::<Vec<_>>()
    {
        if flush.is(Opcode::LLVMCall) && shared_loops.contains(&structure.loop_around(flush.block())) {
            Builder::before(module, flush).call_void(symbols::FENCE, &[]);
            erase_with_trap(flush);
        }
    }
}

fn is_test_for_failure(user: &Value) -> bool {
    user.predicate().is_some() && user.operand(1).integer() == Some(0)
}

fn erase_with_trap(call: Value) {
    let trap = call.target();
    if !call.users().is_empty() {
        call.replace_with(call.ty().zero());
    }
    call.erase();
    trap.into_iter().for_each(Value::erase);
}

/// The ends of the code that holds a lock.
struct Held {
    releases: Vec<Value>,
    /// Those that only an exception leads to, which then ends the program.
    unwinding: Vec<Value>,
}

impl Held {
    fn by(take: Value, release: &str) -> Option<Self> {
        let (mutex, structure) = (take.operand(0), Structure::of(take.function()));
        let release_in = |block: BasicBlock| {
            block
                .instructions()
                .into_iter()
                .find(|&call| calls(call, release) && is_same(call.operand(0), mutex))
        };
        let onward = |block: BasicBlock| {
            if release_in(block).is_some() { Vec::new() } else { block.normal_successors() }
        };
        let held = reachable(take.block().successors(), onward);
        let (ends, inside): (Vec<BasicBlock>, Vec<BasicBlock>) =
            held.as_slice().iter().partition(|&&block| release_in(block).is_some());
        let inside: Blocks = inside.into_iter().collect();
        let is_entered_here = |block: &BasicBlock| {
            structure.dominates(take.block(), *block)
                && block.predecessors().iter().all(|&from| from == take.block() || inside.contains(from))
        };
        let is_other_way_out = |step: &Value| {
            let is_same_lock = Construct::of(*step) == Some(Construct::Critical)
                && step.operand(CRITICAL_LOCK).roots() == mutex.roots();
            step.is(Opcode::LLVMRet)
                || takes_or_releases_lock(*step)
                || is_same_lock
                || Construct::of(*step)
                    .is_some_and(|construct| construct.shapes_region() || construct == Construct::NextChunk)
        };
        let code = inside.instructions();
        if ends.is_empty()
            || !held.as_slice().iter().all(is_entered_here)
            || code.iter().any(is_other_way_out)
        {
            return None;
        }
        let unwinding =
            unwinding_to_the_end(&code)?.as_slice().iter().filter_map(|&block| release_in(block)).collect();
        Some(Self { releases: ends.into_iter().filter_map(release_in).collect(), unwinding })
    }
}

/// Whether two addresses are computed alike. A thread may release only what it holds, so they then name one lock.
fn is_same(a: Value, b: Value) -> bool {
    let is_step = a.is(Opcode::LLVMLoad) || a.is(Opcode::LLVMGetElementPtr) || a.is_cast();
    let are_operands_same = || a.operands().into_iter().zip(b.operands()).all(|(a, b)| is_same(a, b));
    a == b
        || is_step
            && a.opcode() == b.opcode()
            && a.operands().len() == b.operands().len()
            && are_operands_same()
}
