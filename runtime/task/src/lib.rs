//! Loads a region's code and runs its tasks. The host and the workers share this crate, which is why a task gives the
//! same bits in either place.
//!
//! # Words
//!
//! - A **task** does the work of one OpenMP thread. A **span** is a run of consecutive tasks, and an **entry** is one
//!   execution of the region. A **phase** is the part of an entry between two barriers.
//! - The **mapper** is the region's code as tasks run it. It leaves out the **deferred** code: `critical` sections,
//!   `atomic` updates and the ends of reductions. The **reducer** has the code that the host runs for these, with one
//!   function for each **site**, which is a `critical` section or a reduction. Mappers and reducers are **modules**.
//! - A span's **log** holds what its tasks leave for the host. A **record** in it has the inputs for one run of a site,
//!   and running it is a **replay**.
//! - A **watch** is a memory access that the pass could not prove harmless, so tasks log the addresses that it touches.
//!
//! # Folders
//!
//! - [`runner`] is the way in: it runs spans. [`node`] is what tasks need from the host or worker around them.
//! - [`loader`] loads modules and binds their symbols. [`module`] has the loaded modules, and the ELF and library code.
//! - [`state`]: the task that the current thread is running.
//! - [`openmp`] and [`libcalls`]: what modules call in place of libomp and of the C and C++ libraries.
//! - [`traps`]: what happens at code that only the host can run.
//! - [`deferred`]: recording, checking and replaying deferred code. [`effects`] has its data structures.
//! - [`cpu`]: all that differs between x86-64 and aarch64.
//!
//! The `extern "C"` functions here are called by mappers and reducers only, with the arguments that clang or the pass
//! generated. Their `SAFETY` notes rest on that.

pub mod cpu;
pub mod deferred;
pub mod effects;
mod libcalls;
mod loader;
pub mod module;
mod node;
mod openmp;
mod runner;
pub mod state;
mod traps;

pub use libcalls::ending::after_crash;
pub use loader::Linkage;
pub use module::libraries::{GLOBAL_LOCALE, errno, node_function, set_errno};
pub use module::{Mapper, Reducer};
pub use node::{Node, TaskSettings, Turns};
pub use openmp::thread_locals::at_thread_exit;
pub use runner::{Probe, Runner};
pub use state::{
    current_tasks, has_barriers, has_new_handler, is_leasing, is_past_barrier, must_lease, uses_files,
};
