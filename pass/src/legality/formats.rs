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
use crate::llvm::{Structure, Value};

/// What a part of the format applies to.
#[derive(Clone, Copy)]
enum Affects {
    Reals,
    WholeNumbers,
    AllNumbers,
    /// Anything that is printed with a width.
    Padded,
}

/// The parts of a stream's format, each with pieces of the mangled names of the functions that set it.
const PARTS: [(&[&str], Affects); 9] = [
    (&["ES6_St13_Setprecision", "ios_base9precisionEl"], Affects::Reals),
    (&["_ZSt5fixedR", "_ZSt10scientificR", "_ZSt8hexfloatR", "_ZSt12defaultfloatR"], Affects::Reals),
    (&["_ZSt9showpointR", "_ZSt11noshowpointR"], Affects::Reals),
    (&["_ZSt3hexR", "_ZSt3octR", "_ZSt3decR", "ES6_St8_Setbase"], Affects::WholeNumbers),
    (
        &["_ZSt9boolalphaR", "_ZSt11noboolalphaR", "_ZSt8showbaseR", "_ZSt10noshowbaseR"],
        Affects::WholeNumbers,
    ),
    (&["_ZSt7showposR", "_ZSt9noshowposR", "_ZSt9uppercaseR", "_ZSt11nouppercaseR"], Affects::AllNumbers),
    (&["_ZSt4leftR", "_ZSt5rightR", "_ZSt8internalR"], Affects::Padded),
    (
        &[
            "ES6_St12_Setiosflags",
            "ES6_St14_Resetiosflags",
            "ios_base4setfE",
            "ios_base6unsetfE",
            "ios_base5flagsES",
        ],
        Affects::AllNumbers,
    ),
    (&["ES6_St8_Setfill", "11char_traitsIcEE4fillEc"], Affects::Padded),
];
/// A width lasts for one item only.
const WIDTH_SETTERS: &[&str] = &["ES6_St5_Setw", "ios_base5widthEl"];
const PRINTERS_OF_REALS: &str =
    "_ZNSolsEd _ZNSolsEf _ZNSolsEe _ZNSo9_M_insertIdE* _ZNSo9_M_insertIeE* _ZStlsIdc* _ZStlsIfc*";
const PRINTERS_OF_WHOLE_NUMBERS: &str = "_ZNSolsE? _ZNSo9_M_insertIbE* _ZNSo9_M_insertIlE* _ZNSo9_M_insertImE* _ZNSo9_M_insertIxE* _ZNSo9_M_insertIyE*";

pub fn check(
    Region { root, .. }: Region<'_>,
    memory: &PointsTo,
    deferred: &[Deferred],
) -> Result<(), Reason> {
    let is_standard = |stream: Value| memory.targets(stream).any(|object| object == Object::Runtime);
    // What a manipulator does inside is counted at its call.
    let is_on_stream = |call: &Value| {
        call.is_call()
            && !is_manipulator(call.function())
            && call.arguments().first().is_some_and(|&stream| is_standard(stream))
    };
    let all: Vec<Value> =
        memory.all_effects(root.instructions()).instructions.into_iter().filter(is_on_stream).collect();
    let is_deferred = |call: &Value| deferred.iter().any(|each| each.call == *call);
    for (names, affects) in PARTS {
        let own_setters: Vec<Value> = all.iter().copied().filter(|&call| applies(call, names)).collect();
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
        let inherits = |print: Value| {
            let leading = memory.calls_leading_to(&[print]);
            let side =
                leading.iter().find(|call| is_deferred(call)).and_then(|call| call.callee()).unwrap_or(root);
            let mut outermost = leading.iter().copied().filter(|call| call.function() == side);
            !follows_setter(print) && (print.function() == side || !outermost.all(follows_setter))
        };
        if all.iter().flat_map(|&call| affected_prints(call, affects)).any(inherits) {
            return Err(Number::HOST_BOUND_CALL.because(
                "it prints a number in a format that another iteration or thread may have set; \
                 set the format before the region, or before each number",
            ));
        }
    }
    Ok(())
}

/// The call itself, if it prints something of that kind. For one that sets a width, the prints that may use the width.
fn affected_prints(call: Value, affects: Affects) -> Vec<Value> {
    let name = call.callee_name();
    let prints_real = is_listed(PRINTERS_OF_REALS, &name);
    let prints_whole_number = !prints_real && is_listed(PRINTERS_OF_WHOLE_NUMBERS, &name);
    match affects {
        Affects::Reals if prints_real => vec![call],
        Affects::WholeNumbers if prints_whole_number => vec![call],
        Affects::AllNumbers if prints_real || prints_whole_number => vec![call],
        Affects::Padded if applies(call, WIDTH_SETTERS) => next_prints(call),
        _ => Vec::new(),
    }
}

/// Follows a chain of `<<` past its manipulators, as far as it goes.
fn next_prints(setter: Value) -> Vec<Value> {
    let next = setter.users().into_iter().filter(|user| user.is_call() && user.operand(0) == setter);
    let prints = |call: Value| {
        if call.operands().into_iter().any(is_manipulator) { next_prints(call) } else { vec![call] }
    };
    let prints: Vec<Value> = next.flat_map(prints).collect();
    if prints.is_empty() { vec![setter] } else { prints }
}

/// Whether it calls one of these functions, or hands one to `<<`.
fn applies(call: Value, names: &[&str]) -> bool {
    call.operands().into_iter().any(|operand| is_among(operand, names))
}

fn is_among(function: Value, names: &[&str]) -> bool {
    function.is_function() && names.iter().any(|name| function.name().contains(name))
}

/// These are known by name, so they must not be inlined before [`check`] has run.
pub fn is_manipulator(function: Value) -> bool {
    is_among(function, WIDTH_SETTERS) || PARTS.iter().any(|(names, _)| is_among(function, names))
}
