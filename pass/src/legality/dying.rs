//! Liberty: destroying a task's variable at the end of a `critical` block that has moved from it.
//!
//! After `hits.push_back(std::move(hit))`, the destructor of `hit` reads what the block left there, so the block could
//! not be deferred. But the destructor may just as well run inside the block, if all that it does is to free memory, and
//! if nothing uses the variable or what it points to in between. The variable is then *dying*: the host destroys its own
//! copy, and the task never looks at the original again.

use omr_libcalls::is_listed;
use rustc_hash::FxHashSet;

use crate::analysis::containers::Change;
use crate::analysis::external::{External, is_indirect};
use crate::analysis::points_to::{Manner, Object, PointsTo};
use crate::frontend::loops::{enclosed, is_end_of};
use crate::llvm::{BasicBlock, Opcode, Structure, Value, reachable};
use crate::openmp::Construct;

pub struct Dying {
    /// The call that starts its life.
    pub start: Value,
    /// Its destructor's calls.
    pub destructors: Vec<Value>,
    /// The calls that end the blocks which take it over.
    pub ends: Vec<Value>,
}

pub fn is_destructor(function: Value) -> bool {
    let name = function.name();
    let name = name.split('.').next().unwrap_or_default();
    name.starts_with("_ZN") && (name.ends_with("D1Ev") || name.ends_with("D2Ev"))
}

fn only_frees(memory: &PointsTo, call: Value) -> bool {
    let is_string = |step: Value| matches!(Change::of(step), Some(Change::Strings { after: [], .. }));
    let is_quiet = |&step: &Value| match External::called_by(step) {
        None => !is_indirect(step) && !step.is_atomic(),
        Some(External::Intrinsic | External::Library(omr_libcalls::Call::Free)) => true,
        _ => {
            is_string(step)
                || is_listed(
                    "_ZNSaI* _ZNKSt7__cxx1112basic_string* __cxa_begin_catch _ZSt9terminatev",
                    &step.callee_name(),
                )
        }
    };
    let effects = memory.all_effects(vec![call]);
    call.callee().is_some_and(is_destructor)
        && effects.instructions.iter().all(is_quiet)
        && effects.accesses.iter().all(|access| {
            // The same functions may also destroy shared objects.
            let is_librarys = is_listed("_ZNSt* _ZSt* _ZN9__gnu_cxx*", &access.instruction.function().name());
            let is_tidying = access.manner == Manner::Free || is_string(access.instruction) || is_librarys;
            let destructor = access.instruction.function();
            let is_own_field =
                is_destructor(destructor) && access.pointer.roots() == destructor.parameters()[..1];
            is_tidying || is_own_field || !access.writes
        })
}

pub fn find(root: Value, memory: &PointsTo) -> Vec<Dying> {
    let (instructions, structure) = (root.instructions(), Structure::of(root));
    let tidying: FxHashSet<Value> =
        instructions.iter().copied().filter(|&call| only_frees(memory, call)).collect();
    let begins = Construct::Critical.among(&instructions);
    let is_outermost = |begin: &&Value| !begins.iter().any(|&outer| enclosed(outer).contains(begin.block()));
    let outermost: Vec<Value> = begins.iter().filter(is_outermost).copied().collect();
    let dying = |variable: Value| {
        let users = variable.users();
        let with = |prefix: &str| Vec::from_iter(users.iter().copied().filter(|user| user.calls_any(prefix)));
        let (&[start], deaths) = (&with("llvm.lifetime.start")[..], with("llvm.lifetime.end")) else {
            return None;
        };
        let destroys = |call: &Value| call.callee().is_some_and(is_destructor) && call.operand(0) == variable;
        let destructors: Vec<Value> = users.iter().copied().filter(destroys).collect();
        // A structure's first member has the same address, and an unfinished one is destroyed member by member.
        let whole = *destructors.iter().find(|call| call.following().any(|later| deaths.contains(&later)))?;
        let owned = memory.published(&[], &[variable]);
        let touches = |steps: Vec<Value>, is_wanted: &dyn Fn(bool, Object) -> bool| {
            let effects = memory.all_effects(steps);
            effects
                .accesses
                .iter()
                .any(|access| memory.objects_of(access).any(|object| is_wanted(access.writes, object)))
                || effects.instructions.iter().any(|&call| memory.may_run_unseen(call))
        };
        let takes_over = |&begin: &Value| {
            let body = enclosed(begin);
            let mut ends =
                body.as_slice().iter().flat_map(|block| block.normal_successors()).map(BasicBlock::first);
            let end = ends.find(|&end| is_end_of(begin, end))?;
            let is_only_end = body
                .as_slice()
                .iter()
                .flat_map(|block| block.normal_successors())
                .all(|next| body.contains(next) || next == end.block());
            let rest = rest_of_life(end, &deaths);
            let (own, others): (Vec<Value>, Vec<Value>) =
                rest.into_iter().partition(|step| destructors.contains(step));
            let others = others.into_iter().filter(|step| !tidying.contains(step)).collect();
            let is_changed = is_only_end
                && structure.always_precedes(start, begin)
                && !own.is_empty()
                && touches(body.instructions(), &|writes, object| {
                    writes && object == Object::Stack(variable)
                });
            is_changed.then_some(())?;
            let only_frees = own.iter().all(|call| call.callee() == whole.callee() && tidying.contains(call));
            let is_used = touches(others, &|_, object| owned.contains(&object));
            log::debug!(
                "a block changes `{}`; it is used later: {is_used}; its destructor only frees: {only_frees}",
                variable.name()
            );
            (only_frees && !is_used).then_some(end)
        };
        let ends: Vec<Value> = outermost.iter().filter_map(takes_over).collect();
        let destructors =
            destructors.iter().copied().filter(|call| call.callee() == whole.callee()).collect();
        (!ends.is_empty()).then_some(Dying { start, destructors, ends })
    };
    instructions
        .iter()
        .copied()
        .filter(|variable| variable.is(Opcode::LLVMAlloca))
        .filter_map(dying)
        .collect()
}

/// What may run after `point`, up to any of the `deaths`.
fn rest_of_life(point: Value, deaths: &[Value]) -> Vec<Value> {
    let dies_in = |block: BasicBlock| deaths.iter().any(|death| death.block() == block);
    let blocks =
        reachable([point.block()], |block| if dies_in(block) { Vec::new() } else { block.successors() });
    let alive =
        |block: &BasicBlock| block.instructions().into_iter().take_while(|step| !deaths.contains(step));
    blocks.as_slice().iter().flat_map(alive).collect()
}
