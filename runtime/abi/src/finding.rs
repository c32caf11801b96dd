//! What the compiler has found that keeps a region's work on the host, or slows it.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Effect {
    /// The region runs as plain OpenMP.
    Refusal,
    /// A task that gets there goes home.
    Trap,
    /// The first task that gets there goes home.
    SetUp,
    Cost,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub effect: Effect,
    /// The cause and the remedy.
    pub text: String,
    /// The functions from the region to the cause, each with its line if that is known.
    pub chain: Vec<String>,
}

impl Finding {
    pub fn cost(text: impl Into<String>) -> Self {
        Self { effect: Effect::Cost, text: text.into(), chain: Vec::new() }
    }

    pub fn chain_text(&self) -> String {
        self.chain.join(" → ")
    }
}
