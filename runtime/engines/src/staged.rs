//! Entries on nodes that cannot reach the host. A stager process takes the place of all their workers.

use std::io;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use omr_abi::log::Log;
use omr_abi::span::Span;
use omr_dataset::{Writes, are_sound};
use omr_protocol::staging::{Stage, StagingSetup, Usage};
use omr_protocol::worker::{Order, Report};
use omr_support::message::{Number, Reason};
use rustix::net::{Shutdown, SocketType};

use crate::launch::processes::cannot_start;
use crate::launch::socket::Socket;
use crate::link::staleness::HostFingerprints;
use crate::link::{Link, Offer};
use crate::{Connection, Engine, Event, Job, Outcome, Spawner};

/// How long the program's end waits for the stager to clean the store.
const LONGEST_END: Duration = Duration::from_secs(20);

struct Stager {
    link: Link,
    inbox: Receiver<Event>,
    orders: Socket,
}

impl Stager {
    fn start(spawner: Spawner) -> io::Result<Self> {
        let pair = || Socket::pair(SocketType::STREAM);
        let ((orders, their_orders), (memory, their_memory)) = (pair()?, pair()?);
        spawner.start_stager(their_orders, their_memory)?;
        let (sender, inbox) = mpsc::channel();
        let connection = Connection {
            id: 0,
            node: String::new(),
            orders: orders.channel(),
            memory: memory.channel(),
            worker: Box::new(()),
        };
        Ok(Self {
            link: Link::open(connection, sender, Default::default(), Default::default())?,
            inbox,
            orders,
        })
    }
}

impl Drop for Stager {
    fn drop(&mut self) {
        self.orders.shut_down(Shutdown::Write);
        let deadline = Instant::now() + LONGEST_END;
        while let Ok(Event::Report(..)) =
            self.inbox.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {}
    }
}

pub struct Staged {
    spawner: Spawner,
    setup: StagingSetup,
    stager: Option<Stager>,
    /// How the first entry went. If the engine failed then, later entries fail at once with the same reason.
    first: Option<Result<(), Reason>>,
}

impl Staged {
    pub fn new(spawner: Spawner, setup: StagingSetup) -> Self {
        Self { spawner, setup, stager: None, first: None }
    }

    fn enter(
        &mut self,
        job: &Job<'_>,
        results: &mut dyn FnMut(Span, Log) -> Result<(), Reason>,
        usage: &mut Usage,
    ) -> Result<Outcome, Reason> {
        let alive = self
            .stager
            .take()
            .filter(|stager| stager.orders.borrow().is_ok() && stager.inbox.try_recv().is_err());
        let mut stager = alive
            .map_or_else(|| Stager::start(self.spawner), Ok)
            .map_err(|error| cannot_start("stager", &error))?;
        stager.link.begin(
            job,
            Offer::new(job),
            job.entry.tasks,
            &mut HostFingerprints::new(&*job.memory, job.entry.openmp.processors.max(1) as usize),
        );
        let (name, named) = (job.name.into(), job.named.into());
        stager.link.send(&Order::Stage(Box::new(Stage {
            setup: self.setup.clone(),
            name,
            division: job.division,
            named,
        })));

        let (mut batches, mut batch, mut writes) = (Vec::new(), Vec::new(), Writes::new());
        let (mut folded, mut ended) = (Ok(()), None);
        let outcome = loop {
            let Ok(Event::Report(_, report, _)) = stager.inbox.recv() else {
                return Err(Number::ENGINE
                    .because("the stager process has ended; check the limits on memory and processes"));
            };
            match report {
                Report::Progress(progress) => (job.show)(progress),
                Report::Changes(changes) => batch.extend(changes),
                Report::Sealed(merged) if are_sound(&merged, &job.surroundings.datasets.views) => {
                    batches.push(std::mem::take(&mut batch));
                    writes.extend(merged);
                }
                Report::Done { span, log, .. } => folded = folded.and_then(|()| results(span, log)),
                Report::Ended { span, log, ending } => ended = Some(Outcome::Ended { span, log, ending }),
                Report::Staged(used) => {
                    *usage = used;
                    break folded.map(|()| ended.unwrap_or(Outcome::Finished(batches, writes)));
                }
                Report::Refused(reason) => break Err(reason),
                _ => {
                    return Err(
                        Number::ENGINE.because("the job's results are malformed; check the nodes' memory")
                    );
                }
            }
        };
        stager.link.served().entry = None;
        self.stager = Some(stager);
        outcome
    }
}

impl Engine for Staged {
    fn prepare(&mut self) -> Result<Option<u32>, Reason> {
        self.first.clone().transpose().map(|_| Some(self.setup.partitions))
    }

    fn run(
        &mut self,
        job: &Job<'_>,
        results: &mut dyn FnMut(Span, Log) -> Result<(), Reason>,
        usage: &mut Usage,
    ) -> Result<Outcome, Reason> {
        self.first.clone().transpose()?;
        let outcome = self.enter(job, results, usage);
        let failure = outcome.as_ref().err().filter(|reason| reason.number == Number::ENGINE);
        self.first.get_or_insert_with(|| failure.cloned().map_or(Ok(()), Err));
        outcome
    }
}
