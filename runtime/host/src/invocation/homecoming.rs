//! Decides what becomes of the tasks that workers cannot finish.
//!
//! A worker drops a task that reaches a *trap*, such as a call that only the host can make. The task *goes home*: the host
//! runs it again from its start, once the other tasks of its *stretch* are committed. A stretch is at first all the tasks
//! that are left.
//!
//! A trap may be set-up that runs once, such as a static variable's initialiser, and then every task would reach it. So
//! when a second task reaches a trap that the host has not yet passed, the stretch is given up. The next one ends at the
//! first task that is known to go home, and the tasks after that see what it has set up.
//!
//! **Invariant.** Each stretch is committed whole or not at all, and takes effect before its tasks at home. So the entry
//! is a series of smaller loops, which is an order that OpenMP allows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use omr_abi::span::Span;
use omr_engines::Trapped;
use omr_support::message::{Number, Reason};

/// However much they cost, so many traps do not bring the whole entry home.
const FEW_TRAPS: u32 = 8;
/// About what it takes to replace a worker.
const RESTART: Duration = Duration::from_millis(50);

/// Why the engine was told to give a stretch up.
pub enum Stop {
    /// Another one may succeed.
    Retry,
    TooMany,
}

pub struct Homecoming {
    tasks: u32,
    /// Each trap is followed by a new stretch, since the last task may start only when all others are done.
    last_task_waits: bool,
    /// Whether workers run tasks one by one, so that a trap names its task.
    pub singly: bool,
    /// The start of the current stretch.
    first: u32,
    /// The stretch's first task has been sent home on a guess.
    has_guessed: bool,
    /// The task that ends the current stretch, and its trap.
    limit: Option<(u32, Reason)>,
    /// The tasks of the stretch that go home.
    holes: BTreeMap<u32, Reason>,
    /// The texts of the traps that a task has come home for.
    passed: BTreeSet<String>,
    /// How many tasks have come home, and why the first did.
    pub at_home: Option<(u32, Reason)>,
    traps: u32,
    wasted: Duration,
    stop: Option<Stop>,
}

impl Homecoming {
    pub fn new(tasks: u32, last_task_waits: bool, singly: bool) -> Self {
        let (limit, holes, passed, at_home, traps, wasted, stop) = Default::default();
        Self {
            tasks,
            last_task_waits,
            singly,
            first: 0,
            has_guessed: false,
            limit,
            holes,
            passed,
            at_home,
            traps,
            wasted,
            stop,
        }
    }

    pub fn stretch(&mut self, first: u32) -> Span {
        self.first = first;
        Span { first, end: self.limit.as_ref().map_or(self.tasks, |&(task, _)| task) }
    }

    pub fn has_any(&self) -> bool {
        self.limit.is_some() || !self.holes.is_empty()
    }

    /// Returns whether the engine should go on without the task.
    pub fn admit(&mut self, trapped: &Trapped) -> bool {
        self.traps += 1;
        self.wasted += trapped.lost + RESTART;
        if trapped.tasks.size() > 1 {
            (self.singly, self.stop) = (true, Some(Stop::Retry));
            return false;
        }
        let text = &trapped.reason.text;
        let may_be_set_up = !self.passed.contains(text) && self.holes.values().any(|hole| hole.text == *text);
        let needs_same_set_up = trapped.tasks.first == self.first
            && self.limit.as_ref().is_some_and(|(_, why)| why.text == *text);
        self.holes.insert(trapped.tasks.first, trapped.reason.clone());
        if self.is_too_costly(trapped) {
            self.stop = Some(Stop::TooMany);
        } else if may_be_set_up && self.limit.is_some() && !std::mem::replace(&mut self.has_guessed, true) {
            // The shorter stretch is no better, so every task may need the set-up.
            let guess = Number::HOST_BOUND_STATE.because(format!("several tasks need set-up: {text}"));
            (self.limit, self.stop) = (Some((self.first, guess)), Some(Stop::Retry));
        } else if may_be_set_up || needs_same_set_up || self.last_task_waits {
            self.end_at_first_hole();
        } else if self.are_too_many() {
            self.stop = Some(Stop::TooMany);
        }
        self.stop.is_none()
    }

