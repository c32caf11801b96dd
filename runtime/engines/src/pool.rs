//! Workers that stay between entries, with their caches, and what is known of the cluster that they are on.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use omr_format::hub::{Notice, Timeouts, WorkerId};
use omr_format::log::Log;
use omr_format::message::{Number, Reason};
use omr_format::protocol::Span;
use rustc_hash::FxHashMap;

use crate::fitness::Refusals;
use crate::link::Link;
use crate::processes::cannot_start;
use crate::run::Run;
use crate::{Connection, Engine, Event, Job, Outcome, Policy, Supply, Usage};

/// What the hub has told.
#[derive(Default)]
pub(crate) struct Status {
    pub nodes: u32,
    /// `None` until Spark has started.
    pub spark_slots: Option<u32>,
    pub last_job: u64,
    /// Why entries fail at once, until a worker or an executor comes.
    pub lost: Option<Reason>,
    trouble: Option<String>,
    log: Option<String>,
}

pub struct Pool {
    /// First, so that it is dropped first and starts no successors for the links.
    pub(crate) supply: Box<dyn Supply>,
    pub(crate) links: BTreeMap<WorkerId, Link>,
    pub(crate) policy: Policy,
    pub(crate) timeouts: Timeouts,
    pub(crate) status: Status,
    /// How long each region's tasks took in its last entry.
    pub(crate) paces: FxHashMap<u64, Duration>,
    pub(crate) refusals: Refusals,
    inbox: (Sender<Event>, Receiver<Event>),
}

impl Pool {
    pub fn new(supply: Box<dyn Supply>, policy: Policy, timeouts: Timeouts) -> Self {
        let (links, status, paces, refusals) = Default::default();
        Self { supply, links, policy, timeouts, status, paces, refusals, inbox: mpsc::channel() }
    }

    pub(crate) fn fill(&mut self) -> Result<(), Reason> {
        self.supply.fill(self.links.len(), &self.inbox.0)?.into_iter().try_for_each(|new| self.admit(new))
    }

    /// Fails only if there are no workers at all.
    pub(crate) fn admit(&mut self, connection: Connection) -> Result<(), Reason> {
        let id = connection.id;
        match Link::open(connection, self.inbox.0.clone()) {
            Ok(link) => drop(self.links.insert(id, link)),
            Err(error) if self.links.is_empty() => return Err(cannot_start("worker", &error)),
            Err(_) => {}
        }
        self.status.lost = None;
        Ok(())
    }

    pub(crate) fn hear(&self, patience: Duration) -> Option<Event> {
        self.inbox.1.recv_timeout(patience).ok()
    }

    pub(crate) fn note(&mut self, notice: &Notice) {
        let status = &mut self.status;
        match notice {
            Notice::Log(path) => status.log = Some(path.clone()),
            &Notice::Nodes(nodes) => status.nodes = nodes,
            &Notice::Slots(slots) => {
                status.lost.take_if(|_| Some(slots) > status.spark_slots.or(Some(0)));
                status.spark_slots = Some(slots);
            }
            Notice::Failed(text) if self.links.is_empty() => drop(self.give_up(text)),
            Notice::Failed(text) | Notice::Trouble(text) | Notice::JobEnded { error: Some(text), .. } => {
                status.trouble = Some(text.clone())
            }
            Notice::Joined { .. } | Notice::Claimed { .. } | Notice::JobEnded { .. } => {}
        }
    }

    fn give_up(&mut self, text: &str) -> Reason {
        let log = self.status.log.as_ref().map_or_else(String::new, |path| format!(" (the log is {path})"));
        self.status.lost.get_or_insert_with(|| Number::ENGINE.because(format!("{text}{log}"))).clone()
    }

    /// No task has been anywhere for the cluster's timeout.
    pub(crate) fn time_out(&mut self) -> Reason {
        if self.policy == Policy::OneMachine {
            return Number::ENGINE.because("no worker answers; check the machine's load and limits");
        }
        let trouble = match (self.status.trouble.take(), self.policy, self.status.spark_slots) {
            (Some(trouble), ..) => format!(", and the last error was \"{trouble}\""),
            (None, Policy::Spark, None) => ", and Spark has not started".into(),
            (None, Policy::Spark, Some(0)) => ", and Spark gives the program no executor".into(),
            (None, ..) => String::new(),
        };
        self.give_up(&format!(
            "no node has taken a task for {} s{trouble}; check that the nodes are up and can reach this machine, \
             or raise OMR_CLUSTER_TIMEOUT",
            self.timeouts.cluster.as_secs()
        ))
    }
}

impl Engine for Pool {
    fn run(
        &mut self,
        job: &Job<'_>,
        results: &mut dyn FnMut(Span, Log) -> Result<(), Reason>,
        usage: &mut Usage,
    ) -> Result<Outcome, Reason> {
        Run::new(self, job, results, usage).finish()
    }
}
