//! What a call does with files.

use omr_abi::files::FileUse;
use omr_libcalls::files::{self, Subject};
use omr_libcalls::{Call, is_listed};

use super::external::{External, is_vouched};
use crate::llvm::{Opcode, Value};

/// `O_ACCMODE`, `O_CREAT` and `O_TRUNC`.
const CHANGING_FLAGS: i64 = 0o3 | 0o100 | 0o1000;
/// `app`, `out` and `trunc` of `std::ios`.
const CHANGING_MODES: i64 = 0x1 | 0x10 | 0x20;

/// Of a call that names a file or is given an open one, and does more than print to it.
pub fn usage(call: Value) -> Option<(FileUse, Subject)> {
    let is_known = matches!(External::called_by(call)?, External::Library(_) | External::Foreign)
        && !call.callee().is_some_and(is_vouched);
    let subject = files::subject(&call.callee_name()).filter(|_| is_known)?;
    let usage = match subject {
        Subject::Handle(_) => FileUse::Handle,
        Subject::Descriptor(_) if call.callee_name().starts_with("pread") => FileUse::ReadsAt,
        Subject::Descriptor(_) => FileUse::Descriptor,
        _ if only_looks(call) => FileUse::Looks,
        _ => FileUse::Changes,
    };
    Some((usage, subject))
}

fn only_looks(call: Value) -> bool {
    let (name, arguments) = (call.callee_name(), call.arguments());
    let lacks = |position: usize, bits: i64| {
        arguments.get(position).and_then(|flags| flags.integer()).is_some_and(|flags| flags & bits == 0)
    };
    match name.trim_end_matches("64") {
        "fopen" | "gzopen" => arguments
            .get(1)
            .and_then(|mode| mode.text())
            .is_some_and(|mode| mode.starts_with('r') && !mode.contains('+')),
        "open" => lacks(1, CHANGING_FLAGS),
        "opendir" | "access" | "stat" | "lstat" | "tmpfile" => true,
        _ => is_listed("_ZNSt14basic_ifstream* _ZNSt13basic_filebuf*", &name) && lacks(2, CHANGING_MODES),
    }
}

/// Whether a call may print to a `FILE` other than `stdout` and `stderr`.
pub fn may_print_to_file(call: Value) -> bool {
    let is_standard = |file: Value| {
        file.is(Opcode::LLVMLoad) && ["stdout", "stderr"].contains(&file.operand(0).name().as_str())
    };
    matches!(External::called_by(call), Some(External::Library(Call::Print { file })) if !is_standard(call.operand(file as usize)))
}
