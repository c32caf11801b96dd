//! Containers for what tasks leave to be applied or checked later: updates, records, touched ranges and old bytes.

pub mod guard;
pub mod operands;
pub mod pending;
pub mod ranges;
pub mod record;
pub mod totals;
pub mod undo;
