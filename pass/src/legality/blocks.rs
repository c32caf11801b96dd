//! Sets apart the code that belongs to the reduce step: atomics become calls of `__omr_update`, and reductions
//! and critical sections move to functions of their own.

use omr_format::message::{Number, Reason};

use super::loops::{SharedLoop, enclosed, is_end_of};
use super::points_to::{Access, Object, PointsTo};
use super::prepare;
use super::reduction::Reduction;
use super::updates::Update;
use crate::llvm::{Block, Blocks, Builder, Module, Opcode, Value};
use crate::openmp::Construct;
use crate::queries;

const ERRNO: &str = "__errno_location";

pub struct Outlined {
    pub call: Value,
    pub reduction: Option<Reduction>,
}

fn refusal(text: &str) -> Reason {
    Number::SYNCHRONISATION.because(text)
}

pub fn flows_back() -> Reason {
    refusal(
        "the result of an `atomic` or `critical` flows back into the task, so tasks would have to take turns; \
         do all that depends on it inside one `critical` block",
    )
}

/// A critical section that changes shared memory.
struct Section<'a> {
    begin: Value,
    accesses: Vec<&'a Access>,
}

/// The last task must not overwrite a variable that is also `firstprivate`, or `linear`, before all have read it.
/// Where tasks are threads and cannot be held back, its copying out becomes a critical section.
pub fn defer_copies_out(module: &Module, root: Value, memory: &PointsTo) {
    for shared_loop in SharedLoop::all(root).into_iter().flatten() {
        let before = memory.all_effects(shared_loop.start.block().avoidable().instructions()).accesses;
        for copy in shared_loop.copies_out() {
            let writes =
                memory.all_effects(copy.instructions()).accesses.into_iter().filter(|access| access.writes);
            let is_read_before = writes
                .into_iter()
                .any(|write| before.iter().any(|read| memory.conflict(write, read).is_some()));
            let leaves = |block: &&Block| block.successors().iter().any(|&next| !copy.contains(next));
            if let [last] = copy.as_slice().iter().filter(leaves).collect::<Vec<_>>()[..]
                && is_read_before
                && last.successors().len() == 1
            {
                super::retry_loops::make_critical(module, copy.as_slice()[0].first(), last.terminator())
                    .into_iter()
                    .for_each(prepare::isolate);
            }
        }
    }
}

