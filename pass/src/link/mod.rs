//! Carries each file's IR to the link step, for regions that call into other files.

pub mod program;
pub mod unit;
