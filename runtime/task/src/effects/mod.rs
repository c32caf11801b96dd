//! Data structures for what tasks leave to be applied or checked later. They do not use the current task; the code that
//! fills and applies them is in [`crate::deferred`].
//!
//! - [`pending`] combines one task's `atomic` updates, and [`totals`] those of all tasks, with storage from
//!   [`operands`].
//! - [`record`] rebuilds a site's objects for a replay.
//! - [`ranges`] holds the addresses that a watch touched, and [`guard`] checks a replay against them.
//! - [`undo`] holds old bytes, to take writes back.

pub mod guard;
pub mod operands;
pub mod pending;
pub mod ranges;
pub mod record;
pub mod totals;
pub mod undo;
