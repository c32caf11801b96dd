//! Liberty: giving each task stand-ins of its own for `std::cout`, `cerr` and `clog`.
//!
//! A stand-in has another address and another buffer than the host's stream, and ends with its task. That cannot show if
//! the region only prints to it and formats it: its address stays in the task, is never compared with one of the host's,
//! and nothing changes where its text goes. Code that only the host has uses the real streams, so it is never
//! given a stand-in. [`super::formats`] argues for the format, and [`super::deferral`] keeps the
//! address from deferred code.

use omr_libcalls::is_listed;
use omr_support::message::{Number, Reason};

use super::Region;
use crate::analysis::external::is_indirect;
use crate::analysis::obstacles::is_virtual;
use crate::analysis::points_to::{Object, PointsTo};
use crate::analysis::streams::is_standard_stream;
use crate::llvm::{Kind, Opcode, Value};
use crate::queries::this_argument;

/// `rdbuf`, `imbue`, `tie` and `exceptions` with an argument, `seekp`, `tellp`, and a buffer's ways to seek.
const RECONFIGURERS: &str = "_ZNSt9basic_iosIcSt11char_traitsIcEE5rdbufEP* _ZNSt9basic_iosIcSt11char_traitsIcEE5imbueE* \
    _ZNSt9basic_iosIcSt11char_traitsIcEE3tieEP* _ZNSt9basic_iosIcSt11char_traitsIcEE10exceptionsES* _ZNSo5seekpE* \
    _ZNSo5tellpEv _ZNSt15basic_streambufIcSt11char_traitsIcEE10pubseek*";
const ERROR_SETTERS: &str =
    "_ZNSt9basic_iosIcSt11char_traitsIcEE5clearE* _ZNSt9basic_iosIcSt11char_traitsIcEE8setstateE*";

pub fn refuse_other_uses(Region { root, unseen, .. }: Region<'_>, memory: &PointsTo) -> Result<(), Reason> {
    let refuse = |text: &str| Err(Number::HOST_BOUND_CALL.because(text));
    let effects = memory.all_effects(root.instructions());
    let is_stand_in =
        |pointer: Value| is_standard_stream(pointer) || memory.targets(pointer).any(Object::is_stream);
    let is_hosts = |pointer: Value| memory.targets(pointer).any(Object::is_shared);
    let is_given_stand_in = |call: Value| {
        // The virtual functions of a stand-in's buffer and facets are the library's own.
        let is_own = is_virtual(call) && call.target().is_some_and(is_stand_in);
        let given = call.arguments().split_off(usize::from(is_own).min(call.arguments().len()));
        let reached = memory.published(&[], &given);
        given.into_iter().any(is_stand_in)
            || memory.may_hold(|object| reached.contains(&object), Object::is_stream)
    };
    for instruction in effects.instructions {
        if is_indirect(instruction) && unseen.may_be_called_by(instruction) && is_given_stand_in(instruction)
        {
            return refuse(
                "it passes a standard stream through a pointer that may lead to code which only the host has; \
                 pass a string stream, and print its text",
            );
        }
        if instruction.is(Opcode::LLVMICmp) && instruction.operand(0).ty().is_pointer() {
            let (left, right) = (instruction.operand(0), instruction.operand(1));
            if is_stand_in(left) && is_hosts(right) || is_stand_in(right) && is_hosts(left) {
                return refuse(
                    "it compares a pointer with a standard stream's address; compare them before the region",
                );
            }
        } else if instruction.callee().is_some_and(takes_buffer)
            && instruction.arguments().pop().is_some_and(is_hosts)
        {
            return refuse(
                "it uses a stream buffer that was made outside the region; use a string stream of the task's own",
            );
        } else if instruction.is_call() && this_argument(instruction).is_some_and(is_stand_in) {
            let name = instruction.callee_name();
            // Of a buffer's virtual functions, only those that seek return a structure.
            let seeks = is_indirect(instruction) && matches!(instruction.ty().kind(), Kind::Struct(_));
            if seeks
                || is_listed(RECONFIGURERS, &name)
                || is_listed(ERROR_SETTERS, &name) && !reports_null_text(instruction)
            {
                return refuse(
                    "it changes a standard stream's buffer, state or locale, or asks for its position; do that outside the region",
                );
            }
        }
    }
    if effects.accesses.iter().any(|access| memory.leaks(access, Object::is_stream)) {
        return refuse(
            "it stores the address of a standard stream in shared memory; store it before the region",
        );
    }
    Ok(())
}

/// Whether a library function's last parameter is a `std::streambuf *`, which it may keep and use later.
fn takes_buffer(function: Value) -> bool {
    function.is_declaration() && function.name().contains("PSt15basic_streambuf")
}

/// An inlined `<<` sets the stream's `badbit` if it is given a null `char *`, which the language does not allow.
fn reports_null_text(setter: Value) -> bool {
    const BAD_BIT: i64 = 1;
    let bits = setter.operand(1);
    let added = if bits.is(Opcode::LLVMOr) { bits.operand(1) } else { bits };
    let tests_for_null = |condition: Value| {
        condition.is(Opcode::LLVMICmp)
            && condition.operand(1).ty().is_pointer()
            && condition.operand(1).is_null()
    };
    let mut branches = setter.block().predecessors().into_iter().map(|block| block.terminator());
    added.integer() == Some(BAD_BIT)
        && branches.len() > 0
        && branches.all(|branch| branch.condition().is_some_and(tests_for_null))
}
