//! The parts for x86-64.

use std::arch::{asm, naked_asm};

use object::elf;
use omr_abi::variant::Variant;
use omr_protocol::worker::FloatControl;

use crate::cpu::relocation::Fixup;

pub(crate) const ARCHITECTURE: object::Architecture = object::Architecture::X86_64;
/// `jmp *-14(%rip)`
pub(crate) const JUMP_THROUGH_SLOT: [u8; 8] = [0xff, 0x25, 0xf2, 0xff, 0xff, 0xff, 0, 0];

/// Whether this CPU has the feature that LLVM calls `name`. One that is not listed here counts as missing.
pub fn has_feature(name: &str) -> bool {
    macro_rules! detect {
        ($($feature:tt)*) => {
            match name {
                $($feature => is_x86_feature_detected!($feature),)*
                "bmi" => is_x86_feature_detected!("bmi1"),
                "cx16" => is_x86_feature_detected!("cmpxchg16b"),
                "crc32" => is_x86_feature_detected!("sse4.2"),
                "pclmul" => is_x86_feature_detected!("pclmulqdq"),
                "rdrnd" => is_x86_feature_detected!("rdrand"),
                _ => false,
            }
        };
    }
    detect!("sse3" "ssse3" "sse4.1" "sse4.2" "sse4a" "popcnt" "avx" "avx2" "bmi2" "f16c" "fma" "lzcnt" "movbe" "adx"
        "aes" "sha" "gfni" "vaes" "vpclmulqdq" "rdseed" "avxvnni" "avx512f" "avx512bw" "avx512cd" "avx512dq"
        "avx512vl" "avx512vbmi" "avx512vbmi2" "avx512vnni" "avx512ifma" "avx512bitalg" "avx512vpopcntdq"
        "avx512bf16" "avx512fp16" "avx512vp2intersect" "avxifma" "avxneconvert" "avxvnniint8" "avxvnniint16"
        "sha512" "sm3" "sm4" "tbm" "rtm" "xsave" "xsavec" "xsaveopt" "xsaves")
}

pub fn runs(variant: Variant) -> bool {
    let levels = Variant::ALL.into_iter().filter(|&level| level <= variant);
    variant.is_x86() && levels.flat_map(Variant::added_features).all(|feature| has_feature(feature))
}

/// The sticky exception flags, which are state and not a mode.
const MXCSR_FLAGS: u32 = 0x3f;

fn mxcsr() -> u32 {
    let mut mxcsr = 0u32;
    // SAFETY: stores four bytes in a local of that size.
    unsafe { asm!("stmxcsr [{}]", in(reg) &mut mxcsr, options(nostack)) };
    mxcsr
}

pub fn float_control() -> FloatControl {
    let mut x87 = 0u16;
    // SAFETY: stores two bytes in a local of that size.
    unsafe { asm!("fnstcw [{}]", in(reg) &mut x87, options(nostack)) };
    FloatControl { mxcsr: mxcsr() & !MXCSR_FLAGS, x87 }
}

pub fn set_float_control(control: FloatControl) {
    if float_control() != control {
        let value = control.mxcsr & 0xffff | mxcsr() & MXCSR_FLAGS;
        // SAFETY: reads two locals; the reserved bits, which would fault, are clear.
        unsafe { asm!("ldmxcsr [{}]", "fldcw [{}]", in(reg) &value, in(reg) &control.x87, options(nostack)) };
    }
}

/// The host is x86-64 too, so results never differ from the host's.
pub(crate) fn divergence(_: FloatControl) -> Option<&'static str> {
    None
}

/// Returns `None` for a kind that is unknown, or a target that is out of reach.
pub(crate) fn relocate(kind: u32, fixup: &mut Fixup<'_>) -> Option<()> {
    let near = |target: usize| i32::try_from(fixup.relative(target)).ok().map(i32::to_le_bytes);
    match kind {
        elf::R_X86_64_64 => fixup.write(fixup.absolute(fixup.symbol).to_le_bytes()),
        elf::R_X86_64_PC64 => fixup.write(fixup.relative(fixup.symbol).to_le_bytes()),
        elf::R_X86_64_PC32 => fixup.write(near(fixup.symbol)?),
        elf::R_X86_64_PLT32 => fixup.write(near(fixup.symbol).or_else(|| near(fixup.jump()))?),
        elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
            fixup.write(near(fixup.slot)?)
        }
        _ => None,
    }
}

pub(crate) fn publish_code(_: &[u8]) {}

/// Calls `function(argument)`, and saves in `stack` what [`abandon`] needs to leave it early. Unwinding cannot do that,
/// because an OpenMP region terminates on any exception.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn call_abandonable(argument: *const u64, function: usize, stack: *mut usize) {
    naked_asm!(
        "push rbx; push rbp; push r12; push r13; push r14; push r15; push rax",
        "mov [rdx], rsp",
        "call rsi",
        "mov rdi, rsp",
        "jmp {}",
        sym abandon,
    )
}

/// Returns from the [`call_abandonable`] that saved `stack`. What the frames between own is leaked.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn abandon(stack: usize) -> ! {
    naked_asm!("mov rsp, rdi", "pop rax; pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx", "ret")
}

/// The program counter in the context that a signal handler is given.
pub fn next_instruction(context: &mut libc::ucontext_t) -> &mut u64 {
    // SAFETY: the two types differ only in sign.
    unsafe { &mut *(&raw mut context.uc_mcontext.gregs[libc::REG_RIP as usize]).cast() }
}

/// Whether the page fault that a signal handler was called for is a write.
pub fn is_write(context: &libc::ucontext_t) -> bool {
    const WRITE_FLAG: i64 = 2;
    context.uc_mcontext.gregs[libc::REG_ERR as usize] & WRITE_FLAG != 0
}

/// Calls a signal handler on an aligned stack, which qemu 7 does not give it.
///
/// # Safety
/// As for calling the handler.
#[unsafe(naked)]
pub unsafe extern "C" fn call_handler(
    signal: i32,
    details: *mut libc::siginfo_t,
    context: *mut libc::c_void,
    handler: super::Handler,
) {
    naked_asm!(
        // The directives let a backtrace through.
        ".cfi_startproc; push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "and rsp, -16; call rcx",
        "leave; .cfi_def_cfa rsp, 8; ret; .cfi_endproc",
    )
}

#[inline]
pub(crate) fn prefetch(address: *const u8) {
    // SAFETY: a hint, which cannot fault.
    unsafe { std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast()) }
}
