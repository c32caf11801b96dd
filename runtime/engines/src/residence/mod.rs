//! Keeps data on the nodes from one entry to the next. `README.md` in this folder has the model, the states and the races.
//!
//! **Invariant.** If a method of [`Residence`] returns an error, the workers' copies are of no further use, and the caller
//! must call [`Residence::recover`]. That leaves the host's memory as the last accepted step and the program have made it.

mod balance;
mod directory;
pub mod home;
mod lineage;
mod replay;
mod settling;
pub mod step;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use omr_abi::span::Span;
use omr_memory::spillable::Kept;
use omr_memory::{BLOCK_BYTES, Pages, fingerprint};
use omr_protocol::hub::WorkerId;
use omr_protocol::peers::{Next, Settlement, Wanted};
use omr_protocol::worker::{MOST_BLOCKS_PER_REQUEST, Order, Reduction, Surroundings};
use omr_support::lock;
use omr_support::message::Reason;

use self::balance::Balance;
use self::directory::{Directory, Holder, Shared};
use self::home::{Guard, Home};
use self::lineage::{Event, restore};
use self::settling::Writes;
use self::step::{Done, Step};
use crate::link::remote::Delivery;
use crate::run::{Staying, lost_data};
use crate::schedule::shares::Shares;
use crate::{BlockSource, Job, Outcome, Policy, Pool, Progress, Usage};

/// The time between checkpoints, as a multiple of what one takes. Each also costs the owners a twin of every block.
const CHECKPOINT_SPACING: u32 = 40;
const LEAST_CHECKPOINT_SPACING: Duration = Duration::from_secs(5);
/// Before a new region, a checkpoint is due so many times sooner.
const UNTRIED_HASTE: u32 = 8;
const MOST_LINEAGE_BYTES: usize = 256 << 20;
/// The time to move a block until it has been measured: on one machine, and between two.
const BLOCK_TIME: [Duration; 2] = [Duration::from_micros(100), Duration::from_micros(600)];
/// So many requests are on their way to each worker at a time.
const REQUESTS_AHEAD: usize = 3;
/// Fewer blocks say more about a round trip than about a link.
const TELLING_BLOCKS: usize = 128;

pub struct Residence {
    shared: Arc<Shared>,
    source: Arc<dyn BlockSource>,
    block_time: Duration,
    balance: Balance,
}

/// How a step runs, which differs between the first time and a replay.
struct Manner<'a> {
    /// The spans that it had the first time.
    fixed: Option<Vec<Span>>,
    /// How long it waits for a straggler, besides the time to move the data.
    patience: Duration,
    show: &'a dyn Fn(Progress),
}

impl Residence {
    /// Takes over what the pool's workers hold already. `source` is asked only for the names of library functions.
    pub fn begin(pool: &mut Pool, home: Arc<dyn Home>, source: Arc<dyn BlockSource>) -> Self {
        let mut directory = Directory::new(home);
        let mut held = BTreeMap::<u64, Vec<(WorkerId, u128)>>::new();
        for (&worker, link) in &pool.links {
            for (block, known) in std::mem::take(&mut link.served().held) {
                held.entry(block).or_default().push((worker, known));
            }
        }
        directory.add_guarded(&Vec::from_iter(
            held.keys().copied().filter(|&block| directory.home.may_guard(block, block)),
        ));
        for (block, holders) in held {
            let now = directory.guarded.contains_key(&block).then(|| {
                directory.home.read_guarded(block, &mut directory.scratch);
                fingerprint(Pages::ALL, &*directory.scratch)
            });
            for (worker, known) in holders {
                let told = directory.pending.entry(worker).or_default();
                match directory.guarded.get_mut(&block).filter(|_| now == Some(known)) {
                    Some(guarded) => {
                        guarded.holders.push(Holder { worker, pushes_left: 0, has_written: false, since: 0 })
                    }
                    None => told.dropped.push(block),
                }
            }
        }
        pool.let_workers_meet();
        let block_time = BLOCK_TIME[usize::from(pool.policy != Policy::OneMachine)];
        Self {
            shared: Arc::new(Shared(Mutex::new(directory))),
            source,
            block_time,
            balance: Balance::default(),
        }
    }

