//! A barrier that can be called off, which libomp's cannot: a thread that gives its region back never arrives.

use std::sync::{Condvar, Mutex};

#[derive(Default)]
struct State {
    /// In all rounds so far.
    arrivals: u64,
    is_called_off: bool,
}

pub struct Barrier {
    threads: u64,
    state: Mutex<State>,
    changed: Condvar,
}

impl Barrier {
    pub fn new(threads: u32) -> Self {
        Self { threads: threads.into(), state: Mutex::default(), changed: Condvar::new() }
    }

    /// Returns false if it was called off.
    pub fn wait(&self) -> bool {
        let mut state = omr_format::lock(&self.state);
        state.arrivals += 1;
        let everyone = state.arrivals.next_multiple_of(self.threads);
        if state.arrivals == everyone {
            self.changed.notify_all();
        }
        let state = self.changed.wait_while(state, |state| state.arrivals < everyone && !state.is_called_off);
        state.is_ok_and(|state| !state.is_called_off)
    }

    pub fn call_off(&self) {
        omr_format::lock(&self.state).is_called_off = true;
        self.changed.notify_all();
    }
}
