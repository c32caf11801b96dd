//! What the [steward](super::steward) keeps, and does when it is asked: steps, fetches, checkpoints and recovery.
//!
//! **Invariant.** When a method returns, the program may go on: what it asked for is at home, or the residence has ended and
//! everything is. If lost data cannot be computed again, the program is stopped.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use omr_engines::launch::processes::Processes;
use omr_engines::residence::Residence;
use omr_engines::residence::step::{Done, Step};
use omr_engines::{NoBlocks, Policy, Pool, Usage, heap, threads};
use omr_memory::{BLOCK_BYTES, MemoryMap, block_of, block_start};
use omr_support::lock;
use omr_support::machine::Machine;
use omr_support::message::{Number, Reason};
use rustc_hash::{FxHashMap, FxHashSet};

use super::arming;
use super::memory::GuardedMemory;
use crate::process::embedded::spawner;
use crate::process::engines::{Started, engines};
use crate::process::{messages, symbols};
use crate::progress::ProgressLine;
use crate::settings::settings;

/// The most that one fault brings home ahead of need.
const FARTHEST_AHEAD: u64 = 256;

/// For nodes that join, and for a worker on the host that must stand in for all of them. Each takes two.
const SPARE_THREADS: usize = 8;

pub static IS_IN_STEP: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    Discard,
}

/// Why a residence has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// A system call of this number, whose effects are unknown.
    Call(i64),
    Fork,
    /// An entry that cannot be a step.
    Entry,
    /// A step has failed, or a node was lost.
    Failure,
    /// Too much memory cannot be guarded, or the guards take too many mappings.
    Scattered,
    /// The host's threads are faster, many nodes join, or the runtime is being unloaded.
    Choice,
}

/// What has happened since the program last entered a region.
#[derive(Clone, Copy, Default)]
pub struct Interlude {
    pub ended: Option<Cause>,
    pub replayed: u32,
    /// How often the program has unmapped blocks that were away.
    pub discards: u32,
    /// How long it has waited for blocks.
    pub waited: Duration,
    pub pulled_bytes: u64,
    /// The address of the code that has pulled the first of them.
    pub pulled_by: u64,
}

struct Current {
    residence: Residence,
    memory: Arc<GuardedMemory>,
    /// The blocks that faults have brought home since the last step, and those that they have opened.
    recent: [FxHashSet<u64>; 2],
}

#[derive(Default)]
pub struct Keeper {
    current: Option<Current>,
    pub interlude: Interlude,
    /// Counts the times that guards may have been lifted, as a step or a checkpoint may do while a handler's fault waits its turn.
    changes: u64,
    /// For each thread, its last fault on what was not guarded, and `changes` at that time.
    misses: FxHashMap<i32, (u64, u64)>,
}

/// Workers on this machine, for a replay that the cluster cannot run.
fn local_pool() -> Pool {
    let (slots, timeouts) = (omr_engines::cores::usable() as usize, settings().timeouts);
    Pool::new(
        Box::new(Processes::new(spawner(), Machine::THIS, 1, slots, timeouts.node)),
        Policy::OneMachine,
        timeouts,
    )
}

fn pool_of<'a>(engines: &'a mut MutexGuard<'_, Started>) -> Option<&'a mut Pool> {
    engines.by_destination[0].as_mut()?.as_pool()
}

fn with_pool<R>(action: impl FnOnce(&mut Pool) -> R) -> R {
    action(pool_of(&mut lock(engines())).expect("a residence has outlasted its workers"))
}

pub fn no_thread(error: std::io::Error) -> String {
    format!("no thread can be started: {error}; raise `ulimit -u`")
}

impl Keeper {
    /// Returns false if the engine cannot keep data now.
    pub fn begin(&mut self, pinned: &[Range<u64>]) -> Result<bool, String> {
        let mut engines = lock(engines());
        let Some(pool) = pool_of(&mut engines).filter(|pool| pool.can_keep_data()) else { return Ok(false) };
        let memory = Arc::new(GuardedMemory::new(pinned)?);
        if heap::has_failed() {
            return Err("the program has no memory left; raise `ulimit -v`".into());
        }
        threads::hold(SPARE_THREADS).map_err(no_thread)?;
        heap::set_guarded(true);
        arming::set_switch(true);
        // In a step, the directory serves all blocks. What else a task may ask of the host fails the step.
        let source = Arc::new(NoBlocks(symbols::known_function_name));
        let residence = Residence::begin(pool, Arc::clone(&memory) as _, source);
        self.current = Some(Current { residence, memory, recent: Default::default() });
        log::debug!("data stays on the nodes from now on");
        Ok(true)
    }

