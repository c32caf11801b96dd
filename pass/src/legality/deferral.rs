//! Liberty: running outlined code away from its task, on copies of the private data that it needs.
//!
//! The copies serve as well as the data if the code can reach nothing else of the task's, keeps no pointer to them, and
//! the task never reads what the code wrote to them. The host must also be able to see and take back all that the code
//! does, so it may call only what the pass knows.

use std::collections::HashSet;

use omr_format::bundle::{Scalar, Site, SiteKind};
use omr_format::library::{is_listed, takes_stream};
use omr_format::message::{Number, Reason};

use super::carried::is_temporary;
use super::{Deferred, Outlined, updates};
use crate::analysis::access::{Size, direct_accesses};
use crate::analysis::alias::Accessed;
use crate::analysis::external::{External, is_indirect, starts_argument_list};
use crate::analysis::points_to::{Access, Effects, Manner, Object, PointsTo};
use crate::analysis::reading::stops_at_end_of_text;
use crate::analysis::thread_state::{
    ERRNO, assigns_errno, counts_exceptions, reads_errno, reports_by_errno, sets_floating_point_mode,
};
use crate::frontend::reduction::Reduction;
use crate::llvm::{Blocks, Module, Opcode, Structure, Value};
use crate::openmp::Construct;
use crate::queries::display_name;

