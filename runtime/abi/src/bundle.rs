//! A *bundle* is a region's compiled code, as a program carries it. The *mapper* runs tasks, and is built for each kind
//! of processor. The *reducer* combines their partial results and runs the code that they defer to the host.
//!
//! Layout: magic, version (u32), length of the rest (u32), then a [`Bundle`] in postcard's encoding.

use serde::{Deserialize, Serialize};

use crate::finding::Finding;
use crate::footprint::{ExactAccess, Footprint};
use crate::kernel::Kernel;
use crate::variant::Variant;
use omr_support::Malformed;
use omr_support::message::Reason;

const MAGIC: &[u8; 8] = b"OMRBUNDL";
const VERSION: u32 = 2;
const HEADER_BYTES: usize = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    pub place: Place,
    pub content: Content,
    /// For `omr explain`.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Tells apart the regions of one line, such as a template's instances.
    pub id: String,
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Code(Box<Code>),
    Refused(Reason),
    /// The link step adds a bundle with the same id.
    AwaitingLink,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Code {
    pub traits: Traits,
    /// The symbols that the code uses. The program holds a table of their addresses, in this order.
    pub symbols: Vec<Symbol>,
    /// CPU features, by LLVM's names, that intrinsics or assembly in the source demand of every variant.
    pub features: Vec<String>,
    pub mappers: Vec<(Variant, Object)>,
    /// The mappers for the host's own threads. Empty if those use `mappers` too.
    pub live_mappers: Vec<(Variant, Object)>,
    pub reducer: Object,
    /// Present if there is an `nvptx64` variant.
    pub kernel: Option<Kernel>,
}

impl Code {
    /// The host's address of a symbol. `addresses` has one for each of `symbols`.
    pub fn address_of(&self, name: &str, addresses: &[u64]) -> Option<u64> {
        addresses.get(self.symbols.iter().position(|symbol| symbol.name == name)?).copied()
    }
}

/// A relocatable ELF file, or PTX with the kernels of both the mapper and the reducer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Object(#[serde(with = "serde_bytes")] pub Vec<u8>);

/// What the runtime must know about a region to split it and to put its results together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Traits {
    pub split: Split,
    pub arguments: Vec<Variable>,
    pub sites: Vec<Site>,
    /// The symbols of the locks that updates name by number.
    pub locks: Vec<String>,
    /// The watched accesses, whose address ranges tasks report.
    pub watches: Vec<Watch>,
    pub footprints: Vec<Footprint>,
    /// Whether the footprints and the region's variables are likely to cover all that tasks touch.
    pub has_all_footprints: bool,
    /// Every access to shared memory. Empty unless all are known and one of them may overwrite a whole array.
    pub exact_accesses: Vec<ExactAccess>,
    pub has_barriers: bool,
    /// The region has `critical` sections or `atomic` updates that take effect on the host.
    pub defers: bool,
    /// Workers pass barriers on the condition that no data crosses them.
    pub checks_barriers: bool,
    /// Workers defer code on the condition that no task touches its target afterwards.
    pub checks_deferred: bool,
    /// The host's threads defer code on the same condition, and so save what they overwrite in order to undo it.
    pub speculates: bool,
    /// Every store to shared memory writes an aligned word of at least this size.
    pub word_bytes: u8,
    /// A call such as `memcpy` writes shared memory, and may bring along bytes that nobody has set.
    pub copies_bytes: bool,
    pub nested_teams: NestedTeams,
    /// A pointer into a library's own memory may be stored in shared memory.
    pub stores_library_pointers: bool,
    /// A task that runs again may log something else, since it reads a clock, a flag or a file, or leases memory.
    pub is_unrepeatable: bool,
    /// It names a file, is given an open one, or prints to one.
    pub uses_files: bool,
    /// The region calls through a pointer. On the host that may reach code which the pass has not seen, and which calls
    /// libomp itself.
    pub calls_by_pointer: bool,
    /// It has `ordered` blocks, so its deferred code and output must keep task order whatever happens.
    pub is_ordered: bool,
    /// For messages: some of the variables whose pointers lead to what it writes, quoted.
    pub written_through: Vec<String>,
    /// It has `cancel`, and the mapper is right only while that does nothing.
    pub cancels: bool,
    /// Some of its code runs only on the host, so a task may have to go home.
    pub has_traps: bool,
    /// The program's own functions that those traps lead to.
    pub host_functions: Vec<String>,
    pub thread_locals: Vec<ThreadLocal>,
    /// It reads a `volatile` that the host may change meanwhile.
    pub polls: bool,
    /// The region's logs may grow with its iterations: it prints, or records `critical` sections.
    pub logs: bool,
}

