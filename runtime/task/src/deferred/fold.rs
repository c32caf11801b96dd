//! Folds the reductions in the logs of a whole entry away from the host, in the order that the host would use.

use std::collections::BTreeMap;

use omr_abi::bundle::SiteKind;
use omr_abi::log::{Captured, Event, Log, OBJECTS_BEFORE_PARTIALS};
use omr_protocol::worker::Entry;

use crate::cpu::HostModes;
use crate::deferred::replay::combine;
use crate::effects::record::Record;
use crate::module::{Mapper, Reducer};
use crate::node::Node;

/// Each reduction's first record gets the totals, and its others go. Returns `None` where the host must do it: for
/// partial results that hold pointers, and for anything that deserves a message.
pub fn fold(node: &dyn Node, modules: (&Mapper, &Reducer), entry: &Entry, log: &Log) -> Option<Log> {
    let (sites, _modes) = (&modules.0.traits.sites, HostModes::enter(entry.float_control));
    // By phase and position in it: the site, where its first record ends in `kept`, and the totals.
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
                        combine(node, modules, entry, number as usize, total, &scratch).ok()?;
                        has_folded = true;
                        objects.clear();
                        continue;
                    }
                    // The host finds a record's reduction by counting those before it.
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