/// Also returns the names of the locks that the host must hold for them. `memory` is out of date afterwards.
pub fn outline(
    module: &Module,
    root: Value,
    memory: &PointsTo,
) -> Result<(Vec<Outlined>, Vec<String>), Reason> {
    let reached = memory.all_effects(root.instructions()).instructions;
    let atomics = shared_atomics(module, memory, &reached)?;
    let mut sections: Vec<Section<'_>> = Vec::new();
    let begins = Construct::Critical.among(&reached);
    for &begin in &begins {
        let is_inner = begins.iter().any(|&outer| outer != begin && enclosed(outer).contains(begin.block()));
        let accesses = memory.all_effects(enclosed(begin).instructions()).accesses;
        // One that only prints needs nothing: output is put in order anyway.
        if !is_inner && accesses.iter().any(|access| memory.writes_shared(access)) {
            sections.push(Section { begin, accesses });
        }
    }
    let locks = locks(memory, &sections);
    let deferred_writes: Vec<&Access> =
        (sections.iter().flat_map(|section| section.accesses.iter().copied()))
            .chain(atomics.iter().flat_map(|(atomic, _)| memory.accesses_of(*atomic)))
            .filter(|access| access.writes)
            .collect();
    let mut erased = Vec::new();
    for section in &sections {
        hoist(section.begin, memory, &deferred_writes, &mut erased);
    }
    // Nothing is erased while the analysis is in use, since a new instruction could take an old one's address.
    let live = |begin: Value| -> Vec<Value> {
        let is_live = |instruction: &Value| !erased.contains(instruction) && !instruction.is_terminator();
        enclosed(begin).instructions().into_iter().filter(is_live).collect()
    };
    let simple: Vec<Option<Vec<Update>>> = sections
        .iter()
        .map(|section| {
            Update::of_block(module, &live(section.begin))
                .filter(|_| enclosed(section.begin).as_slice().len() == 1)
        })
        .collect();
    let is_apart = |section: &Section<'_>| {
        let others = sections
            .iter()
            .zip(&simple)
            .filter(|(_, updates)| updates.is_none())
            .flat_map(|(other, _)| &other.accesses);
        let is_wholly_shared =
            |access: &&Access| !access.writes || memory.objects_of(access).all(Object::is_shared);
        section.accesses.iter().all(is_wholly_shared)
            && others
                .into_iter()
                .all(|other| section.accesses.iter().all(|own| memory.conflict(own, other).is_none()))
    };

    let reads_errno = |section: &&Section<'_>| {
        let reached = memory.all_effects(enclosed(section.begin).instructions()).instructions;
        reached.iter().any(|call| ["perror", ERRNO].contains(&call.callee_name().as_str()))
    };
    let with_errno: Vec<Value> = sections.iter().filter(reads_errno).map(|section| section.begin).collect();

    let mut to_outline = Vec::new();
    for (section, updates) in sections.iter().zip(&simple) {
        match updates.as_ref().filter(|_| is_apart(section)) {
            Some(updates) => {
                let replaced = live(section.begin);
                to_outline.push(Err((section.begin, updates, replaced)));
            }
            None => to_outline.push(Ok(section.begin)),
        }
    }
    for (begin, updates, replaced) in to_outline.iter().filter_map(|choice| choice.as_ref().err()) {
        updates.iter().for_each(|update| update.emit(module, *begin));
        erased.extend(replaced);
        let ends = enclosed(*begin)
            .as_slice()
            .iter()
            .flat_map(|block| block.successors())
            .map(Block::first)
            .collect::<Vec<_>>();
        erased.extend(ends.into_iter().filter(|&end| is_end_of(*begin, end)).chain([*begin]));
    }
    for (atomic, update) in &atomics {
        update.emit(module, *atomic);
        erased.push(*atomic);
    }
    erased.into_iter().for_each(Value::erase);

    to_outline
        .iter()
        .flatten()
        .filter(|begin| with_errno.contains(begin))
        .for_each(|&begin| pass_errno(module, begin));
    let criticals = to_outline
        .into_iter()
        .flatten()
        .map(|begin| Ok(Outlined { call: move_out(begin)?, reduction: None }));
    let reductions = Construct::Reduce.among(&root.instructions()).into_iter().map(|begin| {
        let reduction = Some(Reduction::of(begin)?);
        Ok(Outlined { call: move_out(begin)?, reduction })
    });
    Ok((reductions.chain(criticals).collect::<Result<_, Reason>>()?, locks))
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

/// Outer ones first, as the program takes them.
fn locks(memory: &PointsTo, sections: &[Section<'_>]) -> Vec<String> {
    let with_inner = |section: &Section<'_>| {
        [
            vec![section.begin],
            Construct::Critical
                .among(&memory.all_effects(enclosed(section.begin).instructions()).instructions),
        ]
        .concat()
    };
    let mut seen = std::collections::HashSet::new();
    let variables = sections.iter().flat_map(with_inner).map(|begin| begin.operand(2));
    variables.filter(|&lock| lock.is_variable() && seen.insert(lock)).map(Value::name).collect()
}

fn shared_atomics(
    module: &Module,
    memory: &PointsTo,
    reached: &[Value],
) -> Result<Vec<(Value, Update)>, Reason> {
    let mut atomics = Vec::new();
    for &atomic in
        reached.iter().filter(|&&instruction| instruction.is_atomic() && queries::synchronises(instruction))
    {
        let Some(access) = memory.accesses_of(atomic).find(|access| memory.is_shared(access)) else {
            continue;
        };
        let update =
            Update::of_atomic(module, atomic).filter(|_| memory.objects_of(access).all(Object::is_shared));
        let name = memory.shared_places(access).next().map(|(id, _)| memory.name(id)).unwrap_or_default();
        let unsupported = || {
            refusal(&format!(
                "it reads {name} atomically, so tasks would have to see each other's updates; \
                 do all that depends on the value inside one `critical` block"
            ))
        };
        atomics.push((atomic, update.ok_or_else(unsupported)?));
    }
    Ok(atomics)
}

