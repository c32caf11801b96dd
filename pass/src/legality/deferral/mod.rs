//! Liberty: running outlined code away from its task, on copies of the private data that it needs.
//!
//! The copies serve as well as the data if the code can reach nothing else of the task's, keeps no pointer to them, and
//! the task never reads what the code wrote to them. The host must also be able to see and take back all that the code
//! does, so it may call only what the pass knows.

mod addresses;
mod calls;
mod followers;
mod partials;
mod private_writes;

use std::collections::HashSet;

use omr_abi::bundle::{Site, SiteKind};
use omr_support::message::{Number, Reason};

use super::{Deferred, Outlined, Region, updates};
use crate::analysis::access::Size;
use crate::analysis::external::starts_argument_list;
use crate::analysis::points_to::{Access, Effects, Manner, Object, PointsTo};
use crate::analysis::thread_state::{SET_SSE_MODE, sets_floating_point_mode};
use crate::analysis::unseen::Unseen;
use crate::llvm::{Module, Opcode, Structure, Value};

/// Gives a verdict on each piece of code, unless none can be deferred.
pub fn decide(
    Region { module, root, unseen, .. }: Region<'_>,
    memory: &PointsTo,
    outlined: Vec<Outlined>,
) -> Result<Vec<Result<Deferred, Reason>>, Reason> {
    if memory.is_exhausted && !outlined.is_empty() {
        return Err(Number::SYNCHRONISATION.because(
            "it calls too much code to follow the pointers of its `critical` blocks and reductions; \
             store each iteration's result in an array, and combine those after the region",
        ));
    }
    let calls: Vec<Value> = outlined.iter().map(|outlined| outlined.call).collect();
    let in_task = memory.effects_without(root.instructions(), calls.iter().copied());
    if in_task
        .accesses
        .iter()
        .any(|access| access.manner == Manner::Update && memory.leaks(access, Object::is_private))
    {
        return Err(Number::SYNCHRONISATION
            .because("an `atomic` stores a pointer to a task's own memory; use a `critical` block"));
    }
    let (criticals, reductions): (Vec<&Outlined>, _) =
        outlined.iter().partition(|each| each.reduction.is_none());
    let [criticals, reductions] =
        [criticals, reductions].map(|some| Vec::from_iter(some.into_iter().map(|each| each.call)));
    let mut setters = memory.effects_without(root.instructions(), reductions.iter().copied()).instructions;
    setters.retain(|&step| sets_floating_point_mode(step));
    if !setters.is_empty() {
        // A reduction takes the task's SSE mode along, and no other.
        let is_carried = setters.iter().all(|setter| setter.callee_name() == SET_SSE_MODE);
        let without_mode = if is_carried { &criticals } else { &calls };
        let without_mode = memory.all_effects(without_mode.clone()).instructions;
        let depends_on_mode = |step: Value| step.computes_with_reals() || sets_floating_point_mode(step);
        if updates::has_float_updates(module) || without_mode.into_iter().any(depends_on_mode) {
            return Err(Number::SYNCHRONISATION.because(
                "it sets a floating-point mode, which an `atomic`, `critical` or reduction that runs later would not have; \
                 set the mode before the region",
            ));
        }
    }
    let run_in_task: HashSet<Value> = in_task.instructions.iter().copied().collect();
    let decide = |Outlined { call, reduction }| {
        let inside = memory.all_effects(vec![call]);
        let made_inside = inside
            .instructions
            .iter()
            .copied()
            .filter(|instruction| !run_in_task.contains(instruction))
            .collect();
        let code = Code {
            module,
            memory,
            unseen,
            call,
            calls: &calls,
            criticals: &criticals,
            in_task: &in_task,
            inside,
            made_inside,
        };
        reduction.map_or_else(|| code.as_critical(false), |reduction| code.as_reduction(reduction))
    };
    Ok(outlined.into_iter().map(decide).collect())
}

struct Code<'a> {
    module: &'a Module,
    memory: &'a PointsTo,
    unseen: &'a Unseen,
    call: Value,
    /// Of all outlined code.
    calls: &'a [Value],
    /// Those that are no reductions.
    criticals: &'a [Value],
    in_task: &'a Effects<'a>,
    inside: Effects<'a>,
    made_inside: HashSet<Value>,
}

fn refusal(text: &str) -> Reason {
    Number::SYNCHRONISATION.because(format!("a `critical` block {text}"))
}

fn flows_back() -> Reason {
    Number::SYNCHRONISATION.because(
        "the result of an `atomic` or `critical` flows back into the task, so tasks would have to take turns; \
         do all that depends on it inside one `critical` block",
    )
}

