//! What a host and a worker say to each other, over two channels: one for orders and one for memory.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::commons::{CommonFile, Place};
use crate::hub::WorkerId;
use crate::peers::{Contact, Meeting, Outline, Settlement, Wanted};
use crate::questions::Question;
use crate::staging::{Progress, Stage, Usage};
use crate::store::Datasets;
use omr_abi::log::{Log, StreamFormat};
pub use omr_abi::span::Span;
use omr_abi::variant::Variant;
use omr_dataset::Writes;
use omr_memory::diff::BlockChanges;
use omr_memory::spillable::Kept;
use omr_memory::{MemoryMap, Pages};
use omr_support::machine::Machine;
use omr_support::message::Reason;

/// A worker states this in [`Report::Hello`], and the host accepts no other. A program carries its own worker, so a new
/// or changed message needs no new version. It changes only if ends from different builds can ever meet.
pub const VERSION: u32 = 1;
pub const MOST_BLOCKS_PER_REQUEST: u32 = 16;
pub const MOST_LEASES_PER_REQUEST: u32 = 8192;
/// How often each end of a connection shows that it lives.
pub const HEARTBEAT: Duration = Duration::from_millis(500);

/// Names a bundle or an executable in a node's cache.
pub fn content_hash(bytes: &[u8]) -> u128 {
    twox_hash::XxHash3_128::oneshot(bytes)
}

/// A region's code, bound to one run of a program.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// Unique among the regions of this run.
    pub key: u64,
    /// A worker asks for the bundle only if its node has none with this hash.
    pub bundle_hash: u128,
    /// The host's address of each of the bundle's symbols.
    pub addresses: Vec<u64>,
    /// The shared libraries that define the functions which the user has vouched are safe to call on a worker.
    pub libraries: Vec<String>,
    pub new_functions: Vec<NewFunction>,
}

/// A library function that the host has in a symbol version which came after the oldest glibc that nodes may have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NewFunction {
    pub name: String,
    /// The 29 of `GLIBC_2.29`.
    pub glibc_minor: u32,
}

/// A whole line for standard error, with its ending.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ErrorLine {
    pub task: u32,
    pub stream: omr_abi::log::Stream,
    #[serde(with = "serde_bytes")]
    pub text: Vec<u8>,
}

/// What every task of one entry into a region is given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub arguments: Vec<u64>,
    pub tasks: u32,
    /// The chunk size of the loop's schedule, in iterations.
    pub chunk: u64,
    /// Whether a task that runs again may have other results, as one that reads a clock does.
    pub is_unrepeatable: bool,
    pub openmp: OpenMpState,
    pub float_control: FloatControl,
    /// The host's `stdout` and `stderr`.
    pub standard_files: [u64; 2],
    /// The address of the name that `assert` prints.
    pub short_name: u64,
    /// The formatting state of `cout`, `cerr` and `clog`, where the region uses them.
    pub formats: [Option<StreamFormat>; 3],
    /// The `errno` of the thread that enters the region, which is the team's thread 0.
    pub errno: i32,
    /// The program has called `std::set_new_handler`.
    pub has_new_handler: bool,
    /// The addresses of the region's thread-local variables, thread by thread.
    pub thread_locals: Vec<u64>,
}

impl Entry {
    /// The iterations that a span runs, in a loop of `trip` iterations.
    pub fn iterations(&self, span: Span, trip: u64) -> Range<u64> {
        span.chunked_iterations(self.tasks, trip, self.chunk)
    }
}

/// What OpenMP would answer in the region.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct OpenMpState {
    pub max_threads: i32,
    /// What `omp_get_max_threads` returns in a `parallel` nested in the region.
    pub nested_max_threads: i32,
    pub processors: i32,
    pub level: i32,
    /// Whether this region or one around it has more than one thread.
    pub is_active: bool,
    /// The `omp_sched_t` and chunk size of `schedule(runtime)`.
    pub schedule: (u32, i32),
}

/// Rounding mode and flush-to-zero, as x86-64 encodes them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct FloatControl {
    pub mxcsr: u32,
    pub x87: u16,
}

impl FloatControl {
    /// The bits that mask exceptions, which are the only ones set in the default `mxcsr`.
    pub const MASKED_EXCEPTIONS: u32 = 0x1f80;
    /// The bits that flush subnormal inputs and subnormal results to zero.
    pub const FLUSH_BOTH: u32 = 0x8040;
}