    fn directory(&self) -> MutexGuard<'_, Directory> {
        lock(&self.shared.0)
    }

    /// Whether the residence must end before the program goes on.
    pub fn is_broken(&self) -> bool {
        self.directory().is_broken
    }

    /// Whether tasks use so much that cannot be guarded that steps are slow.
    pub fn is_crowded(&self) -> bool {
        self.directory().has_too_many_shadows()
    }

    /// Whether the program's access to a guarded block must wait: always if it writes.
    pub fn is_away(&self, block: u64) -> bool {
        self.directory().guarded.get(&block).is_some_and(|guarded| guarded.is_away)
    }

    /// Runs a step, and makes its writes the current state.
    pub fn run(
        &mut self,
        pool: &mut Pool,
        step: Step,
        show: &dyn Fn(Progress),
        usage: &mut Usage,
    ) -> Result<Done, Reason> {
        let invested = self.directory().current_lineage().invested;
        let usual = pool.affinities.get(&step.region.program.key).map_or(Duration::ZERO, |last| last.took);
        // Waiting for a straggler is the better bet until it has cost what giving up would.
        let (started, manner) =
            (Instant::now(), Manner { fixed: None, patience: 2 * usual + invested, show });
        let done = self.run_spans(pool, &step, manner, usage)?;
        let (spans, digest) = (done.logs.iter().map(|(span, _)| *span).collect(), step.digest(&done));
        self.directory().note(|| Event::Ran { step: Arc::new(step), spans, digest, took: started.elapsed() });
        Ok(done)
    }

    fn run_spans(
        &mut self,
        pool: &mut Pool,
        step: &Step,
        Manner { fixed, patience, show }: Manner<'_>,
        usage: &mut Usage,
    ) -> Result<Done, Reason> {
        let guarded = {
            let mut directory = self.directory();
            directory.refresh_shadows();
            directory.name_readers();
            // The numbers never start again, so a push that arrives very late is never taken for a newer one.
            static LAST_STEP: AtomicU64 = AtomicU64::new(0);
            directory.step = LAST_STEP.fetch_add(1, Relaxed) + 1;
            directory.guarded.len()
        };
        let Step { region, entry, surroundings, division, .. } = step;
        // A replay must not fail for a kernel that its first run had left to the CPU.
        let for_replay = fixed.as_ref().map(|_| Surroundings { stays_on_gpu: false, ..surroundings.clone() });
        let job = Job {
            name: &region.name,
            program: &region.program,
            bundle: region.bundle,
            entry,
            surroundings: for_replay.as_ref().unwrap_or(surroundings),
            memory: Arc::clone(&self.source),
            division: *division,
            spans: &[Span { first: 0, end: entry.tasks }],
            reduction: &Reduction::default(),
            named: &[],
            singly: false,
            sends_home: &|_| false,
            show,
            show_errors: &|_, _| (),
        };
        let pace =
            pool.affinities.get(&region.program.key).map_or(Duration::ZERO, |last| last.pace_for(*division));
        let moving_all = 2 * self.block_time * guarded as u32;
        let shared = &self.shared;
        let mut staying = Staying {
            router: Arc::clone(shared) as _,
            members: Vec::from_iter(self.directory().pending.keys().copied()),
            settlement: &|worker| {
                let mut directory = lock(&shared.0);
                Settlement { next: Next::Step(directory.step), ..std::mem::take(directory.tell(worker)) }
            },
            patience: patience + moving_all,
            outlines: Vec::new(),
            busy: Default::default(),
        };
        let (mut logs, shares) =
            (Vec::new(), Shares::new(fixed, pace, moving_all / entry.tasks, self.balance.weights.clone()));
        let mut gather = |span, log| {
            logs.push((span, log));
            Ok(())
        };
        let Outcome::Finished(batches, _) = pool.run_step(&job, shares, &mut staying, &mut gather, usage)?
        else {
            unreachable!("a task that ends the program fails its step");
        };
        logs.sort_unstable_by_key(|(span, _)| *span);
        let Staying { outlines, busy, .. } = staying;

        let mut writes = Writes::new(outlines, &self.directory()).ok_or_else(lost_data)?;
        let lacking = writes.lacking(&self.directory());
        ask_all(pool, &lacking, Wanted::Diffs, |worker, block, whole| {
            writes.add_whole(worker, block, whole)
        })?;
        let done = Done { logs, batches };
        (step.check)(step, &done, writes.contested())?;
        writes.accept(&mut self.directory());
        self.balance.add(busy, self.block_time * guarded as u32);
        Ok(done)
    }

    /// Brings home those of the blocks that are away, so that the program can read them. They must ascend. Returns their number.
    pub fn fetch(&mut self, pool: &mut Pool, blocks: &[u64]) -> Result<usize, Reason> {
        let (started, directory) = (Instant::now(), &mut *lock(&self.shared.0));
        let (mut by_holder, mut away) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for &block in blocks {
            if let Some(guarded) = directory.guarded.get(&block).filter(|guarded| guarded.is_away) {
                by_holder.entry(guarded.holders[0].worker).or_default().push(block);
                away.push(block);
            }
        }
        for &worker in by_holder.keys() {
            pool.links
                .get(&worker)
                .ok_or_else(lost_data)?
                .queue(&Order::Settle(std::mem::take(directory.tell(worker))));
        }
        let (mut fetched, mut bytes) = (Vec::new(), Box::new([0; BLOCK_BYTES]));
        ask_all(pool, &by_holder, Wanted::Contents, |_, block, content| {
            restore(&content, &mut bytes);
            fetched.push((block, directory.store(block, &bytes)));
        })?;
        if !away.is_empty() {
            away.iter().for_each(|&block| {
                _ = directory.guarded.entry(block).and_modify(|guarded| guarded.is_away = false)
            });
            directory.away -= away.len();
            directory.note(|| Event::Fetched(fetched));
            directory.set_guards(&away, Guard::ReadOnly);
        }
        if away.len() >= TELLING_BLOCKS {
            self.block_time = started.elapsed() / away.len() as u32;
        }
        Ok(away.len())
    }

    /// Gives the blocks back to the program, and has workers drop them. They must ascend. Those that are away lose their bytes.
    pub fn forget(&mut self, blocks: &[u64]) {
        self.directory().forget(blocks);
    }

    /// `spacing` is the user's choice of the time between checkpoints.
    pub fn is_checkpoint_due(&self, pool: &Pool, next: &Step, spacing: Option<Duration>) -> bool {
        let directory = self.directory();
        let own = LEAST_CHECKPOINT_SPACING.max(self.block_time * CHECKPOINT_SPACING * directory.away as u32);
        // A region that no worker has run yet is the likeliest to fail, and the whole lineage would then be replayed.
        let is_untried = !pool.affinities.contains_key(&next.region.program.key);
        let own = if is_untried { own / UNTRIED_HASTE } else { own };
        directory.lineage.as_ref().is_some_and(|lineage| {
            lineage.since.elapsed() >= spacing.unwrap_or(own)
                || lineage.bytes > MOST_LINEAGE_BYTES.max(directory.away * BLOCK_BYTES)
        })
    }

    /// Brings a copy of everything home. Returns the number of blocks.
    pub fn checkpoint(&mut self, pool: &mut Pool) -> Result<usize, Reason> {
        let away = self.directory().away_blocks();
        let count = self.fetch(pool, &away)?;
        log::debug!("a checkpoint has brought {count} blocks home");
        let mut directory = self.directory();
        directory.lineage = None;
        directory.drop_shadows();
        Ok(count)
    }

    /// Call after a [checkpoint](Self::checkpoint). Workers keep their copies for the entries that follow, and the caller lifts
    /// the guards.
    pub fn end(self, pool: &mut Pool) {
        let directory = &mut *self.directory();
        for (&block, guarded) in directory.guarded.iter().filter(|(_, guarded)| !guarded.holders.is_empty()) {
            directory.home.read_guarded(block, &mut directory.scratch);
            let known = fingerprint(Pages::ALL, &*directory.scratch);
            let links = guarded.holders.iter().filter_map(|holder| pool.links.get(&holder.worker));
            links.for_each(|link| _ = link.served().held.insert(block, known));
        }
        for (worker, mut settlement) in std::mem::take(&mut directory.pending) {
            settlement.next = Next::End;
            pool.links.get(&worker).inspect(|link| link.send(&Order::Settle(settlement)));
        }
    }
}

