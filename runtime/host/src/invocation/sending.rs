//! Runs an entry's remaining tasks on the engine, apart from those that [go home](super::homecoming).

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use omr_abi::bundle::Split;
use omr_abi::span::Span;
use omr_engines::{Division, Outcome, Trapped, Usage};
use omr_protocol::worker::{Ending, Entry};
use omr_support::message::{Number, Reason};

use super::Invocation;
use super::homecoming::{Homecoming, Stop};
use crate::commit::{self, Memory, Pending};
use crate::process::{messages, output, symbols};
use crate::region::{Loaded, library_state};
use crate::remote::{self, Answer, Destination, Request};
use crate::residence;
use crate::results::Results;
use crate::settings::{EngineName, settings};

/// After these, the host's threads can still run the tasks.
const OF_THE_WORKERS: [Number; 3] = [Number::ENGINE, Number::NO_CODE, Number::LOG_SIZE];

impl Invocation {
    /// The host has run the tasks that `results` has. Those cannot be taken back, so if there are any and the engine
    /// fails, the others run on the host's threads too.
    pub(super) fn send(&mut self, loaded: &'static Loaded, results: Results) -> Result<Pending, Reason> {
        if results.next == 0
            && let Some(pending) = self.step_if_it_pays(loaded)
        {
            return Ok(pending);
        }
        let (started, pending) = (Instant::now(), self.send_stretches(loaded, results));
        self.account.add(residence::take_interlude(&self.region.place));
        if pending.is_ok() && self.account.host_tasks == 0 {
            let Usage { bytes_in, bytes_out, .. } = self.account.usage;
            self.region.history().was_sent(bytes_in + bytes_out, started.elapsed());
        }
        pending
    }

    fn send_stretches(&mut self, loaded: &'static Loaded, mut results: Results) -> Result<Pending, Reason> {
        let (traits, first) = (&loaded.code.traits, results.next);
        let last_task_waits = matches!(traits.split, Split::Loop(shape) if shape.last_task_waits);
        let plan = RefCell::new(Homecoming::new(self.entry.tasks, last_task_waits, traits.has_traps));
        self.account.host_tasks = first;
        while results.next < self.entry.tasks {
            let (mut attempt, accepted) = (results.copy(), self.account.usage.nodes.clone());
            let sent = match self.run_on_engine(loaded, &mut attempt, &plan) {
                Ok(memory) if results.next == 0 && !plan.borrow().has_any() => {
                    return Ok(Pending { results: attempt, memory });
                }
                sent => sent,
            };
            match sent.and_then(|memory| {
                commit::commit_stretch(loaded, &self.entry, &self.names(loaded), attempt, memory)
            }) {
                Ok(committed) => results = self.run_home(loaded, committed, &mut plan.borrow_mut()),
                Err(reason) => {
                    self.account.usage.nodes = accepted;
                    let stop = plan.borrow_mut().take_stop();
                    match stop {
                        Some(Stop::Retry) => {}
                        Some(Stop::TooMany) => {
                            return self.finish_on_host(loaded, results, many_tasks(&reason));
                        }
                        None => return self.finish_on_host(loaded, results, reason),
                    }
                }
            }
        }
        let plan = plan.into_inner();
        match plan.at_home.as_ref().filter(|_| plan.are_too_many()) {
            Some((_, why)) => self.fall_back(many_tasks(why), EngineName::Threads),
            None => plan.note().iter().for_each(|note| self.say_once("note", note)),
        }
        Ok(Pending { results, memory: Memory::Written })
    }

    fn run_home(&mut self, loaded: &'static Loaded, results: Results, plan: &mut Homecoming) -> Results {
        let Some((home, not_begun, why)) = plan.take_tasks() else { return results };
        log::debug!("{} runs tasks {home:?} at home: {why}", self.region.place);
        let before_end = || self.finish();
        let (results, unordered) =
            self.threads(loaded, &before_end).run_home(results, &home, not_begun, &why);
        // Tasks that stood by may have run too.
        let joined = results.next - not_begun;
        plan.count(joined, &why);
        self.account.host_tasks += home.len() as u32 + joined;
        // A guarded commit has run the blocks of the later tasks already.
        self.note_order(unordered.or(loaded.code.traits.checks_deferred.then_some(why)));
        results
    }

    fn finish_on_host(
        &mut self,
        loaded: &'static Loaded,
        results: Results,
        reason: Reason,
    ) -> Result<Pending, Reason> {
        if results.next == 0 && !OF_THE_WORKERS.contains(&reason.number) {
            return Err(reason);
        }
        if results.next > 0 && reason.number != Number::ENGINE {
            self.region.history().costs.give_up_engine();
        }
        if reason.number == Number::HOST_BOUND_STATE {
            self.region.history().fail(&reason);
        }
        self.fall_back(reason.clone(), EngineName::Threads);
        self.account.host_tasks += self.entry.tasks - results.next;
        if results.next == 0 || loaded.code.traits.split != Split::Team {
            return self.run_on_threads(loaded, results);
        }
        let (rest, before_end) = (Vec::from_iter(results.next..self.entry.tasks), || self.finish());
        let (results, _) =
            self.threads(loaded, &before_end).run_home(results, &rest, self.entry.tasks, &reason);
        Ok(Pending { results, memory: Memory::Written })
    }

