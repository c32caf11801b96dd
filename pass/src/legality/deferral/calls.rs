//! What deferred code may call. A guarded replay must also be able to check, and to take back, all that it does.

use omr_libcalls::is_listed;
use omr_support::message::Reason;

use super::{Code, flows_back, refusal};
use crate::analysis::access::{Size, direct_accesses};
use crate::analysis::containers::{can_be_guarded, widens_character};
use crate::analysis::external::{ERRNO, External, is_indirect};
use crate::analysis::files;
use crate::analysis::points_to::{Access, Manner, Object};
use crate::analysis::thread_state::{assigns_errno, counts_exceptions, may_see_errno, reports_by_errno};
use crate::analysis::traps::is_trap;
use crate::llvm::{Module, Opcode, Structure, Value};
use crate::openmp::Construct;
use crate::queries::display_name;

impl Code<'_> {
    pub(super) fn check_calls(&self) -> Result<(), Reason> {
        for &instruction in &self.inside.instructions {
            if is_trap(instruction) {
                let deed = instruction.operand(1).text().unwrap_or_default();
                return Err(refusal(&format!(
                    "{deed}, which only the host can do; do that outside the region"
                )));
            }
            if let Some(callee) = files::usage(instruction).and(instruction.callee()) {
                let name = display_name(callee);
                return Err(refusal(&format!("works on a file through `{name}`; do that outside the block")));
            }
            let is_parallel = matches!(
                External::called_by(instruction),
                Some(External::OpenMp(Construct::Fork | Construct::NewTask) | External::Own)
            );
            if is_parallel {
                return Err(refusal("contains `parallel`, `task` or `atomic`; move that out of the block"));
            }
            if instruction.callee_name() == "__cxa_thread_atexit" {
                return Err(refusal("makes a thread-local object; use it before the block"));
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
            if is_indirect(instruction) && !is_on_stream() && !widens_character(instruction) {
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
        // Another library may keep a pointer, or call back.
        self.opaque_write(|call| External::called_by(call) == Some(External::Foreign)).map_or(Ok(()), Err)
    }

    pub(super) fn unguardable_write(&self) -> Option<Reason> {
        self.opaque_write(|call| !can_be_guarded(call))
    }

    fn opaque_write(&self, counts: impl Fn(Value) -> bool) -> Option<Reason> {
        let is_opaque = |access: &&&Access| {
            access.manner == Manner::Plain
                && access.instruction.is_call()
                && !is_tracked(self.module, access)
                && self.memory.writes_shared(access)
                && counts(access.instruction)
        };
        let callee = self.inside.accesses.iter().find(is_opaque)?.instruction.callee()?;
        Some(refusal(&format!(
            "changes shared memory through `{}`; use plain assignments or memcpy",
            display_name(callee)
        )))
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
            let ignores_it =
                |&user: &Value| self.calls.contains(&user) && self.only_starts_from(user, read, means_to_set);
            let only_passes_it_in = read.is(Opcode::LLVMLoad) && read.users().iter().all(ignores_it);
            let comes_first = precedes(read, self.call);
            let resets = |&write: &Value| {
                assigns_errno(write) && precedes(write, read) && (comes_first || !precedes(write, self.call))
            };
            !only_passes_it_in
                && (means_to_set || !comes_first)
                && !self.in_task.instructions.iter().any(resets)
        };
        (means_to_set || may_set)
            && self
                .later(false)
                .instructions
                .into_iter()
                .filter(|&read| may_see_errno(self.memory, read))
                .any(sees_it)
    }

    /// Whether a deferred call does nothing with the task's `errno` but start from it. If an earlier block has set that
    /// on purpose, the code must also assign it before each look at it.
    fn only_starts_from(&self, call: Value, errno: Value, was_set_on_purpose: bool) -> bool {
        let parameters = call.callee().map(Value::parameters).unwrap_or_default();
        let given = parameters.into_iter().zip(call.arguments()).filter(|&(_, argument)| argument == errno);
        let steps = self.memory.all_effects(vec![call]).instructions;
        let is_inherited = |&read: &Value| {
            let resets = |&write: &Value| {
                assigns_errno(write)
                    && !write.operand(0).is_parameter()
                    && write.function() == read.function()
                    && Structure::of(read.function()).always_precedes(write, read)
            };
            may_see_errno(self.memory, read) && !steps.iter().any(resets)
        };
        given.flat_map(|(parameter, _)| parameter.users()).all(assigns_errno)
            && !(was_set_on_purpose && steps.iter().any(is_inherited))
    }
}

/// Whether the reducer's instrumentation sees this call's whole effect.
fn is_tracked(module: &Module, access: &Access) -> bool {
    direct_accesses(module, access.instruction)
        .iter()
        .any(|touch| touch.writes && touch.pointer == access.pointer && !matches!(touch.size, Size::Unknown))
}
