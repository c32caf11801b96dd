//! Everything that a region can call, and whether all of it can run on a worker.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use omr_format::library::{self, Call};
use omr_format::message::{Number, Reason};

use super::Verdict;
use super::external::{External, VOUCHED, is_indirect, is_vouched};
use crate::llvm::{Block, Blocks, Kind, Linkage, Opcode, Type, Value, reachable};
use crate::openmp::{self, Construct};
use crate::queries::{self, display_name};
use crate::source::Source;

/// Library variables that a node's libraries would read or write in place of the host's.
const LIBRARY_STATE: [&str; 7] =
    ["signgam", "stdin", "_ZSt3cin", "_ZSt4wcin", "_ZSt5wcout", "_ZSt5wcerr", "_ZSt5wclog"];

/// How much of the program the source holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Sight {
    /// One file, under plain clang.
    OneFile,
    BeforeLink,
    WholeProgram,
}

/// What one function's own body shows.
#[derive(Default)]
struct Summary {
    /// Those that it calls, or hands to a library.
    required: Vec<Value>,
    /// Those whose address it takes.
    mentioned: Vec<Value>,
    pointer_call_types: Vec<Type>,
    obstacle: Option<Reason>,
    needs_other_files: bool,
    synchronises: bool,
    shapes_region: bool,
    /// It gives a pointer to a function that the user vouches for.
    may_be_called_back: bool,
}

pub struct Reached {
    /// The region's own function first.
    pub functions: Vec<Value>,
    /// Those of them that a pointer may lead to.
    pub callable: Vec<Value>,
    /// On the host, a pointer may lead to a function that was left out, and that asks about the team.
    pub hides_team_query: bool,
}

pub struct Scope<'a> {
    pub source: &'a Source,
    sight: Sight,
    summaries: HashMap<Value, Rc<Summary>>,
}

impl<'a> Scope<'a> {
    pub fn new(source: &'a Source, vouched: Vec<String>, sight: Sight) -> Self {
        let is_named = |function: &Value| {
            vouched.iter().any(|pattern| {
                library::matches(pattern, &function.name())
                    || library::matches(pattern, &display_name(*function))
            })
        };
        source
            .module
            .functions()
            .into_iter()
            .filter(|function| function.is_declaration())
            .filter(is_named)
            .for_each(|function| function.set_attribute(VOUCHED, ""));
        Self { source, sight, summaries: HashMap::new() }
    }

    /// `generous` lets pointers lead to functions that synchronise.
    pub(super) fn reach(&mut self, root: Value, generous: bool) -> Result<Reached, Verdict> {
        let mut reached =
            Reached { functions: self.indispensable(root), callable: Vec::new(), hides_team_query: false };
        let summaries: Vec<_> = reached.functions.iter().map(|&function| self.summary(function)).collect();
        if let Some(obstacle) = summaries.iter().find_map(|summary| summary.obstacle.clone()) {
            return Err(obstacle.into());
        }
        if summaries.iter().any(|summary| summary.needs_other_files) {
            return Err(Verdict::NeedsOtherFiles);
        }

        let mut known: HashSet<Value> = reached.functions.iter().copied().collect();
        let (mut considered, mut types, mut visited) = (HashSet::new(), HashSet::new(), 0);
        while let Some(&function) = reached.functions.get(visited) {
            visited += 1;
            let summary = self.summary(function);
            let new_types: Vec<Type> =
                summary.pointer_call_types.iter().copied().filter(|&ty| types.insert(ty)).collect();
            let by_type = self
                .source
                .address_taken
                .iter()
                .filter(|target| !new_types.is_empty() && new_types.contains(&target.value_type()));
            for target in by_type
                .chain(&summary.mentioned)
                .copied()
                .filter(|&target| considered.insert(target))
                .collect::<Vec<_>>()
            {
                // One that cannot run on a worker is left out. A task that calls it gives the region back.
                let closure = self.closure(target, &known, false);
                let is_fit = |summary: Rc<Summary>| {
                    summary.obstacle.is_none()
                        && !summary.needs_other_files
                        && !summary.shapes_region
                        && (generous || !summary.synchronises)
                };
                if is_callable_by_pointer(target)
                    && closure.iter().all(|&function| is_fit(self.summary(function)))
                {
                    known.extend(&closure);
                    reached.functions.extend(closure);
                    reached.callable.push(target);
                } else {
                    reached.hides_team_query |= has_team_query(&closure);
                }
            }
        }
        // The address of a callback may have been stored earlier, and its type is not known.
        if self.may_be_called_back(&reached.functions) {
            let source = self.source;
            reached.hides_team_query |= source
                .address_taken
                .iter()
                .filter(|callback| !known.contains(callback))
                .any(|&callback| has_team_query(&self.closure(callback, &HashSet::new(), false)));
        }
        Ok(reached)
    }

    fn may_be_called_back(&mut self, functions: &[Value]) -> bool {
        functions.iter().any(|&function| self.summary(function).may_be_called_back)
    }

    /// A library calls back without asking whether the function was left out, so then none may be.
    fn indispensable(&mut self, root: Value) -> Vec<Value> {
        let named = self.closure(root, &HashSet::new(), true);
        if self.may_be_called_back(&named) { named } else { self.closure(root, &HashSet::new(), false) }
    }

    fn closure(&mut self, start: Value, known: &HashSet<Value>, with_mentioned: bool) -> Vec<Value> {
        let mut all = if known.contains(&start) { Vec::new() } else { vec![start] };
        let (mut seen, mut visited) = (HashSet::from([start]), 0);
        while let Some(&function) = all.get(visited) {
            let summary = self.summary(function);
            let mentioned =
                summary.mentioned.iter().filter(|named| with_mentioned && !named.is_declaration());
            all.extend(
                summary
                    .required
                    .iter()
                    .chain(mentioned)
                    .filter(|callee| !known.contains(callee) && seen.insert(**callee)),
            );
            visited += 1;
        }
        all
    }