impl Traits {
    /// Whether the results of workers may yet be refused.
    pub fn is_checked(&self) -> bool {
        self.checks_barriers || self.checks_deferred
    }

    /// Whether the runtime must know a task's allocations, to copy them for a `critical` section.
    pub fn tracks_heap(&self) -> bool {
        self.sites.iter().any(|site| matches!(site.kind, SiteKind::Critical { reads_heap: true, .. }))
    }
}

/// Whether a region holds a `parallel` that can tell that it has only one thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum NestedTeams {
    Unseen,
    Seen,
    /// As `Seen`, and the nested `parallel` has a `num_threads` clause.
    SeenWithSize,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Split {
    /// One task per thread number.
    Team,
    Loop(Loop),
}

/// A region that is one loop and cannot tell how it is split.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    /// An iteration has no inner loop and calls nothing of unknown cost.
    pub light: bool,
    /// Running neighbouring tasks as one gives the same bits.
    pub fusable: bool,
    /// The last task overwrites a variable whose first value the others read.
    pub last_task_waits: bool,
    /// Private data, besides reductions, that every task initialises.
    pub setup_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    /// Zero if unknown.
    pub bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ThreadLocal {
    /// Its symbol.
    pub name: String,
    /// Its size if a `copyin` clause names it, or else zero.
    pub copied_bytes: u64,
}

/// A memory access whose address ranges tasks report, so that the host can check what the pass could not prove.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub name: String,
    pub writes: bool,
    /// Present if it touches only one field of each element in its ranges.
    pub field: Option<Field>,
    /// This flag and the next say which checks the ranges take part in: for data that crosses a barrier, and for
    /// accesses to what deferred code writes.
    pub across_barrier: bool,
    pub after_deferred: bool,
    /// It names a thread-local variable, so another such access is this task's own or goes elsewhere.
    pub is_thread_local: bool,
    /// Present for a store that is wider than [`Traits::word_bytes`].
    pub word: Option<Word>,
}

/// Bytes that one instruction writes together.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Word {
    pub bytes: u8,
    pub is_aligned: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub stride: u64,
    pub bytes: u64,
}

/// Code that tasks record and the host runs. A record's first object holds the code's inputs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// The inputs start with this many pointers.
    pub pointers: u32,
    /// This many of the first pointers always point to private data.
    pub private_pointers: u32,
    /// The private data holds pointers to more private data.
    pub deep: bool,
    pub kind: SiteKind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum SiteKind {
    /// The record's second object is OpenMP's list of pointers to the partial results, and the results themselves
    /// follow it.
    Reduction(Vec<ReductionItem>),
    Critical {
        reads_heap: bool,
        /// It links the task's allocations into shared memory.
        keeps_heap: bool,
        /// It may store a pointer to private data that it must not keep, so each replay is searched for one.
        is_searched: bool,
        /// It is a reduction whose type owns memory, so it cannot be folded, and takes effect when its phase ends.
        ends_phase: bool,
    },
}

