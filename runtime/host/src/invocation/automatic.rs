//! Chooses between the host's threads and the engine, so that tagging a short region does not slow it down.
//!
//! A loop starts on the host's threads, which shows what it costs. If it proves long, the engine is started in the
//! background. Once that is ready and expected to pay off, the threads stop taking tasks and *hand over* the rest. An
//! entry cannot be handed over if it is split by thread, if the program has datasets, or under `OMR_CHECK`. It then
//! runs whole in one place, chosen from the timings of earlier entries. The cost model is in [`crate::placement`].
//!
//! **Invariant.** The split into tasks is fixed before placement, and the host runs a prefix of them. Results are
//! folded in task order across a hand-over, so they have the same bits wherever each task ran.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use omr_abi::bundle::Split;
use omr_abi::span::Span;
use omr_support::message::Reason;

use super::Invocation;
use crate::commit::Pending;
use crate::placement::{Costs, Prices, Timing, Work};
use crate::region::Loaded;
use crate::results::Results;
use crate::settings::{EngineName, settings};
use crate::threads::Threads;
use crate::{remote, residence};

/// The least time between two decisions on whether to hand over a running entry.
const LOOK: Duration = Duration::from_millis(2);
const LIGHT_ITERATION_SECONDS: f64 = 5e-9;
/// An entry that cannot be handed over, and took less than this on the engine, is tried on the host too.
const LONGEST_TRIAL_SECONDS: f64 = 1.0;
/// What a GPU is taken to be worth, in cores, until a trip shows it.
const GPU_SPEED: f64 = 8.0;
/// The assumed speed of a worker's core, relative to the host's, when tasks report their accesses or defer code.
const ENCUMBERED_SPEED: f64 = 0.5;

/// Decides, repeatedly while an entry runs, whether its remaining work should go to the engine.
struct Advisor<'a> {
    invocation: &'a Invocation,
    loaded: &'static Loaded,
    costs: Costs,
    prices: Prices,
    bytes: Option<u64>,
    /// The engine's estimated speed divided by the host's.
    speed: f64,
    /// Why the engine cannot start.
    trouble: Option<Reason>,
}

impl Advisor<'_> {
    /// Whether to send `units` of work now. Starts the engine if that seems worthwhile, and answers no until it is
    /// ready.
    fn sends(&mut self, units: u64, on_host: Timing) -> bool {
        let (Invocation { entry, trip, team, .. }, host_seconds) =
            (self.invocation, on_host.scaled_to(units));
        if self.prices.is_short(host_seconds) || self.trouble.is_some() {
            return false;
        }
        let bytes = *self.bytes.get_or_insert_with(|| self.invocation.names(self.loaded).bytes(*trip));
        let logged = self.invocation.logged.load(Relaxed) as f64 / on_host.units.max(1) as f64;
        let bytes = bytes.saturating_add((logged.max(self.costs.logged_per_unit) * units as f64) as u64);
        let work = Work { units, host_seconds, bytes };
        if !self.costs.wants_engine(work, self.prices) {
            return false;
        }
        let Ok(Some(slots)) = remote::prepare(entry).map_err(|reason| self.trouble = Some(reason)) else {
            return false;
        };
        let has_gpu = settings().wants_gpu && self.loaded.code.kernel.is_some();
        let traits = &self.loaded.code.traits;
        // A loop that asks for more threads than there are cores expects them to wait.
        let most_cores = if self.invocation.has_own_team && traits.split != Split::Team {
            u32::MAX
        } else {
            entry.openmp.processors.max(1) as u32
        };
        let slot_speed = match () {
            _ if has_gpu => GPU_SPEED,
            _ if traits.defers || traits.is_checked() => ENCUMBERED_SPEED,
            _ => 1.0,
        };
        self.speed = f64::from(slots.min(entry.tasks)) / f64::from((*team).min(entry.tasks).min(most_cores))
            * slot_speed;
        self.costs.sends(work, self.prices, self.speed)
    }
}

