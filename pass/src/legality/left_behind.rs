//! Liberty: letting tasks allocate on a worker, whose memory the host never sees.
//!
//! A worker gives the region back if its changes hold a pointer into one of its allocations. That finds every allocation
//! that is left behind, unless the pointer lies outside it, as `malloc(bytes) - first` does. Memory that may outlive
//! its task behind such a pointer must therefore be leased, since a leased block comes home whatever points to it. If it
//! cannot be, the task that makes the pointer needs the host.

use omr_libcalls::Call;
use omr_support::message::{Number, Reason};
use rustc_hash::FxHashSet;

use super::lasting::can_be_leased;
use crate::analysis::external::External;
use crate::analysis::points_to::{Effects, Object, PointsTo};
use crate::frontend::idioms::STAYS_WITHIN;
use crate::llvm::{Opcode, Value};

/// How far the arithmetic of an index is followed.
const DEEPEST_INDEX: u32 = 6;

pub struct Disguises {
    /// The steps that make such pointers to memory that cannot be leased.
    pub trapped: Vec<Value>,
    /// What the other steps may point to.
    pub leased: FxHashSet<Object>,
}

pub fn disguises(memory: &PointsTo, in_task: &Effects<'_>, defers: bool) -> Result<Disguises, Reason> {
    let published = memory.published(&in_task.accesses, &[]);
    let outlives = |object: Object| {
        memory.is_exhausted || (object.is_heap() || object.is_library()) && published.contains(&object)
    };
    let is_disguise = |&step: &Value| {
        keeps_pointer_before(memory, step, outlives)
            || replaces_start(step) && memory.targets(step).any(outlives)
    };
    let targets = |step: Value| memory.targets(step).filter(|&object| outlives(object));
    // Without an analysis, every allocation is leased.
    let (leased, trapped): (Vec<Value>, Vec<Value>) = (in_task.instructions.iter().copied())
        .filter(is_disguise)
        .partition(|&step| memory.is_exhausted || targets(step).all(can_be_leased));
    // The host would have to catch up with deferred code at each step, which it cannot do everywhere.
    if defers && !trapped.is_empty() {
        return Err(Number::SYNCHRONISATION.because(
            "it has `atomic` or `critical`, and stores a pointer that may lie before a task's allocation; \
             allocate before the region",
        ));
    }
    Ok(Disguises { trapped, leased: leased.into_iter().flat_map(targets).collect() })
}

/// Whether a step makes, and keeps, a pointer that may lie before a wanted object.
pub fn keeps_pointer_before(memory: &PointsTo, step: Value, is_wanted: impl Fn(Object) -> bool) -> bool {
    let goes_back = |index: Value| may_be_negative(index, DEEPEST_INDEX);
    if !step.is(Opcode::LLVMGetElementPtr)
        || step.metadata(STAYS_WITHIN).is_some()
        || !step.operands().into_iter().skip(1).any(goes_back)
    {
        return false;
    }
    // A pointer that moves to and fro, such as the end of a vector, is loaded, and has no one offset.
    let from = step.operand(0);
    let is_near_start =
        memory.has_one_offset(from) || !from.roots().iter().any(|root| root.is(Opcode::LLVMLoad));
    is_near_start && is_kept(step) && memory.targets(from).any(is_wanted)
}

/// Whether a pointer at an offset that is not known is kept in place of the one that an allocation returned.
fn replaces_start(step: Value) -> bool {
    let is_allocation = |start: Value| {
        matches!(External::called_by(start), Some(External::Library(Call::Allocate | Call::Reallocate)))
    };
    let is_handed_on =
        |start: Value| is_kept_as(start, false) || start.users().iter().any(|user| user.is(Opcode::LLVMPHI));
    step.is(Opcode::LLVMGetElementPtr)
        && step.operands().into_iter().skip(1).any(|index| index.integer().is_none())
        && is_allocation(step.operand(0))
        && !is_handed_on(step.operand(0))
        && is_kept(step)
}

fn may_be_negative(index: Value, depth: u32) -> bool {
    let is_negative = |part: Value| depth > 0 && may_be_negative(part, depth - 1);
    match index.opcode() {
        Some(Opcode::LLVMSub) => index.operand(0).integer().is_some() || is_negative(index.operand(0)),
        Some(Opcode::LLVMMul | Opcode::LLVMShl | Opcode::LLVMSDiv) => {
            index.operands().into_iter().any(is_negative)
        }
        _ if index.is_cast() => is_negative(index.operand(0)),
        _ => index.integer().is_some_and(|by| by < 0),
    }
}

/// Whether a pointer, or one that is computed from it, is stored or returned.
fn is_kept(pointer: Value) -> bool {
    is_kept_as(pointer, true)
}

/// Follows a pointer's copies, also into the functions that it is passed to, and with `is_moved` its offsets too.
fn is_kept_as(pointer: Value, is_moved: bool) -> bool {
    use Opcode::*;
    let (mut waiting, mut seen) = (vec![pointer], FxHashSet::default());
    while let Some(copy) = waiting.pop() {
        for user in if seen.insert(copy) { copy.users() } else { Vec::new() } {
            match user.opcode() {
                Some(LLVMStore | LLVMRet) if user.operand(0) == copy => return true,
                Some(LLVMGetElementPtr) if is_moved => waiting.push(user),
                Some(LLVMSelect | LLVMPHI | LLVMFreeze | LLVMInsertValue | LLVMPtrToInt) => {
                    waiting.push(user)
                }
                Some(LLVMCall | LLVMInvoke) => {
                    let callee = user.callee().filter(|callee| !callee.is_declaration());
                    let passed =
                        callee.map(Value::parameters).unwrap_or_default().into_iter().zip(user.arguments());
                    waiting.extend(
                        passed.filter(|&(_, argument)| argument == copy).map(|(parameter, _)| parameter),
                    );
                }
                _ => {}
            }
        }
    }
    false
}