    /// The ranges that the `input` or the `output` clauses name, as start and end.
    pub(super) fn clause(&self, is_input: bool) -> Vec<(u64, u64)> {
        let items = self.hints.iter().filter(|hint| hint.is_input == is_input);
        items.map(|hint| (hint.start, hint.start.saturating_add(hint.bytes))).collect()
    }

    pub(super) fn division(&self, loaded: &Loaded, tasks: Span) -> Division {
        let (split, Entry { tasks: all, chunk, .. }) = (loaded.code.traits.split, &self.entry);
        Division { split, first: tasks.first, tasks: *all, trip: self.trip, chunk: *chunk }
    }

    pub(super) fn request<'a>(&self, loaded: &'static Loaded, entry: &'a Entry, tasks: Span) -> Request<'a> {
        let named =
            if settings().staging.is_some() { self.names(loaded).ranges(self.trip) } else { Vec::new() };
        let division = Division { tasks: entry.tasks, chunk: entry.chunk, ..self.division(loaded, tasks) };
        // `OMR_CHECK` compares which bytes have changed, so workers must fetch even the arrays that they overwrite.
        let overwrites = if settings().check { Vec::new() } else { self.names(loaded).overwrites(self.trip) };
        Request {
            place: &self.region.place,
            loaded,
            entry,
            division,
            tasks,
            overwrites,
            inputs: self.clause(true),
            outputs: self.clause(false),
            named,
            singly: false,
            sends_home: &|_| false,
        }
    }

    /// Whether some tasks can take effect before the others.
    fn lets_tasks_go_home(&self, loaded: &Loaded) -> bool {
        let traits = &loaded.code.traits;
        // A task on a worker might poll for what one at home is yet to do. Writes to datasets are committed together.
        // A commit that is guarded or prints to files would run `ordered` blocks before those of an earlier task at home.
        !(traits.is_ordered && (traits.checks_deferred || traits.uses_files))
            && !traits.has_barriers
            && !traits.polls
            && !self.guard.is_counted
            && !settings().check
    }

    /// Runs the next stretch of the tasks that `results` lacks.
    fn run_on_engine(
        &mut self,
        loaded: &'static Loaded,
        results: &mut Results,
        plan: &RefCell<Homecoming>,
    ) -> Result<Memory, Reason> {
        let stretch = plan.borrow_mut().stretch(results.next);
        let singly = plan.borrow().singly;
        if stretch.size() == 0 {
            return Ok(Memory::Written);
        }
        if !self.guard.is_alone {
            return Err(Number::ENGINE.because(
                "a program with datasets sends one region at a time; enter them one after the other",
            ));
        }
        if let Some(reason) = &loaded.host_only {
            return Err(reason.clone());
        }
        if loaded.code.traits.polls && settings().staging.is_some() {
            return Err(Number::NO_CODE.because(
                "it polls a `volatile`, which nodes behind a store cannot see change; test the flag between entries",
            ));
        }
        library_state::check_travels(loaded)?;
        self.entry.has_new_handler = symbols::has_new_handler();
        let may_go_home = self.lets_tasks_go_home(loaded);
        let sends_home = &|trapped: &Trapped| may_go_home && plan.borrow_mut().admit(trapped);
        let request = Request { singly, sends_home, ..self.request(loaded, &self.entry, stretch) };
        let division = request.division;
        let Answer { outcome, memory } =
            remote::run(Destination::Engine, request, results, &mut self.account.usage)?;
        self.account.usage.warnings.iter().for_each(|warning| self.warn(warning));
        if loaded.code.traits.split == Split::Team && self.team < self.account.usage.slots {
            self.say_team_is_small();
        }
        match outcome {
            Outcome::Finished(batches, writes) => Ok(Memory::Changed(batches, writes, memory)),
            Outcome::Ended { span, .. } if !plan.borrow_mut().lets_end(span) => {
                Err(Number::HOST_BOUND_STATE.because("a task ends the program after one that needs the host"))
            }
            Outcome::Ended { span, log, ending } => {
                let print = |bytes: &[u8]| output::deliver(&loaded.ostreams, bytes);
                results.phases.iter().for_each(|phase| phase.ordered.read(print));
                print(&log.0);
                if ending == Ending::Abort {
                    let tasks = division.describe(span);
                    let text = format!("a task aborted within {tasks}; debug it with OMR_ENGINE=off");
                    messages::say(Some(&self.region.place), "error", &Number::TASK_CRASH.because(text));
                }
                self.finish();
                output::end_program(ending)
            }
        }
    }

    fn say_team_is_small(&self) {
        static SAID: AtomicBool = AtomicBool::new(false);
        if !SAID.swap(true, Ordering::Relaxed) {
            let (team, slots) = (self.team, self.account.usage.slots);
            let text = format!(
                "this region can see its team, so it has one task per thread: {team}, where the workers could run {slots}; \
                 raise OMP_NUM_THREADS or its num_threads clause to at least {slots}"
            );
            messages::say(Some(&self.region.place), "note", &Number::SMALL_TEAM.because(text));
        }
    }
}

fn many_tasks(trap: &Reason) -> Reason {
    trap.number.because(format!(
        "too many tasks need the host: {}; `omr explain` has the remedy, or keep that out of most iterations",
        trap.text
    ))
}
