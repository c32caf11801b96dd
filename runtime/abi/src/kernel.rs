//! What a worker must know to launch a region's GPU kernels.
//!
//! Each kernel takes one array of 64-bit words. A kernel computes with the host's addresses, and checks every access
//! against the part of its array that is on the device, so extents may be wrong without harm.

use serde::{Deserialize, Serialize};

use crate::footprint::{Footprint, Term};

/// The mapper's kernel. Its words are [`FIRST`] to [`PARTIALS`], then the values, then three for each array.
pub const MAP: &str = "omr_map";
/// The reducer's kernel. Its words say where the partial results are, how many there are, and into how many they are
/// folded.
pub const REDUCE: &str = "omr_reduce";

pub const FIRST: usize = 0;
pub const END: usize = 1;
/// The address of a word that stays zero if all goes well. It gets an array's number plus one, or [`GAVE_UP`].
pub const STATUS: usize = 2;
/// The address of each thread's partial results.
pub const PARTIALS: usize = 3;
pub const FIXED_WORDS: usize = 4;
/// The host's address of the part on the device, its size, and the device's address.
pub const WORDS_PER_ARRAY: usize = 3;
/// A thread reached code that reports an error.
pub const GAVE_UP: u64 = u64::MAX;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    /// Addresses and scalars that no iteration changes.
    pub values: Vec<Term>,
    pub arrays: Vec<Array>,
    /// The offset and size of each reduction item in a thread's partial results.
    pub items: Vec<(u64, u64)>,
    /// The size of one thread's partial results.
    pub partial_bytes: u64,
    /// It was built with `-ffast-math`, so it need not flush tiny numbers when the host does.
    pub is_approximate: bool,
    /// It writes to its arrays the very bits that a CPU would.
    pub is_exact: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Array {
    pub name: String,
    pub base: Term,
    /// Its size, if that is certain.
    pub bytes: Option<u64>,
    pub footprints: Vec<Footprint>,
    /// The footprints leave out some accesses.
    pub needs_clause: bool,
    pub writes: bool,
    /// This flag and the next say which floating-point types are written to it. The GPU's values may differ from the
    /// CPU's by rounding.
    pub has_floats: bool,
    pub has_doubles: bool,
}

impl Kernel {
    /// Whether it needs the address of one of the program's variables.
    pub fn mentions(&self, symbol: &str) -> bool {
        let of_arrays = self.arrays.iter().flat_map(|array| {
            array.footprints.iter().map(|footprint| &footprint.address).chain([&array.base])
        });
        self.values
            .iter()
            .chain(of_arrays)
            .any(|term| term.has(&|part| matches!(part, Term::Symbol(name) if name == symbol)))
    }
}
