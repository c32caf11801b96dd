//! A reduction's partial results, which the host folds as they arrive unless they must be replayed like a `critical` block.

use std::collections::HashSet;

use omr_abi::bundle::{Scalar, SiteKind};
use omr_support::message::{Number, Reason};

use super::Code;
use crate::analysis::access::Size;
use crate::analysis::alias::Accessed;
use crate::analysis::external::{External, is_indirect, is_output};
use crate::analysis::points_to::{Access, Effects, Object};
use crate::analysis::thread_state::sets_floating_point_mode;
use crate::frontend::reduction::Reduction;
use crate::legality::Deferred;
use crate::llvm::{Opcode, Value};
use crate::openmp::Construct;
use crate::queries;

impl Code<'_> {
    pub(super) fn as_reduction(&self, reduction: Reduction) -> Result<Deferred, Reason> {
        let (is_followed, lock) = (self.is_followed(&reduction), reduction.lock);
        // Partial results are folded in the host's floating-point mode.
        let has_own_mode = self.inside.instructions.iter().copied().any(sets_floating_point_mode);
        let usual = self.at_end_of_phase(reduction)?;
        if !is_followed && !has_own_mode {
            return Ok(usual);
        }
        if usual.site.deep && self.is_lent(self.in_task) {
            return refuse_lent();
        }
        Ok(Deferred { reduction_lock: is_followed.then_some(lock), ..self.as_critical(!is_followed)? })
    }

    /// Memory that unseen code attaches to a partial result is not copied with it, and may be gone when it is needed.
    fn is_lent(&self, part: &Effects<'_>) -> bool {
        let lent = self.memory.lent(self.in_task, part);
        self.tasks_objects().iter().any(|object| lent.contains(object))
    }

    fn at_end_of_phase(&self, reduction: Reduction) -> Result<Deferred, Reason> {
        let refuse = |text: &str| Err(Number::REDUCTION.because(text));
        self.check_combiner(&reduction)?;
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

        let later = self.later(false);
        let used_later = later.accesses.iter().any(|access| {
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
        let combining = self.memory.all_effects(reduction.combine.instructions()).accesses;
        // Unseen code may point a partial result at other private data that it is lent, which is gone when that result is
        // folded. The pointer may be kept as an integer or in a union, so only the combiner's use of it tells.
        let reads_pointer = |&step: &Value| {
            let is_of_item = |access: &Access| self.memory.objects_of(access).any(is_item);
            step.is(Opcode::LLVMIntToPtr)
                || step.is(Opcode::LLVMLoad)
                    && step.ty().is_pointer()
                    && self.memory.accesses_of(step).any(is_of_item)
        };
        if self.inside.instructions.iter().any(reads_pointer)
            && combining.iter().any(|access| self.memory.is_shared(access))
            && self.is_lent(self.in_task)
            && !self.memory.lent(self.in_task, self.in_task).into_iter().all(is_item)
        {
            return refuse_lent();
        }
        let replay = || if self.is_lent(self.in_task) { refuse_lent() } else { self.as_critical(true) };
        if self.inside.instructions.iter().copied().any(is_output) {
            // Only a replay has a log.
            return replay();
        }
        if deep && self.is_lent(if used_later { self.in_task } else { &later }) {
            return refuse_lent();
        }
        if deep && used_later {
            // Its destructor releases what a copy of the partial result would point to.
            return self.as_critical(true).or_else(|_| {
                refuse("a reduction's type owns memory in a way that cannot be followed; reduce over an array section or a std::vector")
            });
        }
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
            return replay();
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

    /// Partial results are folded outside any task, and before workers' writes are merged.
    fn check_combiner(&self, reduction: &Reduction) -> Result<(), Reason> {
        let combining = self.memory.all_effects(reduction.combine.instructions()).instructions;
        for &step in self.inside.instructions.iter().chain(&combining) {
            if let Some(External::OpenMp(Construct::Fork | Construct::NewTask) | External::Own) =
                External::called_by(step)
            {
                return Err(Number::REDUCTION.because(
                    "a reduction's combiner contains `atomic`, `critical`, `parallel` or `task`; \
                     let it use plain assignments, since no other thread has its operands",
                ));
            }
            if queries::uses_thread_local(step) {
                return Err(Number::REDUCTION.because(
                    "a reduction's combiner uses thread-local data; let it use its operands alone",
                ));
            }
            if is_indirect(step) && self.unseen.may_be_called_by(step) {
                return Err(Number::REDUCTION.because(
                    "a reduction's combiner calls through a pointer that may lead to code which only the host has; \
                     call the function by name",
                ));
            }
        }
        Ok(())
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
}

fn refuse_lent() -> Result<Deferred, Reason> {
    Err(Number::REDUCTION.because(
        "a reduction's variable is passed through a pointer to code which only the host may have, \
         and the memory that it owns cannot be followed there; call the function by name",
    ))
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
