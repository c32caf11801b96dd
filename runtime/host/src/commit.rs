//! Makes an entry's results take effect, all or none: memory, then deferred code, then output.

use std::sync::{Arc, Mutex};

use omr_engines::Batch;
use omr_format::bundle::Watch;
use omr_format::dataset::Writes;
use omr_format::log::{Event, Log};
use omr_format::memory::MemoryMap;
use omr_format::message::{Number, Reason};
use omr_format::protocol::Entry;
use omr_task::record::Record;
use omr_task::replay::{Replay, Touched};
use omr_task::undo::Undo;

use crate::memory::LiveMemory;
use crate::merge::{Mergeable, Obstacle};
use crate::names::Names;
use crate::node::HostNode;
use crate::region::Loaded;
use crate::results::{Phase, Results};
use crate::{datasets, libomp, output};

pub enum Memory {
    /// By tasks on the host.
    Written(Vec<Undo>),
    /// By tasks elsewhere.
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

pub fn check_changes<'a>(
    batches: &'a [Batch],
    memory: &LiveMemory,
    entry: &Entry,
    names: &Names<'_>,
) -> Result<Mergeable<'a>, Reason> {
    Mergeable::check(batches, &memory.0, entry.openmp.processors as usize).map_err(|obstacle| match obstacle {
        Obstacle::Malformed => outside_memory(),
        Obstacle::Conflict(address) => Number::CONFLICT.because(format!(
            "two workers changed {}, so nothing was merged; make it private or a reduction, or guard it with `atomic`",
            names.describe(address)
        )),
    })
}

/// On an error the program's memory is as it was before the entry. `merged` looks at it between the two steps.
pub fn commit(
    loaded: &'static Loaded,
    entry: &Entry,
    names: &Names<'_>,
    pending: Pending,
    merged: impl FnOnce(&Results),
) -> Result<(), Reason> {
    let traits = &loaded.code.traits;

    let (undos, adopted, memory) = match pending.memory {
        Memory::Written(undos) => (undos, None, None),
        Memory::Changed(batches, writes, memory) => {
            check_barriers(&traits.watches, &pending.results.phases)?;
            let mergeable = check_changes(&batches, &memory, entry, names)?;
            let adopted = datasets::adopt(&writes)?;
            // SAFETY: the map was read during this entry, and a correct program unmaps nothing that its region writes.
            (unsafe { mergeable.apply(traits.checks_deferred) }, Some(adopted), Some(memory))
        }
    };
    merged(&pending.results);
    let map = memory.as_deref().map(|memory| &memory.0);
    let replayed = holding(&loaded.locks, || replay(loaded, entry, pending.results.phases, map));
    replayed.inspect_err(|_| {
        undos.into_iter().for_each(Undo::apply);
        adopted.into_iter().for_each(datasets::Adopted::take_back);
    })
}

/// Other threads of the program may use the same critical sections. The locks are held throughout, so that a
/// replay can be taken back.
fn holding<R>(locks: &[usize], action: impl FnOnce() -> R) -> R {
    // Two regions may list the same locks in different orders.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = (locks.len() > 1).then(|| TURN.lock());
    locks.iter().copied().for_each(libomp::lock);
    let result = action();
    locks.iter().rev().copied().for_each(libomp::unlock);
    result
}

/// Tasks on workers did not wait for each other, which is right only if no data crosses a barrier.
fn check_barriers(watches: &[Watch], phases: &[Phase]) -> Result<(), Reason> {
    let mut earlier = Touched::new();
    for phase in phases {
        for (later, later_ranges) in phase.touched.iter().map(|(&watch, ranges)| (&watches[watch], ranges)) {
            let mut candidates = earlier
                .iter()
                .map(|(&watch, ranges)| (&watches[watch], ranges))
                .filter(|(watch, _)| watch.writes || later.writes);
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

fn replay(
    loaded: &'static Loaded,
    entry: &Entry,
    phases: Vec<Phase>,
    map: Option<&MemoryMap>,
) -> Result<(), Reason> {
    let mut from_phase = vec![Touched::new(); phases.len() + 1];
    for (index, phase) in phases.iter().enumerate().rev() {
        from_phase[index] = from_phase[index + 1].clone();
        include(&mut from_phase[index], phase);
    }
    let node = HostNode::alone(loaded);
    let mut replay = Replay::new(&node, loaded.modules(), entry);

    let last = phases.len().saturating_sub(1);
    for (index, phase) in phases.into_iter().enumerate() {
        replay.avoid(std::mem::take(&mut from_phase[index]));
        let updates = phase.updates.into_sorted();
        let is_writable = |address: u64| {
            datasets::contains(address)
                || map.is_none_or(|map| map.find(address).is_some_and(|mapping| mapping.writable))
        };
        if !updates
            .iter()
            .all(|&(address, kind, _)| is_writable(address) && is_writable(address + kind.bytes() as u64 - 1))
        {
            return Err(outside_memory());
        }
        // SAFETY: checked above for workers; on the host, these are the program's own accesses.
        unsafe { replay.update(updates, index == last)? };

        replay_log(loaded, &mut replay, &phase.ordered)?;

        // A reduction takes effect at the end of its phase.
        replay.avoid(from_phase[index + 1].clone());
        replay_log(loaded, &mut replay, &phase.closing)?;
        phase.partials.iter().try_for_each(|partial| replay.run(0, partial.site, &partial.record))?;
    }
    let printed = replay.commit();
    datasets::commit_entry();
    output::deliver(&loaded.ostreams, &printed);
    Ok(())
}

fn replay_log(loaded: &Loaded, replay: &mut Replay<'_>, log: &Log) -> Result<(), Reason> {
    let (mut task, mut objects, mut record) = (0, Vec::new(), Record::default());
    for event in log.events().flatten() {
        match event {
            Event::Task(number) => task = number,
            Event::Object(object) => objects.push(object),
            Event::Record { site } => {
                record.rebuild(&loaded.code.traits.sites[site as usize], &objects);
                objects.clear();
                replay.run(task, site as usize, &record)?;
            }
            output => replay.print(&output),
        }
    }
    Ok(())
}
