//! Starts workers, and hands them the tasks of an entry. Knows nothing of what the tasks compute.
//!
//! An *entry* is one execution of a parallel region. The *host* is the user's process: it cuts the entry into *tasks*
//! and gives an [`Engine`] a [`Job`]. The crate's `README.md` defines *span*, *log*, *batch* and *sealing*.
//!
//! # Adding an engine
//!
//! First choose the smallest of these that fits.
//!
//! - **A cluster manager whose nodes can connect to the host.** Add a variant to `Manager` in
//!   `runtime/protocol/src/hub.rs`, a module beside `runtime/cluster/src/hub/slurm.rs`, and an arm for it in `run` in
//!   `runtime/cluster/src/hub/mod.rs`. If the manager can run a command on a named node, the module only has to pass a
//!   `Starter` and the list of nodes to `fleet::run`. `hub/ssh.rs` shows what to do if the launcher
//!   joins the command's arguments for a shell to split again. This crate does not change.
//! - **A job system whose nodes share only a store with the host.** Add a variant to `Submitter` in
//!   `runtime/protocol/src/staging.rs`, a script in `runtime/staging/submit`, and arms in `launch.rs` and `steps.rs` in
//!   `runtime/staging/src`. Parse its name in `runtime/store-helper/src/main.rs`.
//! - **Another way to start ordinary workers.** Implement [`Supply`], as `launch/processes.rs` does, and give it to
//!   [`Pool::new`]. The pool schedules the tasks, serves memory and replaces lost workers.
//! - **Anything else.** Implement [`Engine`], as `staged.rs` does, and keep the promises of [`Engine::run`] and
//!   [`Outcome`].
//!
//! Then register it.
//!
//! 1. In `runtime/host/src/settings.rs`, add a variant to `EngineName`, to its `ALL` and `name`, and to the choices
//!    that are listed for `OMR_ENGINE`. Map it to its `Manager` or `Submitter` there, if it has one. The match on
//!    the manager and the gateway must give it a `Submitter` or refuse `OMR_GATEWAY`, which is otherwise ignored.
//! 2. In `runtime/host/src/remote/mod.rs`, construct a new `Supply` or `Engine` in `start`. A `Manager` or a
//!    `Submitter` is picked up without a change.
//! 3. In `runtime/host/src/placement/mod.rs`, give automatic placement its estimates of the engine's costs.
//! 4. Describe it in `docs/settings.md`, and teach `driver/src/doctor` to check it. List any new environment variable
//!    in `runtime/support/src/environment.rs`.
//! 5. Add a `Cluster` of its kind to `cluster-tests/clusters.py`, and list it in `ENGINES` or `KINDS` there.

pub mod cores;
pub mod heap;
pub mod launch;
mod link;
mod parallel;
mod pool;
mod recovery;
pub mod residence;
mod run;
mod schedule;
pub mod staged;
pub mod threads;

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use omr_abi::log::Log;
use omr_abi::span::Span;
pub use omr_abi::split::Division;
use omr_dataset::Writes;
use omr_memory::diff::BlockChanges;
use omr_memory::{BLOCK_BYTES, HEAD_BYTES, Pages};
use omr_protocol::hub::{Command, Notice, WorkerId};
use omr_protocol::questions::{Answer, Question};
pub use omr_protocol::staging::{Progress, Usage};
use omr_protocol::worker::{
    Allocations, Ending, Entry, ErrorLine, Layout, Program, Reduction, Report, Surroundings,
};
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

    /// Only a pool's workers can keep data.
    fn as_pool(&mut self) -> Option<&mut Pool> {
        None
    }
}

/// Everything that an engine needs to run one entry.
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
    /// Results of tasks that ran elsewhere, for a worker to combine. Only a staged job's reduce step has any. The
    /// combined log is passed to `results` like a span's.
    pub reduction: &'a Reduction,
    /// The memory that the region's variables and clauses name, as start and end.
    pub named: &'a [(u64, u64)],
    /// Whether workers run each task by itself, also where several could run as one.
    pub singly: bool,
    /// Is told of each task that needs the host. If it returns true, the entry goes on without that task, and otherwise
    /// fails for the trap's reason. It must return false unless `tasks` is one task.
    pub sends_home: &'a dyn Fn(&Trapped) -> bool,
    /// Shows the entry's progress. The engine calls it a few times a second.
    pub show: &'a dyn Fn(Progress),
    /// Is given the lines for standard error that a worker sends ahead of its logs.
    pub show_errors: &'a dyn Fn(WorkerId, Vec<ErrorLine>),
}

