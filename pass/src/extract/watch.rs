//! Instruments the accesses of a region whose barriers or deferred code are checked at run time.

use omr_format::abi;

use crate::legality::{Checks, Reading, Size, direct_accesses};
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::openmp::Construct;

/// More running minima and maxima than this would only be spilled.
const MOST_LOCAL_RANGES: usize = 512;

pub fn bytes(module: &Module, builder: &Builder<'_>, size: Size) -> Value {
    match size {
        Size::Fixed(bytes) => module.integer(64).constant(bytes),
        Size::Variable(length) => builder.word(length, false),
        Size::Unknown => module.integer(64).constant(1),
    }
}

/// How much a library call reads through one of its arguments, if that is known.
fn bytes_read(module: &Module, builder: &Builder<'_>, call: Value, pointer: Value) -> Option<Value> {
    let (word, number) = (module.integer(64), |index| builder.word(call.operand(index), false));
    let with_end = |length| builder.binary(Opcode::LLVMAdd, length, word.constant(1));
    Some(match Reading::of(call)? {
        Reading::Counted(count) => number(count),
        Reading::TextUpTo(most) => {
            let length = with_end(builder.call_named("strnlen", word, &[pointer, number(most)]));
            builder.call_named("llvm.umin.i64", word, &[length, number(most)])
        }
        Reading::Text => with_end(builder.call_named("strlen", word, &[pointer])),
    })
}

/// In the region's own function a range stays in registers, and is reported at each barrier and at the end.
/// A scattered access reports after each run of its inner loop, or else every time.
pub fn watch(mapper: &Module, root: Value, checks: &Checks) {
    let word = mapper.integer(64);
    let instructions = root.instructions();
    let is_phase_end =
        |point: &Value| point.is(Opcode::LLVMRet) || Construct::of(*point) == Some(Construct::Barrier);
    let phase_ends: Vec<Value> = instructions.iter().copied().filter(is_phase_end).collect();
    let mut local_ranges = Vec::new();
    for (number, watched) in checks.watched.iter().enumerate() {
        let builder = Builder::before(mapper, watched.instruction);
        let start = builder.word(watched.pointer, false);
        let bytes = bytes_read(mapper, &builder, watched.instruction, watched.pointer)
            .unwrap_or_else(|| bytes(mapper, &builder, watched.size));
        let (number, end) =
            (mapper.integer(32).constant(number as u64), builder.binary(Opcode::LLVMAdd, start, bytes));
        if watched.writes && checks.deferred {
            builder.call_void(abi::SAVE, &[start, bytes]);
        }
        let exits = watched.reported_at.as_deref();
        let Some(exits) = exits
            .filter(|_| watched.instruction.function() == root && local_ranges.len() < MOST_LOCAL_RANGES)
        else {
            builder.call_void(abi::TOUCHED, &[number, start, end]);
            continue;
        };
        let range = [("llvm.umin.i64", start), ("llvm.umax.i64", end)].map(|(keep, bound)| {
            let kept = builder.local(word);
            builder.store(builder.call_named(keep, word, &[builder.load(word, kept), bound]), kept);
            kept
        });
        local_ranges.push((number, range, exits));
    }

    for (number, [start, end], exits) in local_ranges {
        let reset = |builder: &Builder<'_>| {
            builder.store(word.constant(u64::MAX), start);
            builder.store(word.zero(), end);
        };
        for point in phase_ends.iter().copied().chain(exits.iter().map(|exit| exit.terminator())) {
            let builder = Builder::before(mapper, point);
            builder.call_void(abi::TOUCHED, &[number, builder.load(word, start), builder.load(word, end)]);
            reset(&builder);
        }
        // Each local goes to the very start of the function, so `start` stands after `end`.
        reset(&Builder::before(mapper, start.next().unwrap_or(start)));
    }
}

/// Has the host check each access of the reducer before it happens.
pub fn guard_replay(reducer: &Module) {
    for instruction in reducer.defined_functions().into_iter().flat_map(Value::instructions) {
        let builder = Builder::before(reducer, instruction);
        let check = |pointer: Value, bytes: Value, writes: bool| {
            let writes = reducer.integer(32).constant(writes.into());
            builder.call_void(abi::REPLAY_ACCESS, &[builder.word(pointer, false), bytes, writes]);
        };
        let may_be_shared = |pointer: &Value| pointer.ty().is_pointer() && !pointer.is(Opcode::LLVMAlloca);
        for touch in
            direct_accesses(reducer, instruction).into_iter().filter(|touch| may_be_shared(&touch.pointer))
        {
            check(touch.pointer, bytes(reducer, &builder, touch.size), touch.writes);
        }
        let arguments = if instruction.is_call() { instruction.arguments() } else { Vec::new() };
        for pointer in arguments.into_iter().filter(may_be_shared) {
            bytes_read(reducer, &builder, instruction, pointer)
                .inspect(|&bytes| check(pointer, bytes, false));
        }
    }
}
