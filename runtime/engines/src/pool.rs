//! Workers that stay between entries, with their caches, and what is known of the cluster that they are on.
//!
//! A [`Pool`] is the engine for ordinary workers. Its [`Supply`] starts them, and it keeps a [`Link`] to each. All
//! reports, and the hub's notices, arrive in one inbox. During an entry `Run` drains the inbox; between entries
//! [`Pool::catch_up`] does.
//!
//! **Invariant.** A worker belongs to the pool exactly while it is in `links`: dropping its link ends it, and its later
//! reports are ignored. Between entries no worker has an open batch, so any of them can begin the next entry.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use omr_protocol::hub::{Notice, Timeouts, WorkerId};
use omr_protocol::peers::{Contact, Meeting};
use omr_protocol::worker::{Order, Report, VERSION};
use omr_support::message::{Number, Reason};
use rustc_hash::FxHashMap;

use crate::launch::host_worker;
use crate::launch::host_worker::is_host_worker;
use crate::launch::processes::{Processes, cannot_start};
use crate::link::commons::Commons;
use crate::link::remote::Remotes;
use crate::link::store_helpers::StoreHelpers;
use crate::link::{Link, MOST_SLOTS};
use crate::recovery::blame::FailedStarts;
use crate::recovery::fitness::Refusals;
use crate::schedule::affinity::Affinity;
use crate::schedule::status::Status;
use crate::schedule::summons::Summons;
use crate::{Connection, Event, Policy, Supply};

/// Under dynamic allocation Spark has no executors until work is sent, so it is taken to offer this many times the host's
/// cores. The host's worker takes tasks meanwhile, so little is lost if it does not.
const ELASTIC_GROWTH: u32 = 4;

pub struct Pool {
    /// This field comes first so that it is dropped before the links, and does not replace their workers as they end.
    pub(crate) supply: Box<dyn Supply>,
    pub(crate) links: BTreeMap<WorkerId, Link>,
    pub(crate) policy: Policy,
    pub(crate) is_adverse: bool,
    pub(crate) timeouts: Timeouts,
    pub(crate) status: Status,
    pub(crate) summons: Summons,
    /// Where each region's tasks ran in its last entry, by the region's key.
    pub(crate) affinities: FxHashMap<u64, Affinity>,
    /// Starts the host worker. `None` if the pool should not have one.
    host_worker: Option<Processes>,
    pub(crate) refusals: Refusals,
    /// Counts the workers that failed to start between entries.
    failed_starts: FailedStarts,
    store_helpers: Arc<StoreHelpers>,
    commons: Option<Arc<Commons>>,
    inbox: (Sender<Event>, Receiver<Event>),
    remotes: Remotes,
    pub(crate) peers: Peers,
    /// Where workers listen for those on other machines.
    ports: Option<RangeInclusive<u16>>,
    /// Those of all the workers that have listened, in the order in which they became known.
    contacts: Vec<(WorkerId, Contact)>,
}

/// Whether workers connect to each other.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Peers {
    Never,
    /// On one machine the host serves as cheaply as a worker, so they wait until data stays with them.
    Later([u8; 32]),
    /// With this secret.
    Now([u8; 32]),
}

impl Pool {
    pub fn new(supply: Box<dyn Supply>, policy: Policy, timeouts: Timeouts) -> Self {
        let (links, status, summons, affinities, refusals, failed_starts) = Default::default();
        Self {
            store_helpers: Arc::new(StoreHelpers::new(supply.executables())),
            supply,
            links,
            policy,
            is_adverse: false,
            timeouts,
            status,
            summons,
            affinities,
            host_worker: None,
            refusals,
            failed_starts,
            commons: None,
            inbox: mpsc::channel(),
            remotes: Remotes::default(),
            peers: Peers::Never,
            ports: None,
            contacts: Vec::new(),
        }
    }

    /// Has a worker on the host take tasks too, unless the host turns out to be one of the nodes.
    pub fn with_host_worker(self, host_worker: Option<Processes>) -> Self {
        Self { host_worker, ..self }
    }

    /// For workers on the host's machine. Without the commons, each gets a copy of what it reads.
    pub fn with_commons(self) -> Self {
        Self { commons: Commons::new().ok().map(Arc::new), ..self }
    }

    /// Selects the scheduler for tests in `schedule/adverse.rs`. It has no effect where Spark places the tasks.
    pub fn adverse(self, is_adverse: bool) -> Self {
        Self { is_adverse, ..self }
    }

    /// Lets workers fetch blocks from each other.
    pub fn with_peers(self, is_allowed: bool, ports: Option<RangeInclusive<u16>>) -> Self {
        let mut secret = [0; 32];
        let has_secret = is_allowed
            && rustix::rand::getrandom(&mut secret, rustix::rand::GetRandomFlags::empty())
                == Ok(secret.len());
        let peers = match self.policy {
            _ if !has_secret => Peers::Never,
            Policy::OneMachine => Peers::Later(secret),
            _ => Peers::Now(secret),
        };
        Self { peers, ports, ..self }
    }

    pub(crate) fn let_workers_meet(&mut self) {
        if let Peers::Later(secret) = self.peers {
            self.peers = Peers::Now(secret);
        }
        self.introduce();
    }