impl SiteKind {
    pub fn ends_phase(&self) -> bool {
        matches!(self, Self::Reduction(_) | Self::Critical { ends_phase: true, .. })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReductionItem {
    pub name: String,
    /// The item is a sequence of elements of this size.
    pub stride: u64,
    /// An element's scalars, by offset. The rest is padding.
    pub fields: Vec<(u64, Scalar)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Scalar {
    Exact { bytes: u64 },
    Float,
    Double,
    LongDouble,
    Pointer,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Symbol {
    pub name: String,
    pub kind: SymbolKind,
    /// Unless it is zero, a call through a pointer reaches this function's copy only if it has the same number.
    pub signature: u32,
}

impl Symbol {
    pub fn new(name: &str, kind: SymbolKind) -> Self {
        Self { name: name.into(), kind, signature: 0 }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum SymbolKind {
    /// Workers see it at the host's address.
    Data(Variable),
    /// A function of the program. Calls through pointers reach the mapper's copy, if it has one.
    Function,
    /// A library's function. Each node uses its own.
    Library {
        /// Not one of the C and C++ libraries, so nodes must be told which library to load.
        foreign: bool,
    },
}

impl Bundle {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [MAGIC.as_slice(), &VERSION.to_le_bytes(), &[0; 4]].concat();
        omr_support::encode_into(self, &mut bytes);
        let length = (bytes.len() - HEADER_BYTES) as u32;
        bytes[12..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
        bytes
    }

    /// Reads the bundle that `bytes` starts with, and returns what follows it.
    pub fn decode(bytes: &[u8]) -> Result<(Self, &[u8]), Malformed> {
        let truncated = || Malformed("the bundle is cut short".into());
        let (header, rest) = bytes.split_first_chunk::<HEADER_BYTES>().ok_or_else(truncated)?;
        let word =
            |at: usize| u32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
        if !header.starts_with(MAGIC) {
            return Err(Malformed("this is not a bundle".into()));
        }
        if word(8) != VERSION {
            return Err(Malformed(format!(
                "the bundle has version {}, and this OpenMR reads {VERSION}",
                word(8)
            )));
        }
        let (body, rest) = rest.split_at_checked(word(12) as usize).ok_or_else(truncated)?;
        Ok((postcard::from_bytes(body)?, rest))
    }

    /// Reads a program's bundle section, where the linker may have put padding.
    pub fn decode_all(mut section: &[u8]) -> Result<Vec<Self>, Malformed> {
        let mut bundles = Vec::new();
        while let Some(start) = section.iter().position(|&byte| byte != 0) {
            let (bundle, rest) = Self::decode(&section[start..])?;
            bundles.push(bundle);
            section = rest;
        }
        Ok(bundles)
    }

    /// The source file, where it can be read, of each bundle in a section that has another version. In every version
    /// the header is the same, and the place's id and file come first.
    pub fn sources_of_other_versions(mut section: &[u8]) -> Vec<Option<String>> {
        let mut sources = Vec::new();
        while let Some(start) = section.iter().position(|&byte| byte != 0)
            && let Some(rest) = section[start..].strip_prefix(MAGIC)
            && let Some((version, rest)) = rest.split_first_chunk()
            && let Some((length, rest)) = rest.split_first_chunk()
            && let Some((body, rest)) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)
        {
            if u32::from_le_bytes(*version) != VERSION {
                sources.push(postcard::from_bytes::<(&str, String)>(body).ok().map(|(_, file)| file));
            }
            section = rest;
        }
        sources
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bundle(line: u32) -> Bundle {
        Bundle {
            place: Place { id: "x".into(), file: "a.c".into(), line, column: 1 },
            content: Content::AwaitingLink,
            findings: Vec::new(),
        }
    }

    #[test]
    fn a_padded_section_gives_every_bundle() {
        let section = [bundle(1).encode(), vec![0; 5], bundle(2).encode(), vec![0]].concat();
        assert_eq!(Bundle::decode_all(&section), Ok(vec![bundle(1), bundle(2)]));
    }

    #[test]
    fn another_version_is_named() {
        let mut bytes = bundle(1).encode();
        bytes[8] = 9;
        assert!(Bundle::decode(&bytes).unwrap_err().0.contains("version 9"));
    }

    #[test]
    fn every_truncation_is_an_error() {
        let bytes = bundle(1).encode();
        assert!((0..bytes.len()).all(|length| Bundle::decode(&bytes[..length]).is_err()));
    }
}
