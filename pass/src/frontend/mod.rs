//! Reads clang's output: finds the tags and the datasets, and knows how its loops and reductions are laid out.

pub mod datasets;
pub mod idioms;
pub mod loops;
pub mod recognise;
pub mod reduction;
pub mod source;