impl Invocation {
    pub(super) fn place_automatically(&mut self, loaded: &'static Loaded) -> Result<Pending, Reason> {
        if let Some(pending) = self.step_with_time_loop(loaded) {
            return Ok(pending);
        }
        let (costs, prices, traits) = (self.region.history().costs, Prices::of_engine(), &loaded.code.traits);
        let guess = match traits.split {
            Split::Loop(shape) if shape.light => {
                Some(Timing { seconds: LIGHT_ITERATION_SECONDS, units: self.team.into() })
            }
            _ => None,
        };
        // An entry's writes to datasets are committed together, so they must all be made in one place.
        let can_hand_over = traits.split != Split::Team && !self.guard.is_counted && !settings().check;
        let is_short =
            costs.on_host.or(guess).is_some_and(|timing| prices.is_short(timing.scaled_to(self.trip)));
        let mut advisor =
            Advisor { invocation: self, loaded, costs, prices, bytes: None, speed: 1.0, trouble: None };
        let sends_all = match (costs.on_host, costs.on_engine) {
            _ if is_short => false,
            (Some(on_host), _) if costs.is_host_due(on_host.scaled_to(self.trip)) => false,
            (Some(on_host), _) => advisor.sends(self.trip, on_host),
            (None, _) if can_hand_over => false,
            (None, Some((on_engine, _))) => on_engine.seconds >= LONGEST_TRIAL_SECONDS,
            // Nothing is timed yet. No cluster is faster unless there are more tasks than the host has cores, and
            // `processes` has only those same cores.
            (None, None) => {
                settings().engine != EngineName::Processes
                    && self.entry.tasks > self.entry.openmp.processors as u32
            }
        };

        log::debug!(
            "{} starts on {}",
            self.region.place,
            if sends_all { "the engine" } else { "the host's threads" }
        );
        let (started, mut on_host) = (Instant::now(), None);
        if !sends_all && can_hand_over && !is_short {
            let watch = Mutex::new((&mut advisor, LOOK));
            let stops = |done: u32, left: u32| {
                let Ok(mut watch) = watch.try_lock() else { return false };
                let (advisor, next_look) = &mut *watch;
                let elapsed = started.elapsed();
                elapsed >= *next_look && left > self.team && {
                    *next_look = elapsed + LOOK;
                    advisor.sends(
                        self.units(left),
                        Timing { seconds: elapsed.as_secs_f64(), units: self.units(done) },
                    )
                }
            };
            let before_end = || self.finish_on_threads();
            let threads = Threads { stops: Some(&stops), ..self.threads(loaded, &before_end) };
            on_host = Some(threads.run(Results::new(loaded))?);
        }
        let Advisor { speed, trouble, .. } = advisor;
        let mut on_host = on_host.map(|outcome| {
            self.note_order(outcome.unordered);
            outcome.pending
        });
        if let Some(reason) = trouble {
            self.fall_back(reason, EngineName::Threads);
        }
        if !sends_all && on_host.is_none() {
            self.account.engine = EngineName::Threads;
            on_host = Some(self.run_on_threads(loaded, Results::new(loaded))?);
        }
        let first = on_host.as_ref().map_or(0, |pending| pending.results.next);
        if first == self.entry.tasks && costs.on_host.is_some() {
            self.note_for_time_loop(loaded, started.elapsed().as_secs_f64());
        }
        // Threads that wait for blocks which are away say nothing of the host's speed.
        if first > 0 && !(residence::is_on() && costs.on_host.is_some()) {
            let costs = &mut self.region.history().costs;
            costs.ran_on_host(Timing { seconds: started.elapsed().as_secs_f64(), units: self.units(first) });
            costs.logged_per_unit = self.logged.load(Relaxed) as f64 / self.units(first).max(1) as f64;
        }

        let started = Instant::now();
        let pending = match on_host {
            Some(pending) if first == self.entry.tasks => {
                self.account.engine = EngineName::Threads;
                self.count_threads(loaded);
                return Ok(pending);
            }
            Some(pending) => {
                log::debug!("{} is handed over to the engine from task {first}", self.region.place);
                self.send(loaded, pending.results)?
            }
            None => self.send(loaded, Results::new(loaded))?,
        };
        let timing =
            Timing { seconds: started.elapsed().as_secs_f64(), units: self.units(self.entry.tasks - first) };
        self.region.history().costs.ran_on_engine(
            timing,
            speed,
            self.account.usage.bytes_in + self.account.usage.bytes_out,
        );
        Ok(pending)
    }

    fn units(&self, tasks: u32) -> u64 {
        Span { first: 0, end: tasks }.chunked_iterations(self.entry.tasks, self.trip, self.entry.chunk).end
    }

    /// Writes the statistics when a task on the host ends the program.
    fn finish_on_threads(&self) {
        super::Account::new(EngineName::Threads).write(&self.region.place, self.entry.tasks, self.started);
    }
}