impl Code<'_> {
    /// Whether the task made this object.
    fn is_tasks(&self, object: Object) -> bool {
        object.maker().is_some_and(|maker| !self.made_inside.contains(&maker))
    }

    /// The task's objects that the code uses or is given, in a repeatable order.
    fn tasks_objects(&self) -> Vec<Object> {
        let given = self.call.arguments().into_iter().flat_map(|argument| self.memory.targets(argument));
        let (used, mut seen) =
            (self.inside.accesses.iter().flat_map(|access| self.memory.objects_of(access)), HashSet::new());
        given.chain(used).filter(|&object| self.is_tasks(object) && seen.insert(object)).collect()
    }

    /// What the task may do after the call, with deferred code if `with_deferred`.
    fn later(&self, with_deferred: bool) -> Effects<'_> {
        let is_in_root =
            self.in_task.instructions.first().is_some_and(|first| first.function() == self.call.function());
        let rest_of_block = self.call.following();
        let instructions = if is_in_root {
            rest_of_block.chain(self.call.block().onward(|_| false).instructions()).collect()
        } else {
            self.in_task.instructions.clone()
        };
        self.memory.effects(instructions, |call| with_deferred || !self.calls.contains(&call))
    }

    fn deferred(&self, captured: Vec<Value>, combine: Option<Value>, deep: bool, kind: SiteKind) -> Deferred {
        let arguments = self.call.arguments();
        // Pointers that are surely private come first, then those that may be.
        let rank = |index: &usize| {
            let (argument, targets) =
                (arguments[*index], Vec::from_iter(self.memory.targets(arguments[*index])));
            let private = targets.iter().filter(|&&object| self.is_tasks(object)).count();
            let is_word = argument.ty().bytes(self.module) == 8;
            if private == 0 || !is_word {
                2
            } else {
                u32::from(private < targets.len() || !argument.ty().is_pointer())
            }
        };
        let mut input_order: Vec<usize> = (0..arguments.len()).collect();
        input_order.sort_by_key(rank);
        let up_to = |limit: u32| input_order.iter().filter(|index| rank(index) <= limit).count() as u32;
        let site = Site { pointers: up_to(1), private_pointers: up_to(0), deep, kind };
        Deferred { call: self.call, input_order, captured, combine, reduction_lock: None, site }
    }

    fn as_critical(&self, ends_phase: bool) -> Result<Deferred, Reason> {
        self.check_calls()?;
        let objects = self.tasks_objects();
        let is_foreign_stack = |object: &Object| matches!(object, Object::Stack(variable) if variable.function() != self.call.function());
        if objects.iter().any(|object| object.is_library() || is_foreign_stack(object))
            || self.may_use_callers_frame()
        {
            return Err(refusal(
                "uses private data that a library or another function holds; copy it to a local array first",
            ));
        }
        let mut given = self.call.arguments().into_iter().flat_map(|argument| self.memory.targets(argument));
        if given.any(Object::is_stream)
            || self.memory.may_hold(|object| objects.contains(&object), Object::is_stream)
        {
            // The code has stand-ins of its own. The task's may be in use, or on another node.
            return Err(refusal(
                "is given a standard stream by pointer or reference; name the stream inside the block",
            ));
        }
        if self.inside.instructions.iter().any(|&step| self.computes_with_address(step)) {
            return Err(refusal(
                "computes with the address of private data, as to align it, and would be given a copy that lies elsewhere; \
                 compute the pointer before the block",
            ));
        }
        let structure = Structure::of(self.call.function());
        if objects.iter().any(|object| matches!(object, Object::Stack(variable) if !structure.always_precedes(*variable, self.call))) {
            return Err(refusal("uses memory from an `alloca` that does not always run; use `malloc`"));
        }
        let starts = self.in_task.instructions.iter().filter(|&&call| starts_argument_list(call));
        if starts.flat_map(|start| self.memory.targets(start.operand(0))).any(|list| objects.contains(&list))
        {
            return Err(refusal("uses a `va_list`; format the text with vsnprintf before the block"));
        }
        // What the block links into shared data outlives it, with all that it points to.
        let mut kept = self.memory.published(&self.inside.accesses, &[]);
        kept.retain(|&object| self.is_tasks(object));
        let keeps_heap = !kept.is_empty();
        let also_leaks_outside =
            || self.in_task.accesses.iter().any(|access| self.memory.leaks(access, Object::is_heap));
        if !kept.iter().all(|object| object.is_heap()) || (keeps_heap && also_leaks_outside()) {
            return Err(refusal(
                "stores a pointer to private data in shared memory; store a copy of the data",
            ));
        }
        self.check_private_writes(keeps_heap)?;

        let reads_private_pointer = |access: &&Access| {
            let is_tasks = |object| self.is_tasks(object);
            let is_opaque = matches!(access.size, Size::Unknown);
            self.memory.objects_of(access).any(is_tasks)
                && (is_opaque
                    || (!access.writes && access.carried.iter().any(|&id| is_tasks(self.memory.object(id)))))
        };
        let is_kept = |object: Object| kept.contains(&object);
        let deep =
            self.memory.may_hold(is_kept, is_kept) || self.inside.accesses.iter().any(reads_private_pointer);
        let hides_pointer = |store: &&Access| {
            let is_unaligned = store.instruction.is(Opcode::LLVMStore) && store.instruction.alignment() < 8;
            is_unaligned
                && store.carried.iter().any(|&id| self.is_tasks(self.memory.object(id)))
                && store.instruction.operand(0).ty().is_pointer()
        };
        if deep && self.in_task.accesses.iter().any(hides_pointer) {
            return Err(refusal(
                "may follow a pointer to private data in a packed structure; pass the pointer itself",
            ));
        }
        if deep && self.in_task.instructions.iter().any(|&step| self.keeps_pointer_before_object(step)) {
            return Err(refusal(
                "may follow a pointer that lies before the private data it refers to; number the elements from zero",
            ));
        }
        let captured = objects
            .iter()
            .filter_map(|object| if let Object::Stack(variable) = object { Some(*variable) } else { None })
            .collect();
        let reads_heap = keeps_heap || objects.iter().any(|object| object.is_heap());
        Ok(self.deferred(captured, None, deep, SiteKind::Critical { reads_heap, keeps_heap, ends_phase }))
    }
}