/// The state of the host process that tasks elsewhere need too.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Surroundings {
    pub map: MemoryMap,
    pub locale: String,
    /// The host's `environ`.
    pub environment: u64,
    /// `omp_get_wtime()` when the entry began.
    pub clock: f64,
    /// Ranges that `input` clauses name, as start and end.
    pub inputs: Vec<(u64, u64)>,
    /// Ranges that `output` clauses name, as start and end.
    pub outputs: Vec<(u64, u64)>,
    pub overwrites: Vec<Overwrite>,
    pub variant: Option<Variant>,
    pub wants_gpu: bool,
    /// Kernels may write in place, and leave their results on the GPU. One that fails then fails the step.
    pub stays_on_gpu: bool,
    /// Present if the program's threads are pinned, and so should the slots be.
    pub places: Option<Places>,
    /// Whether tasks may lease blocks from the host's allocator, and free its blocks.
    pub lends: bool,
    /// Whether a node may read a file itself if it has the very same one.
    pub may_share_files: bool,
    /// The datasets, whose addresses are not part of `map`.
    pub datasets: Datasets,
}

/// What a pinned thread may still move within, as `OMP_PLACES` names it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Places {
    Threads,
    Cores,
    Sockets,
}

/// An array of which each iteration writes its own element, and which nothing reads. Workers need not fetch it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Overwrite {
    pub start: u64,
    pub bytes_each: u64,
    pub trip: u64,
}

impl Overwrite {
    /// The addresses that these iterations write.
    pub fn by(self, iterations: Range<u64>) -> Range<u64> {
        self.start + iterations.start * self.bytes_each..self.start + iterations.end * self.bytes_each
    }
}

/// What a leased block must be like.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    pub bytes: u64,
    pub alignment: u64,
}

impl Layout {
    /// What `malloc` gives unasked.
    pub const USUAL_ALIGNMENT: u64 = 16;

    /// The size is rounded no further than allocators do themselves, since a sized `delete` tells them the exact one.
    pub fn new(bytes: u64, alignment: u64) -> Option<Self> {
        let alignment = alignment.max(Self::USUAL_ALIGNMENT);
        let is_tiny = bytes <= 8 && alignment == Self::USUAL_ALIGNMENT;
        Some(Self {
            bytes: if is_tiny { 8 } else { bytes.max(1).checked_next_multiple_of(alignment)? },
            alignment,
        })
    }
}

/// What a batch's tasks have done with the host's allocator.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Allocations {
    /// The leased blocks that they have not freed.
    pub kept: Vec<u64>,
    /// The program's own blocks that they have freed.
    pub freed: Vec<u64>,
}

/// How a task ended the program.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Exit(i32),
    /// `_exit`: no handlers, no flushing.
    ExitAtOnce(i32),
    Abort,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "orders are sent or handled at once, and never kept")]
