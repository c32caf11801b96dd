//! Workers that stay between entries, with their caches, and what is known of the cluster that they are on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use omr_protocol::hub::{Notice, Timeouts, WorkerId};
use omr_protocol::worker::{Report, VERSION};
use omr_support::message::{Number, Reason};
use rustc_hash::FxHashMap;

use crate::launch::host_worker;
use crate::launch::host_worker::is_helper;
use crate::launch::processes::{Processes, cannot_start};
use crate::link::store_helpers::StoreHelpers;
use crate::link::{Link, MOST_SLOTS};
use crate::recovery::blame::FailedStarts;
use crate::recovery::fitness::Refusals;
use crate::schedule::affinity::Affinity;
use crate::schedule::status::Status;
use crate::{Connection, Event, Policy, Supply};

pub struct Pool {
    /// First, so that it is dropped first and starts no successors for the links.
    pub(crate) supply: Box<dyn Supply>,
    pub(crate) links: BTreeMap<WorkerId, Link>,
    pub(crate) policy: Policy,
    pub(crate) is_adverse: bool,
    pub(crate) timeouts: Timeouts,
    pub(crate) status: Status,
    /// By the region's key.
    pub(crate) affinities: FxHashMap<u64, Affinity>,
    /// Starts the worker on the host, so long as that is wanted.
    helper: Option<Processes>,
    pub(crate) refusals: Refusals,
    /// Between entries.
    failed_starts: FailedStarts,
    store_helpers: Arc<StoreHelpers>,
    inbox: (Sender<Event>, Receiver<Event>),
}

impl Pool {
    pub fn new(supply: Box<dyn Supply>, policy: Policy, timeouts: Timeouts) -> Self {
        let (links, status, affinities, refusals, failed_starts) = Default::default();
        Self {
            store_helpers: Arc::new(StoreHelpers::new(supply.executables())),
            supply,
            links,
            policy,
            is_adverse: false,
            timeouts,
            status,
            affinities,
            helper: None,
            refusals,
            failed_starts,
            inbox: mpsc::channel(),
        }
    }

    /// Has a worker on the host take tasks too, unless the host turns out to be one of the nodes.
    pub fn helped_by(self, helper: Option<Processes>) -> Self {
        Self { helper, ..self }
    }

    /// Hands out tasks as unkindly as the rules allow, unless Spark places them.
    pub fn adverse(self, is_adverse: bool) -> Self {
        Self { is_adverse, ..self }
    }

    fn has_remote_links(&self) -> bool {
        self.links.keys().any(|&id| !is_helper(id))
    }

    /// Between entries.
    pub(crate) fn drop_needless_helper(&mut self) {
        if self.helper.is_some()
            && self.links.iter().any(|(&id, link)| !is_helper(id) && host_worker::is_host(&link.node))
        {
            self.helper = None;
            self.links.retain(|&id, _| !is_helper(id));
        }
    }

    pub(crate) fn forget_hub(&mut self) {
        self.supply.forget_hub();
        self.status.spark_slots = None;
    }

    pub(crate) fn fill(&mut self) -> Result<(), Reason> {
        let is_missing = !self.links.keys().any(|&id| is_helper(id));
        if let Some(new) = self
            .helper
            .as_mut()
            .filter(|_| is_missing)
            .and_then(|processes| host_worker::start(processes, &self.inbox.0))
        {
            self.admit(new)?;
        }
        self.supply.fill(self.links.len(), &self.inbox.0)?.into_iter().try_for_each(|new| self.admit(new))
    }

    /// Fails only if there are no workers at all.
    pub(crate) fn admit(&mut self, connection: Connection) -> Result<(), Reason> {
        let id = connection.id;
        log::debug!("worker {id} joins, on {}", connection.node);
        match Link::open(connection, self.inbox.0.clone(), Arc::clone(&self.store_helpers)) {
            Ok(link) => drop(self.links.insert(id, link)),
            Err(error) if self.links.is_empty() => return Err(cannot_start("worker", &error)),
            Err(_) => {}
        }
        self.status.lost.take_if(|_| !is_helper(id));
        Ok(())
    }

    pub(crate) fn hear(&self, patience: Duration) -> Option<Event> {
        self.inbox.1.recv_timeout(patience).ok()
    }

    pub(crate) fn note(&mut self, notice: &Notice) {
        log::debug!("the hub says {notice:?}");
        let is_alone = !self.has_remote_links();
        let status = &mut self.status;
        match notice {
            Notice::Log(path) => status.log = Some(path.clone()),
            &Notice::Nodes(nodes) => status.nodes = nodes,
            &Notice::Slots(slots) => {
                status.lost.take_if(|_| Some(slots) > status.spark_slots.or(Some(0)));
                status.spark_slots = Some(slots);
            }
            Notice::Failed(text) if is_alone => drop(self.give_up(text)),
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

    /// Handles what has happened between entries. Returns how many tasks can run at a time, once any can on a node.
    pub(crate) fn catch_up(&mut self) -> Result<Option<u32>, Reason> {
        while let Some(event) = self.hear(Duration::ZERO) {
            match event {
                Event::Joined(connection) => self.admit(connection)?,
                Event::Report(id, Report::Hello { version: VERSION, slots: slots @ 1..=MOST_SLOTS }, _) => {
                    self.links.entry(id).and_modify(|link| link.slots = slots);
                }
                Event::Report(id, ..) | Event::Gone(id) => {
                    if self.links.remove(&id).is_some_and(|link| link.slots == 0) {
                        let failure = self.failed_starts.count(false, self.links.len(), false).err();
                        self.status.lost = self.status.lost.take().or(failure);
                    }
                }
                Event::Notice(notice) => self.note(&notice),
                Event::HubGone => {
                    self.forget_hub();
                    self.links.clear();
                }
            }
        }
        self.status.lost.clone().map_or(Ok(()), Err)?;
        self.drop_needless_helper();
        self.fill()?;
        let slots = |of_helper: bool| -> u32 {
            self.links.iter().filter(|(id, _)| is_helper(**id) == of_helper).map(|(_, link)| link.slots).sum()
        };
        // An executor's worker starts with its first task.
        let remote = self.status.spark_slots.unwrap_or_else(|| slots(false));
        Ok((remote > 0).then(|| remote + slots(true)))
    }
}
