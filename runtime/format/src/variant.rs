//! The kinds of CPU that a mapper is compiled for.

use serde::{Deserialize, Serialize};

/// The CPU features, by LLVM's names, that a node can be asked to have.
pub const FEATURES: &str = "sse3 ssse3 sse4.1 sse4.2 sse4a popcnt crc32 avx avx2 bmi bmi2 f16c fma lzcnt movbe adx aes sha \
    pclmul gfni vaes vpclmulqdq rdrnd rdseed avxvnni avx512f avx512bw avx512cd avx512dq avx512vl avx512vbmi avx512vbmi2 \
    avx512vnni avx512ifma avx512bitalg avx512vpopcntdq avx512bf16 avx512fp16";

/// Ordered from the most portable to the fastest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Variant {
    X86_64,
    X86_64V3,
    X86_64V4,
}

impl Variant {
    pub const ALL: [Self; 3] = [Self::X86_64, Self::X86_64V3, Self::X86_64V4];

    /// The name in settings and statistics, which is also LLVM's name for the CPU.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::X86_64V3 => "x86-64-v3",
            Self::X86_64V4 => "x86-64-v4",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|variant| variant.name() == name)
    }
}
