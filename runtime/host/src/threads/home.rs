//! Runs the tasks that have come home, since they need what only the host can do.
//!
//! The tasks between them are done, and their logs wait in the results. [`InTurn`] lets those take effect as the turn
//! passes, so output and reductions keep task order.
//!
//! Where each task has a thread of its own, one may wait for another, as at a lock that it polls. The tasks after the
//! last one that came home have not run yet, so their threads *stand by*. They start only if a task calls code that may
//! wait.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use omr_abi::bundle::Split;
use omr_support::lock;
use omr_support::message::Reason;
use omr_task::Turns;

use super::in_turn::InTurn;
use super::{Order, Team, Threads, single};
use crate::process::libomp;
use crate::results::Results;

/// So few run one after the other, which keeps the order even of what the host's own code prints.
const MOST_IN_SERIES: usize = 16;

/// Counts tasks.
#[derive(Default)]
struct State {
    /// Those at home that have neither ended nor reached the region's final barrier.
    running: usize,
    standing_by: usize,
    is_called: bool,
}

pub struct Standby {
    state: Mutex<State>,
    changed: Condvar,
    /// The tasks that have reached the final barrier.
    arrived: Mutex<Vec<u32>>,
}

impl Standby {
    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    pub fn call(&self) {
        self.change(|state| {
            (state.running, state.is_called) = (state.running + std::mem::take(&mut state.standing_by), true)
        });
    }

    fn wait_until(&self, is_over: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        self.changed
            .wait_while(lock(&self.state), |state| !is_over(state))
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until that is known.
    fn is_called(&self) -> bool {
        self.wait_until(|state| state.running == 0 || state.is_called).is_called
    }

    fn finish(&self, task: u32) {
        if !lock(&self.arrived).contains(&task) {
            self.change(|state| state.running -= 1);
        }
    }

    /// The region's final barrier, for which the tasks that ran on workers are not waited for.
    pub fn meet(&self, task: u32) {
        self.finish(task);
        lock(&self.arrived).push(task);
        drop(self.wait_until(|state| state.running == 0));
    }
}

impl Threads<'_> {
    /// `home` ascends from `results.next`, and the results have the logs of all other tasks before `not_begun`. Also
    /// returns why deferred code has not kept task order, if it has not.
    pub fn run_home(
        &self,
        results: Results,
        home: &[u32],
        not_begun: u32,
        why: &Reason,
    ) -> (Results, Option<Reason>) {
        let (traits, tasks) = (&self.loaded.code.traits, self.entry.tasks);
        self.add_machine();
        let in_turn = InTurn::new(self.loaded, self.entry, self.before_end, results);
        if traits.speculates {
            // They cannot be taken back, so they must not defer what might fail its check.
            in_turn.give_up_order(why.clone());
        }
        let last_waits = matches!(traits.split, Split::Loop(shape) if shape.last_task_waits);
        let (home, last) = home.split_at(home.len() - usize::from(last_waits && home.contains(&(tasks - 1))));
        let standing_by = not_begun..tasks - u32::from(last_waits);
        let state =
            Mutex::new(State { running: home.len(), standing_by: standing_by.len(), is_called: false });
        let standby = Standby { state, changed: Condvar::new(), arrived: Mutex::default() };
        let team = Team { standby: Some(&standby), ..self.team(Order::InTurn(&in_turn)) };
        let node = team.node();
        let run = |task: u32| team.work(&node, &Cell::default(), std::iter::once(single(task)));

        if traits.split == Split::Team || tasks <= self.threads {
            libomp::parallel(self.threads, |thread, size| {
                let is_due =
                    |task: &u32| home.contains(task) || standing_by.contains(task) && standby.is_called();
                for task in (thread..tasks).step_by(size as usize).filter(is_due) {
                    run(task);
                    standby.finish(task);
                }
            });
        } else {
            let (taken, working) = (
                AtomicUsize::new(0),
                if home.len() <= MOST_IN_SERIES && traits.logs { 1 } else { self.threads },
            );
            self.fork(working, |_, _| {
                std::iter::from_fn(|| home.get(taken.fetch_add(1, Relaxed))).copied().for_each(run)
            });
        }
        last.iter().for_each(|&task| self.fork(1, |_, _| run(task)));
        in_turn.into_results()
    }
}
