//! Places an entry so that tagging never loses.
//!
//! A loop starts on the host's threads, which shows what it costs. If it is long, the engine starts meanwhile, and takes
//! the tasks that are left once it is ready. The split is the same wherever the tasks run, and so are the bits.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use omr_format::bundle::Split;
use omr_format::message::{Number, Reason};
use omr_format::protocol::Span;

use super::Invocation;
use crate::commit::{self, Memory, Pending};
use crate::placement::{Costs, Prices, Timing, Work};
use crate::region::Loaded;
use crate::remote;
use crate::results::Results;
use crate::settings::{EngineName, settings};
use crate::threads::{self, Portion};

/// Between two looks at a running entry.
const LOOK: Duration = Duration::from_millis(2);
const LIGHT_ITERATION_SECONDS: f64 = 5e-9;
/// An entry that cannot be handed over, and took less than this on the engine, is tried on the host too.
const LONGEST_TRIAL_SECONDS: f64 = 1.0;
/// What a GPU is taken to be worth, in cores, until a trip shows it.
const GPU_SPEED: f64 = 8.0;

/// Judges one entry, again and again.
struct Advisor<'a> {
    invocation: &'a Invocation,
    loaded: &'static Loaded,
    costs: Costs,
    prices: Prices,
    bytes: Option<u64>,
    /// The engine's over the host's.
    speed: f64,
    /// Why the engine cannot start.
    trouble: Option<Reason>,
}

impl Advisor<'_> {
    fn sends(&mut self, units: u64, on_host: Timing) -> bool {
        let (Invocation { entry, trip, team, .. }, host_seconds) =
            (self.invocation, on_host.scaled_to(units));
        if self.prices.is_short(host_seconds) || self.trouble.is_some() {
            return false;
        }
        let bytes = *self.bytes.get_or_insert_with(|| self.invocation.names(self.loaded).bytes(*trip));
        let work = Work { units, host_seconds, bytes };
        if !self.costs.wants_engine(work, self.prices) {
            return false;
        }
        let Ok(Some(slots)) = remote::prepare(entry).map_err(|reason| self.trouble = Some(reason)) else {
            return false;
        };
        let has_gpu = settings().wants_gpu && self.loaded.code.kernel.is_some();
        let cores = (*team).min(entry.tasks).min(entry.openmp.processors.max(1) as u32);
        self.speed =
            f64::from(slots.min(entry.tasks)) / f64::from(cores) * if has_gpu { GPU_SPEED } else { 1.0 };
        self.costs.sends(work, self.prices, self.speed)
    }
}

impl Invocation {
    pub(super) fn place_automatically(&mut self, loaded: &'static Loaded) -> Result<Pending, Reason> {
        let (costs, prices, traits) = (self.region.history().costs, Prices::of_engine(), &loaded.code.traits);
        let guess = match traits.split {
            Split::Loop(shape) if shape.light => {
                Some(Timing { seconds: LIGHT_ITERATION_SECONDS, units: self.team.into() })
            }
            _ => None,
        };
        // Tasks on the host must be final, and datasets change all at once.
        let can_hand_over = traits.split != Split::Team
            && !traits.is_checked()
            && !self.guard.is_counted
            && !settings().check;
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
            // With no more tasks than the host has cores, no cluster is faster.
            (None, None) => {
                settings().engine == EngineName::Processes
                    || self.entry.tasks > self.entry.openmp.processors as u32
            }
        };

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
            let portion = Portion { stops: Some(&stops), ..self.whole(loaded) };
            on_host =
                Some(threads::run(loaded, &self.entry, self.team, portion, &self.account.on_host, &|| {
                    self.finish_on_threads()
                })?);
        }
        let Advisor { speed, trouble, .. } = advisor;
        if let Some(reason) = trouble {
            self.fall_back(reason, EngineName::Threads);
        }
        if !sends_all && on_host.is_none() {
            self.account.engine = EngineName::Threads;
            on_host = Some(self.run_on_threads(loaded, self.whole(loaded))?);
        }
        let first = on_host.as_ref().map_or(0, |pending| pending.results.next);
        if first > 0 {
            self.region
                .history()
                .costs
                .ran_on_host(Timing { seconds: started.elapsed().as_secs_f64(), units: self.units(first) });
        }

        let started = Instant::now();
        let pending = match on_host {
            Some(pending) if first == self.entry.tasks => {
                self.account.engine = EngineName::Threads;
                self.count_threads(loaded);
                return Ok(pending);
            }
            Some(pending) => self.hand_over(loaded, pending.results)?,
            None => self.send_whole(loaded)?,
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

    /// For when a task on the host ends the program.
    fn finish_on_threads(&self) {
        super::Account::new(EngineName::Threads).write(&self.region.place, self.entry.tasks, self.started);
    }

    /// The host's tasks cannot be taken back, so whatever the engine fails at is done on the host's threads too.
    fn hand_over(&mut self, loaded: &'static Loaded, mut results: Results) -> Result<Pending, Reason> {
        let first = results.next;
        results.is_held = self.entry.reads_clock;
        let merged = self.run_on_engine(loaded, &mut results).and_then(|memory| {
            if let Memory::Changed(batches, _, memory) = memory {
                let mergeable = commit::check_changes(&batches, &memory, &self.entry, &self.names(loaded))?;
                results.release(&self.entry)?;
                // SAFETY: the map was read during this entry, and a correct program unmaps nothing that its region writes.
                unsafe { mergeable.apply(false) };
            }
            Ok(())
        });
        match merged {
            Ok(()) => {
                *self.account.usage.nodes.entry(omr_format::timeline::HOST.into()).or_default() += first;
                Ok(Pending { results, memory: Memory::Written(Vec::new()) })
            }
            Err(reason) => {
                if reason.number != Number::ENGINE {
                    self.region.history().costs.give_up_engine();
                }
                self.fall_back(reason, EngineName::Threads);
                self.run_on_threads(loaded, Portion { first, results, ..self.whole(loaded) })
            }
        }
    }
}
