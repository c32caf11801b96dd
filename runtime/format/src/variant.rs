//! The kinds of CPU that a mapper is compiled for.

use serde::{Deserialize, Serialize};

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
