//! Whether one iteration of a loop may use what an earlier one on the same thread left behind.
//!
//! A thread carries state in SSA values, in its stack variables, and in the shared elements that it alone touches. A
//! finer split starts each task without that state. State that was given a first value before the loop always counts.
//!
//! State without a first value is harmless under `dynamic` and `guided`: any chunk may be a thread's first, so a correct
//! program sets the state anew in each chunk, and chunks stay whole. Under a static schedule a program may know where
//! each thread begins. There such state counts too, unless every iteration overwrites it before reading it.

use omr_libcalls::is_listed;
use rustc_hash::FxHashSet;

use crate::analysis::access::{Size, advances_state};
use crate::analysis::alias::Accessed;
use crate::analysis::external::is_indirect;
use crate::analysis::indices::{Indices, Repetition};
use crate::analysis::points_to::{Access, Effects, Object, PointsTo};
use crate::analysis::reading::stops_at_end_of_text;
use crate::analysis::thread_state::{assigns_errno, may_see_errno};
use crate::analysis::{dependence, footprints, order};
use crate::frontend::loops::SharedLoop;
use crate::llvm::{Module, Opcode, Structure, Value};

/// Clang's names for values that live within one expression.
const TEMPORARIES: &str = "agg.tmp* ref.tmp* byval-temp* indirect-arg-temp* atomic-temp* .atomictmp* .compoundliteral* \
    agg.captured* .dep.arr.addr* dep.counter.addr* .threadid_temp.* .bound.zero.addr*";

/// One that a reference keeps alive has such a name too. Where there are lifetime markers, they tell.
pub fn is_temporary(variable: Value) -> bool {
    is_listed(TEMPORARIES, &variable.name())
        && !variable.users().iter().any(|user| user.calls_any("llvm.lifetime"))
}

pub struct Carried<'a> {
    pub module: &'a Module,
    pub memory: &'a PointsTo,
    pub structure: &'a Structure,
    pub shared_loop: &'a SharedLoop,
    pub inside: &'a Effects<'a>,
}

