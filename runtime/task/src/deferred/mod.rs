//! Code that a task does not run itself, but leaves for the host.
//!
//! Workers do not share memory, so they cannot run a `critical` section or an `atomic` update in place. A task logs the
//! inputs instead ([`recording`]), and the host runs the code later ([`replay`]). Where the pass cannot prove that the
//! delay is harmless, accesses are checked while the region runs ([`watching`], with [`argument_list`] for `vprintf`).
//! [`fold`] combines reductions before their logs reach the host.
//!
//! **Invariant.** The deferred code of a phase takes effect in task order, so the result does not depend on where or
//! when each task ran. Only tasks on the host may depart from that order, as [`crate::Turns`] describes.
//!
//! A function that the pass calls to record or check something goes here, and is bound in `loader/imports.rs`. Its data
//! structures go in [`crate::effects`].

pub mod argument_list;
pub(crate) mod containers;
pub mod fold;
pub(crate) mod recording;
pub mod replay;
pub(crate) mod watching;
