//! A task's place in its team, and in those of nested regions.

use std::sync::atomic::AtomicU32;

use omr_abi::span::Span;

use crate::state::share::{Chunks, Rounds};

#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub span: Span,
    pub tasks: u32,
    /// The region can observe how its loops are split, so it gets the split that their schedules ask for.
    pub follows_schedule: bool,
    /// If present, the range of iterations to run in place of the span's.
    pub iterations: Option<(u64, u64)>,
    pub chunks: Chunks,
    /// Takes the place of `chunks` in a `dynamic` loop that follows its schedule.
    pub rounds: Option<Rounds>,
    /// The task's last loop was `static` with no chunk size, which gives each thread one even share.
    pub is_static: bool,
    /// How many iterations of that loop must stay together.
    pub chunk: u64,
}

impl Member {
    pub fn new(span: Span, tasks: u32, follows_schedule: bool) -> Self {
        Self {
            span,
            tasks,
            follows_schedule,
            iterations: None,
            chunks: Chunks::default(),
            rounds: None,
            is_static: false,
            chunk: 1,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Nesting<'a> {
    pub depth: i32,
    pub team: Option<&'a Team>,
    pub has_turn: bool,
}

#[derive(Default)]
pub(crate) struct Team {
    pub next: AtomicU32,
    /// The task that may combine its partial results now.
    pub turn: AtomicU32,
}
