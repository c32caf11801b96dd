//! Sets apart the code that belongs to the reduce step: atomics become calls of `__omr_update`, and reductions
//! and critical sections move to functions of their own.

use omr_abi::symbols;
use omr_abi::update::{Operator, UpdateKind};
use omr_support::message::Reason;

use super::{prepare, retry_loops};
use crate::analysis::external::ERRNO;
use crate::analysis::thread_state::{GET_SSE_MODE, SET_SSE_MODE, reads_errno};
use crate::frontend::loops::{enclosed, is_end_of};
use crate::frontend::reduction::{FOLDS_PARTIALS, Reduction};
use crate::legality::counters::Increment;
use crate::legality::sections::{HOISTED, Section, Treatment, refusal};
use crate::legality::updates::Update;
use crate::legality::{Outlined, Shape};
use crate::llvm::AtomicOperator::{LLVMAtomicRMWBinOpAdd, LLVMAtomicRMWBinOpSub};
use crate::llvm::{BasicBlock, Blocks, Builder, Kind, Module, Opcode, Value};
use crate::openmp::{CRITICAL_LOCK, Construct, MUTEX};

pub fn apply_shape(module: &Module, shape: &Shape) {
    shape.dependent.iter().for_each(|access| access.remove_metadata("llvm.access.group"));
    shape.replaced_barriers.iter().copied().for_each(Value::erase);
    for &[first, last] in &shape.late_copies {
        retry_loops::make_critical(module, first, last).into_iter().for_each(prepare::isolate);
    }
}

/// Lets the task compute what a section starts with. The section then gets plain values, and may use what the task has
/// just written.
pub fn hoist(module: &Module, Section { begin, stable_loads }: &Section) {
    let body = enclosed(*begin);
    let Some(&first) = body.as_slice().first().filter(|first| first.predecessors().len() == 1) else {
        return;
    };
    let is_stable = |instruction: Value| match instruction.opcode() {
        Some(Opcode::LLVMLoad) => stable_loads.contains(&instruction),
        Some(Opcode::LLVMPHI | Opcode::LLVMAlloca) => false,
        _ => !instruction.has_effects() && !instruction.is_terminator(),
    };
    let (mut hoisted, mut is_sure_to_run) = (Vec::<Value>::new(), true);
    for instruction in body.instructions() {
        let is_ready = instruction
            .operands()
            .iter()
            .all(|operand| !operand.is_instruction() || !body.contains(operand.block()));
        let may_stop = instruction.is_call() && !instruction.callee().is_some_and(Value::is_intrinsic);
        // No access shows that a call sets `errno`.
        let may_differ = reads_errno(instruction) && !(is_sure_to_run && instruction.block() == first);
        if let Some(&twin) = hoisted.iter().find(|twin| twin.is_identical_to(instruction) && !may_differ) {
            instruction.replace_with(twin);
            instruction.erase();
        } else if is_sure_to_run && instruction.block() == first && is_ready && is_stable(instruction) {
            instruction.move_before(begin.block().predecessors()[0].terminator());
            instruction.set_metadata(HOISTED, module.metadata_node(&[]));
            hoisted.push(instruction);
        }
        is_sure_to_run &= !may_stop;
    }
    use_own_errno(module, &body);
}

/// A section may run on another thread, where its calls set another `errno` than the one whose address the task has.
fn use_own_errno(module: &Module, body: &Blocks) {
    let accesses = body
        .instructions()
        .into_iter()
        .filter(|each| each.is(Opcode::LLVMLoad) || each.is(Opcode::LLVMStore));
    for access in accesses {
        let position = usize::from(access.is(Opcode::LLVMStore));
        let address = access.operand(position);
        if address.callee_name() == ERRNO && !body.contains(address.block()) {
            access.set_operand(
                position,
                Builder::before(module, access).call_named(ERRNO, module.pointer(), &[]),
            );
        }
    }
}

