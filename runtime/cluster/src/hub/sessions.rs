//! Puts each worker's three connections together, and keeps them for as long as its node answers.
//!
//! For each worker, an agent opens a control, an orders and a memory connection, which carry the same random number.
//! When all three have arrived they form a *session*: the worker gets an id, and the host gets the orders and memory
//! sockets. The hub keeps the control connection for heartbeats and for Spark's claims.
//!
//! A *launch* is one attempt to start an agent on a node. Its agent opens a new session for each worker that it starts,
//! until the hub *dismisses* the launch.
//!
//! **Invariant.** Every live session belongs to a launch that has not been dismissed, and has a worker id that is never
//! used again. An agent that reconnects is thus a new worker to the host, and one that was given up is turned away.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use omr_protocol::hub::{Claim, Manager, Notice, Setup, WorkerId};
use omr_support::lock;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::host::Host;
use crate::folder::log;
use crate::wire::{self, Connection, Greeting, HANDSHAKE_TIMEOUT, Origin, Role, ToHub, ToNode};

/// How long a session outlives its memory connection, so that the worker's last reports can still arrive.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// The connections that have arrived of a session that is not yet complete.
#[derive(Default)]
struct Partial {
    control: Option<(Origin, Connection)>,
    orders: Option<Connection>,
    memory: Option<Connection>,
}

struct Session {
    launch: u64,
    /// The session ends when this is dropped.
    outbox: UnboundedSender<ToNode>,
    unanswered: BTreeSet<u64>,
}

#[derive(Default)]
struct State {
    partial: BTreeMap<u64, (Instant, Partial)>,
    live: BTreeMap<WorkerId, Session>,
    last_worker: WorkerId,
    last_launch: u64,
    /// The launches that have not been dismissed, and when each one's last session ended.
    launches: BTreeMap<u64, Option<Instant>>,
    /// Claims of Spark jobs up to this one are answered at once, since their entries are over.
    retired_job: u64,
    /// The hub is ending, which dismisses every launch. `launches` still tells which of them had a session.
    is_closed: bool,
}

pub struct Sessions {
    host: Host,
    patience: Duration,
    state: Mutex<State>,
}

/// Spark starts the agents itself, so they all share this launch number.
pub const SPARK_LAUNCH: u64 = 0;

impl Sessions {
    pub fn new(host: Host, setup: &Setup) -> Self {
        let mut state = State { last_worker: setup.last_worker, ..State::default() };
        if matches!(setup.manager, Manager::Spark { .. }) {
            state.launches.insert(SPARK_LAUNCH, None);
        }
        Self { host, patience: setup.timeouts.node, state: Mutex::new(state) }
    }

    pub fn new_launch(&self) -> u64 {
        let state = &mut *lock(&self.state);
        state.last_launch += 1;
        state.launches.insert(state.last_launch, None);
        state.last_launch
    }

    /// For how long a launch's agent has had no session. `None` if it never had one.
    pub fn absence(&self, launch: u64) -> Option<Duration> {
        let state = lock(&self.state);
        if state.live.values().any(|session| session.launch == launch) {
            return Some(Duration::ZERO);
        }
        Some((*state.launches.get(&launch)?)?.elapsed())
    }

    pub fn dismiss(&self, launch: u64) {
        let mut state = lock(&self.state);
        state.launches.remove(&launch);
        for (_, session) in state.live.extract_if(.., |_, session| session.launch == launch) {
            let _ = session.outbox.send(ToNode::Dismissed);
        }
    }

    pub fn dismiss_all(&self) {
        let state = &mut *lock(&self.state);
        state.is_closed = true;
        for session in std::mem::take(&mut state.live).into_values() {
            state.launches.insert(session.launch, Some(Instant::now()));
            let _ = session.outbox.send(ToNode::Dismissed);
        }
    }

