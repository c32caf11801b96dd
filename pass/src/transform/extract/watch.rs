//! Instruments the accesses that are checked at run time.

use omr_abi::symbols;
use omr_abi::symbols::Measure;

use crate::analysis::access::{Size, direct_accesses};
use crate::analysis::external::External;
use crate::analysis::formatting::Formatting;
use crate::analysis::reading::Reading;
use crate::legality::{Checks, Proof};
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::openmp::Construct;

/// In `rounds.ll`.
pub const COUNT_ROUND: &str = "omr.count_round";
/// More running minima and maxima than this would only be spilled.
const MOST_LOCAL_RANGES: usize = 512;

pub fn bytes(module: &Module, builder: &Builder<'_>, size: Size) -> Value {
    match size {
        Size::Fixed(bytes) => module.integer(64).constant(bytes),
        Size::Variable(length) => builder.word(length, false),
        Size::Unknown => module.integer(64).constant(1),
    }
}

/// Has the runtime measure what a library call reads through its argument at `position`, and report that as `watch`.
fn report_reading(module: &Module, call: Value, position: usize, watch: u32) {
    let (builder, word) = (Builder::before(module, call), module.integer(64));
    let argument = |index: usize| builder.word(call.operand(index), true);
    let (measure, limit) = match Reading::of(call, position) {
        Reading::Fixed(bytes) => (Measure::Bytes, word.constant(bytes)),
        Reading::Counted(count) => (Measure::Bytes, argument(count)),
        Reading::Elements(a, b) => {
            (Measure::Bytes, builder.binary(Opcode::LLVMMul, argument(a), argument(b)))
        }
        Reading::Text => (Measure::Text, word.constant(u64::MAX)),
        Reading::TextUpTo(most) => (Measure::Text, argument(most)),
        Reading::TextUpToFixed(most) => (Measure::Text, word.constant(most)),
        Reading::Number => (Measure::Number, word.zero()),
        Reading::String => (Measure::String, word.zero()),
        Reading::Arguments(format) => (Measure::Arguments, argument(format)),
        Reading::Everything => (Measure::Everything, word.zero()),
    };
    let pointer = Some(call.operand(position)).filter(|pointer| pointer.ty().is_pointer());
    let [watch, measure] = [watch, measure as u32].map(|number| module.integer(32).constant(number.into()));
    builder.call_void(symbols::READS, &[watch, pointer.unwrap_or(module.pointer().zero()), measure, limit]);
}

/// A range stays in registers, and is reported at each barrier and when its function returns. That of a scattered
/// access is reported after each run of its inner loop, or else every time.
pub fn watch(mapper: &Module, root: Value, checks: &Checks) {
    // For the verifier.
    for (instruction, proof) in &checks.proofs {
        let name = match proof {
            Proof::Private => symbols::proof::PRIVATE,
            Proof::Early => symbols::proof::EARLY,
            Proof::Apart => symbols::proof::APART,
            Proof::Checked => symbols::proof::CHECKED,
            Proof::Watched => symbols::proof::WATCHED,
        };
        instruction.set_metadata(symbols::proof::KEY, mapper.metadata_node(&[mapper.metadata_text(name)]));
    }
    for &(instruction, pointer) in &checks.own {
        Builder::before(mapper, instruction).call_void(symbols::OWN_MEMORY, &[pointer]);
    }
    for &(instruction, pointer, size) in &checks.saved {
        let builder = Builder::before(mapper, instruction);
        builder.call_void(symbols::SAVE, &[builder.word(pointer, false), bytes(mapper, &builder, size)]);
    }

    let (word, mut local_ranges) = (mapper.integer(64), Vec::new());
    for (number, watched) in checks.watched.iter().enumerate() {
        let (instruction, function) = (watched.instruction, watched.instruction.function());
        if matches!(watched.size, Size::Unknown) {
            let positions = instruction
                .arguments()
                .into_iter()
                .enumerate()
                .filter(|&(_, argument)| argument == watched.pointer);
            positions.for_each(|(position, _)| report_reading(mapper, instruction, position, number as u32));
            continue;
        }
        let builder = Builder::before(mapper, instruction);
        let (number, start) =
            (mapper.integer(32).constant(number as u64), builder.word(watched.pointer, false));
        let end = builder.binary(Opcode::LLVMAdd, start, bytes(mapper, &builder, watched.size));
        // An exception would take the range with it.
        let always_returns = function == root || function.has_flag("nounwind");
        let Some(exits) = watched
            .reported_at
            .as_deref()
            .filter(|_| always_returns && local_ranges.len() < MOST_LOCAL_RANGES)
        else {
            builder.call_void(symbols::TOUCHED, &[number, start, end]);
            continue;
        };
        let range = [("llvm.umin.i64", start), ("llvm.umax.i64", end)].map(|(keep, bound)| {
            let kept = builder.local(word);
            builder.store(builder.call_named(keep, word, &[builder.load(word, kept), bound]), kept);
            kept
        });
        local_ranges.push((number, range, exits));
    }

    let ends_phase =
        |point: &Value| point.is(Opcode::LLVMRet) || Construct::of(*point) == Some(Construct::Barrier);
    let mut phase_ends = rustc_hash::FxHashMap::default();
    for (number, [start, end], exits) in local_ranges {
        let reset = |builder: &Builder<'_>| {
            builder.store(word.constant(u64::MAX), start);
            builder.store(word.zero(), end);
        };
        let function = start.function();
        let ends: &Vec<Value> = phase_ends
            .entry(function)
            .or_insert_with(|| function.instructions().into_iter().filter(ends_phase).collect());
        for point in ends.iter().copied().chain(exits.iter().map(|exit| exit.terminator())) {
            let builder = Builder::before(mapper, point);
            builder
                .call_void(symbols::TOUCHED, &[number, builder.load(word, start), builder.load(word, end)]);
            reset(&builder);
        }
        // Each local goes to the very start of the function, so `start` stands after `end`.
        reset(&Builder::before(mapper, start.next().unwrap_or(start)));
    }
}

