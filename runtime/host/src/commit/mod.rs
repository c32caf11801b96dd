//! Makes an entry's results take effect in the program, either all of them or none.
//!
//! A commit has four steps. The first two are only for tasks that ran on workers, since tasks on the host write in
//! place.
//!
//! 1. Check that no data crossed a barrier, that every target is writable, and that no two batches changed one word
//!    and no two tasks conflict on a file.
//! 2. Write the workers' changes into memory ([`merge`]), adopt their writes to datasets, and carry out their
//!    changes to files.
//! 3. Replay each phase in turn: its `critical` sections, then its `atomic` updates, then its reductions.
//! 4. Commit the leases and the datasets, and print the tasks' output.
//!
//! If the pass could not prove that deferred code keeps clear of what tasks touch, step 3 is *guarded*: each access is
//! checked, and the replay may fail. The old value of every byte that the tasks and the replay write is then saved
//! first, and the files are changed only afterwards.
//!
//! **Invariant.** When [`commit`] returns an error, the program's memory, datasets and files are as they were before these
//! tasks ran, and none of their output has been printed. The caller can therefore run the same iterations again.

pub mod merge;

use std::sync::{Arc, Mutex};

use omr_abi::bundle::{Traits, Watch};
use omr_abi::log::Event;
use omr_dataset::Writes;
use omr_engines::Batch;
use omr_engines::residence::step::{Done, Step};
use omr_memory::MemoryMap;
use omr_memory::diff::BlockChanges;
use omr_protocol::worker::Entry;
use omr_support::lock;
use omr_support::message::{Number, Reason};
use omr_task::deferred::replay::{Replay, Touched};
use omr_task::effects::ranges::Ranges;
use omr_task::effects::undo::Undo;

use crate::address_space::LiveMemory;
use crate::backlog::Backlog;
use crate::commit::merge::{Mergeable, Obstacle, Words};
use crate::datasets;
use crate::files::journal::Journal;
use crate::process::output;
use crate::region::Loaded;
use crate::region::names::Names;
use crate::results::node::HostNode;
use crate::results::{Phase, Results};

/// Where the tasks' writes to shared memory are when the commit begins.
pub enum Memory {
    /// Tasks on the host wrote in place, and their writes cannot be taken back.
    Written,
    /// Tasks on the host wrote in place, and saved the old bytes. The undos of the latest phase come first.
    Speculated(Vec<Undo>),
    /// Tasks ran on workers, so their changes to memory and to datasets are yet to be applied.
    Changed(Vec<Batch>, Writes, Arc<LiveMemory>),
}

/// The results of an entry whose tasks have all succeeded.
pub struct Pending {
    pub results: Results,
    pub memory: Memory,
}

fn outside_memory() -> Reason {
    Number::TASK_CRASH
        .because("a task changed what is not writable memory of the program; debug it with OMR_ENGINE=off")
}

/// On an error the program's memory is as it was before. `merged` is called once the tasks' writes are in memory and
/// before any deferred code runs, so that `OMR_CHECK` can compare them.
pub fn commit(
    loaded: &'static Loaded,
    entry: &Entry,
    names: &Names<'_>,
    Pending { mut results, memory }: Pending,
    merged: impl FnOnce(),
) -> Result<(), Reason> {
    commit_phases(loaded, entry, names, (&results.phases, &mut results.journal), memory, merged)?;
    // SAFETY: the program's own calls, made late.
    results.frees.into_iter().for_each(|block| unsafe { libc::free(block as *mut _) });
    Ok(())
}

/// Commits some of an entry's tasks, and returns the results that must wait for the others: the reductions and, where
/// nothing is checked against them, the updates and the logs that come after a task at home. They then have the same bits
/// however the entry is divided.
pub fn commit_stretch(
    loaded: &'static Loaded,
    entry: &Entry,
    names: &Names<'_>,
    mut results: Results,
    memory: Memory,
) -> Result<Results, Reason> {
    // No task is left to wait for.
    if results.next == entry.tasks {
        let phases = std::mem::take(&mut results.phases);
        return commit_phases(loaded, entry, names, (&phases, &mut results.journal), memory, || ())
            .map(|()| results);
    }
    let Memory::Changed(.., live) = &memory else { return Ok(results) };
    let is_guarded = loaded.code.traits.checks_deferred;
    // A task at home may close a file that a later one has printed to.
    if is_guarded || results.journal.has_text {
        results.fold_early_effects(entry)?;
    }
    check_update_targets(&results.phases, &live.map)?;
    let due = |phase: &mut Phase| Phase {
        updates: if is_guarded { std::mem::take(&mut phase.updates) } else { Default::default() },
        touched: std::mem::take(&mut phase.touched),
        ordered: std::mem::take(&mut phase.ordered),
        ..Phase::default()
    };
    let phases: Vec<Phase> = results.phases.iter_mut().map(due).collect();
    commit_phases(loaded, entry, names, (&phases, &mut results.journal), memory, || ()).map(|()| results)
}

