//! The calls that a mapper makes in place of libomp's: loop schedules in [`worksharing`], team queries and explicit
//! tasks in [`team`], inner `parallel` in [`nested`], and barriers, locks and indirect calls in [`control`].
//!
//! A new one goes in the file of its kind, and in the table in `loader/imports.rs`. The pass must accept it too; see
//! `pass/src/openmp.rs`.

pub mod control;
pub mod nested;
pub mod team;
pub mod thread_locals;
pub mod worksharing;