/// Counts the rounds of the loops that a stale value may keep going.
pub fn bound(mapper: &Module, checks: &Checks) -> Result<(), String> {
    if checks.bounded.is_empty() {
        return Ok(());
    }
    mapper.link(Module::parse(include_bytes!("rounds.ll"))?)?;
    for bounded in &checks.bounded {
        let first = bounded
            .header
            .instructions()
            .into_iter()
            .find(|each| !each.is(Opcode::LLVMPHI) && !each.is(Opcode::LLVMLandingPad));
        let builder = Builder::before(mapper, first.unwrap_or(bounded.header.terminator()));
        let rounds = builder.local(mapper.integer(32));
        builder.call_void(COUNT_ROUND, &[rounds]);
        for entry in &bounded.entries {
            Builder::before(mapper, entry.terminator()).store(mapper.integer(32).zero(), rounds);
        }
    }
    Ok(())
}

/// Has each load read where the runtime says: the variable itself, or a fresh copy of the host's.
pub fn poll(mapper: &Module, loads: &[Value]) {
    for &load in loads {
        let (builder, word) = (Builder::before(mapper, load), mapper.integer(64));
        let arguments = [load.operand(0), word.constant(load.ty().stored_bytes(mapper)), builder.local(word)];
        load.set_operand(0, builder.call_named(symbols::POLL, mapper.pointer(), &arguments));
    }
}

/// Has the host check each access of the reducer before it happens.
pub fn guard_replay(reducer: &Module) {
    for instruction in reducer.defined_functions().into_iter().flat_map(Value::instructions) {
        let may_be_shared = |pointer: Value| {
            pointer.ty().is_pointer()
                && !pointer.is(Opcode::LLVMAlloca)
                && !pointer.is_constant_variable()
                && !pointer.is_function()
        };
        let touches = direct_accesses(reducer, instruction);
        for touch in touches.iter().filter(|touch| may_be_shared(touch.pointer)) {
            let (builder, writes) =
                (Builder::before(reducer, instruction), reducer.integer(32).constant(touch.writes.into()));
            builder.call_void(
                symbols::REPLAY_ACCESS,
                &[builder.word(touch.pointer, false), bytes(reducer, &builder, touch.size), writes],
            );
        }
        let Some(External::Library(call)) = External::called_by(instruction) else { continue };
        let list = instruction.callee().and_then(|callee| Formatting::of(instruction, callee)?.list());
        for (position, argument) in instruction.arguments().into_iter().enumerate() {
            let may_lead_to_shared = may_be_shared(argument) || list == Some(position);
            if may_lead_to_shared && call.only_reads(position) && Reading::follows(instruction, position) {
                report_reading(reducer, instruction, position, symbols::IN_REPLAY);
            }
        }
    }
}
