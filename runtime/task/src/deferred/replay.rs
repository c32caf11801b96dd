//! Runs the reducer: combines partial results, and replays deferred code on the host.
//!
//! A [`Replay`] rebuilds each record's objects at new addresses, and calls the site's function on them. It is *guarded*
//! if the pass could not prove that this code keeps clear of what tasks touch. Each access is then checked, and one
//! that fails ends the replay with an error.
//!
//! **Invariant.** A guarded replay can be taken back until [`Replay::commit`]. It saves old bytes, postpones freeing
//! the program's allocations, and keeps the locks that it has taken. No replay prints: its output goes to a log.

use std::collections::BTreeMap;

use omr_abi::bundle::SiteKind;
use omr_abi::log;
use omr_abi::log::{Event, Log};
use omr_abi::span::Span;
use omr_abi::update::Update;
use omr_protocol::worker::Entry;
use omr_support::message::{Number, Reason};

use crate::effects::guard::Guard;
pub use crate::effects::guard::Touched;
use crate::effects::record::Record;
use crate::effects::totals::Totals;
use crate::module::{Mapper, Reducer};
use crate::node::Node;
use crate::state::Task;
use crate::state::heap::{Heap, used_after_giving};
use crate::state::locks::Locks;
use crate::state::ostream::Ostream;

/// Folds one task's partial results into those of the tasks before it. With a `series`, it folds each of those instead, which it
/// copies into `from`.
pub fn combine(
    node: &dyn Node,
    modules: (&Mapper, &Reducer),
    entry: &Entry,
    site: usize,
    into: &mut Record,
    from: &Record,
    series: Option<&[u8]>,
) -> Result<(), Reason> {
    let (mapper, reducer) = modules;
    let function = reducer.sites[site].1.filter(|_| into.has_shape_of(from));
    let function = function.ok_or_else(|| {
        Number::OVERLAP
            .because("tasks disagree on the size of a reduction; give every thread the same section")
    })?;
    // SAFETY: clang's reduction function takes two lists, and these have one shape.
    let fold = || unsafe {
        std::mem::transmute::<usize, unsafe extern "C" fn(usize, usize)>(function)(into.list(), from.list())
    };
    Task::new(node, mapper, entry).enter(|| {
        let Some(series) = series else { return fold() };
        for partials in series.chunks_exact(from.partials().map(<[u8]>::len).sum::<usize>().max(1)) {
            from.set_partials(partials);
            fold();
        }
    });
    Ok(())
}

/// Applies deferred effects to the host's memory. If it is guarded, dropping it takes them back.
pub struct Replay<'a> {
    task: Task<'a>,
    reducer: &'a Reducer,
    /// The addresses of the locks that updates name by number.
    lock_addresses: &'a [usize],
    scratch: Record,
}

impl<'a> Replay<'a> {
    pub fn new(
        node: &'a dyn Node,
        (mapper, reducer): (&'a Mapper, &'a Reducer),
        entry: &'a Entry,
        lock_addresses: &'a [usize],
        is_guarded: bool,
    ) -> Self {
        let mut task = Task::new(node, mapper, entry);
        task.is_in_deferred_code = true;
        if is_guarded {
            (task.guard, task.locks) = (Some(Guard::default()), Locks::keeping());
        }
        Self { task, reducer, lock_addresses, scratch: Record::default() }
    }

    /// Sets what the following effects must not overlap: what tasks have touched, and the targets of updates that are yet
    /// to be made.
    pub fn avoid(&mut self, touched: Touched, updated: Vec<&'a Totals>) {
        if let Some(guard) = &mut self.task.guard {
            (guard.touched, guard.updated) = (touched, updated);
        }
    }

    /// Checks updates, whose targets lie within `bounds`, against what tasks have touched.
    pub fn check_updates(
        &self,
        bounds: &std::ops::Range<u64>,
        mut updates: impl Iterator<Item = Update>,
    ) -> Result<(), Reason> {
        let Some(guard) = &self.task.guard else { return Ok(()) };
        let check = |range: &_| guard.check_touched(self.task.mapper, range, true);
        check(bounds).or_else(|_| updates.try_for_each(|update| check(&update.target())))
    }

    /// Applies the updates. `may_fail_later` says that a later step of this replay may fail, so the old bytes must be
    /// saved.
    ///
    /// # Safety
    /// Every target must be writable memory of the program.
    pub unsafe fn update(&mut self, totals: &Totals, may_fail_later: bool) -> Result<(), Reason> {
        let task = &mut self.task;
        if let Some(guard) = task.guard.as_mut().filter(|_| may_fail_later || !self.lock_addresses.is_empty())
        {
            for update in totals.iter() {
                if let Some(&lock) =
                    update.kind.lock().and_then(|number| self.lock_addresses.get(usize::from(number)))
                {
                    task.locks.enter(task.node, lock)?;
                    task.locks.leave(task.node);
                }
                if may_fail_later {
                    // SAFETY: by the contract above.
                    unsafe { guard.undo.save(update.address as usize, update.kind.bytes()) };
                }
            }
        }
        // SAFETY: by the contract above, and any locks that are kept have just been taken.
        unsafe { task.locks.apply(task.node, self.lock_addresses, totals.iter()) };
        Ok(())
    }