    fn summary(&mut self, function: Value) -> Rc<Summary> {
        let sight = self.sight;
        Rc::clone(self.summaries.entry(function).or_insert_with(|| Rc::new(summarise(function, sight))))
    }
}

fn has_team_query(functions: &[Value]) -> bool {
    functions.iter().any(|function| Construct::named(&function.name()) == Some(Construct::TeamQuery))
}

fn is_callable_by_pointer(function: Value) -> bool {
    match External::of(function) {
        None | Some(External::Foreign) => true,
        Some(External::Library(call)) => call.needs_no_rewriting(),
        Some(_) => false,
    }
}

/// The blocks from which the function can return. The others report errors.
pub fn returning_blocks(function: Value) -> Blocks {
    reachable(
        function.blocks().into_iter().filter(|block| block.terminator().is(Opcode::LLVMRet)),
        Block::predecessors,
    )
}

fn summarise(function: Value, sight: Sight) -> Summary {
    let mut summary = Summary::default();
    if function.is_declaration() {
        return summary;
    }
    let place = if function.name().contains(".omp_outlined") {
        "it".into()
    } else {
        format!("`{}`, which it calls,", display_name(function))
    };
    let mut obstruct = |number: Number, text: String| {
        summary.obstacle.get_or_insert_with(|| number.because(format!("{place} {text}")));
    };
    if function.linkage() == Linkage::LLVMWeakAnyLinkage {
        obstruct(
            Number::UNPORTABLE_CODE,
            "is a weak definition, which another may replace; make it an ordinary one".into(),
        );
    }
    let returning = returning_blocks(function);
    let mut seen = HashSet::new();
    for instruction in function.instructions() {
        summary.synchronises |= queries::synchronises(instruction);
        summary.shapes_region |= Construct::of(instruction).is_some_and(Construct::shapes_region)
            && !function.name().contains(".omp_outlined");
        if instruction
            .target()
            .is_some_and(|target| target.is_inline_assembly() && !is_arithmetic(instruction, target))
        {
            let text =
                "has inline assembly that does more than compute in registers; use intrinsics or plain code";
            obstruct(Number::UNPORTABLE_CODE, text.into());
        }
        // A table of labels is program data, which holds the addresses of the host's code.
        if instruction.is(Opcode::LLVMIndirectBr) {
            obstruct(Number::UNPORTABLE_CODE, "has a computed `goto`; use a `switch`".into());
        }
        summary.may_be_called_back |= instruction.callee().is_some_and(is_vouched)
            && instruction.arguments().iter().any(|argument| argument.ty().is_pointer());
        if is_indirect(instruction) {
            summary.pointer_call_types.push(instruction.call_type());
            summary.needs_other_files |= sight == Sight::BeforeLink;
        }
        if let Some(External::Library(Call::Comparing { comparison, .. })) = External::called_by(instruction)
            && instruction
                .arguments()
                .get(comparison as usize)
                .is_some_and(|comparison| !comparison.is_function())
        {
            summary.pointer_call_types.extend(super::access::comparison_types(instruction));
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
                match call_obstacle(operand, sight, is_error_path) {
                    Ok(()) => summary.required.push(operand),
                    Err(Verdict::NeedsOtherFiles) => summary.needs_other_files = true,
                    Err(Verdict::Refused(reason)) => obstruct(reason.number, reason.text),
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

/// The texts continue a sentence about the caller.
fn call_obstacle(callee: Value, sight: Sight, is_error_path: bool) -> Result<(), Verdict> {
    let name = || display_name(callee);
    Err(Verdict::Refused(match External::of(callee) {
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

/// The pass cannot follow what assembly does to memory, and a node's answers would not be the host's.
fn is_arithmetic(call: Value, assembly: Value) -> bool {
    const WITH_STATE: &str = "call* cpuid int int3 in? out? sys* rd* wr* lock rep* xgetbv push* pop pop? popf* fs gs ptr fldcw ldmxcsr byte long word";
    let ([text, constraints], words) = (assembly.assembly(), assembly.assembly_words());
    let has_state = |word: &String| word != "inc" && library::is_listed(WITH_STATE, word);
    let has_pointer =
        call.arguments().iter().chain([&call]).any(|value| value.ty().contains(&Type::is_pointer));
    let may_touch_memory = has_pointer || text.contains(['(', '[']) || constraints.contains("memory");
    words.is_empty() || (call.is(Opcode::LLVMCall) && !may_touch_memory && !words.iter().any(has_state))
}

fn operand_obstacle(operand: Value) -> Option<Reason> {
    if !operand.is_global() || operand.ty().kind() != Kind::Pointer {
        return None;
    }
    let name = || display_name(operand);
    if operand.is_thread_local() {
        Some(Number::THREAD_LOCAL.because(format!(
            "uses the thread-local `{}`; make that a private variable of the region",
            name()
        )))
    } else if LIBRARY_STATE.contains(&operand.name().as_str()) {
        Some(Number::HOST_BOUND_CALL.because(format!(
            "uses `{}`, which belongs to the host's libraries; use it outside the region",
            name()
        )))
    } else if !operand.is_variable() {
        Some(Number::UNPORTABLE_CODE.because(format!(
            "uses `{}`, which is chosen when the program loads; name one definition",
            name()
        )))
    } else {
        None
    }
}
