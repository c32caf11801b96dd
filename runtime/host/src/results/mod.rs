//! Folds tasks' logs into one result for each phase. Folding changes nothing in the program's shared memory; the commit
//! does that.
//!
//! Logs arrive by span, in any order. Folding a log combines its partial results and `atomic` updates with those of the
//! tasks before it. Its `critical` records and output cannot be combined, so they are queued.
//!
//! **Invariant.** [`Results::add`] folds each span's log exactly once, in task order: all tasks before `next` are
//! folded, and the logs of later ones wait in `early`. A floating-point reduction thus has the same bits whichever
//! worker finishes first. The host's threads call [`Results::fold`] directly, and are then responsible for the order
//! and for `next`.
//!
//! [`node`] is the host as tasks see it, and [`scalars`] serves `OMR_CHECK`. A
//! new kind of log event is handled in [`Results::fold`].

pub mod node;
pub mod scalars;
mod task_settings;

use std::collections::BTreeMap;

use omr_abi::bundle::SiteKind;
use omr_abi::log;
use omr_abi::log::{Captured, Event, Log, OBJECTS_BEFORE_PARTIALS, ThreadExit};
use omr_abi::span::Span;
use omr_abi::update::Update;
use omr_protocol::worker::Entry;
use omr_support::message::{Number, Reason};
use omr_task::deferred::replay;
use omr_task::deferred::replay::Touched;
use omr_task::effects::record::Record;
use omr_task::effects::totals::Totals;

use crate::backlog::Backlog;
use crate::files::journal::Journal;
use crate::region::Loaded;
use crate::results::node::HostNode;
use crate::settings::settings;

/// A reduction, folded over the tasks so far.
pub struct Partial {
    pub site: usize,
    pub record: Record,
    /// With `OMR_CHECK`, each item's largest floating-point magnitude in any task.
    pub magnitudes: Vec<f64>,
}

/// What tasks left for the host between two barriers.
#[derive(Default)]
pub struct Phase {
    pub updates: Totals,
    pub touched: Touched,
    pub partials: Vec<Partial>,
    /// Output and `critical` records, in task order.
    pub ordered: Backlog,
    /// The records of reductions that cannot be folded, in task order.
    pub closing: Backlog,
}

pub struct Results {
    loaded: &'static Loaded,
    pub phases: Vec<Phase>,
    /// The first task that is not yet folded in.
    pub next: u32,
    /// The `errno` that thread 0 of a team left, if it changed it.
    pub errno: Option<i32>,
    pub thread_exits: Vec<ThreadExit>,
    /// The blocks to free when the whole entry is committed.
    pub frees: Vec<u64>,
    /// Of all the logs that were added, also those that wait.
    pub journal: Journal,
    early: BTreeMap<u32, (Span, Backlog)>,
    scratch: Record,
}

/// How far a span's log has been read: its current task and phase, and how many reductions that phase has had.
#[derive(Default, Clone, Copy)]
pub struct Cursor {
    pub task: u32,
    phase: usize,
    reductions: usize,
}

/// Says who handles a log's output, its `critical` records and its touched ranges.
#[derive(Clone, Copy, PartialEq)]
pub enum Effects {
    /// They wait in the phase for the commit.
    Kept,
    /// The caller handles them, so folding skips them.
    Callers,
}

fn malformed() -> Reason {
    Number::ENGINE.because("a worker's results are malformed; check that node's memory and OpenMR's version")
}

impl Results {
    pub fn new(loaded: &'static Loaded) -> Self {
        Self {
            loaded,
            phases: Vec::new(),
            next: 0,
            errno: None,
            thread_exits: Vec::new(),
            frees: Vec::new(),
            journal: Journal::default(),
            early: BTreeMap::new(),
            scratch: Record::default(),
        }
    }

    /// Copies results that were folded with [`Effects::Callers`], and so have no output, `critical` records or ranges.
    pub fn copy(&self) -> Self {
        let partial = |partial: &Partial| Partial {
            site: partial.site,
            record: partial.record.copy(&self.loaded.code.traits.sites[partial.site]),
            magnitudes: partial.magnitudes.clone(),
        };
        let phase = |phase: &Phase| Phase {
            updates: phase.updates.clone(),
            partials: phase.partials.iter().map(partial).collect(),
            closing: phase.closing.clone(),
            ..Phase::default()
        };
        Self {
            phases: self.phases.iter().map(phase).collect(),
            next: self.next,
            errno: self.errno,
            thread_exits: self.thread_exits.clone(),
            frees: self.frees.clone(),
            ..Self::new(self.loaded)
        }
    }