impl Carried<'_> {
    pub fn in_values(&self) -> bool {
        let (body, counters) = (&self.shared_loop.body, self.shared_loop.counters());
        let beside_counters = counters.iter().flat_map(|counter| counter.block().instructions());
        let phis: Vec<Value> =
            beside_counters.filter(|phi| phi.is(Opcode::LLVMPHI) && !counters.contains(phi)).collect();
        let is_static = self.shared_loop.may_be_static();
        let (mut waiting, mut seen) = (
            Vec::from_iter(phis.iter().copied().filter(|&phi| is_static || self.has_first_value(phi))),
            FxHashSet::default(),
        );
        while let Some(value) = waiting.pop() {
            for user in
                value.users().into_iter().filter(|user| body.contains(user.block()) && seen.insert(*user))
            {
                // A conditional assignment only passes the old value on, which `lastprivate` then shows.
                let passes_on =
                    user.is(Opcode::LLVMPHI) || (user.is(Opcode::LLVMSelect) && user.operand(0) != value);
                let starts_chunk = user.is(Opcode::LLVMPHI)
                    && counters.iter().any(|counter| self.structure.dominates(user.block(), counter.block()));
                if !passes_on || is_static && !starts_chunk {
                    return true;
                }
                waiting.push(user);
            }
        }
        counters.is_empty()
    }

    fn has_first_value(&self, value: Value) -> bool {
        if !value.is(Opcode::LLVMPHI) {
            return !value.is_undefined();
        }
        let mut incoming = value.incoming().into_iter();
        incoming.any(|(first, from)| {
            !self.structure.dominates(value.block(), from) && self.has_first_value(first)
        })
    }

    /// `set_up` are the variables that are written before the loop, and `is_exempt` tells those of reductions and bounds.
    pub fn in_variables(
        &self,
        whole: &Effects<'_>,
        set_up: &FxHashSet<Value>,
        is_exempt: impl Fn(Value) -> bool,
    ) -> bool {
        let (memory, root) = (self.memory, self.shared_loop.start.function());
        // On the host a pointer may lead to code that is not known, which may use any variable that it can reach.
        let pointer_calls =
            self.inside.instructions.iter().filter(|&&call| is_indirect(call) || memory.may_run_unseen(call));
        let unseen = memory
            .published(&whole.accesses, &pointer_calls.flat_map(|call| call.arguments()).collect::<Vec<_>>());
        let objects = |accesses: &[&Access], is_wanted: fn(&Access) -> bool| -> FxHashSet<Object> {
            let wanted = accesses.iter().filter(|access| is_wanted(access));
            wanted.flat_map(|access| memory.objects_of(access)).chain(unseen.iter().copied()).collect()
        };
        let (written, read) = (
            objects(&self.inside.accesses, |access| access.writes),
            objects(&whole.accesses, Access::may_read),
        );
        let carries = |variable: Value| {
            set_up.contains(&variable)
                || self.shared_loop.may_be_static()
                    && read.contains(&Object::Stack(variable))
                    && !self.is_new_in_each_iteration(variable)
        };
        written.into_iter().any(|object| {
            matches!(object, Object::Stack(variable) if variable.function() == root && !is_exempt(variable) && carries(variable))
        })
    }

    fn is_new_in_each_iteration(&self, variable: Value) -> bool {
        let (body, bytes) = (&self.shared_loop.body, variable.allocated_type().bytes(self.module));
        if body.contains(variable.block()) || is_temporary(variable) {
            return true;
        }
        let (mut users, mut waiting) = (Vec::new(), variable.users());
        while let Some(user) = waiting.pop() {
            if user.is(Opcode::LLVMGetElementPtr) { waiting.extend(user.users()) } else { users.push(user) }
        }
        let (markers, users): (Vec<Value>, Vec<Value>) =
            users.into_iter().partition(|user| user.calls_any("llvm.lifetime"));
        if markers
            .iter()
            .any(|marker| marker.calls_any("llvm.lifetime.start") && body.contains(marker.block()))
        {
            return true;
        }
        let overwrites = |user: &&Value| {
            let is_whole = |access: &Access| {
                access.writes
                    && access.pointer == variable
                    && matches!(access.size, Size::Fixed(size) if size == bytes)
            };
            let only_writes = !user.is_atomic() && !advances_state(&user.callee_name());
            // `snprintf` leaves what follows its text, which only a reader of texts passes over.
            let reads_text = |&other: &Value| stops_at_end_of_text(other, variable);
            let leaves_rest = user.callee_name().contains("printf") && !users.iter().all(reads_text);
            body.contains(user.block())
                && only_writes
                && !leaves_rest
                && self.memory.accesses_of(**user).any(is_whole)
        };
        variable.operand(0).integer() == Some(1)
            && users.iter().filter(overwrites).any(|&first| {
                users.iter().all(|&user| {
                    user == first
                        || body.contains(user.block()) && self.structure.always_precedes(first, user)
                })
            })
    }

    /// As when it is cleared before the loop or in some iterations, and all of them look at it. `around` is the code
    /// outside the loop.
    pub fn in_errno(&self, around: &[Value]) -> bool {
        let inside = &self.inside.instructions;
        let writes = Vec::from_iter(inside.iter().copied().filter(|&write| assigns_errno(write)));
        let is_inherited = |&read: &Value| {
            let mut own = writes.iter().filter(|write| write.function() == read.function());
            may_see_errno(self.memory, read)
                && !own.any(|&write| Structure::of(read.function()).always_precedes(write, read))
        };
        let has_first_value = around.iter().any(|&write| assigns_errno(write));
        (has_first_value
            || self.shared_loop.may_deal_static_chunks()
            || self.shared_loop.may_be_static() && !writes.is_empty())
            && inside.iter().any(is_inherited)
    }

    /// As in `part[i / block]++`, or a scan that starts anew in each block. Neither is a race if libomp keeps those
    /// iterations together.
    pub fn in_shared_elements(&self) -> bool {
        let Self { module, memory, shared_loop, inside, .. } = *self;
        if !shared_loop.may_be_static() {
            return false;
        }
        let root = shared_loop.start.function();
        let reads = Accessed::by(memory, inside.accesses.iter().copied().filter(|access| access.may_read()));
        let (locked, inference) = (order::under_locks(memory, root), footprints::inference(module, root));
        let mut indices = Indices::new(shared_loop.counters());
        let is_shared_by_iterations = |write: &Access| {
            let instruction = write.instruction;
            // Storing a constant has one result, whichever iteration comes last.
            let stores_same = |other: &&Access| {
                !other.writes
                    || memory.must_conflict(write, other).is_none()
                    || other.instruction.is(Opcode::LLVMStore)
                        && other.instruction.operand(0) == instruction.operand(0)
            };
            let is_mark = || instruction.operand(0).is_constant() && inside.accesses.iter().all(stores_same);
            let is_read = || reads.must_alias(write, |_| true).is_some();
            match indices.repetition(write.pointer) {
                Repetition::InRuns => !is_mark() || is_read(),
                Repetition::InCycles => is_read(),
                // A library may write anywhere behind its argument.
                Repetition::Unseen if matches!(write.size, Size::Unknown) => false,
                Repetition::Unseen => {
                    !is_mark() && is_read() && inference.whole(write.pointer).is_some_and(|at| at.is_fixed())
                }
            }
        };
        let is_plain = |write: &&Access| {
            memory.writes_shared(write)
                && !write.instruction.is_atomic()
                && !locked.contains(&write.instruction)
        };
        dependence::may_cross_iterations(module, shared_loop, memory)
            || inside.accesses.iter().copied().filter(is_plain).any(is_shared_by_iterations)
    }
}
