//! `OMR_CHECK`: compares an entry's results with those of a serial run of the same code.

use omr_abi::bundle::Scalar;
use omr_abi::log;
use omr_abi::log::Event;
use omr_engines::Batch;
use omr_memory::diff;
use omr_memory::diff::LINES_PER_BLOCK;
use rustc_hash::FxHashMap;

use crate::address_space;
use crate::commit::merge::line_start;
use crate::region::names::Names;
use crate::results::scalars::{float, items, scalars};
use crate::results::{Partial, Phase, Results};

/// What the serial run gave.
pub struct Reference {
    pub batches: Vec<Batch>,
    pub results: Results,
    pub trip: u64,
}

impl Reference {
    /// A sum of n terms may be off by n roundings, each relative to the largest value on the way.
    fn is_close(&self, a: f64, b: f64, epsilon: f64, magnitude: f64) -> bool {
        let tolerance = (self.trip as f64 * epsilon).max(epsilon.sqrt());
        a == b
            || (a.is_nan() && b.is_nan())
            || (a - b).abs() <= tolerance * magnitude.max(a.abs().min(b.abs()))
    }

    /// The first byte that workers changed and the serial run did not.
    pub fn extra_change(&self, batches: &[Batch], names: &Names<'_>) -> Option<String> {
        let mut expected: FxHashMap<u64, Vec<u64>> = FxHashMap::default();
        for changes in self.batches.iter().flatten() {
            let masks = expected.entry(changes.block).or_insert_with(|| vec![0; LINES_PER_BLOCK]);
            let _ = diff::decode(&changes.encoded.bytes(), |line| masks[line.index] |= line.mask);
        }
        let mut first = u64::MAX;
        for changes in batches.iter().flatten() {
            let _ = diff::decode(&changes.encoded.bytes(), |line| {
                let extra = line.mask & !expected.get(&changes.block).map_or(0, |masks| masks[line.index]);
                if extra != 0 {
                    first = first.min(line_start(changes.block, line) + u64::from(extra.trailing_zeros()));
                }
            });
        }
        (first != u64::MAX).then(|| names.describe(first))
    }

    /// The first reduction, update or text that differs.
    pub fn difference(&self, results: &Results, names: &Names<'_>) -> Option<String> {
        let none = Phase::default();
        let phase = |index: usize| {
            self.phase_difference(
                self.results.phases.get(index).unwrap_or(&none),
                results.phases.get(index).unwrap_or(&none),
                names,
            )
        };
        let phases = self.results.phases.len().max(results.phases.len());
        (0..phases).find_map(phase)
    }

    /// The first byte that differs, once the tasks' writes are in the host's memory.
    pub fn missing_change(&self) -> Option<u64> {
        let mut first = None;
        for changes in self.batches.iter().flatten() {
            let _ = diff::decode(&changes.encoded.bytes(), |line| {
                let (start, mut live) = (line_start(changes.block, line), [0; diff::LINE_BYTES]);
                if first.is_none() && address_space::read(start, &mut live) == live.len() {
                    first = line
                        .offsets()
                        .find(|&offset| live[offset] != line.bytes[offset])
                        .map(|offset| start + offset as u64);
                }
            });
        }
        first
    }

    fn phase_difference(&self, serial: &Phase, parallel: &Phase, names: &Names<'_>) -> Option<String> {
        let reduction = |(serial, parallel)| self.reduction_difference(serial, parallel, names);
        let text = |phase: &Phase| {
            let mut all = Vec::<u8>::new();
            phase.ordered.read(|bytes| {
                all.extend(
                    log::events(bytes)
                        .flatten()
                        .flat_map(|event| if let Event::Text(_, text) = event { text } else { &[] }),
                )
            });
            all
        };
        (serial.partials.iter().zip(&parallel.partials).find_map(reduction))
            .or_else(|| self.update_difference(serial, parallel).map(|address| names.describe(address)))
            .or_else(|| (text(serial) != text(parallel)).then(|| "the printed text".into()))
    }

    fn reduction_difference(
        &self,
        serial: &Partial,
        parallel: &Partial,
        names: &Names<'_>,
    ) -> Option<String> {
        let items = items(&names.loaded.code.traits.sites[serial.site]).iter().zip(&parallel.magnitudes);
        items.zip(serial.record.partials().zip(parallel.record.partials())).find_map(
            |((item, &magnitude), (wanted, got))| {
                let differs = |&(offset, scalar): &(usize, Scalar)| match (
                    scalar,
                    float(scalar, &wanted[offset..]).zip(float(scalar, &got[offset..])),
                ) {
                    (_, Some(((a, epsilon), (b, _)))) => !self.is_close(a, b, epsilon, magnitude),
                    (Scalar::Exact { bytes }, _) => {
                        wanted[offset..][..bytes as usize] != got[offset..][..bytes as usize]
                    }
                    _ => false,
                };
                let (offset, _) = scalars(item, wanted.len().min(got.len())).find(differs)?;
                let element = if wanted.len() as u64 > item.stride {
                    format!(", element {}", offset as u64 / item.stride)
                } else {
                    String::new()
                };
                Some(format!("the reduction of `{}`{element}", item.name))
            },
        )
    }

    fn update_difference(&self, serial: &Phase, parallel: &Phase) -> Option<u64> {
        let (wanted, got) = {
            // Where operands could not be combined, the last ones depend on the split.
            let totals = |phase: &Phase| {
                phase
                    .updates
                    .iter()
                    .map(|update| (update.address, update.kind, update.operand))
                    .collect::<Vec<_>>()
            };
            (totals(serial), totals(parallel))
        };
        if serial.updates.is_partial() || parallel.updates.is_partial() {
            return None;
        }
        let largest = got
            .iter()
            .filter(|update| update.1.operator().is_float())
            .map(|update| f64::from_bits(update.2).abs())
            .fold(1.0, f64::max);
        let differing = wanted.iter().zip(&got).find(|&(&(address, kind, a), &(other_address, _, b))| {
            let is_close = kind.operator().is_float()
                && self.is_close(f64::from_bits(a), f64::from_bits(b), f64::EPSILON, largest);
            address != other_address || (a != b && !is_close)
        });
        differing
            .map(|(wanted, got)| wanted.0.min(got.0))
            .or_else(|| Some(wanted.get(got.len()).or(got.get(wanted.len()))?.0))
    }
}