fn commit_phases(
    loaded: &'static Loaded,
    entry: &Entry,
    names: &Names<'_>,
    (phases, journal): (&[Phase], &mut Journal),
    memory: Memory,
    merged: impl FnOnce(),
) -> Result<(), Reason> {
    let (traits, mut journal) = (&loaded.code.traits, std::mem::take(journal));
    let (undos, mut adopted) = match memory {
        Memory::Written => (None, None),
        Memory::Speculated(undos) => {
            debug_assert!(traits.speculates, "only a region that speculates saves old bytes");
            (Some(undos), None)
        }
        Memory::Changed(batches, writes, memory) => {
            check_barriers(&traits.watches, phases)?;
            journal.check()?;
            if lock(&memory.leases).has_double_free() {
                return Err(
                    Number::CONFLICT.because("two tasks freed one block; free it once, after the region")
                );
            }
            if lock(&memory.leases).frees_static_data() {
                return Err(Number::ALLOCATION.because(
                    "a task destroys an object of the host's that points into the host's libraries; destroy it after the region",
                ));
            }
            check_update_targets(phases, &memory.map)?;
            let mergeable = Mergeable::check(
                &batches,
                &memory.map,
                &words(traits, phases),
                // A new thread would end a residence.
                if omr_engines::heap::is_guarded() { 1 } else { entry.openmp.processors as usize },
            );
            let mergeable = mergeable.map_err(|obstacle| describe(obstacle, names))?;
            let adopted = datasets::adopt(&writes)?;
            // SAFETY: the map was read during this entry, and a correct program unmaps nothing that its region writes.
            let undos = unsafe { mergeable.apply(traits.checks_deferred) };
            (traits.checks_deferred.then_some(undos), Some((adopted, memory)))
        }
    };
    merged();
    // A replay that cannot fail may end the program.
    if undos.is_none() {
        journal.carry_out();
    }
    let printed = replay(loaded, entry, phases, undos.is_some()).inspect_err(|_| {
        undos.into_iter().flatten().for_each(Undo::apply);
        adopted.take().into_iter().for_each(|(adopted, _)| adopted.take_back());
    })?;
    journal.carry_out();
    adopted.iter().for_each(|(_, memory)| lock(&memory.leases).commit());
    datasets::commit_entry();
    log::debug!("an entry is committed, with {} phases", phases.len());
    print(loaded, phases, &printed);
    Ok(())
}

/// Makes the checks that can fail a correct program, for a step. That must happen before its writes can be seen, and so on the
/// steward's thread, which cannot fold the logs. `contested` has what two workers changed in blocks that stay.
pub fn check_step(step: &Step, done: &Done, contested: Vec<BlockChanges>) -> Result<(), Reason> {
    let (traits, mut phases) = (&step.region.traits, Vec::<Phase>::new());
    for (_, log) in done.logs.iter().filter(|_| !traits.watches.is_empty()) {
        let mut phase = 0;
        for event in log.events().flatten() {
            match event {
                Event::Task(_) => phase = 0,
                Event::Barrier => phase += 1,
                Event::Touched { watch, start, end } if (watch as usize) < traits.watches.len() => {
                    phases.resize_with(phases.len().max(phase + 1), Phase::default);
                    phases[phase].touched.entry(watch as usize).or_default().add(start..end);
                }
                _ => {}
            }
        }
    }
    check_barriers(&traits.watches, &phases)?;
    let check = |batches: &[Batch]| {
        Mergeable::check(batches, &step.surroundings.map, &words(traits, &phases), 1).map(drop)
    };
    check(&[contested])
        .and_then(|()| check(&done.batches))
        .map_err(|_| Number::CONFLICT.because("two workers changed one word"))
}

/// Applies the updates and reductions of phases that ran on the host's threads. Their `critical` sections and output
/// have already taken effect.
pub fn end_phase(loaded: &'static Loaded, entry: &Entry, phases: &[Phase]) -> Result<(), Reason> {
    replay(loaded, entry, phases, false).map(|printed| print(loaded, phases, &printed))
}

/// Applies a phase's updates when a `critical` section ends the program, because the exit handlers must see them.
pub fn update_before_end(loaded: &'static Loaded, entry: &Entry, phase: &Phase) {
    let node = HostNode::alone(loaded);
    let mut replay = Replay::new(&node, loaded.modules(), entry, &loaded.locks, false);
    // SAFETY: as in `replay`. Only a guarded replay can fail.
    drop(unsafe { replay.update(&phase.updates, false) });
}

fn describe(obstacle: Obstacle, names: &Names<'_>) -> Reason {
    match obstacle {
        Obstacle::Malformed => outside_memory(),
        Obstacle::Conflict(address) => Number::CONFLICT.because(format!(
            "two workers changed {}, so nothing was merged; make it private or a reduction, or guard it with `atomic`",
            names.describe(address)
        )),
    }
}

