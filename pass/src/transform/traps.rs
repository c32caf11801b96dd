//! Puts a [trap](crate::analysis::traps) before what only the host can do.

use omr_abi::finding::{Effect, Finding};
use omr_abi::symbols;
use omr_abi::trap::Trap;

use super::host_address::host_address;
use crate::analysis::call_graph::Reached;
use crate::analysis::traps::{HostOnly, at_line};
use crate::legality::sections::AT_HOME;
use crate::legality::traps::Traps;
use crate::llvm::{Builder, Module, Value};
use crate::queries::display_name;

/// Returns the trap. `deed` completes "a task ...". If `instruction` is a call of `callee`, it then goes through the trap.
pub fn set(module: &Module, instruction: Value, callee: Option<Value>, kind: Trap, deed: &str) -> Value {
    let null = module.pointer().zero();
    let has_subject = matches!(kind, Trap::GuardAcquire | Trap::GuardRelease | Trap::Once);
    let arguments = [
        callee.map_or(null, |callee| host_address(module, callee)),
        module.add_text(deed),
        module.integer(32).constant(kind as u64),
        if has_subject { instruction.operand(0) } else { null },
    ];
    let trap = Builder::before(module, instruction).call_named(symbols::TRAP, module.pointer(), &arguments);
    if callee.is_some() {
        instruction.set_target(trap);
    }
    trap
}

fn set_and_note(
    module: &Module,
    instruction: Value,
    callee: Option<Value>,
    why: &HostOnly,
    traps: &mut Traps,
) {
    let trap = set(module, instruction, callee, why.kind, &why.deed);
    // Later calls of the same `call_once` go on.
    if why.kind != Trap::Once {
        traps.note(trap, why.refusal.clone());
    }
}

/// `module` has fresh copies of the `reached` functions, so each instruction is still at its original's position.
pub fn trap_calls(module: &Module, reached: &Reached) -> Traps {
    let mut traps = Traps::default();
    for (function, host_only) in &reached.traps {
        let instructions = module.function(&function.name()).map(Value::instructions).unwrap_or_default();
        for (position, why) in host_only {
            let call = instructions[*position];
            set_and_note(module, call, call.callee(), why, &mut traps);
        }
    }
    traps
}

/// Sends the task home that is the first to run [lazy set-up](crate::legality::lazy).
pub fn trap_set_up(module: &Module, assignment: Value) -> Finding {
    let deed = format!("sets up `{}`", display_name(assignment.operand(1)));
    set(module, assignment, None, Trap::Harmless, &format!("{deed}{}", at_line(assignment)));
    Finding {
        effect: Effect::SetUp,
        text: format!("it {deed}"),
        chain: vec![format!("the assignment{}", at_line(assignment))],
    }
}

/// Makes a `critical` block that cannot be deferred run where it stands, and so only on the host.
pub fn trap_section(module: &Module, begin: Value, refusal: omr_support::message::Reason, traps: &mut Traps) {
    let deed = format!("takes a lock{} for code that cannot be deferred", at_line(begin));
    // The lock's own block must stay as it is.
    let before = begin.block().predecessors()[0].terminator();
    set_and_note(module, before, None, &HostOnly { kind: Trap::Opaque, deed, refusal }, traps);
    begin.set_metadata(AT_HOME, module.metadata_node(&[]));
}
