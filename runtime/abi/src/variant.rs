//! The kinds of processor that a mapper is compiled for.

use serde::{Deserialize, Serialize};

/// Those of x86-64 are ordered from the most portable to the fastest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Variant {
    X86_64,
    X86_64V3,
    X86_64V4,
    Aarch64,
    Nvptx64,
}

impl Variant {
    pub const ALL: [Self; 5] = [Self::X86_64, Self::X86_64V3, Self::X86_64V4, Self::Aarch64, Self::Nvptx64];
    /// For messages.
    pub const NAMES: &str = "x86-64, x86-64-v3, x86-64-v4, aarch64 or nvptx64";

    /// The name in settings and statistics.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::X86_64V3 => "x86-64-v3",
            Self::X86_64V4 => "x86-64-v4",
            Self::Aarch64 => "aarch64",
            Self::Nvptx64 => "nvptx64",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|variant| variant.name() == name)
    }

    pub fn is_x86(self) -> bool {
        self <= Self::X86_64V4
    }

    /// The CPU features, by LLVM's names, that it has over the variant before it.
    pub fn added_features(self) -> &'static [&'static str] {
        match self {
            Self::X86_64V3 => &["avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"],
            Self::X86_64V4 => &["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"],
            _ => &[],
        }
    }
}