/// Also returns the names of the locks that updates hold, in the order of their numbers.
pub fn outline(
    module: &Module,
    root: Value,
    treatment: Treatment,
) -> Result<(Vec<Outlined>, Vec<String>), Reason> {
    let mut locks = Vec::new();
    for (begin, updates) in treatment.combined {
        let lock = Some(begin.operand(CRITICAL_LOCK)).filter(|lock| lock.is_variable()).map(|lock| {
            locks.extend(Some(lock.name()).filter(|name| !locks.contains(name)));
            locks.iter().position(|name| *name == lock.name()).unwrap_or(0) as u8
        });
        updates.iter().for_each(|update| emit(module, update, lock, begin));
        let (body, ends) = (enclosed(begin).instructions(), ends(begin));
        let markers = ends.as_slice().iter().map(|block| block.first()).chain([begin]);
        body.into_iter().filter(|each| !each.is_terminator()).chain(markers).for_each(Value::erase);
    }
    for (atomic, update) in treatment.atomics {
        emit(module, &update, None, atomic);
        atomic.erase();
    }

    let reductions = Construct::Reduce.among(&root.instructions()).into_iter().map(|begin| {
        let reduction = Reduction::of(begin)?;
        reduction.combine.set_attribute(FOLDS_PARTIALS, "");
        let call = if treatment.in_tasks_mode.contains(&begin) {
            move_out_with_mode(module, begin)
        } else {
            move_out(begin)
        }?;
        Ok(Outlined { call, reduction: Some(reduction) })
    });
    let criticals = treatment.replayed.into_iter().map(|(begin, reads_errno)| {
        if reads_errno {
            pass_errno(module, begin);
        }
        let (lock, is_mutex) = (begin.operand(CRITICAL_LOCK), begin.metadata(MUTEX).is_some());
        // This use only makes a mutex's address a parameter of the moved code.
        let first = enclosed(begin).instructions().into_iter().find(|step| !step.is(Opcode::LLVMPHI));
        let user =
            first.filter(|_| !lock.is_constant()).map(|first| Builder::before(module, first).offset(lock, 1));
        let call = move_out(begin)?;
        let lock = user.map_or(lock, |user| user.operand(0));
        user.into_iter().for_each(Value::erase);
        if let Some(code) = call.callee().filter(|_| !lock.is_null()) {
            let begin = hold_throughout(module, code, lock);
            if is_mutex {
                begin.set_metadata(MUTEX, module.metadata_node(&[]));
            }
        }
        Ok(Outlined { call, reduction: None })
    });
    Ok((reductions.chain(criticals).collect::<Result<_, Reason>>()?, locks))
}

fn emit(module: &Module, update: &Update, lock: Option<u8>, before: Value) {
    let (builder, mut operand) = (Builder::before(module, before), update.operand);
    if update.operator.is_float() && operand.ty().kind() == Kind::Float {
        operand = builder.cast(Opcode::LLVMFPExt, operand, module.double());
    }
    if update.negates {
        operand = builder.negate(operand);
    }
    let kind = UpdateKind::new(update.operator, update.target.ty().bytes(module), lock);
    let kind = module.integer(32).constant(kind.0.into());
    builder.call_void(
        symbols::UPDATE,
        &[update.pointer, builder.word(operand, update.operator.is_signed()), kind],
    );
}

/// So the host takes a lock when the program would, and no other. Returns the call that takes it.
pub fn hold_throughout(module: &Module, code: Value, lock: Value) -> Value {
    for last in code.instructions().into_iter().filter(|last| last.is(Opcode::LLVMRet)) {
        retry_loops::lock_call(module, Construct::CriticalEnd, lock, last);
    }
    retry_loops::lock_call(module, Construct::Critical, lock, code.entry().terminator())
}

/// Has a task only note that it sets a [mark](crate::legality::marks), and update the variable as it ends.
pub fn set_mark_at_end(module: &Module, assignments: &[Value]) {
    let (root, [value, variable]) =
        (assignments[0].function(), [0, 1].map(|index| assignments[0].operand(index)));
    let (bit, at_start) = (module.integer(1), Builder::before(module, root.entry().terminator()));
    let is_set = at_start.local(bit);
    at_start.store(bit.zero(), is_set);
    for &assignment in assignments {
        Builder::before(module, assignment).store(bit.constant(1), is_set);
        assignment.erase();
    }
    let kind = UpdateKind::new(Operator::Store, value.ty().bytes(module), None);
    for last in root.instructions().into_iter().filter(|last| last.is(Opcode::LLVMRet)).collect::<Vec<_>>() {
        let (before, builder) = (last.block(), Builder::before(module, last));
        let test = builder.load(bit, is_set);
        let arguments = [variable, builder.word(value, false), module.integer(32).constant(kind.0.into())];
        let update = builder.call_void(symbols::UPDATE, &arguments);
        [update, last].into_iter().for_each(Value::split_before);
        before.terminator().erase();
        Builder::at_end(module, before).branch(test, update.block(), last.block());
    }
}

