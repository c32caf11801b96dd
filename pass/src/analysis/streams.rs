//! What an instruction does to the format of a C++ stream: its flags, precision, fill and width.
//!
//! The pass meets libstdc++'s manipulators and accessors as calls, or, in a file that was optimised before the link step,
//! as the loads and stores that they were inlined to.

use omr_abi::log::Stream;
use omr_abi::log::format_parts::*;
use omr_libcalls::{is_listed, takes_stream};
use rustc_hash::FxHashSet;

use crate::llvm::{Module, Opcode, Value};

const OF_REALS: u32 = PRECISION | FLOAT_FIELD | SHOW_POINT | SHOW_POSITIVE | UPPER_CASE;
const OF_WHOLE_NUMBERS: u32 = BASE_FIELD | BOOL_ALPHA | SHOW_BASE | SHOW_POSITIVE | UPPER_CASE;
const OF_PADDING: u32 = FILL | ADJUST_FIELD;

/// Functions that set the same parts whatever they are given, by mangled name.
const FIXED_SETTERS: [(&str, u32); 12] = [
    (
        "_ZStlsIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_St13_Setprecision _ZNSt8ios_base9precisionEl",
        PRECISION,
    ),
    (
        "_ZStlsIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_St8_Setfill* _ZNSt9basic_iosIcSt11char_traitsIcEE4fillEc",
        FILL,
    ),
    (
        "_ZStlsIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_St8_Setbase _ZSt3hexR* _ZSt3octR* _ZSt3decR*",
        BASE_FIELD,
    ),
    ("_ZSt5fixedR* _ZSt10scientificR* _ZSt8hexfloatR* _ZSt12defaultfloatR*", FLOAT_FIELD),
    ("_ZSt4leftR* _ZSt5rightR* _ZSt8internalR*", ADJUST_FIELD),
    ("_ZSt9showpointR* _ZSt11noshowpointR*", SHOW_POINT),
    ("_ZSt9boolalphaR* _ZSt11noboolalphaR*", BOOL_ALPHA),
    ("_ZSt8showbaseR* _ZSt10noshowbaseR*", SHOW_BASE),
    ("_ZSt7showposR* _ZSt9noshowposR*", SHOW_POSITIVE),
    ("_ZSt9uppercaseR* _ZSt11nouppercaseR*", UPPER_CASE),
    ("_ZNSt8ios_base5flagsES*", FLAGS),
    (COPIER, ALL),
];
const COPIER: &str = "_ZNSt9basic_iosIcSt11char_traitsIcEE7copyfmtE*";
/// Their last argument says which flags they set.
const MASK_SETTERS: &str = "_ZNSt8ios_base4setfE* _ZNSt8ios_base6unsetfE* \
    _ZStlsIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_St12_Setiosflags \
    _ZStlsIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_St14_Resetiosflags";
const WIDTH_SETTERS: &str =
    "_ZStlsIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_St5_Setw _ZNSt8ios_base5widthEl";
/// Functions that return a part, as it was before the call.
const GETTERS: [(&str, u32); 3] = [
    ("_ZNKSt8ios_base9precisionEv _ZNSt8ios_base9precisionEl", PRECISION),
    ("_ZNKSt8ios_base5flagsEv _ZNSt8ios_base5flagsES* _ZNSt8ios_base4setfE*", FLAGS),
    ("_ZNKSt9basic_iosIcSt11char_traitsIcEE4fillEv _ZNSt9basic_iosIcSt11char_traitsIcEE4fillEc", FILL),
];
/// `<<` for a manipulator that is a function.
const APPLIER: &str = "_ZNSolsEPFRSt8ios_base*";
const PRINTERS_OF_REALS: &str =
    "_ZNSolsEd _ZNSolsEf _ZNSolsEe _ZNSo9_M_insertIdE* _ZNSo9_M_insertIeE* _ZStlsIdc* _ZStlsIfc* _ZStlsIec*";
const PRINTERS_OF_WHOLE_NUMBERS: &str = "_ZNSolsE? _ZNSo9_M_insertI?E*";
const OTHER_PRINTERS: &str = "_ZStlsI* _ZSt16__ostream_insert* _ZNSolsEPKv _ZNSo9_M_insertIPKvE*";

// The offsets of the fields in `basic_ios`.
const PRECISION_FIELD: i64 = 8;
const WIDTH_FIELD: i64 = 16;
const FLAGS_FIELD: i64 = 24;
const FILL_FIELD: i64 = 224;

/// The parts are those of [`omr_abi::log::format_parts`].
#[derive(Default, Clone, Copy)]
pub struct FormatUse {
    pub may_set: u32,
    pub must_set: u32,
    /// It gives these to the program.
    pub gets: u32,
    /// Its text depends on these.
    pub prints_by: u32,
    /// A width lasts for one item.
    pub sets_width: bool,
    pub takes_width: bool,
}

impl FormatUse {
    fn setting(parts: u32) -> Self {
        Self { may_set: parts, must_set: parts, ..Self::default() }
    }

    fn setting_flags(known: Option<u32>) -> Self {
        known.map_or(Self { may_set: FLAGS, ..Self::default() }, |flags| Self::setting(flags & FLAGS))
    }

    fn printing(parts: u32) -> Self {
        Self { prints_by: parts, takes_width: true, ..Self::default() }
    }

