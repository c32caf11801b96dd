//! Liberty: giving each task a stand-in of its own for `std::cout`, which starts in the format that the region found.
//!
//! Under OpenMP, a precision or a flag that one iteration sets holds for whatever any thread prints next. That cannot
//! show if, for each part of the format that the region sets anywhere, every number that it affects comes after a setting
//! of that part. Deferred code has a stand-in of its own, so the setting must be on the same side.

use omr_format::library::is_listed;
use omr_format::message::{Number, Reason};
use rustc_hash::FxHashSet;

use super::{Deferred, Region};
use crate::analysis::points_to::{Object, PointsTo};
use crate::llvm::{Opcode, Structure, Value};

/// A part of a stream's format.
struct Part {
    /// Pieces of the mangled names of the manipulators that set it.
    setters: &'static [&'static str],
    /// Of its field in libstdc++'s `basic_ios`, for where a setter has been inlined.
    offset: Option<i64>,
    affects_reals: bool,
    affects_whole_numbers: bool,
}

const fn part(setters: &'static [&'static str], offset: Option<i64>, affects: [bool; 2]) -> Part {
    Part { setters, offset, affects_reals: affects[0], affects_whole_numbers: affects[1] }
}

const REALS: [bool; 2] = [true, false];
const WHOLE_NUMBERS: [bool; 2] = [false, true];
const ALL_NUMBERS: [bool; 2] = [true, true];
const PARTS: [Part; 9] = [
    part(&["ES6_St13_Setprecision"], Some(8), REALS),
    part(&["_ZSt5fixedR", "_ZSt10scientificR", "_ZSt8hexfloatR", "_ZSt12defaultfloatR"], None, REALS),
    part(&["_ZSt9showpointR", "_ZSt11noshowpointR"], None, REALS),
    part(&["_ZSt3hexR", "_ZSt3octR", "_ZSt3decR", "ES6_St8_Setbase"], None, WHOLE_NUMBERS),
    part(
        &["_ZSt9boolalphaR", "_ZSt11noboolalphaR", "_ZSt8showbaseR", "_ZSt10noshowbaseR"],
        None,
        WHOLE_NUMBERS,
    ),
    part(&["_ZSt7showposR", "_ZSt9noshowposR", "_ZSt9uppercaseR", "_ZSt11nouppercaseR"], None, ALL_NUMBERS),
    part(&["_ZSt4leftR", "_ZSt5rightR", "_ZSt8internalR"], None, ALL_NUMBERS),
    part(&["ES6_St12_Setiosflags", "ES6_St14_Resetiosflags"], Some(24), ALL_NUMBERS),
    part(&["ES6_St8_Setfill", "11char_traitsIcEE4fillEc"], None, ALL_NUMBERS),
];
const PRINTERS_OF_REALS: &str =
    "_ZNSolsEd _ZNSolsEf _ZNSolsEe _ZNSo9_M_insertIdE* _ZNSo9_M_insertIeE* _ZStlsIdc* _ZStlsIfc*";
const PRINTERS_OF_WHOLE_NUMBERS: &str = "_ZNSolsE? _ZNSo9_M_insertIbE* _ZNSo9_M_insertIlE* _ZNSo9_M_insertImE* _ZNSo9_M_insertIxE* _ZNSo9_M_insertIyE*";

pub fn check(
    Region { module, root, .. }: Region<'_>,
    memory: &PointsTo,
    deferred: &[Deferred],
) -> Result<(), Reason> {
    let is_standard = |stream: Value| memory.targets(stream).any(|object| object == Object::Runtime);
    let on_stream = |instruction: &Value| match instruction.opcode() {
        Some(Opcode::LLVMStore) => {
            instruction.operand(1).is(Opcode::LLVMGetElementPtr) && is_standard(instruction.operand(1))
        }
        _ => {
            instruction.is_call()
                && instruction.arguments().first().is_some_and(|&stream| is_standard(stream))
        }
    };
    let all: Vec<Value> =
        memory.all_effects(root.instructions()).instructions.into_iter().filter(on_stream).collect();
    let is_deferred = |call: &Value| deferred.iter().any(|each| each.call == *call);
    for part in PARTS {
        let names = |operand: &Value| {
            operand.is_function() && part.setters.iter().any(|name| operand.name().contains(name))
        };
        let sets = |each: &Value| match each.is_call() {
            true => each.operands().iter().any(names),
            false => Some(each.operand(1).steps(module).0) == part.offset,
        };
        let own_setters: Vec<Value> = all.iter().copied().filter(sets).collect();
        // What a manipulator does inside is already counted.
        let own_setters: Vec<Value> =
            own_setters.into_iter().filter(|each| !is_manipulator(each.function())).collect();
        if own_setters.is_empty() {
            continue;
        }
        let mut setters: FxHashSet<Value> = memory.calls_leading_to(&own_setters);
        setters.retain(|call| !is_deferred(call));
        setters.extend(own_setters);
        let follows_setter = |point: Value| {
            let structure = Structure::of(point.function());
            let mut own = setters.iter().filter(|setter| setter.function() == point.function());
            own.any(|&setter| structure.always_precedes(setter, point))
        };
        let is_affected = |print: &&Value| match print.callee_name() {
            name if is_listed(PRINTERS_OF_REALS, &name) => part.affects_reals,
            name => is_listed(PRINTERS_OF_WHOLE_NUMBERS, &name) && part.affects_whole_numbers,
        };
        let inherits = |&print: &Value| {
            let leading = memory.calls_leading_to(&[print]);
            let side =
                leading.iter().find(|call| is_deferred(call)).and_then(|call| call.callee()).unwrap_or(root);
            let mut outermost = leading.iter().copied().filter(|call| call.function() == side);
            !follows_setter(print) && (print.function() == side || !outermost.all(follows_setter))
        };
        if all.iter().filter(is_affected).any(inherits) {
            return Err(Number::HOST_BOUND_CALL.because(
                "it prints a number in a format that another iteration or thread may have set; \
                 set the format before the region, or before each number",
            ));
        }
    }
    Ok(())
}

fn is_manipulator(function: Value) -> bool {
    PARTS.iter().flat_map(|part| part.setters).any(|name| function.name().contains(name))
}