pub enum Order<'a> {
    /// Precedes the first entry into a region.
    Load(Cow<'a, Program>),
    Begin {
        key: u64,
        entry: Cow<'a, Entry>,
        surroundings: Cow<'a, Surroundings>,
        /// Cached blocks that differ from the host's.
        stale: Vec<u64>,
        /// The task at which the worker's even share of the loop ends. It only bounds what is read ahead.
        share_end: u32,
    },
    Run {
        span: Span,
        /// Do not fuse tasks, so that a crash names one.
        singly: bool,
    },
    /// Ends the batch of spans run since the last seal. Later spans start from the host's memory again.
    Seal,
    /// Comes between batches.
    Reduce(Cow<'a, Reduction>),
    /// For a stager, after `Begin`: runs the whole entry.
    Stage(Box<Stage>),
    /// Offers the files of the commons.
    Share(Vec<CommonFile>),
    Meet(Meeting),
    /// Tells of workers that listen.
    Introduce(Vec<(WorkerId, Contact)>),
    /// Comes between entries.
    Settle(Settlement),
    /// May come at any time. Answered with [`Report::Delivered`].
    Deliver(Vec<u64>, Wanted),
}

/// What is left to combine after the tasks, away from the host.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reduction {
    /// The logs of all tasks in order, or nothing.
    pub log: Log,
    pub writes: Vec<Writes>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Report {
    Hello {
        version: u32,
        slots: u32,
    },
    Done {
        span: Span,
        log: Log,
        variant: Variant,
        /// The span's running time, without its waits for data.
        computing: Duration,
    },
    /// Part of the answer to `Seal`.
    Changes(Vec<BlockChanges>),
    /// Part of the answer to `Seal`: the bytes of leased blocks, by address.
    Filled(Vec<(u64, ByteBuf)>),
    /// Part of the answer to `Seal`, unless it is empty.
    Allocated(Allocations),
    /// Part of the answer to `Seal`, unless it is empty: the written blocks whose changes stay on the nodes.
    Stayed(Vec<Outline>),
    /// Part of the answer to `Seal`, unless it is zero: the bytes fetched from other workers and pushed to them.
    Exchanged(u64),
    /// Answers `Meet`.
    Listening(Contact),
    Delivered(Vec<Kept>),
    /// Ends the answer to `Seal`, and carries the batch's writes to datasets.
    Sealed(Writes),
    /// Answers `Reduce`.
    Reduced(Log, Writes),
    Ended {
        span: Span,
        log: Log,
        ending: Ending,
    },
    /// The region needs the host or, with `Number::NO_CODE`, another node. The worker is of no further use.
    Refused(Reason),
    /// One of these tasks needs the host. The worker is of no further use.
    Trapped {
        tasks: Span,
        reason: Reason,
    },
    /// Something to tell the user. The worker goes on.
    Warning(Reason),
    /// Copies of what running tasks have printed, to be shown before the commit.
    Errors(Vec<ErrorLine>),
    /// The worker is about to die of a signal, in these tasks if it knows.
    Crashed {
        tasks: Option<Span>,
        signal: i32,
    },
    /// Follows `Crashed` under -g, with a line break before each frame.
    Backtrace(String),
    /// The name of the GPU that the worker has opened.
    Gpu(String),
    /// The worker's own memory lies where the host's must go. Another start will place it elsewhere.
    Clash,
    /// Sent at every [`HEARTBEAT`].
    Alive,
    /// A stager's report of how far its job has come.
    Progress(Progress),
    /// A stager's last report of an entry.
    Staged(Usage),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Request {
    Blocks {
        first: u64,
        count: u32,
        /// The worker expects to change them.
        for_writing: bool,
        /// If present, any other block is only read ahead, and may be withheld.
        needed: Option<u64>,
        /// The peer that the host named did not have them, so the host must send them itself.
        is_repeated: bool,
        /// The worker has opened the commons.
        borrows: bool,
    },
    /// The worker has unmapped so many places of the commons, from this one on. It may come between entries, and has no answer.
    Release(Place, u32),
    /// Answered with the name of the library function at a host address, if there is one.
    FunctionName(u64),
    /// Answered with what the aligned eight bytes at an address hold now, if they can be read.
    Word(u64),
    /// Answered with the addresses of up to so many new blocks of the host's allocator.
    Lease(Layout, u32),
    /// Returns a leased block, and has no answer.
    GiveBack(u64),
    /// Answered with the size of one of the program's own blocks.
    SizeOf(u64),
    /// Answered with an [`crate::questions::Answer`].
    Question(Question),
    /// Answered with the bundle of the entry's region.
    Bundle,
    /// Answered with the executable of the store helper for a kind of node, or why it cannot be unpacked.
    StoreHelper(Machine),
    /// Answered with the [`content_hash`] of the store helper, by which the node may find it in its cache.
    StoreHelperHash(Machine),
}

/// The answer for each requested block.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Supplied<'a> {
    Withheld,
    #[serde(borrow)]
    Block(Block<'a>),
    /// During a step, a block whose changes come home all the same.
    ComesHome(Block<'a>),
    /// It lies in this plane of the commons, and all its pages are readable.
    Lent {
        plane: u8,
        pages: Pages,
    },
    /// Another worker has it. The fingerprint is known if the host has it too.
    At {
        peer: WorkerId,
        pages: Pages,
        fingerprint: Option<u128>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Block<'a> {
    pub pages: Pages,
    /// Empty if all are zero.
    #[serde(with = "serde_bytes")]
    pub bytes: &'a [u8],
}
