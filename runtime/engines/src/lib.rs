//! Starts workers, and hands them the tasks of an entry. Knows nothing of what the tasks compute.

pub mod launch;
mod link;
mod parallel;
mod pool;
mod recovery;
mod run;
mod schedule;
pub mod staged;
pub mod threads;

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use omr_abi::log::Log;
use omr_abi::span::Span;
pub use omr_abi::split::Division;
use omr_dataset::Writes;
use omr_memory::diff::BlockChanges;
use omr_memory::{BLOCK_BYTES, HEAD_BYTES, Pages};
use omr_protocol::hub::{Command, Notice, WorkerId};
pub use omr_protocol::staging::{Progress, Usage};
use omr_protocol::worker::{Ending, Entry, Program, Reduction, Report, Surroundings};
use omr_support::executables::Source;
use omr_support::message::Reason;

pub use launch::spawner::Spawner;
pub use parallel::in_parallel;
pub use pool::Pool;
pub use run::spool::spill_file;
pub use schedule::Policy;
pub use schedule::ledger::{Spans, guided};
pub use threads::{join_later, spawn_joinable, spawn_quietly};

pub const MOST_WORKERS: usize = 1024;

/// Runs entries outside the host process.
pub trait Engine: Send {
    /// Starts the engine without waiting for it. Once it is ready, returns how many tasks it can run at a time.
    fn prepare(&mut self) -> Result<Option<u32>, Reason>;

    /// Gives `results` each span's log once, in any order. Changes nothing in the host's memory.
    fn run(
        &mut self,
        job: &Job<'_>,
        results: &mut dyn FnMut(Span, Log) -> Result<(), Reason>,
        usage: &mut Usage,
    ) -> Result<Outcome, Reason>;
}

pub struct Job<'a> {
    /// The region's file and line.
    pub name: &'a str,
    pub program: &'a Program,
    pub bundle: &'static [u8],
    pub entry: &'a Entry,
    pub surroundings: &'a Surroundings,
    pub memory: Arc<dyn BlockSource>,
    pub division: Division,
    /// The tasks to run, ascending.
    pub spans: &'a [Span],
    /// What other tasks have left to combine. Its log goes to the results once it is folded.
    pub reduction: &'a Reduction,
    /// The memory that the region's variables and clauses name, as start and end.
    pub named: &'a [(u64, u64)],
    /// Called a few times a second.
    pub show: &'a dyn Fn(Progress),
}

/// The host's memory, as it is during one entry.
pub trait BlockSource: Send + Sync {
    /// Fills `bytes`, with zeros for the pages that cannot be read.
    fn read(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]) -> Pages;

    /// Whether a block may be read in case a task needs it.
    fn is_at_hand(&self, _block: u64) -> bool {
        true
    }

    /// Returns false if the first bytes cannot be read.
    fn read_head(&self, block: u64, head: &mut [u8; HEAD_BYTES]) -> bool;

    /// For a flag that tasks poll. A source that is a snapshot has no answer.
    fn current_word(&self, _address: u64) -> Option<[u8; 8]> {
        None
    }

    /// A hint that comes before the block is read: a worker is sweeping through it, writing.
    fn expect_changes(&self, block: u64);

    /// The name of the library function at an address.
    fn function_name(&self, address: u64) -> Option<String>;
}

/// What tasks that shared an address space changed in it, by ascending block.
pub type Batch = Vec<BlockChanges>;

pub enum Outcome {
    /// Every task is in exactly one of the batches. Their writes to datasets are stored and merged, but not committed.
    Finished(Vec<Batch>, Writes),
    /// A task ended the program. Every earlier span is done.
    Ended { span: Span, log: Log, ending: Ending },
}

/// Where the workers of a [`Pool`] come from.
pub trait Supply: Send {
    /// Starts what is missing, given how many workers there are. Those that take time come through `inbox`.
    fn fill(&mut self, workers: usize, inbox: &Sender<Event>) -> Result<Vec<Connection>, Reason>;

    /// Where its workers' store helpers come from.
    fn executables(&self) -> Option<Source> {
        None
    }

    fn command(&mut self, _: &Command) {}

    /// Answers [`Event::HubGone`].
    fn forget_hub(&mut self) {}
}

pub enum Event {
    Joined(Connection),
    /// With its size.
    Report(WorkerId, Report, u64),
    Gone(WorkerId),
    Notice(Notice),
    HubGone,
}

pub struct Channel {
    pub reader: Box<dyn Read + Send>,
    pub writer: Box<dyn Write + Send>,
}

pub struct Connection {
    pub id: WorkerId,
    /// For messages and statistics.
    pub node: String,
    pub orders: Channel,
    pub memory: Channel,
    /// Dropping it ends the worker, and with it both channels.
    pub worker: Box<dyn Send>,
}
