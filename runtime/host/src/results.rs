//! Folds tasks' logs in task order, as they arrive in any order. Changes nothing in the program's memory.

use std::collections::BTreeMap;

use omr_format::bundle::SiteKind;
use omr_format::log::{Captured, Event, Log, MOST_KEPT_BYTES, OBJECTS_BEFORE_PARTIALS};
use omr_format::message::{Number, Reason};
use omr_format::protocol::{Entry, Span};
use omr_task::Updates;
use omr_task::record::{Record, too_many_records};
use omr_task::replay::{self, Touched};

use crate::node::HostNode;
use crate::region::Loaded;
use crate::scalars;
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
    pub updates: Updates,
    pub touched: Touched,
    pub partials: Vec<Partial>,
    /// Output and `critical` records, in task order.
    pub ordered: Log,
    /// The records of reductions that cannot be folded, in task order.
    pub closing: Log,
}

pub struct Results {
    loaded: &'static Loaded,
    pub phases: Vec<Phase>,
    /// Every earlier task is folded in.
    pub next: u32,
    /// Logs wait for [`Self::release`], since their tasks may yet run again, with other results.
    pub is_held: bool,
    early: BTreeMap<u32, (Span, Log)>,
    scratch: Record,
}

/// Where a task is in the region.
#[derive(Default)]
struct Cursor {
    task: u32,
    phase: usize,
    reductions: usize,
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
            is_held: false,
            early: BTreeMap::new(),
            scratch: Record::default(),
        }
    }

    pub fn add(&mut self, entry: &Entry, span: Span, log: Log) -> Result<(), Reason> {
        if self.is_held || span.first != self.next {
            self.early.insert(span.first, (span, log));
            return Ok(());
        }
        self.fold_from(entry, Some((span, log)))
    }

    pub fn release(&mut self, entry: &Entry) -> Result<(), Reason> {
        self.is_held = false;
        let ready = self.early.remove(&self.next);
        self.fold_from(entry, ready)
    }

    fn fold_from(&mut self, entry: &Entry, mut ready: Option<(Span, Log)>) -> Result<(), Reason> {
        while let Some((span, log)) = ready {
            self.fold(entry, &log)?;
            self.next = span.end;
            ready = self.early.remove(&self.next);
        }
        Ok(())
    }

    /// Drops the logs that are not yet folded.
    pub fn forget_early(&mut self) {
        self.is_held = false;
        self.early.clear();
    }

    fn fold(&mut self, entry: &Entry, log: &Log) -> Result<(), Reason> {
        let traits = &self.loaded.code.traits;
        let (mut cursor, mut objects) = (Cursor::default(), Vec::new());
        for event in log.events() {
            match event.map_err(|_| malformed())? {
                Event::Task(task) => cursor = Cursor { task, ..Cursor::default() },
                Event::Barrier => (cursor.phase, cursor.reductions) = (cursor.phase + 1, 0),
                Event::Object(object) => objects.push(object),
                Event::Update { address, kind, operand } => {
                    self.phase(&cursor).updates.add(address, kind, operand)?
                }
                Event::Touched { watch, .. } if watch as usize >= traits.watches.len() => {
                    return Err(malformed());
                }
                Event::Touched { watch, start, end } => {
                    self.phase(&cursor).touched.entry(watch as usize).or_default().add(start..end)
                }
                record @ Event::Record { site } => {
                    match traits.sites.get(site as usize).map(|site| &site.kind) {
                        Some(SiteKind::Reduction(items))
                            if objects.len() == items.len() + OBJECTS_BEFORE_PARTIALS =>
                        {
                            self.fold_partial(entry, &cursor, site as usize, &objects)?;
                            cursor.reductions += 1;
                        }
                        Some(&SiteKind::Critical { ends_phase, .. }) if !objects.is_empty() => {
                            let phase = self.phase(&cursor);
                            let ordered = if ends_phase { &mut phase.closing } else { &mut phase.ordered };
                            ordered.push(&Event::Task(cursor.task));
                            objects.iter().for_each(|&object| ordered.push(&Event::Object(object)));
                            ordered.push(&record);
                            if ordered.0.len() > MOST_KEPT_BYTES {
                                return Err(too_many_records());
                            }
                        }
                        _ => return Err(malformed()),
                    }
                    objects.clear();
                }
                output => self.phase(&cursor).ordered.push(&output),
            }
        }
        Ok(())
    }

    fn phase(&mut self, cursor: &Cursor) -> &mut Phase {
        if self.phases.len() <= cursor.phase {
            self.phases.resize_with(cursor.phase + 1, Phase::default);
        }
        &mut self.phases[cursor.phase]
    }

    /// Every thread of a team meets the same reductions in the same order.
    fn fold_partial(
        &mut self,
        entry: &Entry,
        cursor: &Cursor,
        site: usize,
        objects: &[Captured<'_>],
    ) -> Result<(), Reason> {
        let description = &self.loaded.code.traits.sites[site];
        self.scratch.rebuild(description, objects);
        let magnitudes =
            if settings().check { scalars::magnitudes(description, &self.scratch) } else { Vec::new() };
        self.phase(cursor);
        let partials = &mut self.phases[cursor.phase].partials;
        match partials.get_mut(cursor.reductions) {
            None => partials.push(Partial { site, record: std::mem::take(&mut self.scratch), magnitudes }),
            Some(partial) if partial.site == site => {
                partial
                    .magnitudes
                    .iter_mut()
                    .zip(magnitudes)
                    .for_each(|(largest, new)| *largest = largest.max(new));
                let node = HostNode::alone(self.loaded);
                replay::combine(
                    &node,
                    self.loaded.modules(),
                    entry,
                    site,
                    &mut partial.record,
                    &self.scratch,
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
