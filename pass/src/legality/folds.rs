//! Liberty: starting a reduction afresh in each task, where OpenMP starts it once in each thread.
//!
//! That cannot show if the loop only folds values in with the reduction's own operator. `bad = 1` under `+` counts the
//! threads that found something, and `count++` under `max` finds the busiest one. So for `+`, `*` and `^`, every value that
//! is stored must be the item's last one with something folded in, and the running value must have no other use. [`super::selections`] has the
//! rule for the other operators. A declared reduction of another kind is taken at its word.

use omr_libcalls::is_listed;
use rustc_hash::FxHashSet;

use super::running_values::{flows_from, is_assertion, is_lossless_cast, is_same};
use super::selections::{self, Selection};
use crate::analysis::points_to::{Access, Object, PointsTo};
use crate::frontend::loops::enclosed;
use crate::llvm::{Kind, Opcode, Opcode::*, Value};

const FOLDS: [Opcode; 5] = [LLVMAdd, LLVMFAdd, LLVMMul, LLVMFMul, LLVMXor];

const MOST_READS: usize = 1000;

fn users_past_casts(value: Value) -> Vec<Value> {
    value
        .users()
        .into_iter()
        .flat_map(|user| if user.is_cast() { users_past_casts(user) } else { vec![user] })
        .collect()
}

/// The first steps by which the item is combined. `reduce` is the call that starts that.
fn operators(memory: &PointsTo, reduce: Value, item: Value) -> Vec<Value> {
    let combined = memory.all_effects(enclosed(reduce).instructions()).accesses.into_iter();
    let of_item =
        combined.filter(|access| memory.objects_of(access).any(|object| object == Object::Stack(item)));
    of_item.flat_map(|access| users_past_casts(access.instruction)).collect()
}

fn common_fold(operators: &[Value]) -> Option<Opcode> {
    FOLDS
        .into_iter()
        .find(|&fold| !operators.is_empty() && operators.iter().all(|operator| operator.is(fold)))
}

/// Whether the reduction's operator is `+`, `*` or `^`.
pub fn is_arithmetic(memory: &PointsTo, reduce: Value, item: Value) -> bool {
    common_fold(&operators(memory, reduce, item)).is_some()
}

/// `in_loop` are the loop's accesses.
pub fn only_folds(memory: &PointsTo, reduce: Value, item: Value, in_loop: &[&Access]) -> bool {
    let is_of_item = |access: &&Access| memory.objects_of(access).any(|object| object == Object::Stack(item));
    let operators = operators(memory, reduce, item);
    let (writes, reads): (Vec<&Access>, Vec<&Access>) =
        in_loop.iter().copied().filter(is_of_item).partition(|access| access.writes);
    let stores: FxHashSet<Value> = writes.iter().map(|write| write.instruction).collect();

    match common_fold(&operators) {
        _ if operators.is_empty() => true,
        Some(fold) => {
            let running = flows_from(&reads, |step| !is_assertion(step));
            let is_running = |value: Value| running.contains(&value);
            let is_fold = |&step: &Value| {
                let operands = if step.is_call() { step.arguments() } else { step.operands() };
                let positions: Vec<usize> =
                    (0..operands.len()).filter(|&at| is_running(operands[at])).collect();
                match step.opcode() {
                    Some(LLVMLoad) => positions.is_empty(),
                    Some(LLVMStore) => positions == [0] && stores.contains(&step),
                    Some(LLVMPHI) => operands.iter().all(|&each| is_running(each) || each.is_undefined()),
                    Some(LLVMSelect) => positions == [1, 2],
                    Some(LLVMSub) => fold == LLVMAdd && positions == [0],
                    Some(LLVMFSub) => fold == LLVMFAdd && positions == [0],
                    Some(LLVMFDiv) => fold == LLVMFMul && positions == [0],
                    _ if is_assertion(step) => true,
                    _ if step.calls_any("llvm.fma.") => fold == LLVMFAdd && positions == [2],
                    Some(LLVMSIToFP | LLVMUIToFP | LLVMFPToSI | LLVMFPToUI) => false,
                    _ => is_lossless_cast(step, &stores) || step.is(fold) && positions.len() == 1,
                }
            };
            running.iter().all(is_fold)
                && stores.iter().all(|&store| is_running(store))
                && stay_in_their_elements(&reads, &writes)
        }
        None if let Some(selection) = Selection::of(&operators).filter(|_| is_of_numbers(item)) => {
            selections::only_selects(selection, item, &reads, &stores)
                && stay_in_their_elements(&reads, &writes)
        }
        // The product of complex numbers.
        None if operators.iter().any(|operator| is_listed("__mul?c3", &operator.callee_name())) => {
            let running = flows_from(&reads, |_| true);
            let adds_products = |step: &Value| {
                let terms = if step.calls_any("llvm.fm") { vec![step.operand(2)] } else { step.operands() };
                let is_sum = step.is(LLVMFAdd)
                    || step.is(LLVMFSub)
                    || step.calls_any("llvm.fma.")
                    || step.calls_any("llvm.fmuladd");
                let conjugates = step.is(LLVMFNeg) && step.operand(0).is(LLVMLoad);
                !conjugates && !is_sum || is_sum && terms.iter().all(|term| running.contains(term))
            };
            stores.is_subset(&running) && running.iter().all(adds_products)
        }
        None => true,
    }
}

/// A structure's fields may move different ways, or follow one another as an index follows a maximum.
fn is_of_numbers(item: Value) -> bool {
    !matches!(item.allocated_type().innermost().kind(), Kind::Struct(_))
}

/// Whether no element of an array is folded into another.
fn stay_in_their_elements(reads: &[&Access], writes: &[&Access]) -> bool {
    let stays = |read: &&Access| {
        let own = flows_from(&[read], |step| !is_assertion(step));
        let mut reached = writes.iter().filter(|write| own.contains(&write.instruction));
        // `std::max` chooses between addresses, and then loads.
        read.pointer.roots().len() > 1 || reached.all(|write| is_same(write.pointer, read.pointer))
    };
    reads.len() <= MOST_READS && reads.iter().all(stays)
}
