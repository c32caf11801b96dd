//! Calls that only the host can make.
//!
//! **Model.** Such a call becomes a *trap*: the mapper asks the runtime for the callee's address, and calls that. A
//! worker does not answer, and its task goes home. The host's threads get the program's own function. To the analyses a
//! trap is thus a call through a pointer to [unseen](super::unseen) code, and needs no rules of its own.

use omr_abi::symbols;
use omr_abi::trap::Trap;
use omr_libcalls::is_listed;
use omr_support::message::Reason;

use crate::llvm::Value;

/// They ask or change something of the host's, but print nothing, and do not order one thread's work after another's.
const QUIET: &str = "rand srand random srandom drand48 lrand48 mrand48 srand48 seed48 getppid localtime gmtime ctime ctime_r \
    asctime asctime_r setenv putenv unsetenv";
const ONCE: &str = "pthread_once _ZSt9call_onceI*";
/// Instructions whose answer depends on the CPU or the moment, and that touch no memory.
const PROBES: [&str; 6] = ["cpuid", "xgetbv", "rdtsc", "rdtscp", "rdrand", "rdseed"];

/// Why a task must go home at one place in the code.
#[derive(Clone)]
pub struct HostOnly {
    pub kind: Trap,
    /// Completes "a task ...".
    pub deed: String,
    /// For a region that cannot avoid it.
    pub refusal: Reason,
}

pub fn kind_of(callee: Value) -> Trap {
    match callee.name() {
        name if is_listed(ONCE, &name) => Trap::Once,
        name if callee.is_declaration() && is_listed(QUIET, &name) => Trap::Quiet,
        _ => Trap::Opaque,
    }
}

pub fn is_probe(word: &str) -> bool {
    PROBES.contains(&word)
}

pub fn is_trap(instruction: Value) -> bool {
    instruction.callee_name() == symbols::TRAP
}

/// Whether a call goes to the address that a trap returns.
pub fn is_trapped(call: Value) -> bool {
    call.target().is_some_and(is_trap)
}

/// Names an instruction's line, where the code has lines.
pub fn at_line(instruction: Value) -> String {
    let place = instruction.debug_location().filter(|&(_, line, _)| line != 0);
    place.map_or_else(String::new, |(file, line, _)| format!(" at {file}:{line}"))
}
