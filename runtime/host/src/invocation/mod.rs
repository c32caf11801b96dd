//! One entry into a region, from its inputs to its statistics.
//!
//! The code that the pass generates makes four calls, through the C interface in `lib.rs`:
//!
//! 1. [`Invocation::new`] records the arguments and the calling thread's OpenMP state.
//! 2. [`Invocation::run`] splits the region into tasks, and runs them on the host's threads or on the engine.
//! 3. [`Invocation::retrieve`] commits their results. If there are none, the program runs the original region.
//! 4. [`Invocation::finish`] writes the statistics.
//!
//! An entry that cannot run as asked *falls back*, with a warning: to the host's threads if only the workers are the
//! obstacle, and otherwise to plain OpenMP.
//!
//! **Invariant.** Each iteration takes effect exactly once. `retrieve` returns `None` only if no task's effects remain.
//! Once some tasks have taken effect for good, the others run as tasks too, whatever fails.
//!
//! [`automatic`] chooses where tasks run, [`sending`] runs them on the engine, [`homecoming`] deals with those that need
//! the host, [`checking`] makes the extra runs of `OMR_CHECK`, and [`account`] gathers the statistics. A new condition
//! that rules out tasks altogether goes in `run_tasks`, and one that rules out only workers in `run_on_engine`.

mod account;
mod automatic;
mod checking;
mod homecoming;
mod sending;
mod stepping;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use omr_abi::bundle::Split;
use omr_protocol::worker::Entry;
use omr_support::message::{Number, Reason};
use omr_task::{Probe, Runner, cpu};

use self::account::Account;
use crate::check::Reference;
use crate::commit::{self, Pending};
use crate::datasets::EntryGuard;
use crate::process::{libomp, messages, output};
use crate::region::names::{Hint, Names};
use crate::region::{Loaded, Region, thread_locals};
use crate::results::Results;
use crate::results::node::HostNode;
use crate::settings::{EngineName, settings};
use crate::threads;
use crate::threads::Threads;

pub struct Invocation {
    region: &'static Region,
    entry: Entry,
    hints: Vec<Hint>,
    team: u32,
    /// `num_threads(1)` is a way to ask for the iterations in order.
    is_serial: bool,
    /// There is a `num_threads` clause.
    has_own_team: bool,
    /// The loop's trip count; one where the region is split by thread.
    trip: u64,
    /// What a run with no iterations showed. Present only if the region is split as a loop.
    probe: Option<Probe>,
    /// The bytes that the host's threads have logged.
    logged: AtomicU64,
    started: Instant,
    pending: Option<Pending>,
    reference: Option<Reference>,
    account: Account,
    guard: EntryGuard,
}

impl Invocation {
    pub fn new(region: &'static Region, arguments: &[u64], hints: &[Hint], threads: i32, errno: i32) -> Self {
        let ostreams = region.loaded.as_ref().map_or([None; 3], |loaded| loaded.ostreams);
        let team = libomp::team_size(threads);
        libomp::tell_of_places();
        let entry = Entry {
            arguments: arguments.to_vec(),
            tasks: 0,
            chunk: 1,
            is_unrepeatable: region.loaded.as_ref().is_ok_and(|loaded| loaded.code.traits.is_unrepeatable),
            openmp: libomp::state(team),
            float_control: cpu::float_control(),
            standard_files: output::standard_files(),
            short_name: output::short_name(),
            formats: ostreams.map(|ostream| ostream.map(|ostream| ostream.format())),
            errno,
            has_new_handler: false,
            thread_locals: Vec::new(),
        };
        let account = Account::new(EngineName::Off);
        Self {
            region,
            entry,
            hints: hints.to_vec(),
            team,
            is_serial: threads == 1,
            has_own_team: threads > 0,
            trip: 1,
            probe: None,
            logged: AtomicU64::new(0),
            started: Instant::now(),
            pending: None,
            reference: None,
            account,
            guard: EntryGuard::begin(),
        }
    }

