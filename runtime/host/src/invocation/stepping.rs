//! Runs an entry as a step of a [residence](crate::residence), where that is safe and likely to pay.
//!
//! **Invariant.** Only a region that gives the same results whenever it runs, and whose commit cannot fail once the steward has
//! checked it, becomes a step. If a step fails, nothing of it remains, and the entry runs as any other does.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use omr_abi::bundle::{Loop, Split};
use omr_abi::span::Span;
use omr_dataset::Writes;
use omr_engines::residence::step::Done;
use omr_protocol::worker::Surroundings;
use omr_support::lock;
use omr_support::message::{Number, Reason};

use super::Invocation;
use crate::address_space::{LiveMemory, resident_bytes};
use crate::commit::{Memory, Pending};
use crate::placement::Prices;
use crate::placement::time_loop::TimeLoop;
use crate::process::{libomp, messages, symbols};
use crate::region::{Loaded, library_state};
use crate::residence::Cause;
use crate::results::Results;
use crate::settings::{Residence, settings};
use crate::{remote, residence};

static TIME_LOOP: Mutex<TimeLoop> = Mutex::new(TimeLoop::new());

impl Invocation {
    fn can_be_step(&self, loaded: &Loaded) -> bool {
        let (traits, settings) = (&loaded.code.traits, settings());
        let is_allowed = settings.residence != Residence::Never
            && settings.staging.is_none()
            && !settings.check
            && !settings.is_adverse;
        // A replay may run on other nodes, or on the CPU.
        let may_differ =
            settings.wants_gpu && loaded.code.kernel.as_ref().is_some_and(|kernel| !kernel.is_exact);
        is_allowed
            && !(may_differ
                || traits.is_unrepeatable
                || traits.polls
                || traits.uses_files
                || traits.checks_deferred)
            && !matches!(traits.split, Split::Loop(Loop { last_task_waits: true, .. }))
            && loaded.host_only.is_none()
            && !self.guard.is_counted
            && self.entry.openmp.level == 0
            && residence::admits_caller()
            && self.region.history().may_step(!loaded.program.libraries.is_empty())
    }

    /// For an entry that goes to the engine in any case. Returns `None` if nothing has changed, and it must be sent in the usual way.
    pub(super) fn step_if_it_pays(&mut self, loaded: &'static Loaded) -> Option<Pending> {
        self.can_be_step(loaded).then_some(())?;
        if !residence::is_on() {
            let (bytes, time) = self.region.history().worth_keeping()?;
            self.begin_residence(bytes)?;
            lock(&TIME_LOOP).open_account(2.0 * time.as_secs_f64());
        }
        self.step(loaded)
    }

    /// Under automatic placement. Returns `None` if nothing has changed, and the entry must be placed by itself.
    pub(super) fn step_with_time_loop(&mut self, loaded: &'static Loaded) -> Option<Pending> {
        self.can_be_step(loaded).then_some(())?;
        if !residence::is_on() {
            let cores = self.entry.openmp.processors.min(libomp::omp_get_max_threads()).max(1);
            let speed = || Some(f64::from(remote::prepare(&self.entry).ok()??) / f64::from(cores));
            let wants_trial =
                TIME_LOOP.try_lock().ok()?.wants_trial(Prices::of_engine(), resident_bytes, speed);
            wants_trial.then(|| self.begin_residence(resident_bytes()))??;
        }
        let (started, pending) = (Instant::now(), self.step(loaded)?);
        let seconds = started.elapsed().as_secs_f64();
        let host_seconds =
            self.region.history().costs.on_host.map_or(seconds, |timing| timing.scaled_to(self.trip));
        if !lock(&TIME_LOOP).stepped(seconds + self.account.interlude.waited.as_secs_f64(), host_seconds) {
            residence::end(Cause::Choice);
        }
        Some(pending)
    }

    /// Counts a whole entry on the host's threads towards a trial of the time loop.
    pub(super) fn note_for_time_loop(&self, loaded: &Loaded, seconds: f64) {
        if !residence::is_on()
            && self.can_be_step(loaded)
            && let Ok(mut time_loop) = TIME_LOOP.try_lock()
        {
            time_loop.ran_on_host(seconds);
        }
    }

    fn begin_residence(&mut self, bytes: u64) -> Option<()> {
        self.account.add(residence::take_interlude(&self.region.place));
        residence::begin(&self.region.place, bytes).then_some(())
    }

    fn step(&mut self, loaded: &'static Loaded) -> Option<Pending> {
        library_state::check_travels(loaded).ok()?;
        let place = &self.region.place;
        self.entry.has_new_handler = symbols::has_new_handler();
        let (inputs, outputs) = (self.clause(true), self.clause(false));
        let stays_on_gpu = settings().wants_gpu && loaded.code.kernel.is_some();
        let surroundings = &Surroundings { inputs, outputs, stays_on_gpu, ..remote::surroundings() };
        let division = self.division(loaded, Span { first: 0, end: self.entry.tasks });
        let (outcome, usage, interlude) =
            residence::run(residence::Request { place, loaded, entry: &self.entry, surroundings, division });
        self.account.add(interlude);
        let (Done { logs, batches }, map) = match outcome {
            Ok(done) => done,
            Err(reason) => {
                log::debug!("{place} has failed as a step: {reason}");
                // A node that cannot run the region is left out of its later steps.
                let is_refused = reason.number == Number::NO_CODE && !usage.warnings.is_empty();
                self.region.history().fail_as_step(is_refused || reason.number == Number::ENGINE);
                let so_far = &mut self.account.usage;
                (so_far.bytes_in, so_far.bytes_out, so_far.retries) =
                    (usage.bytes_in, usage.bytes_out, if is_refused { 0 } else { self.entry.tasks });
                so_far.warnings = usage.warnings;
                return None;
            }
        };
        (self.account.usage, self.account.is_step) = (usage, true);
        self.account.usage.warnings.iter().for_each(|warning| self.warn(warning));
        let mut results = Results::new(loaded);
        let folded = logs.into_iter().try_for_each(|(span, log)| results.add(&self.entry, span, log));
        folded.unwrap_or_else(|reason| self.stop_in_step(&reason));
        let memory = Arc::new(LiveMemory { map, leases: Default::default(), files: Default::default() });
        Some(Pending { results, memory: Memory::Changed(batches, Writes::new(), memory) })
    }

    /// Only a program that breaks OpenMP's rules gets here. The step's writes are final, so nothing can run instead.
    pub(super) fn stop_in_step(&self, reason: &Reason) -> ! {
        messages::stop(Some(&self.region.place), reason)
    }
}
