//! The few calls of the CUDA driver that are needed, behind handles that free themselves.

use std::ffi::{CString, c_void};
use std::ops::Range;

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute};

use crate::Trouble;

pub const THREADS_PER_THREAD_BLOCK: u64 = 128;
const THREADS_PER_MULTIPROCESSOR: u64 = 2048;

impl From<DriverError> for Trouble {
    fn from(DriverError(code): DriverError) -> Self {
        match code {
            sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => Self::OutOfMemory,
            // A newer driver has codes that the type lacks, so only the number is safe to use.
            code => Self::Driver(code as u32),
        }
    }
}

#[derive(Clone)]
pub struct Context {
    raw: usize,
    pub name: String,
    /// The number of threads that keeps the device busy.
    pub threads: u64,
}

#[derive(Clone, Copy)]
pub struct Function(usize);

fn no_device(DriverError(code): DriverError) -> Trouble {
    Trouble::NoDevice(code as u32)
}

/// How many GPUs this process was given, which is at least one.
pub fn device_count() -> Result<u32, Trouble> {
    // SAFETY: loads NVIDIA's library, which any process may.
    if !unsafe { sys::is_culib_present() } {
        return Err(Trouble::NoDriver);
    }
    result::init()
        .and_then(|()| result::device::get_count())
        .map(|count| count.max(1) as u32)
        .map_err(no_device)
}

impl Context {
    pub fn open(ordinal: u32) -> Result<Self, Trouble> {
        let device = result::device::get(ordinal as i32).map_err(no_device)?;
        // SAFETY: the driver has just given this device.
        let (raw, multiprocessors) = unsafe {
            (
                result::primary_ctx::retain(device)?,
                result::device::get_attribute(
                    device,
                    CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                )?,
            )
        };
        let context = Self {
            raw: raw as usize,
            name: result::device::get_name(device)?,
            threads: multiprocessors.max(1) as u64 * THREADS_PER_MULTIPROCESSOR,
        };
        context.enter().map(|()| context)
    }

    /// Makes the context current on this thread, which every other call needs.
    pub fn enter(&self) -> Result<(), Trouble> {
        // SAFETY: the context is never released.
        Ok(unsafe { result::ctx::set_current(self.raw as _) }?)
    }

    /// Copies from the device at once, whatever the streams are doing.
    pub fn read(&self, from: u64, to: &mut [u8]) -> Result<(), Trouble> {
        self.enter()?;
        // SAFETY: the copy is over when the call returns, and the driver checks the device's range.
        Ok(unsafe { result::memcpy_dtoh_sync(to, from) }?)
    }

    /// The module stays loaded.
    pub fn load(&self, ptx: &[u8], names: &[&str]) -> Result<Vec<Function>, Trouble> {
        self.enter()?;
        // SAFETY: the text is terminated.
        let module = unsafe { result::module::load_data([ptx, &[0]].concat().as_ptr().cast()) }?;
        // SAFETY: the module was just loaded.
        let find = |name: &&str| unsafe {
            result::module::get_function(module, CString::new(*name).unwrap_or_default())
        };
        names.iter().map(|name| Ok(Function(find(name)? as usize))).collect()
    }
}

/// Memory on the device.
#[derive(Default)]
pub struct Buffer {
    pub start: u64,
    pub bytes: u64,
}

impl Buffer {
    pub fn new(bytes: u64) -> Result<Self, Trouble> {
        // SAFETY: nothing reads it before it is filled.
        Ok(Self { start: unsafe { result::malloc_sync(bytes as usize) }?, bytes })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.bytes > 0 {
            // SAFETY: it came from `new`, and its owners wait for their stream before they drop it.
            let _ = unsafe { result::free_sync(self.start) };
        }
    }
}

/// Page-locked memory on the CPU's side, which the device can copy while the CPU goes on.
#[derive(Default)]
struct Pinned {
    start: usize,
    bytes: usize,
}

impl Pinned {
    fn reserve(&mut self, bytes: usize) -> Result<(), Trouble> {
        if self.bytes < bytes {
            *self = Self::default();
            // SAFETY: plain memory, which is filled before it is read.
            *self = Self { start: unsafe { result::malloc_host(bytes, 0) }? as usize, bytes };
        }
        Ok(())
    }

    fn slice(&mut self, range: Range<usize>) -> &mut [u8] {
        assert!(range.start <= range.end && range.end <= self.bytes && self.bytes > 0);
        // SAFETY: within the allocation, by the line above.
        unsafe { std::slice::from_raw_parts_mut((self.start + range.start) as *mut u8, range.len()) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if self.bytes > 0 {
            // SAFETY: it came from `reserve`, and its stream has no copy under way.
            let _ = unsafe { result::free_host(self.start as *mut c_void) };
        }
    }
}

/// A queue of copies and launches, with the memory that they go through. That memory is only lent out when the queue
/// is empty.
pub struct Stream {
    raw: usize,
    is_busy: bool,
    sent: Pinned,
    received: Pinned,
}

impl Stream {
    pub fn new() -> Result<Self, Trouble> {
        let raw = result::stream::create(result::stream::StreamKind::NonBlocking)? as usize;
        Ok(Self { raw, is_busy: false, sent: Pinned::default(), received: Pinned::default() })
    }

    pub fn wait(&mut self) -> Result<(), Trouble> {
        if std::mem::take(&mut self.is_busy) {
            // SAFETY: the stream is never destroyed.
            unsafe { result::stream::synchronize(self.raw as _) }?;
        }
        Ok(())
    }

    /// Gives the first bytes of what is sent and of what is received. Growing either loses its content.
    pub fn staging(&mut self, sent: usize, received: usize) -> Result<[&mut [u8]; 2], Trouble> {
        self.wait()?;
        self.sent.reserve(sent.max(1))?;
        self.received.reserve(received.max(1))?;
        Ok([self.sent.slice(0..sent), self.received.slice(0..received)])
    }

    pub fn release_staging(&mut self) -> Result<(), Trouble> {
        self.wait().map(|()| (self.sent, self.received) = Default::default())
    }

    pub fn send(&mut self, from: Range<usize>, to: u64) -> Result<(), Trouble> {
        self.is_busy = true;
        // SAFETY: the staging memory stays untouched until `wait`, and the driver checks the device's range.
        Ok(unsafe { result::memcpy_htod_async(to, self.sent.slice(from), self.raw as _) }?)
    }

    pub fn receive(&mut self, from: u64, to: Range<usize>) -> Result<(), Trouble> {
        self.is_busy = true;
        // SAFETY: as in `send`.
        Ok(unsafe { result::memcpy_dtoh_async(self.received.slice(to), from, self.raw as _) }?)
    }

    /// `words` must be as many as the kernel takes.
    pub fn launch(&mut self, function: Function, threads: u64, words: &[u64]) -> Result<(), Trouble> {
        self.is_busy = true;
        let (grid, thread_block) = (
            (threads.div_ceil(THREADS_PER_THREAD_BLOCK) as u32, 1, 1),
            (THREADS_PER_THREAD_BLOCK as u32, 1, 1),
        );
        let mut parameters = [words.as_ptr().cast_mut().cast()];
        // SAFETY: the kernel's one parameter is these words, which the driver copies at once.
        Ok(unsafe {
            result::launch_kernel(function.0 as _, grid, thread_block, 0, self.raw as _, &mut parameters)
        }?)
    }
}