    pub fn end(&self, worker: WorkerId) {
        let state = &mut *lock(&self.state);
        if let Some(seen) = state.live.remove(&worker).and_then(|ended| state.launches.get_mut(&ended.launch))
        {
            *seen = Some(Instant::now());
        }
    }

    pub fn answer(&self, worker: WorkerId, claim: u64) {
        if let Some(session) = lock(&self.state).live.get_mut(&worker) {
            session.unanswered.remove(&claim);
            let _ = session.outbox.send(ToNode::Answer(claim));
        }
    }

    pub fn retire(&self, last_job: u64) {
        let mut state = lock(&self.state);
        state.retired_job = last_job;
        for session in state.live.values_mut() {
            for claim in std::mem::take(&mut session.unanswered) {
                let _ = session.outbox.send(ToNode::Answer(claim));
            }
        }
    }

    fn claim(&self, worker: WorkerId, claim: Claim) {
        let state = &mut *lock(&self.state);
        let Some(session) = state.live.get_mut(&worker) else { return };
        if claim.job <= state.retired_job {
            let _ = session.outbox.send(ToNode::Answer(claim.id));
        } else {
            session.unanswered.insert(claim.id);
            self.host.tell(Notice::Claimed { worker, claim });
        }
    }

    pub fn add(self: &Arc<Self>, greeting: Greeting, connection: Connection) {
        let state = &mut *lock(&self.state);
        state.partial.retain(|_, (since, _)| since.elapsed() < 3 * HANDSHAKE_TIMEOUT);
        let (since, mut partial) =
            state.partial.remove(&greeting.session).unwrap_or_else(|| (Instant::now(), Partial::default()));
        match greeting.role {
            Role::Control(origin) => partial.control = Some((origin, connection)),
            Role::Orders => partial.orders = Some(connection),
            Role::Memory => partial.memory = Some(connection),
        }
        let Partial { control: Some((origin, mut control)), orders: Some(orders), memory: Some(memory) } =
            partial
        else {
            state.partial.insert(greeting.session, (since, partial));
            return;
        };
        if state.is_closed || !state.launches.contains_key(&origin.launch) {
            tokio::spawn(crate::within(HANDSHAKE_TIMEOUT, async move {
                let _kept = (orders, memory);
                wire::send(control.stream(), &Some(ToNode::Dismissed)).await?;
                tokio::io::copy(control.stream(), &mut tokio::io::sink()).await
            }));
            return;
        }
        state.last_worker += 1;
        let (worker, (outbox, unsent)) = (state.last_worker, unbounded_channel());
        state.live.insert(worker, Session { launch: origin.launch, outbox, unanswered: BTreeSet::new() });
        let sessions = Arc::clone(self);
        tokio::spawn(async move {
            log(&format!("omr: worker {worker} on {} has joined", origin.node));
            let ended = sessions.keep(worker, &origin.node, [control, orders, memory], unsent).await;
            sessions.end(worker);
            let why = ended.err().map_or_else(String::new, |error| format!(": {error}"));
            log(&format!("omr: worker {worker} on {} has left{why}", origin.node));
        });
    }

    async fn keep(
        &self,
        worker: WorkerId,
        node: &str,
        [mut control, orders, memory]: [Connection; 3],
        mut unsent: UnboundedReceiver<ToNode>,
    ) -> io::Result<()> {
        let ((orders, relay_orders), (memory, relay_memory)) = (orders.into_plain()?, memory.into_plain()?);
        self.host.hand_over(Notice::Joined { worker, node: node.to_owned() }, vec![orders, memory]);
        let conversation =
            wire::exchange_messages(control.stream(), self.patience, &mut unsent, |ToHub::Claim(claim)| {
                self.claim(worker, claim)
            });
        let memory_lost = async {
            relay_memory.await;
            tokio::time::sleep(LAST_WORDS).await;
        };
        tokio::select! { ended = conversation => ended, () = relay_orders => Ok(()), () = memory_lost => Ok(()) }
    }
}
