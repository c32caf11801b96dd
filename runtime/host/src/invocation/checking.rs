//! The extra runs of an entry under `OMR_CHECK`.

use omr_abi::bundle::Split;
use omr_abi::span::Span;
use omr_engines::{Outcome, Usage};
use omr_protocol::worker::Entry;
use omr_support::message::{Number, Reason};

use super::Invocation;
use crate::check::Reference;
use crate::process::messages;
use crate::region::Loaded;
use crate::remote::{self, Destination};
use crate::results::Results;
use crate::settings::settings;

impl Invocation {
    /// Runs the entry twice more, serially and in parallel, and compares the two. Both runs are on workers, where they
    /// leave the program's memory alone and every changed byte is known.
    pub(super) fn prepare_check(&mut self, loaded: &'static Loaded) {
        let is_loop = matches!(loaded.code.traits.split, Split::Loop(_));
        let serial = Entry { tasks: if is_loop { 1 } else { self.entry.tasks }, ..self.entry.clone() };
        let run = |destination, entry: &Entry| {
            let mut results = Results::new(loaded);
            match remote::run(
                destination,
                self.request(loaded, entry, Span { first: 0, end: entry.tasks }),
                &mut results,
                &mut Usage::default(),
            )?
            .outcome
            {
                Outcome::Finished(batches, _) => Ok(Some((batches, results))),
                Outcome::Ended { .. } => Ok::<_, Reason>(None),
            }
        };
        let reference = match run(Destination::Serial, &serial) {
            Ok(Some((batches, results))) => Reference { batches, results, trip: self.trip },
            Ok(None) => return,
            Err(reason) => {
                return self.warn(
                    &Number::CHECK.because(format!("OMR_CHECK cannot run it serially: {}", reason.text)),
                );
            }
        };
        let extra = run(Destination::Engine, &self.entry).ok().flatten().and_then(|(batches, results)| {
            let names = self.names(loaded);
            reference.extra_change(&batches, &names).or_else(|| reference.difference(&results, &names))
        });
        match extra {
            Some(what) => self.report_difference(&what),
            None => self.reference = Some(reference),
        }
    }

    pub(super) fn report_difference(&self, what: &str) {
        let reason = Number::CHECK.because(format!(
            "{what} differs from a serial run; look for an iteration that depends on another"
        ));
        if settings().strict {
            self.finish();
            messages::stop(Some(&self.region.place), &reason);
        }
        self.warn(&reason);
    }
}