    /// Asks the new workers to listen, and tells all of them where the others do.
    pub(crate) fn introduce(&mut self) {
        let Peers::Now(secret) = self.peers else { return };
        if self.links.len() < 2 {
            return;
        }
        for (&id, link) in &mut self.links {
            if link.introduced.is_none() {
                let (ports, patience) = (self.ports.clone(), self.timeouts.node);
                link.send(&Order::Meet(Meeting { id, secret, ports, patience }));
                link.introduced = Some(0);
            }
            if let Some(contact) = link.remote.contact.get()
                && !std::mem::replace(&mut link.is_listed, true)
            {
                self.contacts.push((id, contact.clone()));
            }
        }
        let known = self.contacts.len();
        for link in self.links.values_mut() {
            if let Some(told) = link.introduced.replace(known).filter(|&told| told < known) {
                link.send(&Order::Introduce(self.contacts[told..].to_vec()));
            }
        }
    }

    /// Ends all workers. The next entry starts others.
    pub(crate) fn replace_workers(&mut self) {
        self.links.clear();
        self.contacts.clear();
    }

    /// Whether a step could start now, and its workers would stay.
    pub fn can_keep_data(&self) -> bool {
        // Spark takes back the executors that it sees idle, and a step is no task of Spark's.
        !self.status.is_elastic
            && self.status.lost.is_none()
            && self.links.values().any(|link| link.slots > 0)
    }

    /// The slots of the host's worker, or of all the others.
    fn slots(&self, on_host: bool) -> u32 {
        self.links.iter().filter(|(id, _)| is_host_worker(**id) == on_host).map(|(_, link)| link.slots).sum()
    }

    pub(crate) fn summon_executors(&mut self) {
        let working = self.slots(false);
        let commands = self.summons.review(&mut self.status, working, Instant::now());
        commands.iter().for_each(|command| self.supply.command(command));
    }

    fn has_remote_links(&self) -> bool {
        self.links.keys().any(|&id| !is_host_worker(id))
    }

    /// Ends the host worker if one of the cluster's workers runs on the same machine. Call it only between entries.
    pub(crate) fn drop_needless_host_worker(&mut self) {
        if self.host_worker.is_some()
            && self.links.iter().any(|(&id, link)| !is_host_worker(id) && host_worker::is_host(&link.node))
        {
            self.host_worker = None;
            self.links.retain(|&id, _| !is_host_worker(id));
        }
    }

    pub(crate) fn forget_hub(&mut self) {
        self.supply.forget_hub();
        (self.status.spark_slots, self.summons) = Default::default();
    }

    pub(crate) fn fill(&mut self) -> Result<(), Reason> {
        let is_missing = !self.links.keys().any(|&id| is_host_worker(id));
        if let Some(new) = self
            .host_worker
            .as_mut()
            .filter(|_| is_missing)
            .and_then(|processes| host_worker::start(processes, &self.inbox.0))
        {
            self.admit(new)?;
        }
        self.supply.fill(self.links.len(), &self.inbox.0)?.into_iter().try_for_each(|new| self.admit(new))
    }

    /// Opens a link to a new worker. A failure is an error only if the pool has no other worker.
    pub(crate) fn admit(&mut self, connection: Connection) -> Result<(), Reason> {
        let id = connection.id;
        log::debug!("worker {id} joins, on {}", connection.node);
        match Link::open(
            connection,
            self.inbox.0.clone(),
            Arc::clone(&self.store_helpers),
            Arc::clone(&self.remotes),
        ) {
            Ok(link) => {
                self.commons.iter().for_each(|commons| link.share(commons));
                self.links.insert(id, link);
            }
            Err(error) if self.links.is_empty() => return Err(cannot_start("worker", &error)),
            Err(_) => {}
        }
        self.status.lost.take_if(|_| !is_host_worker(id));
        Ok(())
    }

    pub(crate) fn next_event(&self, patience: Duration) -> Option<Event> {
        self.inbox.1.recv_timeout(patience).ok()
    }

    pub(crate) fn note(&mut self, notice: &Notice) {
        log::debug!("the hub says {notice:?}");
        let is_alone = !self.has_remote_links();
        let status = &mut self.status;
        match notice {
            Notice::Log(path) => status.log = Some(path.clone()),
            &Notice::Nodes(nodes) => status.nodes = nodes,
            Notice::Elastic => status.is_elastic = true,
            &Notice::Slots(slots) => {
                status.lost.take_if(|_| Some(slots) > status.spark_slots.or(Some(0)));
                status.spark_slots = Some(slots);
            }
            Notice::Failed(text) if is_alone => drop(self.give_up(text)),
            Notice::Failed(text) | Notice::Trouble(text) | Notice::JobEnded { error: Some(text), .. } => {
                status.trouble = Some(text.clone())
            }
            Notice::Absent(_) | Notice::Joined { .. } | Notice::Claimed { .. } | Notice::JobEnded { .. } => {}
        }
    }

    fn give_up(&mut self, text: &str) -> Reason {
        let log = self.status.log.as_ref().map_or_else(String::new, |path| format!(" (the log is {path})"));
        self.status.lost.get_or_insert_with(|| Number::ENGINE.because(format!("{text}{log}"))).clone()
    }

    /// Explains why no worker has had a task for the length of the cluster timeout.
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
        while let Some(event) = self.next_event(Duration::ZERO) {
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
                Event::Listening => {}
                Event::Notice(notice) => self.note(&notice),
                Event::HubGone => {
                    self.forget_hub();
                    self.links.clear();
                }
            }
        }
        self.status.lost.clone().map_or(Ok(()), Err)?;
        self.drop_needless_host_worker();
        self.fill()?;
        // On Spark, count the executors' slots, since an executor starts its worker only with its first task.
        let remote = match self.status.spark_slots {
            Some(present) if self.status.is_elastic => present.max(ELASTIC_GROWTH * self.slots(true).max(1)),
            Some(present) => present,
            None => self.slots(false),
        };
        Ok((remote > 0).then(|| remote + self.slots(true)))
    }
}