    /// A trap costs its worker's open batch.
    fn is_too_costly(&self, trapped: &Trapped) -> bool {
        match trapped.pace {
            Some(pace) => self.traps > FEW_TRAPS && self.wasted > pace * self.tasks / 2,
            None => self.traps > FEW_TRAPS + trapped.slots / 2,
        }
    }

    /// `OMR_STRICT` draws the same line.
    pub fn are_too_many(&self) -> bool {
        let earlier = self.at_home.as_ref().map_or(0, |&(count, _)| count);
        let count = earlier + self.holes.len() as u32 + u32::from(self.limit.is_some());
        count > 1 && 2 * count >= self.tasks
    }

    fn end_at_first_hole(&mut self) {
        (self.limit, self.stop) = (self.holes.pop_first(), Some(Stop::Retry));
    }

    /// A task ends the program. Returns false, and gives the stretch up, if an earlier one must run at home first.
    pub fn lets_end(&mut self, span: Span) -> bool {
        if self.holes.range(..span.first).next().is_some() {
            self.end_at_first_hole();
        }
        self.stop.is_none()
    }

    /// After a stretch that has failed. `None` if that was not for a trap.
    pub fn take_stop(&mut self) -> Option<Stop> {
        self.holes.clear();
        self.stop.take()
    }

    /// After a stretch that is committed: the tasks to run at home, the first task that has not begun, and a reason.
    pub fn take_tasks(&mut self) -> Option<(Vec<u32>, u32, Reason)> {
        let not_begun = self.limit.as_ref().map_or(self.tasks, |&(task, _)| task + 1);
        let mut home = std::mem::take(&mut self.holes);
        home.extend(self.limit.take());
        let why = home.values().next()?.clone();
        self.passed.extend(home.values().map(|reason| reason.text.clone()));
        self.count(home.len() as u32, &why);
        Some((home.into_keys().collect(), not_begun, why))
    }

    pub fn count(&mut self, tasks: u32, why: &Reason) {
        self.at_home.get_or_insert((0, why.clone())).0 += tasks;
    }

    pub fn note(&self) -> Option<Reason> {
        let (count, why) = self.at_home.as_ref()?;
        Some(
            Number::TASKS_AT_HOME
                .because(format!("{count} of {} tasks ran on the host: {}", self.tasks, why.text)),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trap(task: u32, text: &str) -> Trapped {
        Trapped {
            tasks: Span { first: task, end: task + 1 },
            reason: Number::HOST_BOUND_STATE.because(text),
            lost: Duration::ZERO,
            pace: Some(Duration::from_secs(1)),
            slots: 2,
        }
    }

    #[test]
    fn set_up_costs_one_task_and_a_rare_trap_stops_nothing() {
        let mut plan = Homecoming::new(100, false, true);
        assert!(plan.admit(&trap(50, "static")) && !plan.admit(&trap(0, "static")));
        assert!(matches!(plan.take_stop(), Some(Stop::Retry)) && plan.stretch(0).size() == 0);
        assert_eq!(plan.take_tasks().map(|(home, next, _)| (home, next)), Some((vec![0], 1)));
        assert!(
            [trap(70, "log"), trap(20, "static"), trap(30, "static")].iter().all(|each| plan.admit(each))
        );
        assert_eq!(plan.take_tasks().map(|(home, next, _)| (home, next)), Some((vec![20, 30, 70], 100)));
    }

    #[test]
    fn set_up_costs_one_task_of_four_whichever_meets_it_first() {
        let mut plan = Homecoming::new(4, false, true);
        assert!(plan.admit(&trap(1, "static")) && !plan.admit(&trap(2, "static")));
        assert!(matches!(plan.take_stop(), Some(Stop::Retry)) && plan.stretch(0).size() == 1);
        assert!(!plan.admit(&trap(0, "static")) && matches!(plan.take_stop(), Some(Stop::Retry)));
        assert_eq!(plan.take_tasks().map(|(home, next, _)| (home, next)), Some((vec![0], 1)));
    }

    #[test]
    fn the_entry_comes_home_with_half_its_tasks() {
        let mut plan = Homecoming::new(6, false, true);
        assert!(plan.admit(&trap(0, "a")) && plan.admit(&trap(1, "b")) && !plan.admit(&trap(2, "c")));
        assert!(matches!(plan.take_stop(), Some(Stop::TooMany)));
    }
}