fn words<'a>(traits: &Traits, phases: &'a [Phase]) -> Words<'a> {
    let touched = phases.iter().flat_map(|phase| &phase.touched);
    let wider = touched.filter_map(|(&watch, ranges)| Some((traits.watches[watch].word?, ranges))).collect();
    Words { least_bytes: traits.word_bytes, wider }
}

fn check_update_targets(phases: &[Phase], map: &MemoryMap) -> Result<(), Reason> {
    let is_writable = |address: u64| {
        datasets::contains(address) || map.find(address).is_some_and(|mapping| mapping.writable)
    };
    let mut targets = phases.iter().flat_map(|phase| phase.updates.iter()).map(|update| update.target());
    if targets.all(|target| is_writable(target.start) && is_writable(target.end - 1)) {
        Ok(())
    } else {
        Err(outside_memory())
    }
}

/// Tasks on workers did not wait for each other, which is right only if no data crosses a barrier.
fn check_barriers(watches: &[Watch], phases: &[Phase]) -> Result<(), Reason> {
    fn across<'a>(
        watches: &'a [Watch],
        touched: &'a Touched,
    ) -> impl Iterator<Item = (&'a Watch, &'a Ranges)> {
        touched
            .iter()
            .map(|(&watch, ranges)| (&watches[watch], ranges))
            .filter(|(watch, _)| watch.across_barrier)
    }
    let mut earlier = Touched::new();
    for phase in phases {
        for (later, later_ranges) in across(watches, &phase.touched) {
            let mut candidates = across(watches, &earlier).filter(|(watch, _)| {
                (watch.writes || later.writes) && !(watch.is_thread_local && later.is_thread_local)
            });
            if let Some((earlier, _)) =
                candidates.find(|(_, ranges)| later_ranges.iter().any(|range| ranges.overlaps(range)))
            {
                return Err(Number::OVERLAP.because(format!(
                    "{} before a barrier and {} after it may be the same memory; tag each loop as a region of its own",
                    earlier.name, later.name
                )));
            }
        }
        include(&mut earlier, phase);
    }
    Ok(())
}

fn include(all: &mut Touched, phase: &Phase) {
    phase.touched.iter().for_each(|(&watch, ranges)| all.entry(watch).or_default().extend(ranges));
}

/// Prints the tasks' output. In a region with `critical` sections all of it is in `replayed`, in its place among
/// theirs. In any other it is still in the phases.
fn print(loaded: &Loaded, phases: &[Phase], replayed: &Backlog) {
    let unreplayed = phases.iter().map(|phase| &phase.ordered).filter(|_| !loaded.has_criticals());
    unreplayed.chain([replayed]).for_each(|log| log.read(|bytes| output::deliver(&loaded.ostreams, bytes)));
}

/// Runs the deferred code of all phases, and returns the output without printing it.
fn replay(
    loaded: &'static Loaded,
    entry: &Entry,
    phases: &[Phase],
    is_guarded: bool,
) -> Result<Backlog, Reason> {
    if phases.is_empty() {
        return Ok(Backlog::default());
    }
    // Element `i` holds what tasks touched in phase `i` and in all later ones.
    let mut from_phase = vec![Touched::new(); phases.len() + 1];
    for (index, phase) in phases.iter().enumerate().rev().filter(|_| is_guarded) {
        from_phase[index] = from_phase[index + 1].clone();
        include(&mut from_phase[index], phase);
    }
    let not_updated = Mutex::new(None);
    let before_end = || lock(&not_updated).iter().for_each(|&phase| update_before_end(loaded, entry, phase));
    let node = HostNode { before_end: &before_end, prints_late: true, ..HostNode::alone(loaded) };
    let mut replay = Replay::new(&node, loaded.modules(), entry, &loaded.locks, is_guarded);
    let run = |replay: &mut Replay<'_>, log: &Backlog| {
        let mut task = 0;
        log.try_read(|bytes| {
            replay
                .run_log(bytes, &mut task, |_| true)
                .map(|()| lock(&node.printed).append(replay.take_output()))
        })
    };

    for (index, phase) in phases.iter().enumerate() {
        replay.avoid(std::mem::take(&mut from_phase[index]), vec![&phase.updates]);
        replay.check_updates(&phase.updates.bounds(), phase.updates.iter())?;
        if loaded.has_criticals() {
            *lock(&not_updated) = Some(phase);
            run(&mut replay, &phase.ordered)?;
            *lock(&not_updated) = None;
        }
        // SAFETY: targets that came from workers were checked. Those from the host's tasks are the program's own
        // accesses.
        unsafe { replay.update(&phase.updates, index + 1 < phases.len() || !phase.closing.is_empty())? };

        // A reduction takes effect at the end of its phase.
        replay.avoid(from_phase[index + 1].clone(), Vec::new());
        run(&mut replay, &phase.closing)?;
        phase.partials.iter().try_for_each(|partial| replay.run(0, partial.site, &partial.record))?;
    }
    let mut printed = std::mem::take(&mut *lock(&node.printed));
    printed.append(replay.take_output());
    replay.commit();
    Ok(printed)
}
