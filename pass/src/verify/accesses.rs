//! Accounts for each access of a mapper.

use omr_abi::symbols;
use omr_abi::symbols::proof;
use omr_libcalls::Call;
use omr_libcalls::files::{self, Subject};
use rustc_hash::FxHashSet;

use crate::llvm::{Opcode, Type, Value, reachable};

/// Intrinsics that take a pointer, and neither read nor write the program's data through it.
const WITHOUT_ACCESS: &str = "llvm.lifetime.* llvm.stackrestore* llvm.prefetch* llvm.invariant.* llvm.assume llvm.va_end* \
    llvm.eh.* llvm.objectsize.* llvm.var.* llvm.ptr.*";

#[derive(Clone, Copy)]
pub struct Demands {
    pub has_proofs: bool,
    pub is_live: bool,
    /// Each write must save the old bytes first.
    pub saves: bool,
}

/// The pointers through which LLVM thinks that an instruction may touch memory, the written one first.
fn pointers(instruction: Value) -> Vec<Value> {
    let callee = instruction.callee().filter(|callee| callee.is_declaration());
    let kind = callee.and_then(|callee| omr_libcalls::classify(&callee.name()));
    let is_accessing_call = |callee: Value| match kind {
        Some(Call::Allocate) => false,
        Some(_) => true,
        None => {
            callee.is_intrinsic() && !omr_libcalls::is_listed(WITHOUT_ACCESS, &callee.name())
                || callee.attribute(symbols::VOUCHED).is_some()
        }
    };
    match instruction.opcode() {
        _ if !instruction.touches_memory() => Vec::new(),
        Some(Opcode::LLVMStore) => vec![instruction.operand(1)],
        Some(Opcode::LLVMLoad | Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg | Opcode::LLVMVAArg) => {
            vec![instruction.operand(0)]
        }
        _ if callee.is_some_and(is_accessing_call) => {
            let is_data = |&(position, argument): &(usize, Value)| {
                argument.ty().contains(&Type::is_pointer)
                    && !argument.is_function()
                    && kind != Some(Call::Print { file: position as u32 })
                    && files::subject(&instruction.callee_name()) != Some(Subject::Handle(position))
            };
            instruction
                .arguments()
                .into_iter()
                .enumerate()
                .filter(is_data)
                .map(|(_, argument)| argument)
                .collect()
        }
        _ => Vec::new(),
    }
}

fn is_shared_variable(root: &Value) -> bool {
    root.is_variable() && !root.is_constant_variable()
}

pub fn check(function: Value, demands: Demands) -> Result<(), String> {
    let instructions = function.instructions();
    let defers = |call: &&Value| call.callee_name() == symbols::UPDATE;
    let updates: Vec<Value> = instructions.iter().filter(defers).copied().collect();
    let updated: FxHashSet<Value> =
        updates.iter().flat_map(|update| update.operand(0).roots()).filter(is_shared_variable).collect();
    let late_blocks =
        reachable(updates.iter().flat_map(|update| update.block().successors()), |block| block.successors());
    let late: FxHashSet<Value> = updates.iter().flat_map(|update| update.following()).collect();
    // The entry points only unpack their arguments.
    let is_entry_point = function.name().starts_with("omr.");

    for instruction in instructions {
        let pointers = pointers(instruction);
        let roots: Vec<Value> = pointers.iter().flat_map(|pointer| pointer.roots()).collect();
        let is_plainly_private = |root: &Value| root.is(Opcode::LLVMAlloca) || root.is_constant_variable();
        if is_entry_point || roots.iter().all(is_plainly_private) {
            continue;
        }
        let given = instruction.metadata(proof::KEY).and_then(|operands| operands.first()?.text());
        let is_late =
            !demands.is_live && (late.contains(&instruction) || late_blocks.contains(instruction.block()));
        let is_preceded_by = |names: &[&str]| {
            std::iter::successors(instruction.previous(), |earlier| earlier.previous())
                .any(|earlier| names.contains(&earlier.callee_name().as_str()))
        };
        let writes = instruction.is(Opcode::LLVMStore)
            || instruction.calls_any("llvm.mem") && pointers[0].roots().iter().any(is_shared_variable);
        let is_free = omr_libcalls::classify(&instruction.callee_name()) == Some(Call::Free);
        let problem = match given.as_deref() {
            // A direct update of the host's.
            None if demands.is_live && instruction.is(Opcode::LLVMAtomicRMW) && !demands.saves => continue,
            _ if instruction.is_atomic()
                && !instruction.is_volatile()
                && !instruction.is(Opcode::LLVMLoad)
                && roots.iter().any(is_shared_variable) =>
            {
                "an atomic operation on a shared variable"
            }
            _ if !demands.has_proofs => continue,
            None => "an access that is neither watched nor proved harmless",
            Some(proof::PRIVATE) if roots.iter().any(is_shared_variable) => {
                "an access to a shared variable that is called private"
            }
            Some(proof::PRIVATE) => continue,
            Some(proof::CHECKED) if !is_preceded_by(&[symbols::OWN_MEMORY]) => {
                "a checked access without its check"
            }
            Some(proof::EARLY) if is_late => "an access after an update that is called early",
            Some(proof::APART) if is_late && roots.iter().any(|root| updated.contains(root)) => {
                "an access to an update's target that is called apart"
            }
            Some(proof::WATCHED)
                if !demands.is_live
                    && !is_free
                    && !is_preceded_by(&[symbols::TOUCHED, symbols::READS, "llvm.umax.i64"]) =>
            {
                "a watched access that reports nothing"
            }
            Some(_) if demands.saves && writes && !is_preceded_by(&[symbols::SAVE, symbols::OWN_MEMORY]) => {
                "a write that could not be taken back"
            }
            Some(_) => continue,
        };
        return Err(problem.into());
    }
    Ok(())
}
