//! Runs iterations of a loop on an NVIDIA GPU. Knows nothing of tasks, or of how the host's memory gets here.
//!
//! The iterations are cut into *pieces*. Two *lanes*, each a CUDA stream with a buffer, take pieces in turn, so one
//! piece is copied while the other runs. An array's *window* is the range of it that a piece may touch. Arrays that are
//! only read can stay *resident* on the device between pieces and entries. In a time loop, those that are written can too: see `staying.rs`.

mod driver;
mod lane;
mod memory;
mod resident;
mod sample;
mod staying;
mod trouble;
mod windows;

use std::ops::Range;

use omr_abi::kernel;
use omr_abi::kernel::Kernel;
use omr_memory::MemoryMap;

pub use crate::driver::device_count;
use crate::driver::{Context, Function};
use crate::lane::Lane;
use crate::resident::Residents;
pub use crate::sample::Sample;
use crate::staying::Arrays;
pub use crate::staying::{DeviceBlock, Keeper};
pub use crate::trouble::Trouble;
use crate::windows::size;

/// The alignment of the driver's allocations. Data keeps its address modulo this, and so its own alignment.
const ALIGNMENT: u64 = 256;
/// A piece moves about this much, so that one is copied while the other runs.
const PIECE_BYTES: u64 = 16 << 20;
/// A piece may move this much if it would otherwise leave threads idle.
const MOST_PIECE_BYTES: u64 = 512 << 20;
/// Arrays leave the device before pieces become smaller than this.
const LEAST_PIECE_BYTES: u64 = 1 << 20;
const MOST_PARTIAL_BYTES: u64 = 64 << 20;

/// One entry into a region.
pub struct Work<'a> {
    pub kernel: &'a Kernel,
    pub arguments: &'a [u64],
    pub trip: u64,
    /// The ranges that `input` and `output` name.
    pub clauses: &'a [(u64, u64)],
    /// What may be read at the host's addresses. No task may run while a GPU has work, but other GPUs may.
    pub map: &'a MemoryMap,
    /// A number that differs from that of every earlier entry.
    pub entry: u64,
    pub symbol: &'a dyn Fn(&str) -> Option<u64>,
    /// A number that changes with a block's content, if one is known.
    pub version: &'a dyn Fn(u64) -> Option<u64>,
}

/// A region's loaded code, and what its runs have shown.
pub struct Kernels {
    map: Function,
    reduce: Option<Function>,
    most_threads: u64,
    /// What a piece may move beyond what one iteration does. Shrinks when memory runs out.
    most_bytes: u64,
    keeps_arrays: bool,
    /// False once its arrays have not fitted the device.
    fits_in_place: bool,
}

pub struct Device {
    context: Context,
    lanes: [Lane; 2],
    residents: Residents,
    arrays: Arrays,
}

impl Device {
    pub fn name(&self) -> &str {
        &self.context.name
    }

    /// `ordinal` is below [`device_count`].
    pub fn open(ordinal: u32) -> Result<Self, Trouble> {
        Ok(Self {
            context: Context::open(ordinal)?,
            lanes: [Lane::new()?, Lane::new()?],
            residents: Residents::default(),
            arrays: Arrays::default(),
        })
    }

    pub fn load(&self, ptx: &[u8], kernel: &Kernel) -> Result<Kernels, Trouble> {
        let names = [kernel::MAP, kernel::REDUCE];
        let functions = self.context.load(ptx, &names[..if kernel.items.is_empty() { 1 } else { 2 }])?;
        let most_threads = self.context.threads.min(MOST_PARTIAL_BYTES / kernel.partial_bytes.max(1)).max(1);
        Ok(Kernels {
            map: functions[0],
            reduce: functions.get(1).copied(),
            most_threads,
            most_bytes: MOST_PIECE_BYTES,
            keeps_arrays: true,
            fits_in_place: true,
        })
    }

