//! Has each thread leave its partial results in a slot on the device, where clang's reduction function folds them.

use crate::analysis::access::direct_accesses;
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::transform::extract::Planned;

/// Stands where the reduction was, and is given the items.
const KEEP: &str = "omr.keep";

#[derive(Default)]
pub struct Partials {
    /// Offsets in a slot, and sizes.
    pub items: Vec<(u64, u64)>,
    pub bytes: u64,
    /// Folds one slot into another.
    pub combine: Option<Value>,
}

/// `root` is in a copy of the planned region's module.
pub fn set_apart(module: &Module, root: Value, planned: &Planned) -> Result<Partials, String> {
    let Some(deferred) = planned.plan.deferred.first() else { return Ok(Partials::default()) };
    let (originals, copies) = (planned.root.instructions(), root.instructions());
    let copy_of = |original: &Value| Some(copies[originals.iter().position(|other| other == original)?]);
    let find = || {
        let variables: Option<Vec<Value>> = deferred.captured.iter().skip(1).map(copy_of).collect();
        Some((copy_of(&deferred.call)?, variables?, module.function(&deferred.combine?.name())?))
    };
    let (call, variables, reduction) = find().ok_or("its reduction is not in the region itself")?;

    let (mut partials, mut alignment) = (Partials::default(), 1);
    for variable in &variables {
        let count = variable.operand(0).integer().ok_or(
            "the size of a reduction's section is only known at run time; give it a constant length",
        )?;
        let (offset, bytes) = (
            partials.bytes.next_multiple_of(variable.alignment().into()),
            count as u64 * variable.allocated_type().bytes(module),
        );
        partials.items.push((offset, bytes));
        (partials.bytes, alignment) = (offset + bytes, alignment.max(variable.alignment()));
    }
    partials.bytes = partials.bytes.next_multiple_of(alignment.into());
    // Nothing then takes the items' own addresses, so they can live in registers.
    let builder = Builder::before(module, call);
    let copy = |(&variable, &(_, bytes)): (&Value, &(u64, u64))| {
        let copy = builder.local(module.integer(8).array(bytes as usize));
        copy.set_alignment(variable.alignment());
        builder.copy(copy, variable, bytes, variable.alignment());
        copy
    };
    builder.call_void(KEEP, &variables.iter().zip(&partials.items).map(copy).collect::<Vec<_>>());
    call.erase();

    let combine = module.add_function("omr.combine", module.void().function(&[module.pointer(); 2], false));
    let builder = Builder::in_new_block(module, combine);
    let list = |slot: Value| {
        builder
            .pack(&partials.items.iter().map(|&(offset, _)| builder.offset(slot, offset)).collect::<Vec<_>>())
    };
    builder.call(reduction, &combine.parameters().into_iter().map(list).collect::<Vec<_>>());
    builder.return_void();
    Ok(Partials { combine: Some(combine), ..partials })
}

impl Partials {
    /// Its accesses are not translated, so it may touch only the slots.
    pub fn check_combiner(&self, module: &Module) -> Result<(), String> {
        let instructions = self.combine.map(Value::instructions).unwrap_or_default();
        let is_own = |instruction: Value| {
            let mut roots =
                direct_accesses(module, instruction).into_iter().flat_map(|touch| touch.pointer.roots());
            instruction.callee_name() != "omr.stop"
                && roots.all(|root| root.is_parameter() || root.is(Opcode::LLVMAlloca))
                && !instruction.operands().iter().any(|operand| operand.is_variable())
        };
        if instructions.into_iter().all(is_own) {
            Ok(())
        } else {
            Err("a reduction's combiner does more than combine its two operands".into())
        }
    }

    pub fn store(&self, module: &Module) {
        for keep in module.calls_of(KEEP) {
            let builder = Builder::before(module, keep);
            let slot = builder.call_named("omr.own_slot", module.pointer(), &[]);
            for (variable, &(offset, bytes)) in keep.arguments().into_iter().zip(&self.items) {
                builder.copy(builder.offset(slot, offset), variable, bytes, variable.alignment());
            }
            keep.erase();
        }
    }
}
