//! C++ output streams, handled through what libstdc++ exports.
//!
//! The offsets are those of libstdc++'s stable ABI on 64-bit Linux.

use std::mem::MaybeUninit;
use std::sync::OnceLock;

use omr_abi::log::{Event, Log, Stream, StreamFormat};
use omr_libcalls::is_listed;

use crate::module::libraries::node_function;
use crate::module::stream_buffer::{Buffer, FIRST_FUNCTION};
use crate::node::Node;

// From the start of a `std::ostream`.
const BASIC_IOS: usize = 8;
const PRECISION: usize = 16;
const WIDTH: usize = 24;
const FLAGS: usize = 32;
const THROWN_ERRORS: usize = 36;
const ERRORS: usize = 40;
const LOCALE: usize = 216;
const FILL: usize = 232;
const FILL_IS_SET: usize = 233;
const BUFFER: usize = 240;

// In the words of a stream buffer's vtable, from its start.
const SYNC: usize = 8;
const VTABLE_WORDS: usize = 16;

/// More than a `std::ostream` or its buffer needs.
const OBJECT_BYTES: usize = 512;
const CONSTRUCT_BUFFER: &str = "_ZN9__gnu_cxx18stdio_sync_filebufIcSt11char_traitsIcEEC1EP8_IO_FILE";
const CONSTRUCT_STREAM: &str = "_ZNSoC1EPSt15basic_streambufIcSt11char_traitsIcEE";

/// The address of a `std::ostream`.
#[derive(Clone, Copy, PartialEq)]
pub struct Ostream(pub(crate) usize);

impl Ostream {
    /// # Safety
    /// There must be a `std::ostream` at the address, for as long as this is used.
    pub unsafe fn at(address: usize) -> Self {
        Self(address)
    }

    /// For a stream of a derived class, whose `basic_ios` lies further on. Only the fields of the result may be used.
    ///
    /// # Safety
    /// As for [`Self::at`].
    pub(crate) unsafe fn within(address: usize) -> Self {
        // SAFETY: the offset of a class's virtual base stands before those of its vtable's top and type.
        Self(address + unsafe { *(*(address as *const *const usize)).sub(FIRST_FUNCTION + 1) } - BASIC_IOS)
    }

    pub fn address(self) -> usize {
        self.0
    }

    fn field<T>(self, offset: usize) -> *mut T {
        (self.0 + offset) as *mut T
    }

    pub fn format(self) -> StreamFormat {
        // SAFETY: fields of the stream.
        unsafe {
            let fill = if *self.field::<u8>(FILL_IS_SET) != 0 { *self.field(FILL) } else { b' ' };
            StreamFormat {
                precision: *self.field(PRECISION),
                flags: *self.field(FLAGS),
                fill,
                errors: *self.field(ERRORS),
                thrown_errors: *self.field(THROWN_ERRORS),
            }
        }
    }

    pub fn set_format(self, format: StreamFormat) {
        // SAFETY: fields of the stream.
        unsafe {
            (*self.field(PRECISION), *self.field(FLAGS)) = (format.precision, format.flags);
            (*self.field(FILL), *self.field::<u8>(FILL_IS_SET)) = (format.fill, 1);
            *self.field::<u32>(ERRORS) = format.errors.into();
        }
    }

    /// Makes a stand-in like another stream, whatever was left in it.
    pub(crate) fn reset(self, format: StreamFormat, width: i64) {
        self.set_format(format);
        self.set_width(width);
        // SAFETY: a field of the stream.
        unsafe { *self.field::<u32>(THROWN_ERRORS) = format.thrown_errors.into() };
    }

    fn set_width(self, width: i64) {
        // SAFETY: a field of the stream.
        unsafe { *self.field(WIDTH) = width };
    }

    /// What `setw` has set for the next item, or zero.
    pub fn width(self) -> i64 {
        // SAFETY: a field of the stream.
        unsafe { *self.field(WIDTH) }
    }

    /// Whether it formats numbers as a stand-in does.
    pub fn has_classic_locale(self) -> bool {
        // SAFETY: a field of the stream.
        classic_locale() == Some(unsafe { *self.field(LOCALE) })
    }

