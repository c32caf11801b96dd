//! An entry whose changes stay on the nodes, in a form that can be kept and run again.

use std::sync::Arc;

use omr_abi::bundle::{ReductionItem, Scalar, SiteKind, Traits};
use omr_abi::log::{Event, Log, OBJECTS_BEFORE_PARTIALS, Stream};
use omr_abi::span::Span;
use omr_abi::update::Update;
use omr_memory::block_start;
use omr_memory::diff::{self, BlockChanges};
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

    /// A hash of the numbers, the output and the changes that the host has taken from a step. Addresses and padding differ from worker
    /// to worker, and are left out.
    pub fn digest(&self, Done { logs, batches }: &Done) -> u64 {
        let changes = batches.iter().flatten().filter(|_| !self.region.traits.copies_bytes);
        let mut unordered = changes.map(sum_of_changes).fold(0, u64::wrapping_add);
        let (mut numbers, mut objects, mut shape) = (Vec::new(), Vec::new(), Vec::new());
        for event in logs.iter().flat_map(|(_, log)| log.events().flatten()) {
            match event {
                Event::Object(object) => objects.push(object.bytes),
                Event::Text(Stream::Stdout, text) => numbers.extend_from_slice(text),
                Event::Record { site } => {
                    let items = match self.region.traits.sites.get(site as usize).map(|site| &site.kind) {
                        // A GPU has partial results of its own, which are not those of tasks.
                        Some(SiteKind::Reduction(items)) if !self.surroundings.stays_on_gpu => {
                            items.as_slice()
                        }
                        _ => &[],
                    };
                    shape.clear();
                    for (item, partial) in items.iter().zip(objects.drain(..).skip(OBJECTS_BEFORE_PARTIALS)) {
                        shape.push((item, partial.len()));
                        add_numbers(item, partial, &mut numbers);
                    }
                }
                Event::Updates { packed, .. } => {
                    let terms = Update::unpack(packed)
                        .map(|update| update.operand.wrapping_mul(weight(update.address)));
                    unordered = terms.fold(unordered, u64::wrapping_add);
                }
                Event::Series(packed) => {
                    for mut task in
                        packed.chunks_exact(shape.iter().map(|(_, bytes)| bytes).sum::<usize>().max(1))
                    {
                        for &(item, bytes) in &shape {
                            add_numbers(item, task.split_off(..bytes).unwrap_or_default(), &mut numbers);
                        }
                    }
                }
                _ => {}
            }
        }
        XxHash3_64::oneshot(&numbers) ^ unordered
    }
}

fn weight(address: u64) -> u64 {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(31) | 1
}

/// Linear in each changed byte, so the sum over all batches is the same whichever of them made which change.
fn sum_of_changes(changes: &BlockChanges) -> u64 {
    let mut sum = 0u64;
    let _ = diff::decode(&changes.encoded.bytes(), |line| {
        let start = block_start(changes.block) + (line.index * diff::LINE_BYTES) as u64;
        for (address, (word, changed)) in (start..).step_by(8).zip(line.words()) {
            sum = sum
                .wrapping_add((word & changed).wrapping_mul(weight(address)))
                .wrapping_add(changed.wrapping_mul(weight(!address)));
        }
    });
    sum
}

fn add_numbers(item: &ReductionItem, partial: &[u8], numbers: &mut Vec<u8>) {
    if let [(0, scalar)] = *item.fields
        && exact_bytes(scalar) == item.stride as usize
    {
        return numbers.extend_from_slice(partial);
    }
    for element in partial.chunks(item.stride.max(1) as usize) {
        for &(offset, scalar) in &item.fields {
            numbers.extend_from_slice(
                element.get(offset as usize..offset as usize + exact_bytes(scalar)).unwrap_or_default(),
            );
        }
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
