//! What a thread has of its own besides its variables: `errno`, its exceptions and its floating-point mode.
//!
//! A finer split, deferred code and a nested loop's helpers all move work to another thread, which has other such state.

use omr_libcalls::{Call, is_listed};

use super::external::{ERRNO, MODE_SETTERS};
use super::formatting::Formatting;
use super::points_to::{Object, PointsTo};
use crate::llvm::{Opcode, Value};

pub const GET_SSE_MODE: &str = "llvm.x86.sse.stmxcsr";
pub const SET_SSE_MODE: &str = "llvm.x86.sse.ldmxcsr";

pub fn reads_errno(instruction: Value) -> bool {
    let prints_it = |formatting: Formatting| {
        instruction.operand(formatting.format).text().is_some_and(|format| prints_errno(&format))
    };
    match instruction.callee() {
        None => instruction.is(Opcode::LLVMLoad) && instruction.operand(0).callee_name() == ERRNO,
        Some(callee) => {
            callee.name() == "perror" || Formatting::of(instruction, callee).is_some_and(prints_it)
        }
    }
}

/// Whether a format has `%m`, with any flags and width.
fn prints_errno(format: &str) -> bool {
    let is_modifier = |letter: char| letter.is_ascii_digit() || "#-+ '.*$".contains(letter);
    format.split('%').skip(1).any(|rest| rest.trim_start_matches(is_modifier).starts_with('m'))
}

/// As [`reads_errno`], with each call whose format is not known to be one of some constants without `%m`.
pub fn may_see_errno(memory: &PointsTo, instruction: Value) -> bool {
    let is_harmless = |format: Object| matches!(format, Object::Variable(text) if text.is_constant_variable() && text.text().is_some_and(|text| !prints_errno(&text)));
    let formatting = instruction.callee().and_then(|callee| Formatting::of(instruction, callee));
    reads_errno(instruction)
        || formatting.is_some_and(|each| !memory.targets(instruction.operand(each.format)).all(is_harmless))
}

/// As [`reads_errno`], where the format or the pointer is not in sight.
pub fn may_read_errno(instruction: Value) -> bool {
    let formatting = instruction.callee().and_then(|callee| Formatting::of(instruction, callee));
    reads_errno(instruction)
        || instruction.callee_name() == ERRNO
        || formatting.is_some_and(|formatting| formatting.arguments().is_none())
}

pub fn assigns_errno(instruction: Value) -> bool {
    instruction.is(Opcode::LLVMStore) && instruction.operand(1).callee_name() == ERRNO
}

/// Whether a library call reports errors through `errno` alone, so that a program may look there afterwards.
pub fn reports_by_errno(call: Value) -> bool {
    let name = call.callee_name();
    is_listed("strto* __isoc23_strto* sscanf __isoc99_sscanf __isoc23_sscanf", &name)
        || omr_libcalls::files::subject(&name).is_some()
        || call.computes_with_reals() && omr_libcalls::classify(&name) == Some(Call::Math)
}

pub fn counts_exceptions(call: Value) -> bool {
    is_listed(omr_libcalls::EXCEPTION_COUNTERS, &call.callee_name())
}

/// The rounding mode, or flush-to-zero. The library's functions for that are refused outright.
pub fn sets_floating_point_mode(call: Value) -> bool {
    is_listed(MODE_SETTERS, &call.callee_name())
}
