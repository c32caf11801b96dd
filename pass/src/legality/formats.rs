//! Liberty: giving each task a stand-in of its own for `std::cout`, which starts in the format that the region found.
//!
//! Under OpenMP, a precision or a flag that one iteration sets holds for whatever any thread prints next. That cannot
//! show if the region sets none, or if each real number that it prints comes after a setting of its own.

use omr_format::library::is_listed;
use omr_format::message::{Number, Reason};

use super::Region;
use crate::analysis::points_to::{Object, PointsTo};
use crate::llvm::{Opcode, Structure, Value};

/// Of the precision and the flags in libstdc++'s `ios_base`.
const FORMAT_OFFSETS: [i64; 2] = [8, 24];
const SETTERS: &str = "_ZStlsIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_St13_Setprecision \
    _ZStlsIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_St12_Setiosflags _ZNSolsEPFRSt8ios_baseS0_E";
const PRINTERS_OF_REALS: &str =
    "_ZNSolsEd _ZNSolsEf _ZNSolsEe _ZNSo9_M_insertIdEERSoT_ _ZNSo9_M_insertIeEERSoT_";

pub fn check(Region { module, root, .. }: Region<'_>, memory: &PointsTo) -> Result<(), Reason> {
    let is_standard = |stream: Value| memory.targets(stream).any(|object| object == Object::Runtime);
    let calls =
        |names: &str, call: Value| is_listed(names, &call.callee_name()) && is_standard(call.operand(0));
    let sets = |&instruction: &Value| {
        let is_format = |field: Value| {
            field.is(Opcode::LLVMGetElementPtr)
                && FORMAT_OFFSETS.contains(&field.steps(module).0)
                && is_standard(field)
        };
        calls(SETTERS, instruction) || instruction.is(Opcode::LLVMStore) && is_format(instruction.operand(1))
    };
    let all = memory.all_effects(root.instructions()).instructions;
    let mut setters: Vec<Value> = all.iter().copied().filter(sets).collect();
    if setters.is_empty() {
        return Ok(());
    }
    setters.extend(memory.calls_leading_to(&setters));
    let is_own = |point: Value| {
        let structure = Structure::of(point.function());
        let mut own = setters.iter().filter(|setter| setter.function() == point.function());
        own.any(|&setter| structure.always_precedes(setter, point))
    };
    let inherits = |&print: &Value| {
        let mut in_root =
            memory.calls_leading_to(&[print]).into_iter().filter(|call| call.function() == root);
        !is_own(print) && (print.function() == root || !in_root.all(is_own))
    };
    if all.into_iter().filter(|&call| calls(PRINTERS_OF_REALS, call)).any(|print| inherits(&print)) {
        return Err(Number::HOST_BOUND_CALL.because(
            "it prints a number in a format that another iteration or thread may have set; \
             set the format before the region, or before each number",
        ));
    }
    Ok(())
}