    /// Runs the records of a log whose sites are wanted, and adds its output in its place among theirs. `task` is the number
    /// of the task that the log starts in, and is kept up to date.
    pub fn run_log(
        &mut self,
        bytes: &[u8],
        task: &mut u32,
        is_wanted: impl Fn(&SiteKind) -> bool,
    ) -> Result<(), Reason> {
        let (mut objects, mut record) = (Vec::new(), std::mem::take(&mut self.scratch));
        for event in log::events(bytes).flatten() {
            match event {
                Event::Task(number) => *task = number,
                Event::Object(object) => objects.push(object),
                Event::Record { site } => {
                    let description = &self.task.mapper.traits.sites[site as usize];
                    if is_wanted(&description.kind) {
                        record.rebuild(description, &objects);
                        self.run(*task, site as usize, &record)?;
                    }
                    objects.clear();
                }
                _ if event.is_output() => self.task.log.push(&event),
                _ => {}
            }
        }
        self.scratch = record;
        Ok(())
    }

    /// Runs a site's code on behalf of task `number`.
    pub fn run(&mut self, number: u32, site: usize, record: &Record) -> Result<(), Reason> {
        let task = &mut self.task;
        let allocations = || record.objects.iter().filter(|object| object.on_heap);
        for object in allocations() {
            task.heap.insert(object.start as *mut _, object.bytes);
        }
        let kind = &task.mapper.traits.sites[site].kind;
        let keeps_heap = matches!(kind, SiteKind::Critical { keeps_heap: true, .. });
        if let Some(guard) = &mut task.guard {
            guard.record = Some(record);
            guard.written = matches!(kind, SiteKind::Critical { is_searched: true, .. }).then(Vec::new);
        }
        task.start(Span { first: number, end: number + 1 });
        task.call(self.reducer.sites[site].0, record.inputs())?;
        task.ostreams.finish(&mut task.log);
        if let Some(written) = task.guard.as_mut().and_then(|guard| guard.written.take()) {
            search(&task.heap, record, &written, keeps_heap)?;
        }
        if !keeps_heap {
            for object in allocations().filter(|object| task.heap.remove(object.start).is_some()) {
                // SAFETY: `Record::rebuild` allocated it, and the site's code neither freed nor kept it.
                unsafe { libc::free(object.start as *mut _) };
            }
        }
        Ok(())
    }

    /// The output so far. It must wait for [`Self::commit`] if the replay is guarded.
    pub fn take_output(&mut self) -> Log {
        std::mem::take(&mut self.task.log)
    }

    /// Makes the effects permanent, and carries out the postponed printing and frees.
    pub fn commit(mut self) {
        let Some(guard) = self.task.guard.take() else { return };
        guard.printed.iter().for_each(|(stream, text)| Ostream(*stream).pass_on(text.as_deref()));
        for start in guard.frees {
            // SAFETY: the program's own call, made late.
            unsafe { libc::free(start as *mut _) };
        }
    }
}

/// Fails if a site has left a pointer to a part of its record that is about to go.
fn search(
    heap: &Heap,
    record: &Record,
    written: &[(u64, u64, bool)],
    keeps_heap: bool,
) -> Result<(), Reason> {
    let copies = record.objects.iter().filter(|object| object.on_heap && heap.find(object.start).is_some());
    let copies: BTreeMap<u64, u64> = copies.map(|copy| (copy.start, copy.bytes as u64)).collect();
    let goes = |pointer: u64| {
        let is_in_copy =
            || copies.range(..=pointer).next_back().is_some_and(|(start, bytes)| pointer - start <= *bytes);
        record.contains(pointer) || !keeps_heap && is_in_copy()
    };
    let lasts = |&&(start, bytes, was_private): &&(u64, u64, bool)| {
        let is_allocated =
            || heap.find(start).is_some_and(|(first, size)| start + bytes <= first + size as u64);
        !was_private || is_allocated() && !goes(start)
    };
    let kept = copies.iter().map(|(&start, &bytes)| (start, bytes)).filter(|_| keeps_heap);
    let mut lasting = written.iter().filter(lasts).map(|&(start, bytes, _)| (start, bytes)).chain(kept);
    let has_pointer = |(start, bytes): (u64, u64)| {
        // A write may be only a piece of a pointer. But a word that runs past its allocation is none, whatever an earlier
        // owner has left there.
        let limit = heap.find(start).filter(|&(first, size)| start + bytes <= first + size as u64);
        let limit = limit.map_or(u64::MAX, |(first, size)| first + size as u64);
        let words = (start & !7..start + bytes).step_by(8).filter(|word| word + 8 <= limit);
        // SAFETY: the site has written there, the program's memory is freed only at the commit, and no word straddles a page.
        words.map(|word| unsafe { *(word as *const u64) }).any(goes)
    };
    if lasting.any(has_pointer) { Err(used_after_giving()) } else { Ok(()) }
}

impl Drop for Replay<'_> {
    fn drop(&mut self) {
        if let Some(guard) = self.task.guard.take() {
            guard.undo.apply();
            for start in self.task.heap.starts() {
                // SAFETY: the replay allocated it, and every pointer to it has just been taken back.
                unsafe { libc::free(start as *mut _) };
            }
        }
        self.task.locks.release_all(self.task.node);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_that_runs_past_its_allocation_is_no_pointer() {
        let kind = SiteKind::Reduction(Vec::new());
        let site = omr_abi::bundle::Site { pointers: 0, private_pointers: 0, deep: false, kind };
        let mut record = Record::default();
        record.rebuild(&site, &[log::Captured { origin: 64, on_heap: false, bytes: &[0; 8] }]);
        let mut memory = [0, record.inputs() as u64];
        let start = memory.as_mut_ptr();
        let finds_pointer = |bytes: usize| {
            let mut heap = Heap::default();
            heap.insert(start.cast(), bytes);
            search(&heap, &record, &[(start as u64, 10, true)], true).is_err()
        };
        assert!(finds_pointer(16));
        assert!(!finds_pointer(10));
    }
}
