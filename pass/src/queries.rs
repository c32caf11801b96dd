//! Questions about the user's code that several stages ask.

use omr_libcalls::Call;

use crate::llvm::{Opcode, Value, demangle};
use crate::openmp::{self, Construct};

/// Comes between a static's name and its unit's hash.
pub const UNIT_SUFFIX: &str = ".omr.";
/// On an atomic operation by which libstdc++ counts references.
pub const REFERENCE_COUNT: &str = "omr.reference_count";

/// A function given straight to a known library, like a comparison to `qsort`, is reached from that call alone.
pub fn is_called_by(function: Value, user: Value) -> bool {
    let is_known = |callee: Value| {
        let runs_anywhere = |call: Call| !matches!(call, Call::HostBound(_));
        // The destructor of a thread-local variable runs on the host.
        callee.is_declaration()
            && callee.name() != "__cxa_thread_atexit"
            && (openmp::is_runtime_name(&callee.name())
                || omr_libcalls::classify(&callee.name()).is_some_and(runs_anywhere))
    };
    let is_personality = user.is_function();
    is_personality
        || (user.is_call() && (!user.arguments().contains(&function) || user.callee().is_some_and(is_known)))
}

pub fn is_address_taken(function: Value) -> bool {
    function.users().into_iter().any(|user| !user.is_alias() && !is_called_by(function, user))
}

/// The user's name for a function or variable.
pub fn display_name(global: Value) -> String {
    let name = global.name();
    let name = name.split(UNIT_SUFFIX).next().unwrap_or_default();
    let name = name.strip_prefix(omr_abi::symbols::DATASET).unwrap_or(name);
    demangle(name.split(".omp_outlined").next().unwrap_or_default())
}

/// The object of a call of a member function. It comes second if the result is returned through memory.
pub fn this_argument(call: Value) -> Option<Value> {
    let arguments = call.arguments();
    arguments.get(usize::from(!arguments.is_empty() && call.returns_through(0))).copied()
}

/// Whether an instruction names a thread-local variable. [`crate::transform::prepare`] leaves none inside a constant.
pub fn uses_thread_local(instruction: Value) -> bool {
    instruction.operands().into_iter().any(|operand| operand.is_global() && operand.is_thread_local())
}

/// Whether an instruction synchronises with other threads.
pub fn synchronises(instruction: Value) -> bool {
    let is_guard = || instruction.is(Opcode::LLVMLoad) && instruction.operand(0).name().starts_with("_ZGV");
    (instruction.is_atomic() && !is_guard() && instruction.metadata(REFERENCE_COUNT).is_none())
        || Construct::of(instruction) == Some(Construct::Critical)
}