    /// Runs the first piece of these iterations, and changes nothing.
    pub fn sample<'a>(
        &mut self,
        kernels: &mut Kernels,
        work: &'a Work<'a>,
        iterations: Range<u64>,
    ) -> Result<Sample<'a>, Trouble> {
        self.prepare(kernels, work)?;
        self.start(0, kernels, work, iterations.clone())
            .or_else(|trouble| self.retry(trouble, kernels, work, iterations.clone()))?;
        let finished = self.lanes[0].finish(work.kernel)?.ok_or(Trouble::GaveUp)?;
        Ok(Sample::new(work, iterations.start, finished))
    }

    /// Runs the iterations in pieces. `accept` gets the end and the partial results of each, in order, once its
    /// changes are in the host's memory. After an error, nothing beyond the last of them has had any effect.
    pub fn run(
        &mut self,
        kernels: &mut Kernels,
        work: &Work<'_>,
        iterations: Range<u64>,
        accept: &mut dyn FnMut(u64, &[Vec<u8>]),
    ) -> Result<(), Trouble> {
        if iterations.is_empty() {
            return Ok(());
        }
        self.prepare(kernels, work)?;
        let outcome = self.stream(kernels, work, iterations, accept);
        if outcome.is_err() {
            let _ = self.lanes.iter_mut().try_for_each(Lane::clear);
        }
        outcome
    }

    /// Runs the iterations on arrays that stay, and returns their partial results. `None` means that the arrays do not fit, and
    /// that nothing has happened. After an error the worker's memory is of no further use. The worker must have no other GPU.
    pub fn run_in_place(
        &mut self,
        kernels: &mut Kernels,
        work: &Work<'_>,
        iterations: Range<u64>,
        keeper: &dyn Keeper,
    ) -> Result<Option<Vec<Vec<u8>>>, Trouble> {
        if !kernels.fits_in_place {
            return Ok(None);
        }
        self.context.enter()?;
        let (windows, lane) = (work.windows(iterations.clone()), &mut self.lanes[0]);
        let values = work.values(&windows)?;
        self.residents.evict(None);
        match self.arrays.admit(&windows, &self.context) {
            Err(Trouble::OutOfMemory) => {
                (self.arrays, kernels.fits_in_place) = (Arrays::default(), false);
                return Ok(None);
            }
            admitted => admitted?,
        }
        let widened = Vec::from_iter(windows.iter().map(|window| staying::widen(window, keeper)));
        self.arrays.fill(&widened, work, keeper, &mut lane.stream)?;
        let addresses = windows.iter().map(|window| self.arrays.address_of(window)).collect();
        lane.launch(kernels, work, iterations, &windows, values, addresses)?;
        let partials = lane.finish(work.kernel)?.ok_or(Trouble::GaveUp)?.partials;
        self.arrays.finish(&widened, work, keeper, &mut lane.stream).map(|()| Some(partials))
    }

    fn stream(
        &mut self,
        kernels: &mut Kernels,
        work: &Work<'_>,
        mut left: Range<u64>,
        accept: &mut dyn FnMut(u64, &[Vec<u8>]),
    ) -> Result<(), Trouble> {
        let mut finish = |lane: &mut Lane| {
            if let Some(finished) = lane.finish(work.kernel)? {
                // SAFETY: the lane read these ranges, and `Work` promises that no task runs.
                finished.written.iter().for_each(|written| unsafe {
                    memory::apply(written.start, written.before, written.after)
                });
                accept(finished.end, &finished.partials);
            }
            Ok::<_, Trouble>(())
        };
        let mut lane = 0;
        while !left.is_empty() {
            let started = self.start(lane, kernels, work, left.clone());
            finish(&mut self.lanes[1 - lane])?;
            (left.start, lane) = match started {
                Ok(end) => (end, 1 - lane),
                Err(trouble) => (self.retry(trouble, kernels, work, left.clone())?, 1),
            };
        }
        finish(&mut self.lanes[1 - lane])
    }

    /// Makes room for the arrays that are only read, first for those that every iteration may need whole.
    fn prepare(&mut self, kernels: &Kernels, work: &Work<'_>) -> Result<(), Trouble> {
        self.context.enter()?;
        let windows = work.kernel.arrays.iter().zip(work.windows(0..work.trip)).zip(work.windows(0..1));
        let mut read: Vec<_> = windows
            .filter(|((array, _), _)| kernels.keeps_arrays && !array.writes)
            .map(|((_, all), one)| (all, one))
            .collect();
        read.sort_by_key(|(all, one)| size(all).saturating_sub(size(one)));
        self.residents.admit(&read.into_iter().map(|(all, _)| all).collect::<Vec<_>>(), work.entry)
    }

    /// Starts the first piece of the iterations, and returns its end.
    fn start(
        &mut self,
        lane: usize,
        kernels: &Kernels,
        work: &Work<'_>,
        iterations: Range<u64>,
    ) -> Result<u64, Trouble> {
        let (piece, _) = cut(kernels, work, iterations);
        self.lanes[lane].start(kernels, work, piece.clone(), &mut self.residents).map(|()| piece.end)
    }

    /// If memory ran out, makes do with less, and starts on the first lane. No piece may be under way.
    fn retry(
        &mut self,
        mut trouble: Trouble,
        kernels: &mut Kernels,
        work: &Work<'_>,
        iterations: Range<u64>,
    ) -> Result<u64, Trouble> {
        let mut is_first = true;
        while trouble == Trouble::OutOfMemory {
            self.lanes.iter_mut().try_for_each(Lane::clear)?;
            let (_, bytes) = cut(kernels, work, iterations.clone());
            let needed: u64 = work.windows(iterations.start..iterations.start + 1).iter().map(size).sum();
            if self.residents.evict(Some(work.entry)) {
            } else if bytes < LEAST_PIECE_BYTES && self.residents.bytes() > needed + LEAST_PIECE_BYTES
                || bytes == 0 && !is_first
            {
                if !self.residents.evict(None) {
                    break;
                }
                (kernels.keeps_arrays, kernels.most_bytes) = (false, MOST_PIECE_BYTES);
            } else {
                // Halve the piece. Even if it cannot shrink, try again: one lane may fit where two did not.
                kernels.most_bytes = bytes / 2;
            }
            is_first = false;
            match self.start(0, kernels, work, iterations.clone()) {
                Err(next) => trouble = next,
                started => return started,
            }
        }
        Err(trouble)
    }
}

/// The first piece of the iterations, and how much more it moves than one iteration does.
fn cut(kernels: &Kernels, work: &Work<'_>, iterations: Range<u64>) -> (Range<u64>, u64) {
    let bytes = |count: u64| {
        let windows = work.windows(iterations.start..iterations.start + count);
        windows.iter().map(size).sum::<u64>() + kernels.threads_for(count) * work.kernel.partial_bytes
    };
    let (least, mut count) = (bytes(1), size(&iterations));
    loop {
        let more = bytes(count).saturating_sub(least);
        if more <= kernels.most_bytes && (more <= PIECE_BYTES || count < 2 * kernels.most_threads) {
            return (iterations.start..iterations.start + count, more);
        }
        count = count.div_ceil(2);
    }
}
