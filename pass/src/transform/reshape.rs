//! Moves code into `critical` blocks, so that they give nothing back to their task and can be deferred.

use omr_support::message::Reason;

use super::prepare;
use super::retry_loops::lock_call;
use crate::analysis::containers::ENDS_LIFE;
use crate::analysis::order;
use crate::frontend::loops::enclosed;
use crate::legality::dying::Dying;
use crate::legality::{Region, lookers};
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::openmp::{Construct, LOOKS};

/// Destroys a [dying](crate::legality::dying) variable in its blocks, and elsewhere only if none of them has run.
pub fn destroy_early(module: &Module, Dying { start, destructors, ends }: &Dying) {
    let (bit, at_start) = (module.integer(1), Builder::before(module, *start));
    let is_alive = at_start.local(bit);
    at_start.store(bit.constant(1), is_alive);
    for &end in ends {
        // The end of a section must stay the first in its block.
        let last = end.block().split_edges_from(&end.block().predecessors()).terminator();
        let callee = destructors[0].callee().expect("a destructor is called by name");
        let (builder, variable) = (Builder::before(module, last), destructors[0].operand(0));
        builder.call(callee, &[variable]);
        // This call does nothing, but no simplification removes it.
        let hints = [0, 0, 1].map(|hint| module.integer(32).constant(hint));
        let mark = builder.call_void("llvm.prefetch.p0", &[&[variable][..], &hints].concat());
        mark.set_metadata(ENDS_LIFE, module.metadata_node(&[]));
        Builder::before(module, end.block().successors()[0].split_edges_from(&[end.block()]).terminator())
            .store(bit.zero(), is_alive);
    }
    for &call in destructors {
        let call = if call.is(Opcode::LLVMInvoke) { call.invoke_to_call() } else { call };
        let (before, test) = (call.block(), Builder::before(module, call).load(bit, is_alive));
        let next = call.next().expect("a call does not end its block");
        [call, next].into_iter().for_each(Value::split_before);
        before.terminator().erase();
        Builder::at_end(module, before).branch(test, call.block(), next.block());
    }
}

/// Makes a block of each [look](crate::legality::lookers) that has a stretch.
pub fn enclose_looks(region: Region<'_>) -> Result<(), Reason> {
    let (Region { module, root, .. }, memory) = (region, region.analyse());
    let (was_locked, mut begins) = (order::under_locks(&memory, root), Vec::<Value>::new());
    for look in lookers::find(region, &memory) {
        if begins.iter().any(|&begin| enclosed(begin).contains(look.block())) {
            continue;
        }
        let is_last_use = |step: &Value| step.users().is_empty() && !step.is(Opcode::LLVMPHI);
        let places = lookers::dependents(look).into_iter().filter(is_last_use).filter_map(Value::next);
        Vec::from_iter(places.chain([look])).into_iter().for_each(Value::split_before);
        let Some((inside, exit)) = lookers::stretch(look) else { continue };
        let leaving = Vec::from_iter(exit.predecessors().into_iter().filter(|&from| inside.contains(from)));
        let (no_lock, last) = (module.pointer().zero(), exit.split_edges_from(&leaving).terminator());
        let calls = [(Construct::Critical, look), (Construct::CriticalEnd, last)]
            .map(|(construct, place)| lock_call(module, construct, no_lock, place));
        calls[0].set_metadata(LOOKS, module.metadata_node(&[]));
        calls.into_iter().for_each(prepare::isolate);
        begins.push(calls[0]);
    }
    if begins.is_empty() { Ok(()) } else { lookers::refuse_costly(root, &region.analyse(), &was_locked) }
}