    /// As it is after a width has been set.
    pub fn padded(self) -> Self {
        Self { prints_by: self.prints_by | OF_PADDING, ..self }
    }
}

/// What an instruction does to the streams that `is_wanted` accepts, with the operand that leads to the stream.
pub fn format_use(
    module: &Module,
    instruction: Value,
    is_wanted: impl Fn(Value) -> bool,
) -> Option<(Value, FormatUse)> {
    if !instruction.is_call() {
        let position = [Opcode::LLVMLoad, Opcode::LLVMStore].iter().position(|&each| instruction.is(each))?;
        let field = instruction.operand(position);
        return (field.is(Opcode::LLVMGetElementPtr) && is_wanted(field))
            .then(|| (field, of_field(instruction, field.steps(module).0)));
    }
    let arguments = instruction.arguments();
    match arguments[..] {
        [stream, ..] if is_wanted(stream) => Some((stream, of_call(instruction))),
        [_, source] if is_listed(COPIER, &instruction.callee_name()) && is_wanted(source) => {
            Some((source, FormatUse { prints_by: ALL, ..FormatUse::default() }))
        }
        _ => None,
    }
}

fn listed_parts(table: &[(&str, u32)], name: &str) -> u32 {
    table.iter().find(|(names, _)| is_listed(names, name)).map_or(0, |&(_, parts)| parts)
}

fn of_call(call: Value) -> FormatUse {
    let (name, last) = (call.callee_name(), call.arguments().pop().unwrap_or(call));
    let effect = match listed_parts(&FIXED_SETTERS, &name) {
        parts @ 1.. => FormatUse::setting(parts),
        _ if is_listed(MASK_SETTERS, &name) => {
            FormatUse::setting_flags(last.integer().map(|mask| mask as u32))
        }
        _ if is_listed(WIDTH_SETTERS, &name) => {
            FormatUse { sets_width: last.integer() != Some(0), ..FormatUse::default() }
        }
        _ if is_listed(APPLIER, &name) && last.is_function() => {
            FormatUse::setting(listed_parts(&FIXED_SETTERS, &last.name()))
        }
        _ if is_listed(APPLIER, &name) => FormatUse::setting_flags(None),
        _ if is_listed(PRINTERS_OF_REALS, &name) => FormatUse::printing(OF_REALS),
        _ if is_listed(PRINTERS_OF_WHOLE_NUMBERS, &name) => FormatUse::printing(OF_WHOLE_NUMBERS),
        _ if is_listed(OTHER_PRINTERS, &name) => FormatUse::printing(0),
        _ => FormatUse::default(),
    };
    FormatUse { gets: if call.users().is_empty() { 0 } else { listed_parts(&GETTERS, &name) }, ..effect }
}

fn of_field(access: Value, offset: i64) -> FormatUse {
    let parts = match offset {
        PRECISION_FIELD => PRECISION,
        FLAGS_FIELD => FLAGS,
        FILL_FIELD => FILL,
        _ => 0,
    };
    let value = access.operand(0);
    match offset {
        _ if access.is(Opcode::LLVMLoad) => FormatUse { gets: parts, ..FormatUse::default() },
        WIDTH_FIELD => FormatUse { sets_width: value.integer() != Some(0), ..FormatUse::default() },
        FLAGS_FIELD => FormatUse::setting_flags(changed_flags(value)),
        _ => FormatUse::setting(parts),
    }
}

/// Of a value that is stored in the flags, as `setf` computes it from their old value.
fn changed_flags(value: Value) -> Option<u32> {
    let constant = || value.operand(1).integer().map(|bits| bits as u32);
    let earlier =
        || if value.operand(0).is(Opcode::LLVMLoad) { Some(0) } else { changed_flags(value.operand(0)) };
    match value.opcode() {
        Some(Opcode::LLVMOr) => Some(earlier()? | constant()?),
        Some(Opcode::LLVMAnd) => Some(earlier()? | !constant()?),
        _ => Some(FLAGS),
    }
}

pub fn is_standard_stream(value: Value) -> bool {
    value.is_variable() && Stream::ALL.iter().any(|stream| stream.object_name() == Some(&value.name()))
}

/// These are known by name, so they must not be inlined before the format is checked.
pub fn is_manipulator(function: Value) -> bool {
    let name = function.name();
    listed_parts(&FIXED_SETTERS, &name) | listed_parts(&GETTERS, &name) != 0
        || is_listed(MASK_SETTERS, &name)
        || is_listed(WIDTH_SETTERS, &name)
}

/// The start of the chain of `<<` that a pointer comes from, or the pointer itself if there are several.
pub fn stream_behind(pointer: Value) -> Value {
    let returns_stream = |call: Value| {
        call.callee().is_some_and(|callee| takes_stream(&callee.name()) || is_manipulator(callee))
    };
    let (mut waiting, mut seen, mut starts) = (pointer.roots(), FxHashSet::default(), Vec::new());
    while let Some(root) = waiting.pop() {
        match () {
            _ if !seen.insert(root) => {}
            _ if returns_stream(root) => waiting.extend(root.operand(0).roots()),
            _ => starts.push(root),
        }
    }
    if let [only] = starts[..] { only } else { pointer }
}
