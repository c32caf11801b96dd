//! Parts the host's mapper from the workers'.
//!
//! The host's threads watch less, poll nothing, and make at once the updates whose order cannot show. Workers save
//! nothing, since their memory is a copy.

use omr_abi::symbols;
use omr_abi::update::{Operator, UpdateKind};

use super::watch::COUNT_ROUND;
use crate::legality::Plan;
use crate::llvm::{AtomicOperator, Builder, Linkage, Module, Value};
use crate::openmp::Construct;
use crate::transform::retry_loops::lock_call;

const DIRECT: &str = "omr.direct";

pub fn mark_direct_updates(mapper: &Module, updates: &[Value]) {
    updates.iter().for_each(|update| update.set_metadata(DIRECT, mapper.metadata_node(&[])));
}

/// Returns the host's mapper, if it differs. `locks` are those that updates name by number.
pub fn split_off(mapper: &Module, plan: &Plan, locks: &[String]) -> Option<Module> {
    let checks = &plan.checks;
    if checks.watched.is_empty()
        && checks.saved.is_empty()
        && checks.direct.is_empty()
        && plan.polled.is_empty()
    {
        return None;
    }
    let live = mapper.copy();
    mapper.calls_of(symbols::SAVE).into_iter().for_each(Value::erase);

    let is_kept = |report: &Value| {
        report.operand(0).integer().is_some_and(|number| checks.watched[number as usize].on_host)
    };
    let reports = [symbols::TOUCHED, symbols::READS].into_iter().flat_map(|name| live.calls_of(name));
    reports.filter(|report| !is_kept(report)).for_each(Value::erase);
    live.calls_of(COUNT_ROUND).into_iter().filter(|_| !checks.defers).for_each(Value::erase);
    for poll in live.calls_of(symbols::POLL) {
        poll.replace_with(poll.operand(0));
        poll.erase();
    }
    let is_direct = |update: &Value| update.is_call() && update.metadata(DIRECT).is_some();
    for block in live.defined_functions().into_iter().flat_map(Value::blocks) {
        let updates: Vec<Value> = block.instructions().into_iter().filter(is_direct).collect();
        // The updates of one `critical` block are those of one basic block.
        if let Some((&first, number)) = updates.first().and_then(|first| Some((first, kind(*first).lock()?)))
        {
            let name = &locks[usize::from(number)];
            let lock =
                live.global(name).unwrap_or_else(|| live.declare_symbol(name, Linkage::LLVMExternalLinkage));
            lock_call(&live, Construct::Critical, lock, first);
            lock_call(&live, Construct::CriticalEnd, lock, block.terminator());
        }
        updates.into_iter().for_each(|update| make_at_once(&live, update));
    }
    Some(live)
}

fn kind(update: Value) -> UpdateKind {
    UpdateKind(update.operand(2).integer().unwrap_or(0) as u16)
}

fn make_at_once(live: &Module, update: Value) {
    use AtomicOperator::*;
    let (builder, kind) = (Builder::before(live, update), kind(update));
    let operator = match kind.operator() {
        Operator::Add => LLVMAtomicRMWBinOpAdd,
        Operator::And => LLVMAtomicRMWBinOpAnd,
        Operator::Or => LLVMAtomicRMWBinOpOr,
        Operator::Xor => LLVMAtomicRMWBinOpXor,
        Operator::Max => LLVMAtomicRMWBinOpMax,
        Operator::Min => LLVMAtomicRMWBinOpMin,
        Operator::UnsignedMax => LLVMAtomicRMWBinOpUMax,
        Operator::UnsignedMin => LLVMAtomicRMWBinOpUMin,
        Operator::Store => LLVMAtomicRMWBinOpXchg,
        operator => unreachable!("the order of {operator:?} can show"),
    };
    builder.update(
        operator,
        update.operand(0),
        builder.unword(update.operand(1), live.integer(8 * kind.bytes() as u32)),
    );
    update.erase();
}
