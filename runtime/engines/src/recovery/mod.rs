//! What to make of a worker that is lost, or that cannot run a region.

pub mod blame;
pub mod fitness;
