//! Takes one piece of a loop through the device: copies in, the mapper, the reducer, and copies out.

use std::ops::Range;

use omr_abi::kernel;
use omr_abi::kernel::Kernel;

use crate::driver::{Buffer, Stream, THREADS_PER_THREAD_BLOCK};
use crate::resident::Residents;
use crate::windows::{join, overlap, size};
use crate::{ALIGNMENT, Kernels, Trouble, Work, memory};

/// How many partial results a thread of the reducer folds.
const FAN_IN: u64 = 32;

/// The lane's buffer holds the status, the written ranges, the other ranges, and each thread's partial results.
pub struct Lane {
    pub stream: Stream,
    buffer: Buffer,
    piece: Option<Piece>,
}

struct Piece {
    end: u64,
    /// The address ranges that the piece may write, each with its offset in the lane's buffer.
    written: Vec<(Range<u64>, usize)>,
    /// The offset at which the written ranges end. The folded results are received after it.
    written_bytes: usize,
}

/// A range of the host's memory, before and after the kernel.
pub struct Written<'a> {
    pub start: u64,
    pub before: &'a [u8],
    pub after: &'a [u8],
}

pub struct Finished<'a> {
    pub end: u64,
    pub written: Vec<Written<'a>>,
    /// The partial result of each reduction item.
    pub partials: Vec<Vec<u8>>,
}

impl Lane {
    pub fn new() -> Result<Self, Trouble> {
        Ok(Self { stream: Stream::new()?, buffer: Buffer::default(), piece: None })
    }

    /// Forgets the piece under way, and frees the lane's memory.
    pub fn clear(&mut self) -> Result<(), Trouble> {
        self.piece = None;
        self.stream.release_staging().map(|()| self.buffer = Buffer::default())
    }

    pub fn start(
        &mut self,
        kernels: &Kernels,
        work: &Work<'_>,
        iterations: Range<u64>,
        residents: &mut Residents,
    ) -> Result<(), Trouble> {
        let (arrays, windows) = (&work.kernel.arrays, work.windows(iterations.clone()));
        let values = work.values(&windows)?;
        // Arrays that overlap may be one array, so what overlaps a written one travels with it.
        let groups = join(windows.iter().cloned().zip(arrays.iter().map(|array| array.writes)));
        let mut addresses = Vec::new();
        for window in &windows {
            let travels =
                window.is_empty() || groups.iter().any(|(group, writes)| *writes && overlap(group, window));
            addresses.push(if travels { None } else { residents.fill(window, work, &mut self.stream)? });
        }
        self.launch(kernels, work, iterations, &windows, values, addresses)
    }

    /// `addresses` has the device's address of each window that is there already. The others travel with the piece.
    pub fn launch(
        &mut self,
        kernels: &Kernels,
        work: &Work<'_>,
        iterations: Range<u64>,
        windows: &[Range<u64>],
        values: Vec<u64>,
        addresses: Vec<Option<u64>>,
    ) -> Result<(), Trouble> {
        let travelling =
            windows.iter().zip(&work.kernel.arrays).zip(&addresses).filter(|(_, address)| address.is_none());
        let mut groups = join(travelling.map(|((window, array), _)| (window.clone(), array.writes)));
        groups.sort_by_key(|(_, writes)| !writes);

        let (mut bytes, mut written_bytes, mut placed) = (ALIGNMENT, ALIGNMENT, Vec::new());
        for (group, writes) in &groups {
            let offset = bytes + group.start % ALIGNMENT;
            placed.push((group.clone(), offset as usize));
            bytes = (offset + size(group)).next_multiple_of(ALIGNMENT);
            written_bytes = if *writes { bytes } else { written_bytes };
        }
        let (threads, partial_bytes) = (kernels.threads_for(size(&iterations)), work.kernel.partial_bytes);
        if self.buffer.bytes < bytes + threads * partial_bytes {
            self.buffer = Buffer::default();
            self.buffer = Buffer::new(bytes + threads * partial_bytes)?;
        }
        let (device, partials, written_bytes) =
            (self.buffer.start, self.buffer.start + bytes, written_bytes as usize);
        let folded = written_bytes..written_bytes + partial_bytes as usize;
        let [sent, _] = self.stream.staging(bytes as usize, folded.end)?;
        sent[..size_of::<u64>()].fill(0);
        for (group, offset) in &placed {
            memory::read(work.map, group.start, &mut sent[*offset..][..size(group) as usize]);
        }

        let mut words = vec![0; kernel::FIXED_WORDS];
        (words[kernel::FIRST], words[kernel::END]) = (iterations.start, iterations.end);
        (words[kernel::STATUS], words[kernel::PARTIALS]) = (device, partials);
        words.extend(values);
        for (window, resident) in windows.iter().zip(addresses) {
            let group = placed.iter().find(|(group, _)| overlap(group, window));
            let in_lane = group
                .map(|(group, offset)| device + *offset as u64 + window.start.saturating_sub(group.start));
            words.extend([window.start, size(window), resident.or(in_lane).unwrap_or(0)]);
        }
        self.stream.send(0..bytes as usize, device)?;
        self.stream.launch(kernels.map, threads, &words)?;
        if let Some(reduce) = kernels.reduce {
            let mut count = threads;
            while count > 1 {
                let left = count.div_ceil(FAN_IN);
                self.stream.launch(reduce, left, &[partials, count, left])?;
                count = left;
            }
            self.stream.receive(partials, folded)?;
        }
        self.stream.receive(device, 0..written_bytes)?;
        placed.retain(|(_, offset)| *offset < written_bytes);
        self.piece = Some(Piece { end: iterations.end, written: placed, written_bytes });
        Ok(())
    }

    /// Waits for the piece under way, if there is one. Changes nothing in the host's memory.
    pub fn finish(&mut self, kernel: &Kernel) -> Result<Option<Finished<'_>>, Trouble> {
        let Some(Piece { end, written, written_bytes }) = self.piece.take() else { return Ok(None) };
        let [sent, received] =
            self.stream.staging(written_bytes, written_bytes + kernel.partial_bytes as usize)?;
        let (sent, received) = (&*sent, &*received);
        let status = received.first_chunk().map_or(kernel::GAVE_UP, |status| u64::from_le_bytes(*status));
        if let Some(array) = status.checked_sub(1) {
            return Err(kernel
                .arrays
                .get(array as usize)
                .map_or(Trouble::GaveUp, |array| Trouble::Outside(array.name.clone())));
        }
        let written = written.into_iter().map(|(range, offset)| {
            let part = offset..offset + size(&range) as usize;
            Written { start: range.start, before: &sent[part.clone()], after: &received[part] }
        });
        let item = |&(offset, bytes): &(u64, u64)| {
            received[written_bytes + offset as usize..][..bytes as usize].to_vec()
        };
        Ok(Some(Finished {
            end,
            written: written.collect(),
            partials: kernel.items.iter().map(item).collect(),
        }))
    }
}

impl Kernels {
    /// How many threads to launch. Each leaves partial results, even if it runs no iteration.
    pub(crate) fn threads_for(&self, iterations: u64) -> u64 {
        iterations.clamp(1, self.most_threads).next_multiple_of(THREADS_PER_THREAD_BLOCK)
    }
}