/// Lets the task compute what a section starts with, as far as no deferred code can change it. The section then
/// gets plain values, and may use what the task has just written.
fn hoist(begin: Value, memory: &PointsTo, deferred_writes: &[&Access], erased: &mut Vec<Value>) {
    let body = enclosed(begin);
    let Some(&first) = body.as_slice().first().filter(|first| first.predecessors().len() == 1) else {
        return;
    };
    let is_unchanged = |access: &Access| {
        !deferred_writes.iter().any(|write| memory.accesses_overlap(access, write))
            && !memory.objects_of(access).any(|object| object == Object::Unknown)
    };
    let is_stable = |instruction: Value| match instruction.opcode() {
        Some(Opcode::LLVMLoad) => {
            !instruction.is_volatile()
                && !instruction.is_atomic()
                && memory.accesses_of(instruction).all(is_unchanged)
        }
        Some(Opcode::LLVMPHI | Opcode::LLVMAlloca) => false,
        _ => !instruction.has_effects() && !instruction.is_terminator(),
    };
    let mut hoisted: Vec<Value> = Vec::new();
    let mut is_sure_to_run = true;
    for instruction in body.instructions() {
        let is_ready = instruction
            .operands()
            .iter()
            .all(|operand| !operand.is_instruction() || !body.contains(operand.block()));
        if let Some(&twin) = hoisted.iter().find(|twin| twin.is_identical_to(instruction)) {
            instruction.replace_with(twin);
            erased.push(instruction);
        } else if is_sure_to_run && instruction.block() == first && is_ready && is_stable(instruction) {
            instruction.move_before(begin.block().predecessors()[0].terminator());
            hoisted.push(instruction);
        }
        is_sure_to_run &= !instruction.is_call() || instruction.callee().is_some_and(Value::is_intrinsic);
    }
}

/// Returns the call that stands in for the code between `begin` and its end.
fn move_out(begin: Value) -> Result<Value, Reason> {
    let body = enclosed(begin);
    let ends: Blocks = body
        .as_slice()
        .iter()
        .flat_map(|block| block.successors())
        .filter(|block| is_end_of(begin, block.first()))
        .collect();
    let invokes: Vec<Value> = body
        .as_slice()
        .iter()
        .map(|block| block.terminator())
        .filter(|last| last.is(Opcode::LLVMInvoke))
        .collect();
    let catches = |invoke: &Value| {
        let handling = invoke.block().successors()[1].onward(|block| is_end_of(begin, block.first()));
        handling
            .as_slice()
            .iter()
            .flat_map(|block| block.successors())
            .any(|block| body.contains(block) || ends.contains(block))
    };
    if invokes.iter().any(catches) {
        return Err(refusal(
            "a `critical` block catches exceptions; move the `try` into a function that it calls",
        ));
    }
    // An exception that leaves the block ends the program, and does so without these too.
    for invoke in invokes {
        invoke.invoke_to_call();
    }
    let function = begin.function();
    function.remove_unreachable_blocks();

    let tangled =
        || refusal("a `critical` block shares code with what surrounds it; move its body into a function");
    let call = Block::outline(enclosed(begin).as_slice())
        .and_then(|outlined| outlined.calls().pop())
        .ok_or_else(tangled)?;
    if call.ty().kind() != crate::llvm::Kind::Void {
        return Err(tangled());
    }
    let markers = ends.as_slice().iter().map(|block| block.first());
    markers.chain([begin]).for_each(Value::erase);
    Ok(call)
}
