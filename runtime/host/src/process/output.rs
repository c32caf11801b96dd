//! Prints tasks' output through the program's own streams, and ends the program as a task asked.

use std::ffi::CStr;

use libc::FILE;
use omr_abi::log;
use omr_abi::log::{Event, Stream, format_parts};
use omr_protocol::hub::WorkerId;
use omr_protocol::worker::{Ending, ErrorLine};

use super::early_errors;
use omr_task::state::ostream::{Ostream, STREAMS};

/// Text is written in pieces of this size, which pass by the C library's small buffer.
const GATHERED_BYTES: usize = 32 << 10;

unsafe extern "C" {
    static stdout: *mut FILE;
    static stderr: *mut FILE;
    static program_invocation_short_name: *const libc::c_char;
}

pub fn standard_files() -> [u64; 2] {
    // SAFETY: the C library's variables, which it initialises before any constructor runs.
    unsafe { [stdout as u64, stderr as u64] }
}

pub fn short_name() -> u64 {
    // SAFETY: as above.
    unsafe { program_invocation_short_name as u64 }
}

pub fn locale() -> String {
    // SAFETY: a null name only asks, and the answer is copied at once.
    unsafe { CStr::from_ptr(libc::setlocale(libc::LC_ALL, std::ptr::null())) }.to_string_lossy().into_owned()
}

pub fn flush_all() {
    // SAFETY: null means every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Whether text that is printed late cannot be missed in the program's own memory, as it could with `open_memstream`.
pub fn standard_files_have_descriptors() -> bool {
    // SAFETY: the standard streams.
    standard_files().into_iter().all(|file| unsafe { libc::fileno(file as *mut FILE) } >= 0)
}

pub fn deliver(ostreams: &[Option<Ostream>; STREAMS.len()], log: &[u8]) {
    let mut printer = Printer { ostreams, stream: Stream::Stdout, gathered: Vec::new(), flushed_bytes: None };
    for event in log::events(log).flatten() {
        match event {
            Event::Text(stream, text) => {
                printer.turn_to(stream);
                let unshown =
                    stream.is_for_errors().then(|| early_errors::without_shown(stream, text)).flatten();
                printer.gathered.extend_from_slice(unshown.as_deref().unwrap_or(text));
            }
            Event::Flush(stream) => {
                printer.turn_to(stream);
                printer.flushed_bytes = Some(printer.gathered.len());
            }
            Event::FileText(file, text) => {
                printer.write_out();
                // SAFETY: the program's own call, made late. A task that could have closed the file runs after this.
                unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), file as *mut FILE) };
            }
            Event::FileFlush(file) => {
                printer.write_out();
                // SAFETY: as above.
                unsafe { libc::fflush(file as *mut FILE) };
            }
            Event::FlushAll => {
                printer.write_out();
                flush_all();
            }
            Event::Format(stream, parts, format) => {
                if parts & format_parts::ERRORS != 0 {
                    printer.write_out();
                }
                let set = |ostream: Ostream| ostream.set_format(ostream.format().with(parts, format));
                printer.ostream(stream).into_iter().for_each(set)
            }
            _ => {}
        }
    }
    printer.write_out();
}

pub fn show_early(ostreams: &[Option<Ostream>; STREAMS.len()], worker: WorkerId, lines: Vec<ErrorLine>) {
    for line in
        lines.into_iter().filter(|line| line.stream.is_for_errors() && early_errors::admit(worker, line))
    {
        let flushed_bytes = Some(line.text.len());
        Printer { ostreams, stream: line.stream, gathered: line.text, flushed_bytes }.write_out();
    }
}

/// Gathers a run of text for one stream. Of the flushes within it, only the last is made.
struct Printer<'a> {
    ostreams: &'a [Option<Ostream>; STREAMS.len()],
    stream: Stream,
    gathered: Vec<u8>,
    /// How much of it comes before the last flush.
    flushed_bytes: Option<usize>,
}

impl Printer<'_> {
    fn ostream(&self, stream: Stream) -> Option<Ostream> {
        self.ostreams[STREAMS.iter().position(|&known| known == stream)?]
    }

    fn turn_to(&mut self, stream: Stream) {
        if stream != self.stream || self.gathered.len() >= GATHERED_BYTES {
            self.write_out();
            self.stream = stream;
        }
    }

    fn write_out(&mut self) {
        let (ostream, file) = (
            self.ostream(self.stream),
            standard_files()[usize::from(self.stream != Stream::Stdout)] as *mut FILE,
        );
        let write = |text: &[u8]| match ostream {
            _ if text.is_empty() => {}
            Some(ostream) => ostream.write(text),
            // SAFETY: the pointer and length are a slice's.
            None => drop(unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), file) }),
        };
        let (flushed, rest) = self.gathered.split_at(self.flushed_bytes.unwrap_or(0));
        write(flushed);
        match ostream {
            _ if self.flushed_bytes.take().is_none() => {}
            Some(ostream) => ostream.flush(),
            // SAFETY: one of the standard streams.
            None => drop(unsafe { libc::fflush(file) }),
        }
        write(rest);
        self.gathered.clear();
    }
}

pub fn end_program(ending: Ending) -> ! {
    // SAFETY: the program's own call, made here in its place.
    unsafe {
        match ending {
            Ending::Exit(status) => libc::exit(status),
            Ending::ExitAtOnce(status) => libc::_exit(status),
            Ending::Abort => libc::abort(),
        }
    }
}
