//! What one function's own body shows: whom it calls, and whether a worker could run it.

use std::cell::Cell;
use std::collections::HashSet;

use omr_abi::trap::Trap;
use omr_libcalls::Call;
use omr_support::message::{Number, Reason};

use rustc_hash::FxHashSet;

use super::external::{External, is_indirect, is_vouched};
use super::traps::{self, HostOnly, at_line};
use super::unseen::ThreadUse;
use crate::frontend::source::COVERED;
use crate::llvm::{BasicBlock, Blocks, Class, Kind, Linkage, Opcode, Type, Value, reachable};
use crate::openmp::{self, Construct};
use crate::queries::{self, display_name};

const ONLY_THE_PROGRAM: &str =
    "whose checks or counts only the program's own code can have; build without it to distribute the region";

/// Library variables that a node's libraries would read or write in place of the host's.
const LIBRARY_STATE: [&str; 7] =
    ["signgam", "stdin", "_ZSt3cin", "_ZSt4wcin", "_ZSt5wcout", "_ZSt5wcerr", "_ZSt5wclog"];

/// The constructors of `std::streambuf`, which only a derived class may call.
const STREAM_BUFFER_BASE: &str = "_ZNSt15basic_streambufI?St11char_traitsI?EEC*";
const OWN_STREAM_BUFFER: &str = "makes a stream buffer of the program's own class, through which the C++ library may \
    read, write and call anything; use a string stream";

/// How much of the program the source holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Sight {
    /// One file, under plain clang.
    OneFile,
    BeforeLink,
    WholeProgram,
}

/// Why a region has no mapper, or none yet.
pub enum Verdict {
    Refused(Reason),
    NeedsOtherFiles,
}