/// A worker has dropped one of these tasks, since only the host can go on with it.
pub struct Trapped {
    pub tasks: Span,
    pub reason: Reason,
    /// The running time of the batch that is lost with it.
    pub lost: Duration,
    /// The mean time of a task, once any has finished.
    pub pace: Option<Duration>,
    /// How many tasks run at once.
    pub slots: u32,
}

/// The host's memory, as it is during one entry.
pub trait BlockSource: Send + Sync {
    /// Fills `bytes`, with zeros for the pages that cannot be read.
    fn read(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]) -> Pages;

    /// Whether the block is cheap enough to read ahead, before any task needs it.
    fn is_at_hand(&self, _block: u64) -> bool {
        true
    }

    /// Fills `head` with the block's first bytes. Returns false if they cannot be read.
    fn read_head(&self, block: u64, head: &mut [u8; HEAD_BYTES]) -> bool;

    /// Reads the present value of a word, for tasks that poll a `volatile` flag. A snapshot returns `None`.
    fn current_word(&self, _address: u64) -> Option<[u8; 8]> {
        None
    }

    /// Hints, before the block is read, that a worker is about to write it as part of a sequential sweep.
    fn expect_changes(&self, block: u64);

    /// The name of the library function at an address.
    fn function_name(&self, address: u64) -> Option<String>;

    /// A snapshot cannot.
    fn answer(&self, _question: &Question) -> Answer {
        Answer::HostOnly("asks about the host's files or process, which nodes behind a store cannot".into())
    }

    /// A snapshot has none.
    fn allocator(&self) -> Option<&dyn Allocator> {
        None
    }
}

/// For an entry that reads no memory of the host's, or gets it from a directory. It holds [`BlockSource::function_name`].
pub struct NoBlocks(pub fn(u64) -> Option<String>);

impl BlockSource for NoBlocks {
    fn read(&self, _: u64, _: &mut [u8; BLOCK_BYTES]) -> Pages {
        Pages::default()
    }

    fn read_head(&self, _: u64, _: &mut [u8; HEAD_BYTES]) -> bool {
        false
    }

    fn expect_changes(&self, _: u64) {}

    fn function_name(&self, address: u64) -> Option<String> {
        self.0(address)
    }
}

/// The host's own allocator, from which workers lease the blocks that may outlast their tasks.
pub trait Allocator {
    fn lend(&self, layout: Layout, count: u32) -> Vec<u64>;

    fn take_back(&self, address: u64);

    /// Returns false unless the bytes lie within one leased block.
    fn fill(&self, address: u64, bytes: &[u8]) -> bool;

    /// Of one of the program's own blocks.
    fn size_of(&self, address: u64) -> u64;

    /// Notes what an accepted batch has done, for the commit.
    fn accept(&self, allocations: Allocations);
}

/// What tasks that shared an address space changed in it, by ascending block.
pub type Batch = Vec<BlockChanges>;

pub enum Outcome {
    /// Every task that has not gone home is in exactly one of the batches. Their writes to datasets are stored and merged, but not committed.
    Finished(Vec<Batch>, Writes),
    /// A task ended the program. Every earlier span is done.
    Ended { span: Span, log: Log, ending: Ending },
}

/// Where the workers of a [`Pool`] come from.
pub trait Supply: Send {
    /// Starts the workers that are missing, given that the pool has `workers`. Returns those that are connected at
    /// once; the others arrive later as [`Event::Joined`] in `inbox`.
    fn fill(&mut self, workers: usize, inbox: &Sender<Event>) -> Result<Vec<Connection>, Reason>;

    /// The source of the store helper's executable, which workers ask for when they use datasets.
    fn executables(&self) -> Option<Source> {
        None
    }

    /// Passes a command to the hub, the process that starts a cluster's workers, if this supply has one.
    fn command(&mut self, _: &Command) {}

    /// Called after [`Event::HubGone`], so that the next `fill` starts a new hub.
    fn forget_hub(&mut self) {}
}

pub enum Event {
    Joined(Connection),
    /// A worker's report, and its size in bytes on the wire.
    Report(WorkerId, Report, u64),
    /// A worker has a contact that the others should be told.
    Listening,
    Gone(WorkerId),
    Notice(Notice),
    HubGone,
}

pub struct Channel {
    pub reader: Box<dyn Read + Send>,
    pub writer: Box<dyn Write + Send>,
}

/// A newly started worker, with one channel for orders and reports and one for its requests for memory.
pub struct Connection {
    pub id: WorkerId,
    /// The name of the worker's node, as messages and statistics show it.
    pub node: String,
    pub orders: Channel,
    pub memory: Channel,
    /// Dropping it ends the worker, and with it both channels.
    pub worker: Box<dyn Send>,
}
