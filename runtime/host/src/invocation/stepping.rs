//! Runs an entry as a step of a [residence](crate::residence), where that is safe and likely to pay.
//!
//! **Invariant.** Only a region that gives the same results whenever it runs, and whose commit cannot fail once the steward has
//! checked it, becomes a step. If a step fails, nothing of it remains, and the entry runs as any other does.

use std::sync::Arc;

use omr_abi::bundle::{Loop, Split};
use omr_abi::span::Span;
use omr_dataset::Writes;
use omr_engines::residence::step::Done;
use omr_support::message::{Number, Reason};

use super::Invocation;
use crate::address_space::LiveMemory;
use crate::commit::{Memory, Pending};
use crate::process::{messages, symbols};
use crate::region::{Loaded, library_state};
use crate::results::Results;
use crate::settings::settings;
use crate::{remote, residence};

impl Invocation {
    pub(super) fn can_be_step(&self, loaded: &Loaded) -> bool {
        let (traits, settings) = (&loaded.code.traits, settings());
        let is_allowed = settings.keeps_data
            && settings.staging.is_none()
            && !settings.check
            && !settings.is_adverse
            && !settings.wants_gpu;
        is_allowed
            && !(traits.is_unrepeatable || traits.polls || traits.uses_files || traits.checks_deferred)
            && !matches!(traits.split, Split::Loop(Loop { last_task_waits: true, .. }))
            && loaded.host_only.is_none()
            && !self.guard.is_counted
            && self.entry.openmp.level == 0
            && self.region.history().may_step(!loaded.program.libraries.is_empty())
    }

    /// Returns `None` if nothing has changed, and the entry must be sent in the usual way.
    pub(super) fn step(&mut self, loaded: &'static Loaded) -> Option<Pending> {
        if !self.can_be_step(loaded) || library_state::check_travels(loaded).is_err() {
            return None;
        }
        let place = &self.region.place;
        if !residence::is_on() {
            let bytes = self.region.history().bytes_worth_keeping()?;
            self.account.add(residence::take_interlude(place));
            residence::begin(place, bytes).then_some(())?;
        }
        self.entry.has_new_handler = symbols::has_new_handler();
        let (inputs, outputs) = (self.clause(true), self.clause(false));
        let surroundings = &omr_protocol::worker::Surroundings { inputs, outputs, ..remote::surroundings() };
        let division = self.division(loaded, Span { first: 0, end: self.entry.tasks });
        let (outcome, usage, interlude) =
            residence::run(residence::Request { place, loaded, entry: &self.entry, surroundings, division });
        self.account.add(interlude);
        let (Done { logs, batches }, map) = match outcome {
            Ok(done) => done,
            Err(reason) => {
                log::debug!("{place} has failed as a step: {reason}");
                self.region.history().fail_as_step(reason.number == Number::ENGINE);
                let so_far = &mut self.account.usage;
                (so_far.bytes_in, so_far.bytes_out, so_far.retries) =
                    (usage.bytes_in, usage.bytes_out, self.entry.tasks);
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