impl From<Reason> for Verdict {
    fn from(reason: Reason) -> Self {
        Self::Refused(reason)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PointerCall {
    pub signature: Type,
    /// Of a virtual call whose class is known.
    pub slot: Option<(Class, u64)>,
    /// The program's own code calls a plain pointer here, so some function is meant.
    pub needs_target: bool,
    /// Its pointer may have been read from a vtable, as that of a member function is.
    pub may_be_virtual: bool,
}

#[derive(Default)]
pub(super) struct Summary {
    /// In instructions.
    pub size: usize,
    /// The functions that it calls, or hands to a library.
    pub required: Vec<Value>,
    /// Those of them that no trap can stand before, since a library makes the call or the program has no copy.
    pub inseparable: Vec<Value>,
    /// Its calls of the program's other functions, by position among its instructions.
    pub calls: Vec<(usize, Value)>,
    /// Its calls of libraries and its assembly that only the host can run, likewise.
    pub traps: Vec<(usize, HostOnly)>,
    /// Those whose address it takes.
    pub mentioned: Vec<Value>,
    pub pointer_calls: Vec<PointerCall>,
    /// Why no worker can run any of it, with the instruction at fault if there is one.
    pub obstacles: Vec<(Option<Value>, Reason)>,
    pub needs_other_files: bool,
    pub synchronises: bool,
    /// It holds a work-sharing loop or a barrier of its caller's team.
    pub shapes_region: bool,
    pub thread_use: ThreadUse,
    /// The part of that which lies behind its traps.
    pub trapped_use: ThreadUse,
    /// It gives a pointer to a function that the user vouches for.
    pub may_be_called_back: bool,
}

/// The blocks from which the function can return. The others report errors.
pub fn returning_blocks(function: Value) -> Blocks {
    reachable(
        function.blocks().into_iter().filter(|block| block.terminator().is(Opcode::LLVMRet)),
        BasicBlock::predecessors,
    )
}

pub(super) fn summarise(function: Value, sight: Sight) -> Summary {
    let mut summary = Summary::default();
    if function.is_declaration() {
        summary.thread_use = ThreadUse::of(function);
        summary.thread_use.sees_team |= Construct::named(&function.name()) == Some(Construct::TeamQuery);
        return summary;
    }
    let place = if function.name().contains(".omp_outlined") {
        "it".into()
    } else {
        format!("`{}`, which it calls,", display_name(function))
    };
    let current = Cell::new(None);
    let mut obstruct = |number: Number, text: String| {
        summary.obstacles.push((current.get(), number.because(format!("{place} {text}"))));
    };
    if function.linkage() == Linkage::LLVMWeakAnyLinkage {
        summary.thread_use.may_keep_state = true;
        obstruct(
            Number::UNPORTABLE_CODE,
            "is a weak definition, which another may replace; make it an ordinary one".into(),
        );
    }
    // It passes its callback to the library through thread-local data.
    if traps::kind_of(function) == Trap::Once {
        obstruct(Number::HOST_BOUND_CALL, "runs set-up code that only the host may run".into());
    }
    if let Some(option) = instrumentation(function) {
        obstruct(Number::UNPORTABLE_CODE, format!("is built with {option}, {ONLY_THE_PROGRAM}"));
    }
    let returning = returning_blocks(function);
    let mut seen = HashSet::new();
    for (position, instruction) in function.instructions().into_iter().enumerate() {
        let host_only = |kind: Trap, deed: String, reason: Reason| {
            let (line, refusal) = (at_line(instruction), format!("{place} {}", reason.text));
            (
                position,
                HostOnly { kind, deed: format!("{deed}{line}"), refusal: reason.number.because(refusal) },
            )
        };
        current.set(Some(instruction));
        summary.size += 1;
        summary.synchronises |= queries::synchronises(instruction);
        summary.shapes_region |= Construct::of(instruction).is_some_and(Construct::shapes_region)
            && !function.name().contains(".omp_outlined");
        if let Some(assembly) = instruction.target().filter(|target| target.is_inline_assembly())
            && !keeps_to_registers(instruction, assembly, |_| false)
        {
            let text =
                "has inline assembly that does more than compute in registers; use intrinsics or plain code";
            if keeps_to_registers(instruction, assembly, traps::is_probe) {
                let reason = Number::UNPORTABLE_CODE.because(text);
                summary.traps.push(host_only(Trap::Harmless, "asks the CPU about itself".into(), reason));
            } else {
                summary.thread_use.may_keep_state = true;
                obstruct(Number::UNPORTABLE_CODE, text.into());
            }
        }
        // A table of labels is program data, which holds the addresses of the host's code.
        if instruction.is(Opcode::LLVMIndirectBr) {
            obstruct(Number::UNPORTABLE_CODE, "has a computed `goto`; use a `switch`".into());
        }
        if omr_libcalls::matches(STREAM_BUFFER_BASE, &instruction.callee_name())
            && !is_standard_library(function)
        {
            obstruct(Number::UNPORTABLE_CODE, OWN_STREAM_BUFFER.into());
        }
        summary.may_be_called_back |= instruction.callee().is_some_and(is_vouched)
            && instruction.arguments().iter().any(|argument| argument.ty().is_pointer());
        if is_indirect(instruction) {
            summary.pointer_calls.push(PointerCall {
                signature: instruction.call_type().without_variadic(),
                slot: instruction.virtual_slot(),
                needs_target: !is_virtual(instruction) && !is_standard_library(function),
                may_be_virtual: may_be_virtual(instruction),
            });
            summary.needs_other_files |= sight == Sight::BeforeLink;
        }
        if let Some(External::Library(Call::Comparing { comparison, .. })) = External::called_by(instruction)
            && instruction
                .arguments()
                .get(comparison as usize)
                .is_some_and(|comparison| !comparison.is_function())
        {
            let comparisons = super::access::comparison_types(instruction);
            summary.pointer_calls.extend(comparisons.map(|signature| PointerCall {
                signature,
                slot: None,
                needs_target: false,
                may_be_virtual: false,
            }));
            summary.needs_other_files |= sight == Sight::BeforeLink;
        }

        let mut operands: Vec<(Value, bool)> =
            instruction.operands().into_iter().map(|operand| (operand, true)).collect();
        while let Some((operand, is_direct)) = operands.pop() {
            if operand.is_function() && !(is_direct && queries::is_called_by(operand, instruction)) {
                summary.mentioned.push(operand);
            } else if operand.is_function() {
                let is_error_path =
                    !returning.contains(instruction.block()) && instruction.target() == Some(operand);
                let (is_callee, kind) = (instruction.target() == Some(operand), traps::kind_of(operand));
                let thread_use = ThreadUse::of(operand);
                if !is_error_path && kind != Trap::Once {
                    summary.thread_use.add(thread_use);
                }
                match call_obstacle(operand, sight, is_error_path) {
                    Ok(()) => {
                        summary.required.push(operand);
                        if !is_callee || operand.linkage() == Linkage::LLVMAvailableExternallyLinkage {
                            summary.inseparable.push(operand);
                        } else if !operand.is_declaration() {
                            summary.calls.push((position, operand));
                        }
                    }
                    Err(Verdict::NeedsOtherFiles) => summary.needs_other_files = true,
                    Err(Verdict::Refused(reason)) if is_callee && can_be_trapped(operand, &reason) => {
                        if kind != Trap::Once {
                            summary.trapped_use.add(thread_use);
                        }
                        summary.traps.push(host_only(
                            kind,
                            format!("calls `{}`", display_name(operand)),
                            reason,
                        ));
                    }
                    Err(Verdict::Refused(reason)) => obstruct(reason.number, reason.text),
                }
            } else if operand.is_global() && operand.is_thread_local() {
                summary.thread_use.sees_team = true;
                if operand.is_declaration()
                    && sight == Sight::BeforeLink
                    && !operand.name().starts_with("_ZSt")
                {
                    summary.needs_other_files = true;
                } else if operand.is_declaration() || !operand.is_variable() {
                    let text = format!(
                        "uses the thread-local `{}`, whose file is not known; compile that with omr-cc, or copy the variable before the region",
                        display_name(operand)
                    );
                    obstruct(Number::THREAD_LOCAL, text);
                }
            } else if let Some(reason) = operand_obstacle(operand) {
                obstruct(reason.number, reason.text);
            } else if operand.is_constant() && !operand.is_global() && seen.insert(operand) {
                operands.extend(operand.operands().into_iter().map(|part| (part, false)));
            }
        }
    }
    summary
}

/// Whether no worker can run any of a function, so that a trap must find it in the program.
pub fn may_need_host(function: Value, seen: &mut FxHashSet<Value>) -> bool {
    let summary = summarise(function, Sight::OneFile);
    !summary.obstacles.is_empty()
        || summary.inseparable.into_iter().any(|part| seen.insert(part) && may_need_host(part, seen))
}

/// Clang names the class of a virtual call only under the wrapper, but always calls these values `vtable`.
pub fn is_virtual(call: Value) -> bool {
    let slot = call.target().filter(|target| target.is(Opcode::LLVMLoad)).map(|target| target.operand(0));
    call.virtual_slot().is_some()
        || slot.into_iter().flat_map(Value::roots).any(|table| table.name().starts_with("vtable"))
}

/// A vtable is reached through a pointer that was itself read from memory.
fn may_be_virtual(call: Value) -> bool {
    let is_from_table = |target: Value| match target.opcode() {
        Some(Opcode::LLVMLoad) => target
            .operand(0)
            .roots()
            .iter()
            .any(|table| table.is(Opcode::LLVMLoad) || table.is_constant_variable()),
        Some(Opcode::LLVMCall | Opcode::LLVMInvoke) | None => false,
        _ => true,
    };
    is_virtual(call) || call.target().is_some_and(is_from_table)
}

/// The option whose instrumentation a mapper would lack, since LLVM adds it after the pass.
fn instrumentation(function: Value) -> Option<&'static str> {
    const SANITIZERS: [&str; 5] =
        ["sanitize_address", "sanitize_hwaddress", "sanitize_memory", "sanitize_thread", "optforfuzzing"];
    const PROFILERS: [&str; 3] =
        ["instrument-function-entry", "instrument-function-entry-inlined", "fentry-call"];
    let has_attribute = |key: &str| function.attribute(key).is_some();
    if SANITIZERS.iter().any(|flag| function.has_flag(flag)) {
        Some("a sanitizer")
    } else if has_attribute(COVERED) {
        Some("--coverage")
    } else {
        PROFILERS.into_iter().any(has_attribute).then_some("-pg or -finstrument-functions")
    }
}

/// The texts continue a sentence about the caller.
fn call_obstacle(callee: Value, sight: Sight, is_error_path: bool) -> Result<(), Verdict> {
    let name = || display_name(callee);
    Err(Verdict::Refused(match External::of(callee) {
        _ if callee.name().starts_with("__ubsan_") => {
            Number::UNPORTABLE_CODE.because(format!("is built with a sanitizer, {ONLY_THE_PROGRAM}"))
        }
        // Programs have a `crc32` or a `dgemm_` of their own.
        Some(External::Unknown | External::Foreign) if sight == Sight::BeforeLink => return Err(Verdict::NeedsOtherFiles),
        // If a task gets there after all, the region is given back then.
        Some(External::HostBound(_) | External::Unknown) if is_error_path => return Ok(()),
        Some(External::Intrinsic) if callee.name().starts_with("llvm.instrprof") => {
            Number::UNPORTABLE_CODE.because("has profiling counters; build it without -fprofile-instr-generate")
        }
        Some(External::UnsupportedOpenMp) => Number::OPENMP_CONSTRUCT.because(format!(
            "uses {}, which needs threads in one process; move that out of the region",
            openmp::describe(&callee.name())
        )),
        Some(External::HostBound(state)) => Number::HOST_BOUND_CALL.because(format!(
            "calls `{}`, which depends on {state}; make the call outside the region, or use a function that is given its state",
            name()
        )),
        Some(External::Unknown) => Number::UNRESOLVED_CALL.because(match sight {
            Sight::WholeProgram => format!(
                "calls `{0}`, whose code is not known; compile its file with omr-cc, or, if it is in a shared library \
                 and keeps no state, add -fomr-safe={1}",
                name(),
                callee.name()
            ),
            _ => format!(
                "calls `{0}`, which is not defined in this file; build the program with omr-cc, or, if it is in a shared \
                 library and keeps no state, set OMR_CC_SAFE={1}",
                name(),
                callee.name()
            ),
        }),
        _ => return Ok(()),
    }))
}

/// Whether the host's threads can make a call just as the program would.
fn can_be_trapped(callee: Value, reason: &Reason) -> bool {
    // libomp's own entry points are given the number of their thread, which a mapper does not have.
    let is_internal = openmp::is_runtime_name(&callee.name())
        && !omr_libcalls::is_listed("omp_* __kmpc_flush", &callee.name());
    // A later `longjmp` would come back to a frame of the mapper's that LLVM has not prepared for it.
    reason.number != Number::UNPORTABLE_CODE && !is_internal && !callee.has_flag("returns_twice")
}

/// The pass cannot follow what assembly does to memory, and a node's answers would not be the host's. `is_allowed`
/// tells the instructions with such answers that the caller accepts.
fn keeps_to_registers(call: Value, assembly: Value, is_allowed: fn(&str) -> bool) -> bool {
    const WITH_STATE: &str = "call* cpuid int int3 in? out? sys* rd* wr* lock rep* xgetbv push* pop pop? popf* fs gs ptr fldcw ldmxcsr byte long word";
    let ([text, constraints], words) = (assembly.assembly(), assembly.assembly_words());
    let has_state =
        |word: &String| word != "inc" && !is_allowed(word) && omr_libcalls::is_listed(WITH_STATE, word);
    let has_pointer =
        call.arguments().iter().chain([&call]).any(|value| value.ty().contains(&Type::is_pointer));
    // `$(` only starts the alternatives for two dialects.
    let has_address = text.replace("$(", "").contains(['(', '[']);
    let may_touch_memory = has_pointer || has_address || constraints.contains("memory");
    words.is_empty() || (call.is(Opcode::LLVMCall) && !may_touch_memory && !words.iter().any(has_state))
}

fn operand_obstacle(operand: Value) -> Option<Reason> {
    if !operand.is_global() || operand.ty().kind() != Kind::Pointer {
        return None;
    }
    let name = || display_name(operand);
    if LIBRARY_STATE.contains(&operand.name().as_str()) {
        Some(Number::HOST_BOUND_CALL.because(format!(
            "uses `{}`, which belongs to the host's libraries; use it outside the region",
            name()
        )))
    } else if is_own_buffers_vtable(operand) {
        Some(Number::UNPORTABLE_CODE.because(OWN_STREAM_BUFFER))
    } else if !operand.is_variable() {
        Some(Number::UNPORTABLE_CODE.because(format!(
            "uses `{}`, which is chosen when the program loads; name one definition",
            name()
        )))
    } else {
        None
    }
}

fn is_standard_library(global: Value) -> bool {
    omr_libcalls::is_listed("_ZNSt* _ZTVSt* _ZTVNSt*", &global.name())
}

/// Such a class inherits at least one of the library's many virtual functions.
fn is_own_buffers_vtable(table: Value) -> bool {
    let is_inherited = |entry: Value| {
        omr_libcalls::is_listed("_ZNSt15basic_streambuf* _ZNSt7__cxx1115basic_stringbuf*", &entry.name())
    };
    let is_own = table.is_variable() && table.name().starts_with("_ZTV") && !is_standard_library(table);
    is_own
        && table
            .initializer()
            .into_iter()
            .flat_map(Value::operands)
            .flat_map(Value::operands)
            .any(is_inherited)
}
