//! Uses of private data that depend on where it lies, and that a copy elsewhere would not serve.

use super::Code;
use crate::analysis::points_to::{Access, Object};
use crate::legality::left_behind::keeps_pointer_before;
use crate::llvm::{Opcode, Value};

impl Code<'_> {
    /// Whether a step makes a pointer to the task's data out of integer arithmetic, or looks at such a pointer's low bits.
    pub(super) fn computes_with_address(&self, step: Value) -> bool {
        use Opcode::*;
        /// Whether it is only compared, passed on, or subtracted from or by another.
        fn is_opaque(address: Value) -> bool {
            address.users().into_iter().all(|user| match user.opcode() {
                Some(LLVMAdd) => user.operand(1).is_constant() && is_opaque(user),
                Some(LLVMSub) if user.operand(1).is_constant() => is_opaque(user),
                Some(LLVMSub) => !user.operand(0).is_constant(),
                opcode => matches!(opcode, Some(LLVMICmp | LLVMStore | LLVMCall | LLVMRet | LLVMInsertValue)),
            })
        }
        let is_tasks = |pointer: Value| self.memory.targets(pointer).any(|object| self.is_tasks(object));
        match step.opcode() {
            Some(LLVMPtrToInt) => is_tasks(step.operand(0)) && !is_opaque(step),
            Some(LLVMIntToPtr) => {
                let integer = step.operand(0);
                is_tasks(step) && !integer.is_parameter() && !integer.is(LLVMLoad)
            }
            _ => step.calls_any("llvm.ptrmask") && is_tasks(step),
        }
    }

    /// Whether an access may reach the task's data by a pointer of unknown history that is no input. Only inputs, and pointers
    /// that the analysis has followed, are led to the copies.
    pub(super) fn rebuilds_pointer(&self, access: &Access) -> bool {
        let is_input =
            |root: &Value| root.is_parameter() && Some(access.instruction.function()) == self.call.callee();
        access.is_lost
            && self.memory.objects_of(access).any(|object| self.is_tasks(object))
            && !access.pointer.roots().iter().all(is_input)
    }

    /// Whether the code follows this input, and nothing is known of where it came from.
    pub(super) fn is_lost_input(&self, index: usize) -> bool {
        let input = self.call.callee().and_then(|code| code.parameters().get(index).copied());
        let lost = self.inside.accesses.iter().filter(|access| access.is_lost);
        lost.flat_map(|access| access.pointer.roots()).any(|root| Some(root) == input)
    }

    /// As `rows[r] = malloc(bytes) - 1` does, to number elements from one. A pointer in memory is known by the object that
    /// it lies in, so this one would lead the replay astray.
    pub(super) fn keeps_pointer_before_object(&self, step: Value) -> bool {
        keeps_pointer_before(self.memory, step, |object| self.is_tasks(object))
    }

    /// In a recursive function, a variable that is not named directly may be that of an earlier call.
    pub(super) fn may_use_callers_frame(&self) -> bool {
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
}
