//! What this CPU can run, and its floating-point modes.

use std::arch::asm;

use omr_format::protocol::FloatControl;
use omr_format::variant::Variant;

/// Takes LLVM's name. A feature that is not listed counts as missing.
pub fn has_feature(name: &str) -> bool {
    macro_rules! detect {
        ($($feature:tt)*) => {
            match name {
                $($feature => is_x86_feature_detected!($feature),)*
                "bmi" => is_x86_feature_detected!("bmi1"),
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
        "avx512bf16" "avx512fp16")
}

pub fn runs(variant: Variant) -> bool {
    let has_all = |features: &[&str]| features.iter().all(|feature| has_feature(feature));
    match variant {
        Variant::X86_64 => true,
        Variant::X86_64V3 => has_all(&["avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"]),
        Variant::X86_64V4 => {
            runs(Variant::X86_64V3) && has_all(&["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"])
        }
    }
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
