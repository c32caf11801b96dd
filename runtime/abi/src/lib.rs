//! What the pass and the runtime agree on: the names and the data that a compiled region carries, and what its tasks
//! produce.

pub mod bundle;
pub mod containers;
pub mod files;
pub mod finding;
pub mod footprint;
pub mod kernel;
pub mod lock;
pub mod log;
pub mod span;
pub mod split;
pub mod symbols;
pub mod trap;
pub mod update;
pub mod variant;
