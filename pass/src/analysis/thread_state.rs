//! What a thread has of its own besides its variables: `errno`, its exceptions and its floating-point mode.
//!
//! A finer split, deferred code and a nested loop's helpers all move work to another thread, which has other such state.

use omr_libcalls::{Call, is_listed};

use super::formatting::Formatting;
use crate::llvm::{Opcode, Value};

pub const ERRNO: &str = "__errno_location";
pub const MODE_SETTERS: &str = "llvm.x86.sse.ldmxcsr llvm.set.rounding llvm.set.fp* llvm.reset.fp*";

pub fn reads_errno(instruction: Value) -> bool {
    let prints_it = |formatting: Formatting| {
        instruction.operand(formatting.format).text().is_some_and(|format| format.contains("%m"))
    };
    match instruction.callee() {
        None => instruction.is(Opcode::LLVMLoad) && instruction.operand(0).callee_name() == ERRNO,
        Some(callee) => {
            callee.name() == "perror" || Formatting::of(instruction, callee).is_some_and(prints_it)
        }
    }
}

/// The same, where the format or the pointer is not in sight.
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
        || call.computes_with_reals() && omr_libcalls::classify(&name) == Some(Call::Math)
}

pub fn counts_exceptions(call: Value) -> bool {
    is_listed(omr_libcalls::EXCEPTION_COUNTERS, &call.callee_name())
}

/// The rounding mode, or flush-to-zero. The library's functions for that are refused outright.
pub fn sets_floating_point_mode(call: Value) -> bool {
    is_listed(MODE_SETTERS, &call.callee_name())
}
