//! Compares what some iterations did on the GPU with what they then do on the CPU.

use std::ops::Range;

use omr_abi::bundle::{ReductionItem, Scalar};
use omr_abi::kernel::Array;

use crate::lane::Finished;
use crate::windows::size;
use crate::{Trouble, Work, memory};

/// Tolerances are fractions of the largest number in an array. The GPU sums in another order, and its math library
/// rounds differently.
const FLOAT_TOLERANCE: f64 = 1e-3;
const DOUBLE_TOLERANCE: f64 = 1e-8;

pub struct Sample<'a> {
    work: &'a Work<'a>,
    /// The end of the sampled iterations.
    pub end: u64,
    /// Each written array's window, with what the GPU left there.
    written: Vec<(&'a Array, Range<u64>, Vec<u8>)>,
    partials: Vec<Vec<u8>>,
}

#[derive(Clone, Copy)]
struct Real {
    bytes: usize,
    tolerance: f64,
}

const FLOAT: Real = Real { bytes: 4, tolerance: FLOAT_TOLERANCE };
const DOUBLE: Real = Real { bytes: 8, tolerance: DOUBLE_TOLERANCE };

impl Real {
    fn at(self, bytes: &[u8], offset: usize) -> Option<f64> {
        let number = bytes.get(offset..)?;
        Some(if self.bytes == 4 {
            f32::from_le_bytes(*number.first_chunk()?).into()
        } else {
            f64::from_le_bytes(*number.first_chunk()?)
        })
    }

    /// Makes the GPU's numbers at these offsets equal to the CPU's, where they are close.
    fn settle(self, cpu: &[u8], gpu: &mut [u8], offsets: impl Iterator<Item = usize> + Clone) {
        let numbers = offsets.clone().filter_map(|offset| self.at(cpu, offset));
        let largest = numbers
            .filter(|number| number.is_finite())
            .fold(0.0, |largest, number| number.abs().max(largest));
        for offset in offsets {
            let Some((a, b)) = self.at(cpu, offset).zip(self.at(gpu, offset)) else { continue };
            if (a - b).abs() <= self.tolerance * largest || (a.is_nan() && b.is_nan()) {
                gpu[offset..][..self.bytes].copy_from_slice(&cpu[offset..][..self.bytes]);
            }
        }
    }
}

impl<'a> Sample<'a> {
    pub(crate) fn new(work: &'a Work<'a>, first: u64, finished: Finished<'_>) -> Self {
        let windows = work
            .kernel
            .arrays
            .iter()
            .zip(work.windows(first..finished.end))
            .filter(|(array, _)| array.writes);
        let written = windows.filter_map(|(array, window)| {
            let after = finished.written.iter().find_map(|written| {
                written
                    .after
                    .get(window.start.checked_sub(written.start)? as usize..)?
                    .get(..size(&window) as usize)
            })?;
            Some((array, window, after.to_vec()))
        });
        Self { work, end: finished.end, written: written.collect(), partials: finished.partials }
    }

    /// Compares the sample with the memory and the partial results that the CPU left after running the same iterations.
    pub fn compare<'b>(
        self,
        partials: impl Iterator<Item = (&'b ReductionItem, &'b [u8])>,
    ) -> Result<(), Trouble> {
        let kinds = |array: &Array| {
            [(array.has_doubles, DOUBLE), (array.has_floats, FLOAT)]
                .into_iter()
                .filter_map(|(has, real)| has.then_some(real))
        };
        for (array, window, gpu) in &self.written {
            let (mut cpu, mut gpu) = (vec![0; gpu.len()], gpu.clone());
            memory::read(self.work.map, window.start, &mut cpu);
            // A window may reach into a neighbour, whose numbers are of another kind.
            for (other, other_window, _) in &self.written {
                let shared = other_window.start.max(window.start)..other_window.end.min(window.end);
                for real in kinds(other) {
                    let addresses =
                        (shared.start.next_multiple_of(real.bytes as u64)..shared.end).step_by(real.bytes);
                    real.settle(&cpu, &mut gpu, addresses.map(|address| (address - window.start) as usize));
                }
            }
            if cpu != gpu {
                return Err(Trouble::Differs(array.name.clone()));
            }
        }
        for ((item, cpu), gpu) in partials.zip(self.partials) {
            if !agree(item, cpu, gpu) {
                return Err(Trouble::Differs(item.name.clone()));
            }
        }
        Ok(())
    }
}

/// Whether two values of a reduction item agree, ignoring padding.
fn agree(item: &ReductionItem, cpu: &[u8], mut gpu: Vec<u8>) -> bool {
    item.fields.iter().all(|&(offset, scalar)| {
        let mut offsets = (offset as usize..cpu.len()).step_by(item.stride.max(1) as usize);
        let bytes = match scalar {
            Scalar::Exact { bytes } => bytes as usize,
            _ => {
                let real = if scalar == Scalar::Float { FLOAT } else { DOUBLE };
                real.settle(cpu, &mut gpu, offsets.clone());
                real.bytes
            }
        };
        offsets.all(|offset| cpu.get(offset..offset + bytes) == gpu.get(offset..offset + bytes))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_and_padding_may_differ_and_nothing_else() {
        let item = ReductionItem {
            name: String::new(),
            stride: 16,
            fields: vec![(0, Scalar::Double), (8, Scalar::Exact { bytes: 4 })],
        };
        let bytes = |real: f64, count: u32, padding: u32| {
            [&real.to_le_bytes()[..], &count.to_le_bytes(), &padding.to_le_bytes()].concat()
        };
        let agrees = |gpu| agree(&item, &bytes(1.0, 7, 0), gpu);
        assert!(agrees(bytes(1.0 + 1e-12, 7, 9)));
        assert!(!agrees(bytes(1.0001, 7, 0)) && !agrees(bytes(f64::NAN, 7, 0)) && !agrees(bytes(1.0, 8, 0)));
    }
}