    /// Makes a stand-in format numbers as `real` does, or else in the classic way.
    pub(crate) fn take_locale(self, real: Option<Self>) {
        /// A `std::locale` is one pointer, but is returned through memory, as a structure of this size is.
        #[repr(C)]
        struct Returned([MaybeUninit<usize>; 3]);

        // SAFETY: a field of a stream.
        let locale_of = |stream: Self| unsafe { *stream.field::<usize>(LOCALE) };
        if let Some(wanted) =
            real.map(locale_of).or_else(classic_locale).filter(|&wanted| wanted != locale_of(self))
            && let Some(imbue) = node_function("_ZNSt9basic_iosIcSt11char_traitsIcEE5imbueERKSt6locale")
            && let Some(destroy) = node_function("_ZNSt6localeD1Ev")
        {
            // SAFETY: `std::ios::imbue(const std::locale &)`, and the destructor of the old locale, which that returns.
            unsafe {
                let imbue =
                    std::mem::transmute::<usize, unsafe extern "C" fn(usize, &usize) -> Returned>(imbue);
                let mut old = imbue(self.0 + BASIC_IOS, &wanted);
                std::mem::transmute::<usize, unsafe extern "C" fn(&mut Returned)>(destroy)(&mut old);
            }
        }
    }

    pub fn write(self, text: &[u8]) {
        if let Some(write) = node_function("_ZNSo5writeEPKcl") {
            // SAFETY: `std::ostream::write(const char *, long)`.
            unsafe {
                std::mem::transmute::<usize, unsafe extern "C" fn(usize, *const u8, usize)>(write)(
                    self.0,
                    text.as_ptr(),
                    text.len(),
                )
            };
        }
    }

    pub fn flush(self) {
        if let Some(flush) = node_function("_ZNSo5flushEv") {
            // SAFETY: `std::ostream::flush()`.
            unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(usize)>(flush)(self.0) };
        }
    }

    /// Whether its text goes to a file or nowhere, and so neither into the program's memory nor through its code.
    pub fn has_file_buffer(self) -> bool {
        self.buffer().is_none_or(|buffer| {
            buffer.class().is_some_and(|name| is_listed("St13basic_filebuf* N9__gnu_cxx*", name))
        })
    }

    pub(crate) fn buffer(self) -> Option<Buffer> {
        // SAFETY: a field of the stream.
        Some(Buffer(unsafe { *self.field(BUFFER) })).filter(|buffer| buffer.0 != 0)
    }

    /// Gives its buffer text that is formatted already. No text stands for a flush.
    pub(crate) fn pass_on(self, text: Option<&[u8]>) {
        const BAD_BIT: u32 = 1;
        // SAFETY: a field of the stream.
        let errors = unsafe { &mut *self.field::<u32>(ERRORS) };
        if *errors & BAD_BIT == 0 && !self.buffer().is_some_and(|buffer| buffer.write(text)) {
            *errors |= BAD_BIT;
        }
    }

    pub(crate) fn set_buffer(self, buffer: Buffer) {
        // SAFETY: a field of the stream.
        unsafe { *self.field(BUFFER) = buffer.0 };
    }

    /// The addresses of its format, its error bits and its buffer's address.
    pub(crate) fn state(self) -> std::ops::Range<usize> {
        self.0 + PRECISION..self.0 + BUFFER + size_of::<usize>()
    }

    /// `on_flush` takes the place of the buffer's `sync`.
    pub(crate) fn writing_to(file: *mut libc::FILE, on_flush: extern "C" fn() -> i32) -> Option<Self> {
        let construct = |constructor: &str, argument: usize| {
            let object = Box::into_raw(Box::new([0u128; OBJECT_BYTES / 16])) as usize;
            // SAFETY: both constructors take the object and one pointer.
            unsafe {
                std::mem::transmute::<usize, unsafe extern "C" fn(usize, usize)>(node_function(constructor)?)(
                    object, argument,
                )
            };
            Some(object)
        };
        let buffer = construct(CONSTRUCT_BUFFER, file as usize)?;
        // SAFETY: the buffer starts with the address of its vtable's first function, and the copy is never freed.
        unsafe {
            let functions = &mut *(buffer as *mut *const usize);
            let vtable =
                Box::leak(Box::new(functions.sub(FIRST_FUNCTION).cast::<[usize; VTABLE_WORDS]>().read()));
            vtable[SYNC] = on_flush as usize;
            *functions = vtable.as_ptr().add(FIRST_FUNCTION);
        }
        construct(CONSTRUCT_STREAM, buffer).map(Self)
    }
}

