//! Folds the reductions in the log of a whole entry away from the host, so that only their totals have to travel.
//!
//! **Invariant.** Partial results are combined in task order and under the host's floating-point modes, so the host
//! gets the same bits from the folded log as from the original.

use std::collections::BTreeMap;

use omr_abi::bundle::SiteKind;
use omr_abi::log::{Captured, Event, Log, OBJECTS_BEFORE_PARTIALS};
use omr_protocol::worker::Entry;

use crate::cpu::HostModes;
use crate::deferred::replay::combine;
use crate::effects::record::Record;
use crate::module::{Mapper, Reducer};
use crate::node::Node;

/// Returns the log with each reduction's totals in its first record, and its other records removed. Returns `None` if
/// the host must do the folding: where partial results hold pointers, or on an error, which the host reports.
pub fn fold(node: &dyn Node, modules: (&Mapper, &Reducer), entry: &Entry, log: &Log) -> Option<Log> {
    let (sites, _modes) = (&modules.0.traits.sites, HostModes::enter(entry.float_control));
    // For each reduction, by its phase and its position in that phase: its site, where the objects of its first record
    // end in `kept`, and its totals.
    let mut totals = BTreeMap::<(usize, usize), (u32, usize, Record)>::new();
    let (mut kept, mut objects, mut scratch) = (Vec::new(), Vec::new(), Record::default());
    let (mut place, mut has_folded) = ((0, 0), false);
    for event in log.events() {
        let event = event.ok()?;
        match event {
            Event::Object(object) => {
                objects.push(object);
                continue;
            }
            Event::Task(_) => (place, has_folded) = ((0, 0), false),
            Event::Barrier => (place, has_folded) = ((place.0 + 1, 0), false),
            Event::Record { site: number } => {
                let site = sites.get(number as usize)?;
                if let SiteKind::Reduction(items) = &site.kind {
                    (!site.deep && objects.len() == items.len() + OBJECTS_BEFORE_PARTIALS).then_some(())?;
                    scratch.rebuild(site, &objects);
                    place.1 += 1;
                    if let Some((first_site, _, total)) = totals.get_mut(&place) {
                        (*first_site == number).then_some(())?;
                        combine(node, modules, entry, number as usize, total, &scratch, None).ok()?;
                        has_folded = true;
                        objects.clear();
                        continue;
                    }
                    // The host identifies a reduction by counting the task's records before it, so none may be kept
                    // after one was removed.
                    (!has_folded).then_some(())?;
                    totals.insert(place, (number, kept.len() + objects.len(), std::mem::take(&mut scratch)));
                }
            }
            _ => {}
        }
        kept.extend(objects.drain(..).map(Event::Object).chain([event]));
    }
    for (_, end, total) in totals.values() {
        let partials: Vec<&[u8]> = total.partials().collect();
        for (event, bytes) in kept[end - partials.len()..*end].iter_mut().zip(partials) {
            if let Event::Object(object) = event {
                *object = Captured { bytes, ..*object };
            }
        }
    }
    let mut folded = Log::default();
    kept.iter().for_each(|event| folded.push(event));
    Some(folded)
}