/// Asks several workers at once.
fn ask_all(
    pool: &Pool,
    blocks: &BTreeMap<WorkerId, Vec<u64>>,
    wanted: Wanted,
    mut take: impl FnMut(WorkerId, u64, Kept),
) -> Result<(), Reason> {
    let mut groups = Vec::from_iter(blocks.iter().flat_map(|(&worker, blocks)| {
        blocks
            .chunks(MOST_BLOCKS_PER_REQUEST as usize)
            .enumerate()
            .map(move |(turn, group)| (turn, worker, group))
    }));
    groups.sort_unstable();
    let (mut groups, mut asked) = (groups.into_iter(), VecDeque::<(WorkerId, &[u64], Delivery)>::new());
    loop {
        while asked.len() < REQUESTS_AHEAD * blocks.len()
            && let Some((_, worker, group)) = groups.next()
        {
            asked.push_back((
                worker,
                group,
                pool.links.get(&worker).ok_or_else(lost_data)?.remote.ask(group, wanted),
            ));
        }
        let Some((worker, group, delivery)) = asked.pop_front() else { return Ok(()) };
        let contents = delivery.wait(Some(pool.timeouts.node)).ok_or_else(lost_data)?;
        group.iter().zip(contents).for_each(|(&block, content)| take(worker, block, content));
    }
}
