//! The host's files, as tasks on workers use them.
//!
//! No file changes while tasks run. [`serving`] tells workers what the files hold, and each task logs a *journal* of
//! what it would change, with a *claim* on each part that it has used. The commit checks the [`claims`], and then carries
//! out the [`journal`].
//!
//! **Invariant.** If no two tasks' claims conflict, each task has seen the files as it would have, had the tasks run one
//! after the other in task order. Carrying out their journals in that order then leaves the same files.

mod claims;
pub mod journal;
pub mod serving;
