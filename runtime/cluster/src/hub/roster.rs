//! Which of the offered nodes have joined, and what to tell the user of the others.
//!
//! **Invariant.** A node that never joins is named exactly once. One that has joined is never named, since losing it later
//! costs only time. Until a first node has joined, the others are named only at the end: before that the host reports the whole
//! cluster as lost, and quotes [`Roster::summary`].

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use omr_protocol::hub::Absence;
use omr_support::lock;

use crate::cause::Cause;

/// One failure may be bad luck.
const TELLING_FAILURES: u32 = 2;
/// If every node's first launches fail, waiting longer will not help.
const HOPELESS_FAILURES: u32 = 3;
/// The packet that carries the names has a limited size.
const MOST_NAMES: usize = 100;

struct Attendance {
    offered: Instant,
    /// It is a job that may wait in the scheduler's queue for any time.
    is_queued: bool,
    has_joined: bool,
    is_named: bool,
    /// How many launches have ended since the last one that brought a worker.
    failures: u32,
    last_failure: Cause,
    /// What the running launcher has said so far.
    running: Arc<Mutex<Cause>>,
}

impl Attendance {
    fn cause(&self) -> Option<Cause> {
        let running = Some(lock(&self.running).clone()).filter(Cause::names_a_failure);
        (self.failures > 0).then(|| self.last_failure.clone()).or(running)
    }
}

/// What to do about a launcher's error.
pub type Remedy<'a> = &'a dyn Fn(&str) -> &'static str;

#[derive(Default)]
pub struct Roster {
    nodes: BTreeMap<String, Attendance>,
    /// When a node last joined for the first time.
    pub last_arrival: Option<Instant>,
}

impl Roster {
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// Returns false if the node is known already.
    pub fn offer(&mut self, node: &str, is_queued: bool) -> bool {
        let size = self.size();
        self.nodes.entry(node.into()).or_insert_with(|| Attendance {
            offered: Instant::now(),
            is_queued,
            has_joined: false,
            is_named: false,
            failures: 0,
            last_failure: Cause::default(),
            running: Arc::default(),
        });
        self.size() > size
    }

    fn change(&mut self, node: &str, change: impl FnOnce(&mut Attendance)) {
        if let Some(node) = self.nodes.get_mut(node) {
            change(node);
        }
    }

    pub fn launched(&mut self, node: &str, cause: Arc<Mutex<Cause>>) {
        self.change(node, |node| node.running = cause);
    }

    pub fn joined(&mut self, node: &str) {
        if self.nodes.get(node).is_some_and(|node| !node.has_joined) {
            self.last_arrival = Some(Instant::now());
        }
        self.change(node, |node| (node.has_joined, node.failures) = (true, 0));
    }

    pub fn failed(&mut self, node: &str, cause: Cause) {
        self.change(node, |node| (node.failures, node.last_failure) = (node.failures + 1, cause));
    }

    pub fn failing(&self) -> u32 {
        self.nodes.values().filter(|node| node.failures > 0).count() as u32
    }

    pub fn is_hopeless(&self) -> bool {
        self.nodes.values().all(|node| !node.has_joined && node.failures >= HOPELESS_FAILURES)
    }

    /// Names the nodes that have failed repeatedly, or have been silent for longer than `patience`.
    pub fn take_overdue(&mut self, patience: Duration, remedy: Remedy<'_>) -> Vec<Absence> {
        let has_arrivals = self.last_arrival.is_some();
        let is_overdue = |node: &Attendance| {
            let may_wait = node.is_queued && node.cause().is_none();
            has_arrivals
                && (node.failures >= TELLING_FAILURES || !may_wait && node.offered.elapsed() > patience)
        };
        self.take(is_overdue, "no answer has come", remedy)
    }

    /// Names the remaining nodes, at the program's end.
    pub fn take_rest(&mut self, remedy: Remedy<'_>) -> Vec<Absence> {
        self.take(|_| true, "the program ended first", remedy)
    }

