//! Liberty: running outlined code away from its task, on copies of the private data that it needs.
//!
//! The copies serve as well as the data if the code can reach nothing else of the task's, keeps no pointer to them, and
//! the task never reads what the code wrote to them. The host must also be able to see and take back all that the code
//! does, if that must be checked, so it may call only what the pass knows.

mod addresses;
mod calls;
mod followers;
mod partials;
mod private_writes;

use std::collections::HashSet;

use omr_abi::bundle::{Site, SiteKind};
use omr_support::message::{Number, Reason};

use super::{Deferred, Outlined, Region, updates, watches};
use crate::analysis::access::Size;
use crate::analysis::containers::Change;
use crate::analysis::external::starts_argument_list;
use crate::analysis::points_to::{Access, Effects, Manner, Object, PointsTo};
use crate::analysis::thread_state::{SET_SSE_MODE, sets_floating_point_mode};
use crate::analysis::unseen::Unseen;
use crate::llvm::{BasicBlock, Module, Opcode, Structure, Value, reachable};

/// Gives a verdict on each piece of code, unless none can be deferred.
pub fn decide(
    Region { module, root, unseen, .. }: Region<'_>,
    memory: &PointsTo,
    outlined: Vec<Outlined>,
) -> Result<Vec<Result<Deferred, Reason>>, Reason> {
    if memory.is_exhausted && !outlined.is_empty() {
        let reason = Number::SYNCHRONISATION.because(
            "it calls too much code to follow the pointers of its `critical` blocks and reductions; \
             store each iteration's result in an array, and combine those after the region",
        );
        return Ok(outlined.iter().map(|_| Err(reason.clone())).collect());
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
    let deferred_code = memory.all_effects(calls.clone()).instructions.into_iter();
    let made_by_deferred_code = deferred_code.filter(|step| !run_in_task.contains(step)).collect();
    let decide = |Outlined { call, reduction }| {
        let inside = memory.all_effects(vec![call]);
        let code = Code {
            module,
            memory,
            unseen,
            root,
            call,
            calls: &calls,
            criticals: &criticals,
            in_task: &in_task,
            inside,
            made_by_deferred_code: &made_by_deferred_code,
            out_of_scope: out_of_scope(call, root),
        };
        reduction.map_or_else(|| code.as_critical(false), |reduction| code.as_reduction(reduction))
    };
    Ok(outlined.into_iter().map(decide).collect())
}

/// Only for a call in the region's own function, which is not recursive.
fn out_of_scope(call: Value, root: Value) -> HashSet<Value> {
    let is_dead = |variable: &Value| {
        let markers =
            Vec::from_iter(variable.users().into_iter().filter(|user| user.calls_any("llvm.lifetime")));
        // Whether the last marker among these steps starts its life.
        let last_in = |steps: Vec<Value>| {
            steps
                .into_iter()
                .rfind(|step| markers.contains(step))
                .map(|marker| marker.calls_any("llvm.lifetime.start"))
        };
        let before_call = call.block().instructions().into_iter().take_while(|&step| step != call).collect();
        let is_alive = last_in(before_call).unwrap_or_else(|| {
            let is_marked = |block: BasicBlock| markers.iter().any(|marker| marker.block() == block);
            let earlier = reachable(call.block().predecessors(), |block| {
                if is_marked(block) { Vec::new() } else { block.predecessors() }
            });
            earlier
                .as_slice()
                .iter()
                .any(|&block| is_marked(block) && last_in(block.instructions()) == Some(true))
        });
        !is_alive
            && markers.iter().any(|marker| marker.calls_any("llvm.lifetime.start"))
            && !call.arguments().into_iter().flat_map(Value::roots).any(|given| given == *variable)
    };
    let variables = root
        .entry()
        .instructions()
        .into_iter()
        .filter(|step| step.is(Opcode::LLVMAlloca) && call.function() == root);
    variables.filter(is_dead).collect()
}

struct Code<'a> {
    module: &'a Module,
    memory: &'a PointsTo,
    unseen: &'a Unseen,
    root: Value,
    call: Value,
    /// Of all outlined code.
    calls: &'a [Value],
    /// Those that are no reductions.
    criticals: &'a [Value],
    in_task: &'a Effects<'a>,
    inside: Effects<'a>,
    /// What one such piece of code makes reaches another only through shared memory.
    made_by_deferred_code: &'a HashSet<Value>,
    /// The variables that are not alive at the call.
    out_of_scope: HashSet<Value>,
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
    /// Whether the task made this object, and may still have it.
    fn is_tasks(&self, object: Object) -> bool {
        // When the region's own function makes the call, no other has a frame.
        let has_returned = |maker: Value| {
            matches!(object, Object::Stack(_))
                && self.call.function() == self.root
                && maker.function() != self.root
        };
        object.maker().is_some_and(|maker| {
            !has_returned(maker)
                && !self.made_by_deferred_code.contains(&maker)
                && !self.out_of_scope.contains(&maker)
        })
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
        // Pointers that are surely private come first, then those that may be. A shared one must not count among those: it
        // may lead to an allocation that the task has published, of which the block must not get a copy.
        let rank = |index: &usize| {
            let (argument, targets) =
                (arguments[*index], Vec::from_iter(self.memory.targets(arguments[*index])));
            let private = targets.iter().filter(|&&object| self.is_tasks(object)).count();
            let is_word = argument.ty().bytes(self.module) == 8;
            if private == 0 || !is_word {
                if is_word && self.is_lost_input(*index) { 1 } else { 2 }
            } else {
                u32::from(private < targets.len() || !argument.ty().is_pointer())
            }
        };
        let mut input_order: Vec<usize> = (0..arguments.len()).collect();
        input_order.sort_by_key(rank);
        let up_to = |limit: u32| input_order.iter().filter(|index| rank(index) <= limit).count() as u32;
        let site = Site { pointers: up_to(1), private_pointers: up_to(0), deep, kind };
        let prints = |write: &&Access| {
            Change::of(write.instruction) == Some(Change::Prints) && self.memory.writes_shared(write)
        };
        let prints_to_stream = self.inside.accesses.iter().any(prints);
        let unguardable = self.unguardable_write().filter(|_| combine.is_none());
        Deferred {
            call: self.call,
            input_order,
            captured,
            combine,
            reduction_lock: None,
            site,
            unguardable,
            prints_to_stream,
        }
    }

    fn as_critical(&self, ends_phase: bool) -> Result<Deferred, Reason> {
        self.check_calls()?;
        let objects = self.tasks_objects();
        let is_foreign_stack = |object: &Object| matches!(object, Object::Stack(variable) if variable.function() != self.call.function());
        let is_runtimes = |argument: Value| self.memory.targets(argument).any(|it| it == Object::Runtime);
        if objects.iter().any(|object| object.is_library() || is_foreign_stack(object))
            || self.call.arguments().into_iter().any(is_runtimes)
            || self.may_use_callers_frame()
        {
            return Err(refusal(
                "uses private data that a library or another function holds; copy it to a local array first",
            ));
        }
        let calls_library =
            |access: &&Access| matches!(access.size, Size::Unknown) && access.instruction.is_call();
        let given_to_library: Vec<Object> = self
            .inside
            .accesses
            .iter()
            .copied()
            .filter(|access| calls_library(access))
            .flat_map(|access| self.memory.objects_of(access))
            .filter(|&object| self.is_tasks(object))
            .collect();
        if self.memory.may_hold(
            |object| given_to_library.contains(&object),
            |held| held.is_library() && self.is_tasks(held),
        ) {
            return Err(refusal(
                "gives a library private data that a library has filled; copy the text to a string or an array first",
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
        if self.inside.accesses.iter().any(|access| self.rebuilds_pointer(access)) {
            return Err(refusal(
                "follows a pointer that may have been put together from pieces of a private one; compute the pointer before the block",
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
        // A short string points into itself, and any number in a tree's node might be one of its links. So what the block
        // seems to keep, but cannot since the task goes on to free it, is left to a search after each replay.
        let (dying, later) = (self.dying_variables(), self.later(false));
        let frees = |access: &&&Access| {
            access.manner == Manner::Free
                || matches!(Change::of(access.instruction), Some(Change::Strings { after: [], .. }))
        };
        let freed = Vec::from_iter(later.accesses.iter().filter(frees).map(|access| access.pointer));
        let freed = self.memory.published(&[], &freed);
        let is_lent =
            dying.is_empty() && kept.iter().any(|object| object.is_heap() && freed.contains(object));
        let seems_kept = kept.len();
        kept.retain(|&object| {
            if object.is_heap() { !is_lent } else { object.is_library() || self.stores_address_of(object) }
        });
        let is_searched = kept.len() < seems_kept;
        for maker in kept.iter().filter_map(|object| object.maker()) {
            log::debug!(
                "a block may keep `{}` of `{}`",
                maker.name() + &maker.callee_name(),
                maker.function().name()
            );
        }
        let keeps_heap = !kept.is_empty() || !dying.is_empty();
        // One that may be private is checked at run time.
        let leaks = |access: &&Access| {
            self.memory.leaks(access, Object::is_heap) && !watches::may_be_own(self.memory, access)
        };
        let also_leaks_outside = || self.in_task.accesses.iter().any(leaks);
        if !kept.iter().all(|object| object.is_heap()) || (keeps_heap && also_leaks_outside()) {
            return Err(refusal(
                "stores a pointer to private data in shared memory; store a copy of the data",
            ));
        }
        self.check_private_writes(keeps_heap, &dying)?;

        let reads_private_pointer = |access: &&Access| {
            let is_tasks = |object| self.is_tasks(object);
            let is_opaque = matches!(access.size, Size::Unknown);
            self.memory.objects_of(access).any(is_tasks)
                && (is_opaque
                    || (!access.writes && access.carried.iter().any(|&id| is_tasks(self.memory.object(id)))))
        };
        let is_kept = |object: Object| kept.contains(&object);
        let deep = !dying.is_empty()
            || is_searched
            || self.memory.may_hold(is_kept, is_kept)
            || self.inside.accesses.iter().any(reads_private_pointer);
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
        // A library follows a string's pointer, or a node's links, unseen.
        let may_lead_to_heap = deep
            && self
                .memory
                .may_hold(|object| objects.contains(&object), |held| held.is_heap() && self.is_tasks(held));
        // What it frees later may be the program's, and in use by the record.
        let frees_later = deep && later.accesses.iter().any(|access| frees(&access));
        let reads_heap =
            keeps_heap || frees_later || may_lead_to_heap || objects.iter().any(|object| object.is_heap());
        Ok(self.deferred(
            captured,
            None,
            deep,
            SiteKind::Critical { reads_heap, keeps_heap, is_searched, ends_phase },
        ))
    }
}