    pub fn add(&mut self, entry: &Entry, span: Span, log: Log) -> Result<(), Reason> {
        let log = if self.loaded.code.traits.uses_files { self.journal.take_from(span, log) } else { log };
        if span.first != self.next {
            return self.add_backlog(entry, span, log.into());
        }
        self.fold(entry, &log.0, &mut Cursor::default(), Effects::Kept)?;
        self.add_backlog(entry, span, Backlog::default())
    }

    pub fn add_backlog(&mut self, entry: &Entry, span: Span, log: Backlog) -> Result<(), Reason> {
        debug_assert!(span.first >= self.next, "a span's log arrived after it was folded");
        self.early.insert(span.first, (span, log));
        while let Some((span, log)) = self.take_due() {
            let mut cursor = Cursor::default();
            log.try_read(|bytes| self.fold(entry, bytes, &mut cursor, Effects::Kept).map(drop))?;
            self.next = span.end;
        }
        Ok(())
    }

    /// The waiting log whose turn has come.
    pub fn take_due(&mut self) -> Option<(Span, Backlog)> {
        self.early.remove(&self.next)
    }

    /// Folds all of the waiting logs but their reductions, which go on waiting. The rest is then out of task order.
    pub fn fold_early_effects(&mut self, entry: &Entry) -> Result<(), Reason> {
        let sites = &self.loaded.code.traits.sites;
        let reduces = |site: u32| sites.get(site as usize).is_some_and(|site| site.kind.ends_phase());
        for (first, (span, log)) in std::mem::take(&mut self.early) {
            let (mut reductions, mut cursor) = (Backlog::default(), Cursor::default());
            log.try_read(|bytes| {
                let (mut effects, mut unplaced) = (Log::default(), Vec::new());
                for event in log::events(bytes) {
                    let event = event.map_err(|_| malformed())?;
                    let (is_reduction, is_effect) = match event {
                        // They belong to the record that follows.
                        Event::Object(_) => (false, false),
                        Event::Task(_) => (true, true),
                        Event::Record { site } => (reduces(site), !reduces(site)),
                        _ => (false, true),
                    };
                    unplaced.push(event);
                    if is_reduction {
                        unplaced.iter().for_each(|event| reductions.push(event));
                    }
                    if is_effect {
                        unplaced.iter().for_each(|event| effects.push(event));
                    }
                    unplaced.retain(|_| !is_reduction && !is_effect);
                }
                self.fold(entry, &effects.0, &mut cursor, Effects::Kept).map(drop)
            })?;
            self.early.insert(first, (span, reductions));
        }
        Ok(())
    }