/// Where the text goes that a replay is printing to one of the program's streams.
#[derive(Clone, Copy)]
pub enum Destination {
    /// Into the log, as for this one of [`STREAMS`].
    Standard(usize),
    /// Into the log, for this `FILE`.
    File(u64),
    /// Into this stream's own buffer, at the commit.
    Later(Ostream),
}

/// The C++ streams, in the order of `Entry::formats`.
pub const STREAMS: [Stream; 3] = [Stream::Cout, Stream::Cerr, Stream::Clog];

#[derive(Clone, Copy)]
pub(crate) struct StandIn {
    pub ostream: Ostream,
    /// The format that it started from, or last logged.
    pub known: StreamFormat,
    /// The parts that have been set since, whether or not that changed them.
    pub set_parts: u32,
    /// A width that the host's stream was given too, since either may print the next item.
    pub lent_width: i64,
}

impl StandIn {
    /// Takes over what the host's own code has left in the real stream. The task's own settings must be there already.
    pub fn follow(&mut self, real: Ostream) {
        let (left, lent) = (real.width(), std::mem::take(&mut self.lent_width));
        self.known = real.format();
        self.ostream.reset(self.known, if left == lent { self.ostream.width() } else { left });
        if left != 0 {
            real.set_width(0);
        }
    }

    pub fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.ostream.0) < OBJECT_BYTES
    }
}

/// The stand-ins that a task has used.
#[derive(Default)]
pub(crate) struct InUse {
    pub stand_ins: [Option<StandIn>; STREAMS.len()],
    /// The task has passed a barrier, before which the host's own code may have set a format on another thread.
    pub may_be_outdated: [bool; STREAMS.len()],
}

impl InUse {
    pub fn are_used(&self) -> bool {
        self.stand_ins.iter().any(Option::is_some)
    }

    /// Copies each pending `setw` to the real stream, before code that may print the next item there.
    pub fn lend_widths(&mut self, node: &dyn Node) {
        for (index, used) in self.stand_ins.iter_mut().enumerate() {
            if let Some(used) = used.as_mut().filter(|used| used.ostream.width() != used.lent_width)
                && let Some(real) = node.shared_ostream(index).map(Ostream)
            {
                used.lent_width = used.ostream.width();
                real.set_width(used.lent_width);
            }
        }
    }

    /// Logs the parts of each format that the task has set, since they must stay in force on the host afterwards.
    #[inline]
    pub fn log_formats(&mut self, log: &mut Log) {
        for (stream, used) in STREAMS.into_iter().zip(&mut self.stand_ins) {
            let Some(StandIn { ostream, known, set_parts, .. }) = used else { continue };
            let format = ostream.format();
            let parts = std::mem::take(set_parts) | std::mem::replace(known, format).difference(format);
            if parts != 0 {
                log.push(&Event::Format(stream, parts, format));
            }
        }
    }

    /// Ends a task.
    #[inline]
    pub fn finish(&mut self, log: &mut Log) {
        self.log_formats(log);
        *self = Self::default();
    }
}

fn classic_locale() -> Option<usize> {
    // Each task asks. A failed search is not kept, since libstdc++ may be loaded later.
    static FOUND: OnceLock<usize> = OnceLock::new();
    let search = || node_function("_ZNSt6locale7classicEv").map(|function| FOUND.get_or_init(|| function));
    let classic = *FOUND.get().or_else(search)?;
    // SAFETY: `std::locale::classic()` returns a reference to a locale, which is one pointer.
    Some(unsafe { *std::mem::transmute::<usize, unsafe extern "C" fn() -> *const usize>(classic)() })
}

/// Whether new streams format numbers here as they do on a worker.
pub fn is_global_locale_classic() -> bool {
    let mut global = 0;
    for member in ["_ZNSt6localeC1Ev", "_ZNSt6localeD1Ev"].into_iter().filter_map(node_function) {
        // SAFETY: makes a copy of the global locale, and destroys it, which leaves the pointer in place.
        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(*mut usize)>(member)(&raw mut global) };
    }
    classic_locale().is_none_or(|classic| classic == global)
}
