//! The calls that a mapper makes in place of libomp's.

pub mod control;
pub mod nested;
pub mod team;
pub mod worksharing;
