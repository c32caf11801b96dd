//! What the environment tells of the site: its scheduler, and the nodes that the program may use.
//!
//! The hub starts workers by it, and `omr run` decides by it where the program goes.

pub mod allocation;
pub mod hosts;
pub mod slurm;
pub mod ssh;

use std::io;
use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub name: String,
    /// How many cores a scheduler has granted there. Without one, a worker uses all that it may run on.
    pub cores: Option<u32>,
}

impl Node {
    pub fn whole(name: impl Into<String>) -> Self {
        Self { name: name.into(), cores: None }
    }
}

/// An empty value counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn find(program: &str, remedy: &str) -> io::Result<PathBuf> {
    which::which(program).map_err(|_| io::Error::other(format!("`{program}` is not on the PATH; {remedy}")))
}