pub fn decide(
    module: &Module,
    root: Value,
    memory: &PointsTo,
    outlined: Vec<Outlined>,
) -> Result<Vec<Deferred>, Reason> {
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
    if memory.all_effects(root.instructions()).instructions.into_iter().any(sets_floating_point_mode) {
        let criticals = outlined.iter().filter(|each| each.reduction.is_none()).map(|each| each.call);
        let in_criticals = memory.all_effects(criticals.collect()).instructions;
        let depends_on_mode = |step: Value| step.computes_with_reals() || sets_floating_point_mode(step);
        if updates::has_float_updates(module) || in_criticals.into_iter().any(depends_on_mode) {
            return Err(Number::SYNCHRONISATION.because(
                "it sets a floating-point mode, which an `atomic` or `critical` that runs later would not have; \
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
        let code = Code { module, memory, call, calls: &calls, in_task: &in_task, inside, made_inside };
        reduction.map_or_else(|| code.as_critical(false), |reduction| code.as_reduction(reduction))
    };
    outlined.into_iter().map(decide).collect()
}

struct Code<'a> {
    module: &'a Module,
    memory: &'a PointsTo,
    call: Value,
    /// Of all outlined code.
    calls: &'a [Value],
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
        Deferred { call: self.call, input_order, captured, combine, site }
    }

    fn as_reduction(&self, reduction: Reduction) -> Result<Deferred, Reason> {
        let refuse = |text: &str| Err(Number::REDUCTION.because(text));
        let is_item =
            |object: Object| matches!(object, Object::Stack(variable) if reduction.items.contains(&variable));
        let mut originals: Vec<Value> = self
            .inside
            .accesses
            .iter()
            .filter(|access| self.memory.writes_shared(access))
            .map(|access| access.pointer)
            .collect();
        originals.dedup_by_key(|pointer| self.memory.pointer_name(*pointer));
        let items = reduction.describe(self.module, self.memory, &originals);
        // A union or an integer may hold one too.
        let stores_own_pointer = |write: &&Access| {
            let value = write.instruction.is(Opcode::LLVMStore).then(|| write.instruction.operand(0));
            write.writes
                && value.is_none_or(|value| is_address(value, 4))
                && self.memory.objects_of(write).any(is_item)
                && write.carried.iter().any(|&id| self.is_tasks(self.memory.object(id)))
        };
        let deep = items.iter().any(|item| item.fields.iter().any(|field| field.1 == Scalar::Pointer))
            || self.in_task.accesses.iter().any(stores_own_pointer);

        let used_later = self.later(false).accesses.iter().any(|access| {
            (!access.writes || matches!(access.size, Size::Unknown))
                && self.memory.objects_of(access).any(is_item)
        });
        let is_used = |&item: &Value| {
            self.in_task.accesses.iter().any(|access| {
                !access.writes && self.memory.objects_of(access).any(|object| object == Object::Stack(item))
            })
        };
        let writes_original = |result: &&Access| {
            result.writes
                && self.in_task.accesses.iter().any(|access| {
                    access.writes
                        && self
                            .memory
                            .must_conflict(result, access)
                            .is_some_and(|id| self.memory.is_from_global(id))
                })
        };
        if !reduction.items.iter().all(is_used) && self.inside.accesses.iter().any(writes_original) {
            return refuse(
                "clang gives threads no private copy of this section of a global, so the reduction is a race under OpenMP too; \
                 reduce through a local pointer",
            );
        }
        let prints = |&call: &Value| {
            External::called_by(call).is_some_and(External::prints) || takes_stream(&call.callee_name())
        };
        if self.inside.instructions.iter().any(prints) {
            // Only a replay has a log.
            return self.as_critical(true);
        }
        if deep && used_later {
            // Its destructor releases what a copy of the partial result would point to.
            return self.as_critical(true).or_else(|_| {
                refuse("a reduction's type owns memory in a way that cannot be followed; reduce over an array section or a std::vector")
            });
        }
        let combining = self.memory.all_effects(reduction.combine.instructions()).accesses;
        let combiner_writes_shared = combining.iter().any(|access| self.memory.writes_shared(access));
        // What it does through the original's pointers, it would do through a partial result's, as when it joins lists.
        let writes_through_pointer = |access: &&Access| {
            access.writes
                && self
                    .memory
                    .objects_of(access)
                    .any(|object| matches!(object, Object::Pointee(..) | Object::Unknown))
        };
        if deep && (combiner_writes_shared || self.inside.accesses.iter().any(writes_through_pointer))
            || self.combiner_reads_results(&reduction, deep)
        {
            // Partial results are folded as they arrive, which is before workers' writes are merged.
            return self.as_critical(true);
        }
        if self
            .tasks_objects()
            .into_iter()
            .any(|object| matches!(object, Object::Stack(_)) && !is_item(object))
        {
            return refuse("a reduction's result is a private variable of the region; make it shared");
        }
        if combiner_writes_shared {
            return refuse("a reduction's combiner changes shared memory; let it change omp_out alone");
        }
        Ok(self.deferred(
            [vec![reduction.list], reduction.items].concat(),
            Some(reduction.combine),
            deep,
            SiteKind::Reduction(items),
        ))
    }

    /// As when it compares the scores of two candidates, which it is given by index or by pointer.
    fn combiner_reads_results(&self, reduction: &Reduction, holds_pointers: bool) -> bool {
        let memory = self.memory;
        let others = self.calls.iter().copied().filter(|&call| call != self.call).collect();
        let all = self.in_task.accesses.iter().copied().chain(memory.all_effects(others).accesses);
        let written = Accessed::by(memory, all.filter(|access| access.writes));
        let is_of_item = |access: &&&Access| memory.objects_of(access).any(|object| self.is_tasks(object));
        let held: HashSet<_> =
            self.inside.accesses.iter().filter(is_of_item).flat_map(|access| &access.carried).collect();
        let behind_items = self
            .inside
            .accesses
            .iter()
            .copied()
            .filter(|access| holds_pointers && access.places.iter().any(|(id, _)| held.contains(id)));
        let mut reads =
            memory.all_effects(reduction.combine.instructions()).accesses.into_iter().chain(behind_items);
        reads.any(|access| !access.writes && written.may_alias(access))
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

    /// Whether a step makes a pointer to the task's data out of integer arithmetic, or looks at such a pointer's low bits.
    fn computes_with_address(&self, step: Value) -> bool {
        use Opcode::*;
        fn is_masked(address: Value) -> bool {
            address.users().into_iter().any(|user| match user.opcode() {
                Some(LLVMAdd) => user.operand(1).is_constant() && is_masked(user),
                opcode => matches!(opcode, Some(LLVMAnd | LLVMOr | LLVMURem | LLVMUDiv | LLVMLShr)),
            })
        }
        let is_tasks = |pointer: Value| self.memory.targets(pointer).any(|object| self.is_tasks(object));
        match step.opcode() {
            Some(LLVMPtrToInt) => is_tasks(step.operand(0)) && is_masked(step),
            Some(LLVMIntToPtr) => {
                let integer = step.operand(0);
                is_tasks(integer) && !integer.is_parameter() && !integer.is(LLVMLoad)
            }
            _ => step.calls_any("llvm.ptrmask") && is_tasks(step),
        }
    }

    /// As `rows[r] = malloc(bytes) - 1` does, to number elements from one. A pointer in memory is known by the object that
    /// it lies in, so this one would lead the replay astray.
    fn keeps_pointer_before_object(&self, step: Value) -> bool {
        fn is_negative(index: Value) -> bool {
            let is_negation = || index.is(Opcode::LLVMSub) && index.operand(0).integer().is_some();
            if index.is_cast() {
                is_negative(index.operand(0))
            } else {
                index.integer().map_or_else(is_negation, |by| by < 0)
            }
        }
        fn is_kept(pointer: Value) -> bool {
            pointer.users().into_iter().any(|user| match user.opcode() {
                Some(Opcode::LLVMStore | Opcode::LLVMRet) => user.operand(0) == pointer,
                Some(Opcode::LLVMGetElementPtr | Opcode::LLVMSelect) => is_kept(user),
                _ => false,
            })
        }
        if !step.is(Opcode::LLVMGetElementPtr) || !step.operands().into_iter().skip(1).any(is_negative) {
            return false;
        }
        // A pointer that moves to and fro, such as the end of a vector, is loaded, and has no one offset.
        let from = step.operand(0);
        let is_near_start =
            self.memory.has_one_offset(from) || !from.roots().iter().any(|root| root.is(Opcode::LLVMLoad));
        is_near_start && is_kept(step) && self.memory.targets(from).any(|object| self.is_tasks(object))
    }

    /// In a recursive function, a variable that is not named directly may be that of an earlier call.
    fn may_use_callers_frame(&self) -> bool {
        let reached = self.memory.all_effects(self.call.function().instructions()).instructions;
        let is_on_stack = |object: Object| matches!(object, Object::Stack(_)) && self.is_tasks(object);
        let is_indirect =
            |root: Value| !root.is(Opcode::LLVMAlloca) && self.memory.targets(root).any(is_on_stack);
        let mut loaded =
            self.inside.accesses.iter().filter(|access| !access.writes).flat_map(|access| &access.carried);
        reached.iter().filter(|&&instruction| instruction == self.call).count() > 1
            && (self.call.arguments().into_iter().flat_map(Value::roots).any(is_indirect)
                || loaded.any(|&id| is_on_stack(self.memory.object(id))))
    }

    /// The host must be able to check, and to take back, all that the block does.
    fn check_calls(&self) -> Result<(), Reason> {
        for &instruction in &self.inside.instructions {
            let is_parallel = matches!(
                External::called_by(instruction),
                Some(External::OpenMp(Construct::Fork | Construct::NewTask) | External::Own)
            );
            if is_parallel {
                return Err(refusal("contains `parallel`, `task` or `atomic`; move that out of the block"));
            }
            if instruction.callee_name() == "__cxa_rethrow"
                && !self.inside.instructions.iter().any(|each| each.callee_name() == "__cxa_begin_catch")
            {
                return Err(refusal("throws the task's exception again; look at it before the block"));
            }
            if counts_exceptions(instruction) {
                return Err(refusal("asks about the task's exceptions; ask before the block"));
            }
            let is_on_stream = || {
                instruction
                    .arguments()
                    .first()
                    .is_some_and(|&object| self.memory.targets(object).all(Object::is_stream))
            };
            if is_indirect(instruction) && !is_on_stream() {
                return Err(refusal("calls through a pointer; make the call before the block"));
            }
        }
        if self.errno_flows_back() {
            return Err(flows_back());
        }
        let is_nested = || {
            let forks = Construct::Fork.among(&self.in_task.instructions);
            self.memory.all_effects(forks).instructions.contains(&self.call)
        };
        let asks_about_team = |call: &Value| {
            Construct::of(*call) == Some(Construct::TeamQuery)
                || is_listed("omp_get_level omp_get_max_threads", &call.callee_name())
        };
        if self.inside.instructions.iter().any(asks_about_team) && is_nested() {
            return Err(refusal("asks about a nested team; ask before the block"));
        }
        let is_opaque_write = |access: &&&Access| {
            access.manner == Manner::Plain
                && access.instruction.is_call()
                && !is_tracked(self.module, access)
                && self.memory.writes_shared(access)
        };
        match self.inside.accesses.iter().find(is_opaque_write).and_then(|access| access.instruction.callee())
        {
            Some(callee) => Err(refusal(&format!(
                "changes shared memory through `{}`; use plain assignments or memcpy",
                display_name(callee)
            ))),
            None => Ok(()),
        }
    }

    /// Whether the task may look at an `errno` that the block has set.
    fn errno_flows_back(&self) -> bool {
        let inside = || self.inside.instructions.iter().copied();
        // The task's own value comes in as a parameter.
        let means_to_set = inside()
            .any(|step| reports_by_errno(step) || assigns_errno(step) && !step.operand(0).is_parameter());
        let may_set = inside().any(|call| {
            matches!(External::called_by(call), Some(External::Library(_))) && call.callee_name() != ERRNO
        });
        let structure = Structure::of(self.call.function());
        let precedes = |a: Value, b: Value| {
            [a, b].map(Value::function) == [self.call.function(); 2] && structure.always_precedes(a, b)
        };
        let sees_it = |read: Value| {
            let only_passes_it_in =
                read.is(Opcode::LLVMLoad) && read.users().iter().all(|user| self.calls.contains(user));
            let comes_first = precedes(read, self.call);
            let resets = |&write: &Value| {
                assigns_errno(write) && precedes(write, read) && (comes_first || !precedes(write, self.call))
            };
            !only_passes_it_in
                && (means_to_set || !comes_first)
                && !self.in_task.instructions.iter().any(resets)
        };
        (means_to_set || may_set)
            && self.later(false).instructions.into_iter().filter(|&read| reads_errno(read)).any(sees_it)
    }

    /// Whether no run of the block can read what an earlier one left in an object that only the block uses.
    fn is_new_at_each_run(&self, object: Object) -> bool {
        let Object::Stack(variable) = object else { return false };
        if variable.operand(0).integer() != Some(1) {
            return false;
        }
        let is_start = |user: &Value| user.calls_any("llvm.lifetime.start");
        let starts: Blocks = variable.users().into_iter().filter(is_start).map(Value::block).collect();
        let own = self.call.block();
        let uses = || {
            self.inside
                .accesses
                .iter()
                .filter(|access| self.memory.objects_of(access).any(|used| used == object))
        };
        let overwrites = |first: &&Access| {
            let (writer, structure) = (first.instruction, Structure::of(first.instruction.function()));
            let is_whole = first.size.fixed() == Some(variable.allocated_type().bytes(self.module));
            let precedes = |other: &&Access| {
                other.instruction == writer
                    || other.instruction.function() == writer.function()
                        && structure.always_precedes(writer, other.instruction)
            };
            // `snprintf` leaves what follows its text. Without lifetime markers, as at -O0, the buffer may be the block's own.
            let writes_text = writer.callee_name().contains("printf")
                && first.places.iter().all(|(_, bytes)| bytes.first == 0)
                && (starts.as_slice().is_empty()
                    && uses().all(|other| !other.writes || other.instruction == writer)
                    || uses().all(|other| stops_at_end_of_text(other.instruction, other.pointer)));
            first.places.len() == 1
                && if writer.callee_name().contains("printf") { writes_text } else { is_whole }
                && uses().all(precedes)
        };
        is_temporary(variable)
            || starts.contains(own)
            || !own.onward(|block| starts.contains(block)).contains(own)
            || uses().copied().filter(|access| access.writes).any(|first| overwrites(&first))
    }

    /// The block will write to copies, which the task never sees.
    fn check_private_writes(&self, keeps_heap: bool) -> Result<(), Reason> {
        let (later_in_task, later_anywhere) = (self.later(false).accesses, self.later(true).accesses);
        let other_blocks =
            self.memory.all_effects(self.calls.iter().copied().filter(|&call| call != self.call).collect());
        let elsewhere = self.in_task.accesses.iter().chain(&other_blocks.accesses);
        let used_elsewhere: HashSet<Object> =
            elsewhere.flat_map(|access| self.memory.objects_of(access)).collect();
        let published = self.memory.published(&self.in_task.accesses, &[]);
        for write in self.inside.accesses.iter().filter(|access| access.writes) {
            for &place in write.places.iter().filter(|(id, _)| self.is_tasks(self.memory.object(*id))) {
                let object = self.memory.object(place.0);
                let is_kept = keeps_heap && object.is_heap();
                let is_own = !used_elsewhere.contains(&object) && self.is_new_at_each_run(object);
                let readers = if is_kept || is_own { &later_in_task } else { &later_anywhere };
                let is_read = readers.iter().any(|access| {
                    access.may_read() && access.places.iter().any(|&read| self.memory.overlap(place, read))
                });
                if is_read || published.contains(&object) || (write.manner == Manner::Free && !is_kept) {
                    return Err(flows_back());
                }
            }
        }
        Ok(())
    }
}

/// Whether the reducer's instrumentation sees this call's whole effect.
fn is_tracked(module: &Module, access: &Access) -> bool {
    direct_accesses(module, access.instruction)
        .iter()
        .any(|touch| touch.writes && touch.pointer == access.pointer && !matches!(touch.size, Size::Unknown))
}

/// Whether a value is a pointer, or within a few steps an integer that one was put into.
fn is_address(value: Value, steps: u32) -> bool {
    use Opcode::*;
    let passes_on = [LLVMAdd, LLVMOr, LLVMXor, LLVMSelect, LLVMPHI].iter().any(|&each| value.is(each));
    value.ty().is_pointer()
        || value.is(LLVMPtrToInt)
        || steps > 0
            && passes_on
            && value.operands().into_iter().any(|operand| is_address(operand, steps - 1))
}