    pub fn run(&mut self) {
        if settings().engine == EngineName::Off {
            return;
        }
        let resting = self.region.history().skip();
        match (&self.region.loaded, resting) {
            (Err(reason), _) => self.fall_back(reason.clone(), EngineName::Off),
            (_, Some(reason)) => self.fall_back(reason, EngineName::Off),
            (Ok(loaded), None) => match self.run_tasks(loaded) {
                Ok(pending) => self.pending = Some(pending),
                Err(reason) => self.fail(reason),
            },
        }
    }

    fn run_tasks(&mut self, loaded: &'static Loaded) -> Result<Pending, Reason> {
        if !loaded.has_classic_streams() {
            return Err(Number::HOST_BOUND_STATE.because(
                "it uses C++ streams under a locale other than the classic one; use printf and snprintf",
            ));
        }
        if loaded.ostreams.iter().flatten().any(|ostream| ostream.width() != 0) {
            return Err(Number::HOST_BOUND_STATE.because(
                "a width that was set before the region waits for the first item that it prints; \
                 put `setw` before each item",
            ));
        }
        if !loaded.ostreams.iter().flatten().all(|ostream| ostream.has_file_buffer())
            || loaded.code.traits.logs && !output::standard_files_have_descriptors()
        {
            return Err(Number::HOST_BOUND_STATE.because(
                "it prints to a standard stream that leads into the program's own memory or code, which its text would \
                 reach too late; print after the region",
            ));
        }
        if libomp::may_nest(self.team, self.entry.openmp, loaded.code.traits.nested_teams) {
            return Err(Number::OPENMP_CONSTRUCT.because(
                "nesting is on, and it holds a `parallel` that can tell that a task gives it one thread; \
                 make that one plain loop, or leave the active levels at one",
            ));
        }
        self.split(loaded)?;
        self.entry.thread_locals = thread_locals::prepare(loaded, self.team, self.entry.openmp)?;
        let settings = settings();
        self.account.engine = settings.engine;
        log::debug!("{} is split into {} tasks", self.region.place, self.entry.tasks);
        if settings.wants_gpu && settings.engine == EngineName::Threads {
            self.warn(
                &Number::GPU
                    .because("the work runs on the CPU: only workers use a GPU; set OMR_ENGINE=processes"),
            );
        }
        if settings.check && self.trip > 0 {
            self.prepare_check(loaded);
        }
        match settings.engine {
            _ if self.trip == 0 => self.run_on_threads(loaded, Results::new(loaded)),
            EngineName::Threads => self.run_on_threads(loaded, Results::new(loaded)),
            _ if settings.always_sends => self.send(loaded, Results::new(loaded)),
            _ => self.place_automatically(loaded),
        }
    }

    fn split(&mut self, loaded: &'static Loaded) -> Result<(), Reason> {
        let Split::Loop(shape) = loaded.code.traits.split else {
            self.entry.tasks = self.team;
            return Ok(());
        };
        let probe = Runner::new(&HostNode::alone(loaded), &loaded.mapper, &self.entry).probe()?;
        let wanted = if self.is_serial { Some(1) } else { settings().tasks };
        let tasks = u64::from(shape.task_count(probe.trip, probe.partial_bytes, self.team, wanted));
        (self.probe, self.trip, self.entry.chunk) = (Some(probe), probe.trip, probe.chunk);
        self.entry.tasks = tasks.min(probe.trip.div_ceil(probe.chunk)) as u32;
        if probe.trip == 0 && probe.partial_bytes > 0 {
            // OpenMP combines the reductions even of an empty loop, and that can show: `&&` turns a 5 into a 1.
            self.entry.tasks = 1;
        }
        Ok(())
    }

