//! What is known of a function that has no body here.

use omr_abi::symbols::VOUCHED;
use omr_libcalls::Call;

use crate::llvm::Value;
use crate::openmp::{self, Construct};

pub const ERRNO: &str = "__errno_location";
pub const MODE_SETTERS: &str = "llvm.x86.sse.ldmxcsr llvm.set.rounding llvm.set.fp* llvm.reset.fp*";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum External {
    Intrinsic,
    /// One of OpenMR's own, put in by the pass.
    Own,
    OpenMp(Construct),
    UnsupportedOpenMp,
    Library(Call),
    /// Of another shared library, and safe.
    Foreign,
    /// Names the state that it needs.
    HostBound(&'static str),
    Unknown,
}

impl External {
    /// `None` for a function with a body.
    pub fn of(function: Value) -> Option<Self> {
        if !function.is_declaration() {
            return None;
        }
        let name = function.name();
        if function.is_intrinsic() {
            return Some(Self::Intrinsic);
        }
        if openmp::is_runtime_name(&name) {
            return Some(Construct::named(&name).map_or(Self::UnsupportedOpenMp, Self::OpenMp));
        }
        let is_foreign = || function.attribute(VOUCHED).is_some() || omr_libcalls::is_safe_foreign(&name);
        Some(match omr_libcalls::classify(&name) {
            Some(Call::HostBound(_)) | None if is_foreign() => Self::Foreign,
            Some(Call::Served { .. }) if is_foreign() => Self::Foreign,
            Some(Call::HostBound(state)) => Self::HostBound(state),
            Some(call) => Self::Library(call),
            None if name.starts_with("__omr_") => Self::Own,
            None => Self::Unknown,
        })
    }

    pub fn called_by(instruction: Value) -> Option<Self> {
        Self::of(instruction.callee()?)
    }

    pub fn prints(self) -> bool {
        matches!(self, Self::Library(Call::Print { .. } | Call::PrintStandard))
    }
}

/// Whether an instruction is a call that prints, through C's functions or a C++ stream.
pub fn is_output(instruction: Value) -> bool {
    External::called_by(instruction).is_some_and(External::prints)
        || omr_libcalls::takes_stream(&instruction.callee_name())
}

/// Unlike the listed functions of other libraries, it may follow pointers and call back.
pub fn is_vouched(function: Value) -> bool {
    External::of(function) == Some(External::Foreign) && !omr_libcalls::is_safe_foreign(&function.name())
}

pub fn is_indirect(instruction: Value) -> bool {
    instruction.target().is_some_and(|target| !target.is_function() && !target.is_inline_assembly())
}

/// Its first operand is then a `va_list`.
pub fn starts_argument_list(instruction: Value) -> bool {
    omr_libcalls::is_listed("llvm.va_start* llvm.va_copy*", &instruction.callee_name())
}
