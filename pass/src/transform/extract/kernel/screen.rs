//! Lets through only what a GPU can do, and sends math to libdevice.

use omr_abi::symbols;
use omr_libcalls::Call;

use crate::analysis::external::{External, is_indirect};
use crate::llvm::{Builder, Kind, Module, Opcode, Value, demangle};
use crate::openmp::Construct;

pub const LIBDEVICE_PREFIX: &str = "__nv_";
pub const SYNCHRONISES: &str = "it has `atomic` or `critical`; use a reduction";
/// The driver sets this much aside for every thread that the device can hold.
const MOST_PRIVATE_BYTES: u64 = 32 << 10;
/// Intrinsics that the code generator handles by itself.
const NATIVE: &str = "abs assume bitreverse bswap ceil copysign ctlz ctpop cttz expect experimental.noalias fabs floor fma fshl fshr \
    invariant is lifetime maxnum memcpy memmove memset minnum nearbyint objectsize rint round roundeven sadd smax smin smul sqrt ssub \
    stackrestore stacksave trunc uadd umax umin umul usub";
/// Library functions that are one of those, but for `errno`.
const AS_INTRINSICS: [&str; 3] = ["sqrt", "fabs", "fma"];
const WITH_OUTPUTS: [&str; 4] = ["frexp", "modf", "remquo", "sincos"];

pub fn screen(module: &Module, function: Value) -> Result<(), String> {
    let mut private_bytes = 0;
    for instruction in function.instructions() {
        let has_wide_integer = || {
            instruction
                .operands()
                .iter()
                .chain([&instruction])
                .any(|value| matches!(value.ty().kind(), Kind::Integer(65..)))
        };
        if let Some(what) = instruction.host_bound_feature() {
            return Err(format!("it uses {what}"));
        } else if instruction.is_atomic() || instruction.is(Opcode::LLVMFence) {
            return Err(SYNCHRONISES.into());
        }
        match instruction.opcode() {
            Some(Opcode::LLVMAlloca) => {
                let count =
                    instruction.operand(0).integer().filter(|_| instruction.block() == function.entry());
                let count =
                    count.ok_or("it has a private array of variable length; give that a constant one")?;
                private_bytes += count as u64 * instruction.allocated_type().bytes(module);
            }
            Some(Opcode::LLVMSDiv | Opcode::LLVMUDiv | Opcode::LLVMSRem | Opcode::LLVMURem)
                if has_wide_integer() =>
            {
                return Err("it divides integers of more than 64 bits".into());
            }
            // The code generator's own is not exact.
            Some(Opcode::LLVMFRem) => call_math(module, instruction, "fmod", &instruction.operands())?,
            Some(Opcode::LLVMCall) => screen_call(module, instruction)?,
            _ => {}
        }
    }
    if private_bytes > MOST_PRIVATE_BYTES {
        return Err(format!(
            "each thread would need {} KiB of private data, and {} is the most",
            private_bytes >> 10,
            MOST_PRIVATE_BYTES >> 10
        ));
    }
    Ok(())
}

fn screen_call(module: &Module, call: Value) -> Result<(), String> {
    let (name, arguments) = (call.callee_name(), call.arguments());
    let is_among = |list: &[&str]| {
        list.iter()
            .find(|&&stem| [Some(name.as_str()), name.strip_suffix('f')].contains(&Some(stem)))
            .map(|stem| stem.to_string())
    };
    let writes_private = || {
        arguments
            .iter()
            .filter(|argument| argument.ty().is_pointer())
            .flat_map(|pointer| pointer.roots())
            .all(|root| root.is(Opcode::LLVMAlloca))
    };
    match External::called_by(call) {
        _ if name.starts_with("omr.") => Ok(()),
        _ if is_indirect(call) => Err("it calls a function through a pointer".into()),
        _ if name == symbols::UPDATE => Err(SYNCHRONISES.into()),
        Some(External::OpenMp(Construct::Critical)) => Err(SYNCHRONISES.into()),
        Some(External::Intrinsic) => {
            let operation = &name["llvm.".len()..];
            let stem = operation.split('.').next().unwrap_or_default();
            if NATIVE.split_ascii_whitespace().any(|native| {
                operation.strip_prefix(native).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            }) {
                Ok(())
            } else if stem == "powi" || omr_libcalls::classify(stem) == Some(Call::Math) {
                call_math(module, call, stem, &arguments)
            } else {
                Err(format!("it uses `{name}`, which a GPU lacks"))
            }
        }
        Some(External::Library(_)) if let Some(stem) = is_among(&AS_INTRINSICS) => {
            let intrinsic = format!("llvm.{stem}.f{}", 8 * call.ty().bytes(module));
            replace(call, Builder::before(module, call).call_named(&intrinsic, call.ty(), &arguments))
        }
        Some(External::Library(kind))
            if kind == Call::Math || (is_among(&WITH_OUTPUTS).is_some() && writes_private()) =>
        {
            let is_single = arguments.iter().any(|argument| argument.ty().kind() == Kind::Float);
            call_math(module, call, name.strip_suffix('f').filter(|_| is_single).unwrap_or(&name), &arguments)
        }
        _ => Err(format!("it calls `{}`, which a GPU lacks", demangle(&name))),
    }
}

/// `stem` is the name of the function for `double`. Whether libdevice has it shows when that is linked.
fn call_math(module: &Module, instruction: Value, stem: &str, arguments: &[Value]) -> Result<(), String> {
    let has = |kind: Kind| arguments.iter().any(|argument| argument.ty().kind() == kind);
    if !has(Kind::Float) && !has(Kind::Double) {
        return Err(format!("it calls `{stem}`, which a GPU lacks for these types"));
    }
    let stem = if ["lround", "lrint"].contains(&stem) { format!("l{stem}") } else { stem.into() };
    let name = format!("{LIBDEVICE_PREFIX}{stem}{}", if has(Kind::Float) { "f" } else { "" });
    replace(instruction, Builder::before(module, instruction).call_named(&name, instruction.ty(), arguments))
}

fn replace(old: Value, new: Value) -> Result<(), String> {
    if old.ty().kind() != Kind::Void {
        old.replace_with(new);
    }
    old.erase();
    Ok(())
}