    /// Returns the step's results, and the map that they were checked against. After an error, the residence has ended and the
    /// memory is as before the step. `stack` is an address on the entering thread's.
    pub fn run(
        &mut self,
        mut step: Step,
        stack: u64,
        usage: &mut Usage,
    ) -> Result<(Done, MemoryMap), Reason> {
        self.attempt(|Current { residence, memory, .. }, pool| {
            if residence.is_checkpoint_due(pool, &step, settings().checkpoint) {
                residence.checkpoint(pool)?;
                memory.layout().scattered_writes.clear();
            }
            Ok(())
        });
        let ended = || Number::ENGINE.because("data no longer stays on the nodes");
        let current = self.current.as_mut().ok_or_else(ended)?;
        current.recent.iter_mut().for_each(FxHashSet::clear);
        IS_IN_STEP.store(true, Relaxed);
        let outcome = current.memory.current_map(stack).map_err(|_| ended()).and_then(|map| {
            step.surroundings.map = map.clone();
            let line = ProgressLine::new(&step.region.name, step.entry.tasks);
            with_pool(|pool| current.residence.run(pool, step, &|progress| line.show(progress), usage))
                .map(|done| (done, map))
        });
        IS_IN_STEP.store(false, Relaxed);
        match &outcome {
            Err(reason) => self.recover(reason),
            Ok(_) if current.residence.is_broken() || current.residence.is_crowded() => {
                self.end(Cause::Scattered)
            }
            Ok(_) if threads::has_run_short() => self.end(Cause::Choice),
            Ok(_) => {}
        }
        outcome
    }

    /// Does nothing if the residence has ended, and ends it if `action` fails.
    fn attempt(&mut self, action: impl FnOnce(&mut Current, &mut Pool) -> Result<(), Reason>) {
        self.changes += 1;
        if let Some(Err(reason)) =
            self.current.as_mut().map(|current| with_pool(|pool| action(current, pool)))
        {
            self.recover(&reason);
        }
    }

    fn recover(&mut self, why: &Reason) {
        let Some(Current { residence, memory, .. }) = self.current.take() else { return };
        log::debug!("the nodes' data is given up: {why}");
        let outcome = with_pool(|pool| residence.recover(pool, local_pool));
        self.lift(&memory, Cause::Failure);
        // The thread that has asked is still waiting, so the program sees nothing of what is lost.
        self.interlude.replayed += outcome.unwrap_or_else(|reason| messages::stop_beside_program(&reason));
    }

    fn lift(&mut self, memory: &GuardedMemory, cause: Cause) {
        memory.open_all();
        arming::set_switch(false);
        heap::set_guarded(false);
        threads::release();
        self.interlude.ended = Some(cause);
    }

    /// Brings everything home, and lifts the guards.
    pub fn end(&mut self, cause: Cause) {
        let started = Instant::now();
        self.attempt(|current, pool| current.residence.checkpoint(pool).map(drop));
        if let Some(Current { residence, memory, .. }) = self.current.take() {
            log::debug!("all data has come home: {cause:?}");
            with_pool(|pool| residence.end(pool));
            self.lift(&memory, cause);
        }
        self.interlude.waited += started.elapsed();
    }

    /// Nothing of the program runs any more, so what is away need not come home.
    pub fn before_exit(&mut self) {
        if let Some(current) = self.current.take() {
            std::mem::forget(current);
            *lock(engines()) = Started::default();
        }
    }

    /// Returns false if the fault is the program's own.
    pub fn fault(&mut self, address: u64, writes: bool, code: u64, thread: i32) -> bool {
        let block = block_of(address);
        let Some(current) =
            self.current.as_mut().filter(|current| current.memory.layout().guarded.contains(&block))
        else {
            // The guard may have been lifted since the fault, which only another try can show.
            return self.misses.insert(thread, (address, self.changes)) != Some((address, self.changes));
        };
        if !writes && !current.residence.is_away(block) {
            return self.misses.insert(thread, (address, self.changes)) != Some((address, self.changes));
        }
        // A sweep doubles what it has covered so far.
        let recent = &mut current.recent[usize::from(writes)];
        let swept = |direction: i64| {
            (1..=FARTHEST_AHEAD)
                .take_while(|&distance| {
                    recent.contains(&block.wrapping_add_signed(direction * distance as i64))
                })
                .count() as u64
        };
        let blocks = match (swept(-1), swept(1)) {
            (0, 0) if writes => {
                current.memory.layout().note_scattered_write(block);
                block..block + 1
            }
            (below, above) if above > below => block + 1 - above..block + 1,
            (below, _) => block..block + below.max(1),
        };
        recent.extend(blocks.clone());
        self.prepare(
            block_start(blocks.start)..block_start(blocks.end),
            if writes { Access::Write } else { Access::Read },
            code,
        );
        true
    }

    /// Lets the program access a range. `code` is the address of the instruction that wants to.
    pub fn prepare(&mut self, range: Range<u64>, access: Access, code: u64) {
        let (started, mut fetched, mut discards) = (Instant::now(), 0, false);
        self.attempt(|Current { residence, memory, .. }, pool| {
            let blocks = Vec::from_iter(
                memory.layout().guarded.range(block_of(range.start)..=block_of(range.end - 1)).copied(),
            );
            let goes = |block: &u64| {
                access == Access::Discard
                    && range.start <= block_start(*block)
                    && block_start(block + 1) <= range.end
            };
            discards = blocks.iter().any(|block| goes(block) && residence.is_away(*block));
            fetched = residence
                .fetch(pool, &Vec::from_iter(blocks.iter().copied().filter(|block| !goes(block))))?;
            if access != Access::Read {
                residence.forget(&blocks);
            }
            Ok(())
        });
        let interlude = &mut self.interlude;
        interlude.pulled_by = if interlude.pulled_bytes == 0 { code } else { interlude.pulled_by };
        interlude.pulled_bytes += (fetched * BLOCK_BYTES) as u64;
        interlude.discards += u32::from(discards);
        interlude.waited += started.elapsed();
        if self.current.as_ref().is_some_and(|current| current.residence.is_broken()) {
            self.end(Cause::Scattered);
        }
    }
}