    /// Folds part of a log. Returns whether it skipped output or `critical` records that the caller must handle.
    pub fn fold(
        &mut self,
        entry: &Entry,
        bytes: &[u8],
        cursor: &mut Cursor,
        effects: Effects,
    ) -> Result<bool, Reason> {
        let (traits, is_kept) = (&self.loaded.code.traits, effects == Effects::Kept);
        let (mut objects, mut has_effects) = (Vec::new(), false);
        let mut last_objects = Vec::new();
        for event in log::events(bytes) {
            match event.map_err(|_| malformed())? {
                Event::Series(packed) => self.fold_series(entry, cursor, &last_objects, packed)?,
                Event::Task(task) => *cursor = Cursor { task, ..Cursor::default() },
                Event::Barrier => (cursor.phase, cursor.reductions) = (cursor.phase + 1, 0),
                Event::Object(object) => objects.push(object),
                Event::Updates { packed, .. } => self.phase(cursor).updates.add_all(Update::unpack(packed)),
                Event::Touched { watch, .. } if watch as usize >= traits.watches.len() => {
                    return Err(malformed());
                }
                Event::Touched { watch, start, end } if is_kept => {
                    self.phase(cursor).touched.entry(watch as usize).or_default().add(start..end)
                }
                Event::Touched { .. } => {}
                Event::Errno(errno) => self.errno = Some(errno),
                Event::ThreadExit(exit) => self.thread_exits.push(exit),
                Event::Free(block) => self.frees.push(block),
                record @ Event::Record { site } => {
                    match traits.sites.get(site as usize).map(|site| &site.kind) {
                        Some(SiteKind::Reduction(items))
                            if objects.len() == items.len() + OBJECTS_BEFORE_PARTIALS =>
                        {
                            self.fold_partial(entry, cursor, site as usize, &objects, false)?;
                        }
                        Some(SiteKind::Critical { ends_phase: false, .. }) if !is_kept => has_effects = true,
                        Some(&SiteKind::Critical { ends_phase, .. }) if !objects.is_empty() => {
                            let phase = self.phase(cursor);
                            let ordered = if ends_phase { &mut phase.closing } else { &mut phase.ordered };
                            ordered.push(&Event::Task(cursor.task));
                            objects.iter().for_each(|&object| ordered.push(&Event::Object(object)));
                            ordered.push(&record);
                        }
                        _ => return Err(malformed()),
                    }
                    std::mem::swap(&mut objects, &mut last_objects);
                    objects.clear();
                }
                output if is_kept => self.phase(cursor).ordered.push(&output),
                _ => has_effects = true,
            }
        }
        Ok(has_effects)
    }

    /// `objects` are those of the reduction that has just been folded.
    fn fold_series(
        &mut self,
        entry: &Entry,
        cursor: &Cursor,
        objects: &[Captured<'_>],
        packed: &[u8],
    ) -> Result<(), Reason> {
        let (loaded, index) = (self.loaded, cursor.reductions.wrapping_sub(1));
        let partial = self.phases.get_mut(cursor.phase).and_then(|phase| phase.partials.get_mut(index));
        let Partial { site, record, .. } = partial.filter(|_| !objects.is_empty()).ok_or_else(malformed)?;
        self.scratch.rebuild(&loaded.code.traits.sites[*site], objects);
        replay::combine(
            &HostNode::alone(loaded),
            loaded.modules(),
            entry,
            *site,
            record,
            &self.scratch,
            Some(packed),
        )
    }

    fn phase(&mut self, cursor: &Cursor) -> &mut Phase {
        if self.phases.len() <= cursor.phase {
            self.phases.resize_with(cursor.phase + 1, Phase::default);
        }
        &mut self.phases[cursor.phase]
    }

    /// Folds one task's partial results. All threads of a team meet the same reductions in the same order, so the
    /// cursor's count identifies this one. `is_live` says that the objects are still at the task's addresses, and need
    /// no copy.
    pub fn fold_partial(
        &mut self,
        entry: &Entry,
        cursor: &mut Cursor,
        site: usize,
        objects: &[Captured<'_>],
        is_live: bool,
    ) -> Result<(), Reason> {
        let (loaded, index) = (self.loaded, cursor.reductions);
        let (description, is_first) =
            (&loaded.code.traits.sites[site], self.phase(cursor).partials.len() <= index);
        cursor.reductions += 1;
        let live = (is_live && !is_first).then(|| Record::in_place(objects));
        if live.is_none() {
            self.scratch.rebuild(description, objects);
        }
        let new = live.as_ref().unwrap_or(&self.scratch);
        let magnitudes = if settings().check { scalars::magnitudes(description, new) } else { Vec::new() };
        let partials = &mut self.phases[cursor.phase].partials;
        match partials.get_mut(index) {
            None => partials.push(Partial { site, record: std::mem::take(&mut self.scratch), magnitudes }),
            Some(partial) if partial.site == site => {
                partial
                    .magnitudes
                    .iter_mut()
                    .zip(magnitudes)
                    .for_each(|(largest, new)| *largest = largest.max(new));
                replay::combine(
                    &HostNode::alone(loaded),
                    loaded.modules(),
                    entry,
                    site,
                    &mut partial.record,
                    new,
                    None,
                )?;
            }
            Some(_) => {
                return Err(Number::OVERLAP
                    .because("threads meet different reductions; OpenMP needs all to meet the same"));
            }
        }
        Ok(())
    }
}