    /// Why the nodes have not joined, if that is known of any.
    pub fn summary(&self, remedy: Remedy<'_>) -> Option<String> {
        let names =
            self.nodes.iter().filter(|(_, node)| node.cause().is_some()).map(|(name, _)| name.clone());
        self.describe(&Vec::from_iter(names), "", remedy).into_iter().next().map(|absence| absence.text)
    }

    fn take(
        &mut self,
        is_due: impl Fn(&Attendance) -> bool,
        silence: &str,
        remedy: Remedy<'_>,
    ) -> Vec<Absence> {
        let due =
            |(name, node): (&String, &Attendance)| (!node.is_named && is_due(node)).then(|| name.clone());
        let names = Vec::from_iter(self.nodes.iter().filter_map(due));
        names.iter().for_each(|name| self.change(name, |node| node.is_named = true));
        self.describe(&names, silence, remedy)
    }

    /// Nodes whose causes differ only in names and numbers share one message.
    fn describe(&self, names: &[String], silence: &str, remedy: Remedy<'_>) -> Vec<Absence> {
        let mut by_cause = BTreeMap::<String, (bool, String, Vec<&str>)>::new();
        for (name, node) in
            names.iter().map(|name| (name, &self.nodes[name])).filter(|(_, node)| !node.has_joined)
        {
            let cause = node.cause();
            let why = match &cause {
                Some(cause) if cause.has_remedy() => cause.line.clone(),
                Some(cause) => format!("{}; {}", cause.line.trim_end_matches('.'), remedy(&cause.line)),
                None if node.is_queued => {
                    "still in the queue when the program ended; if the run was long, see why in `squeue`, or use `omr run --wait`"
                        .into()
                }
                None => format!("{silence}; if the start has had time enough, {}", remedy("")),
            };
            let kind = why.replace(name, "").replace(|digit: char| digit.is_ascii_digit(), "");
            by_cause.entry(kind).or_insert((cause.is_some(), why, Vec::new())).2.push(name);
        }
        let mut absences = Vec::new();
        for (has_failed, why, names) in by_cause.into_values() {
            absences.extend(names.chunks(MOST_NAMES).map(|names| Absence {
                text: format!("{} did not join: {why}", names.join(", ")),
                has_failed,
                is_whole_cluster: self.last_arrival.is_none(),
            }));
        }
        absences
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REMEDY: Remedy<'static> = &|_| "mend it";

    fn texts(absences: Vec<Absence>) -> Vec<String> {
        absences.into_iter().map(|absence| absence.text).collect()
    }

    #[test]
    fn each_absent_node_is_named_once_and_like_causes_share_a_message() {
        let mut roster = Roster::default();
        for node in ["good", "n1", "n2", "slow"] {
            assert!(roster.offer(node, false));
        }
        for node in ["good", "n1", "n2", "good", "n1", "n2"] {
            roster.failed(node, Cause::of(&format!("ssh: no route to {node}.")));
        }
        assert_eq!(roster.take_overdue(Duration::MAX, REMEDY), []);
        roster.joined("good");
        assert_eq!(
            texts(roster.take_overdue(Duration::MAX, REMEDY)),
            ["n1, n2 did not join: ssh: no route to n1; mend it"]
        );
        let rest = texts(roster.take_rest(REMEDY));
        assert!(
            rest.len() == 1 && rest[0].starts_with("slow did not join: the program ended first"),
            "{rest:?}"
        );
        assert_eq!(roster.take_rest(REMEDY), []);
    }

    #[test]
    fn a_job_may_wait_in_the_queue_for_any_time() {
        let mut roster = Roster::default();
        roster.offer("first", false);
        roster.offer("job", true);
        roster.joined("first");
        assert_eq!(roster.take_overdue(Duration::ZERO, REMEDY), []);
        assert!(texts(roster.take_rest(REMEDY))[0].contains("still in the queue"));
    }
}