pub fn make_atomic(module: &Module, increment: &Increment) {
    let Increment { load, sum, store } = *increment;
    let operator = if sum.is(Opcode::LLVMSub) { LLVMAtomicRMWBinOpSub } else { LLVMAtomicRMWBinOpAdd };
    Builder::before(module, store).update(operator, store.operand(1), increment.amount());
    [store, sum, load].into_iter().for_each(Value::erase);
}

/// Gives a section the task's `errno`.
fn pass_errno(module: &Module, begin: Value) {
    let address = |builder: &Builder<'_>| builder.call_named(ERRNO, module.pointer(), &[]);
    let first =
        enclosed(begin).instructions().into_iter().find(|instruction| !instruction.is(Opcode::LLVMPHI));
    let before = Builder::before(module, begin.block().predecessors()[0].terminator());
    if let Some(inside) = first.map(|first| Builder::before(module, first)) {
        inside.store(before.load(module.integer(32), address(&before)), address(&inside));
    }
}

/// As [`move_out`], for code that must compute in the floating-point mode which the task has at that point.
fn move_out_with_mode(module: &Module, begin: Value) -> Result<Value, Reason> {
    let word = module.integer(32);
    let get = |builder: &Builder<'_>| {
        let slot = builder.local(word);
        builder.call_void(GET_SSE_MODE, &[slot]);
        builder.load(word, slot)
    };
    let set = |builder: &Builder<'_>, mode: Value| {
        let slot = builder.local(word);
        builder.store(mode, slot);
        builder.call_void(SET_SSE_MODE, &[slot]);
    };
    let first = enclosed(begin).instructions().into_iter().find(|step| !step.is(Opcode::LLVMPHI));
    let Some(first) = first else { return move_out(begin) };
    // This use only makes the task's mode a parameter of the moved code.
    let tasks_mode = get(&Builder::before(module, begin.block().predecessors()[0].terminator()));
    let user = Builder::before(module, first).binary(Opcode::LLVMAdd, tasks_mode, tasks_mode);
    let call = move_out(begin)?;

    let code = user.function();
    let at_start = Builder::before(module, code.entry().terminator());
    let hosts_mode = get(&at_start);
    set(&at_start, user.operand(0));
    user.erase();
    for last in code.instructions().into_iter().filter(|last| last.is(Opcode::LLVMRet)) {
        set(&Builder::before(module, last), hosts_mode);
    }
    Ok(call)
}

/// The blocks that hold the calls which end a section.
fn ends(begin: Value) -> Blocks {
    let successors =
        enclosed(begin).as_slice().iter().flat_map(|block| block.successors()).collect::<Vec<_>>();
    successors.into_iter().filter(|block| is_end_of(begin, block.first())).collect()
}

/// Returns the call that stands in for the code between `begin` and its end.
fn move_out(begin: Value) -> Result<Value, Reason> {
    let (body, ends) = (enclosed(begin), ends(begin));
    let invokes: Vec<Value> = body
        .as_slice()
        .iter()
        .map(|block| block.terminator())
        .filter(|last| last.is(Opcode::LLVMInvoke))
        .collect();
    // An exception that leaves the block ends the program, and does so without these too.
    for invoke in invokes {
        invoke.invoke_to_call();
    }
    let function = begin.function();
    function.remove_unreachable_blocks();

    let tangled =
        || refusal("a `critical` block shares code with what surrounds it; move its body into a function");
    let call = BasicBlock::outline(enclosed(begin).as_slice())
        .and_then(|outlined| outlined.calls().pop())
        .ok_or_else(tangled)?;
    if call.ty().kind() != Kind::Void {
        return Err(tangled());
    }
    let markers = ends.as_slice().iter().map(|block| block.first());
    markers.chain([begin]).for_each(Value::erase);
    Ok(call)
}
