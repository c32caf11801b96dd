//! An entry whose changes stay on the nodes, in a form that can be kept and run again.

use std::hash::Hasher;
use std::sync::Arc;

use omr_abi::bundle::{Scalar, SiteKind, Traits};
use omr_abi::log::{Event, Log, OBJECTS_BEFORE_PARTIALS, Stream};
use omr_abi::span::Span;
use omr_memory::diff::BlockChanges;
use omr_protocol::worker::{Entry, Program, Surroundings};
use omr_support::message::Reason;
use twox_hash::XxHash3_64;

use crate::{Batch, Division};

/// Of a `long double`; the rest is padding.
const EXTENDED_BYTES: usize = 10;

pub struct Region {
    pub name: String,
    pub program: Program,
    pub bundle: &'static [u8],
    pub traits: Traits,
}

pub struct Step {
    pub region: Arc<Region>,
    pub entry: Entry,
    pub surroundings: Surroundings,
    pub division: Division,
    /// Checks the results and those of the changes that may conflict, before anything of them can be seen.
    pub check: fn(&Self, &Done, Vec<BlockChanges>) -> Result<(), Reason>,
}

/// What a step leaves for the host.
pub struct Done {
    /// In task order.
    pub logs: Vec<(Span, Log)>,
    /// The changes to blocks that are not guarded.
    pub batches: Vec<Batch>,
}

impl Step {
    /// About how much memory its lists take.
    pub fn size(&self) -> usize {
        size_of_val(self.surroundings.map.0.as_slice())
            + 8 * (self.entry.arguments.len() + self.entry.thread_locals.len())
    }

    /// A hash of the numbers and the output that the host has taken from these logs. Addresses and padding differ from worker
    /// to worker, and are left out.
    pub fn digest(&self, logs: &[(Span, Log)]) -> u64 {
        let (mut hasher, mut objects) = (XxHash3_64::new(), Vec::new());
        for event in logs.iter().flat_map(|(_, log)| log.events().flatten()) {
            match event {
                Event::Object(object) => objects.push(object.bytes),
                Event::Text(Stream::Stdout, text) => hasher.write(text),
                Event::Record { site } => {
                    let partials = objects.drain(..).skip(OBJECTS_BEFORE_PARTIALS);
                    let kind = self.region.traits.sites.get(site as usize).map(|site| &site.kind);
                    let Some(SiteKind::Reduction(items)) = kind else { continue };
                    for (item, partial) in items.iter().zip(partials) {
                        for element in partial.chunks(item.stride.max(1) as usize) {
                            for &(offset, scalar) in &item.fields {
                                let field =
                                    element.get(offset as usize..offset as usize + exact_bytes(scalar));
                                hasher.write(field.unwrap_or_default());
                            }
                        }
                    }
                }
                _ => {}
            }
        }
        hasher.finish()
    }
}

fn exact_bytes(scalar: Scalar) -> usize {
    match scalar {
        Scalar::Exact { bytes } => bytes as usize,
        Scalar::Float => size_of::<f32>(),
        Scalar::Double => size_of::<f64>(),
        Scalar::LongDouble => EXTENDED_BYTES,
        Scalar::Pointer => 0,
    }
}