    /// `before_end` runs if a task ends the program.
    fn threads<'a>(&'a self, loaded: &'static Loaded, before_end: &'a (dyn Fn() + Sync)) -> Threads<'a> {
        Threads {
            loaded,
            entry: &self.entry,
            threads: self.team,
            probe: self.probe,
            last_time: Duration::from_nanos(self.region.last_nanoseconds.load(Ordering::Relaxed)),
            stops: None,
            timeline: &self.account.on_host,
            logged: &self.logged,
            before_end,
        }
    }

    fn count_threads(&mut self, loaded: &Loaded) {
        self.account.usage.workers = self.team.min(self.entry.tasks);
        self.account.usage.variants = vec![loaded.mapper.variant];
    }

    /// Runs the tasks that `results` lacks.
    fn run_on_threads(&mut self, loaded: &'static Loaded, results: Results) -> Result<Pending, Reason> {
        self.count_threads(loaded);
        let threads::Outcome { pending, unordered } = self.threads(loaded, &|| self.finish()).run(results)?;
        self.note_order(unordered);
        Ok(pending)
    }

    /// `unordered` says why tasks have run their deferred code in any order, if they have.
    fn note_order(&mut self, unordered: Option<Reason>) {
        match unordered {
            Some(_) if self.region.loaded.as_ref().is_ok_and(|loaded| loaded.code.traits.is_ordered) => {}
            Some(why) if why.number == Number::HOST_BOUND_STATE => {
                let text =
                    "its `critical` blocks and updates take effect as the threads arrive, not in task order";
                self.say_once("note", &Number::UNORDERED.because(format!("{text}: {}", why.text)));
            }
            Some(reason) => self.fail(reason),
            None => {}
        }
    }

    fn names<'a>(&'a self, loaded: &'a Loaded) -> Names<'a> {
        Names { loaded, arguments: &self.entry.arguments, hints: &self.hints }
    }

    fn warn(&self, reason: &Reason) {
        // Losing an engine or a GPU affects every region, so each such warning is given once for the whole program.
        static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        if self.region.history().is_news(reason.number)
            && (![Number::ENGINE, Number::GPU].contains(&reason.number)
                || omr_support::lock(&SAID).insert(reason.text.clone()))
        {
            messages::say(Some(&self.region.place), "warning", reason);
        }
    }

    fn say_once(&self, level: &str, reason: &Reason) {
        if self.region.history().is_news(reason.number) {
            messages::say(Some(&self.region.place), level, reason);
        }
    }

    /// Commits the results, and returns the `errno` that the program should see. `None` means that nothing has changed,
    /// and the original region must run.
    pub fn retrieve(&mut self) -> Option<i32> {
        let (mut pending, loaded) = (self.pending.take()?, self.region.loaded.as_ref().ok()?);
        let errno = pending.results.errno.unwrap_or(self.entry.errno);
        let destructors = std::mem::take(&mut pending.results.thread_exits);
        let (names, mut difference) = (self.names(loaded), None);
        let committed = commit::commit(loaded, &self.entry, &names, pending, || {
            difference = self
                .reference
                .as_ref()
                .and_then(Reference::missing_change)
                .map(|address| names.describe(address));
        });
        if let Some(what) = difference {
            self.report_difference(&what);
        }
        if let Some(reason) = committed.as_ref().err().filter(|_| self.account.is_step) {
            self.stop_in_step(reason);
        }
        committed.map_err(|reason| self.fail(reason)).ok()?;
        thread_locals::register_destructors(self.team, &destructors);
        Some(errno)
    }

    fn fail(&mut self, reason: Reason) {
        self.region.history().fail(&reason);
        self.fall_back(reason, EngineName::Off);
    }

    fn fall_back(&mut self, reason: Reason, engine: EngineName) {
        let explained = |lead: &str| reason.number.because(format!("{lead}: {}", reason.text));
        self.account.engine = engine;
        self.account.fallback = Some(reason.clone());
        log::debug!("{} falls back to engine `{}`: {reason}", self.region.place, engine.name());
        if reason.number == Number::ENGINE {
            crate::remote::absences::note_engine_loss();
        }
        if reason.number == Number::DATASET {
            self.finish();
            messages::stop(Some(&self.region.place), &reason);
        }
        if settings().strict {
            self.finish();
            messages::stop(
                Some(&self.region.place),
                &explained("OMR_STRICT is set, and the region cannot be distributed"),
            );
        }
        self.warn(&explained(if engine == EngineName::Off {
            "the region runs as plain OpenMP"
        } else {
            "the region runs on the host's threads"
        }));
    }

    pub fn finish(&self) {
        // All three streams for errors lead to the same file, unless the program has redirected one.
        crate::process::output::deliver(&[None; _], &crate::process::early_errors::end_entry().0);
        self.region.last_nanoseconds.store(self.started.elapsed().as_nanos() as u64, Ordering::Relaxed);
        self.account.write(&self.region.place, self.entry.tasks, self.started);
    }
}
