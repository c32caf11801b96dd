//! Facts about a region's code. Nothing here changes it, or decides what to do with it.
//!
//! One rule holds throughout: **unknown means everything**. An analysis that cannot follow a pointer or a call, or that
//! has used up its budget, answers that any memory may be read and written. Only `may_*` answers can justify a
//! liberty. `must_*` answers, footprints and dependences serve messages and hints, and may miss things.
//!
//! `OMR_CC_TRACE=debug` shows each decision.

pub mod access;
pub mod alias;
pub mod call_graph;
pub mod containers;
pub mod dependence;
pub mod external;
pub mod files;
pub mod findings;
pub mod footprints;
pub mod formatting;
pub mod indices;
pub mod inner_loops;
pub mod obstacles;
pub mod order;
pub mod origins;
pub mod outcomes;
pub mod points_to;
pub mod reading;
pub mod running_totals;
pub mod streams;
pub mod terms;
#[cfg(test)]
mod tests;
pub mod thread_state;
pub mod traps;
pub mod unseen;
