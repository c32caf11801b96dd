//! Prints tasks' output through the program's own streams, and ends the program as a task asked.

use std::ffi::CStr;

use libc::FILE;
use omr_format::log::{self, Event, Stream, format_parts};
use omr_format::protocol::Ending;
use omr_task::ostream::{Ostream, STREAMS};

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

pub fn program_name() -> u64 {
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

pub fn deliver(ostreams: &[Option<Ostream>; STREAMS.len()], log: &[u8]) {
    let ostream = |stream: Stream| ostreams[STREAMS.iter().position(|&known| known == stream)?];
    let file = |stream: Stream| standard_files()[usize::from(stream != Stream::Stdout)] as *mut FILE;
    let mut unflushed = [false; Stream::ALL.len()];
    let flush = |stream: Stream| match ostream(stream) {
        Some(ostream) => ostream.flush(),
        // SAFETY: one of the standard streams.
        None => drop(unsafe { libc::fflush(file(stream)) }),
    };
    let flush_except = |kept: Option<Stream>, unflushed: &mut [bool]| {
        Stream::ALL
            .into_iter()
            .filter(|&stream| Some(stream) != kept && std::mem::take(&mut unflushed[stream as usize]))
            .for_each(flush);
    };
    let write = |stream: Stream, text: &mut Vec<u8>| {
        match ostream(stream) {
            _ if text.is_empty() => {}
            Some(ostream) => ostream.write(text),
            // SAFETY: the pointer and length are a vector's.
            None => drop(unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), file(stream)) }),
        }
        text.clear();
    };
    let (mut current, mut gathered) = (Stream::Stdout, Vec::new());
    for event in log::events(log).flatten() {
        match event {
            Event::Text(stream, text) => {
                if stream != current || gathered.len() >= GATHERED_BYTES {
                    write(std::mem::replace(&mut current, stream), &mut gathered);
                }
                // Flushes in a row count as one, but must come before text for another stream.
                flush_except(Some(stream), &mut unflushed);
                gathered.extend_from_slice(text);
            }
            Event::Flush(stream) => unflushed[stream as usize] = true,
            Event::FlushAll => {
                write(current, &mut gathered);
                flush_except(None, &mut unflushed);
                flush_all();
            }
            Event::Format(stream, parts, format) => {
                if parts & format_parts::ERRORS != 0 {
                    write(current, &mut gathered);
                }
                let set = |ostream: Ostream| ostream.set_format(ostream.format().with(parts, format));
                ostream(stream).into_iter().for_each(set)
            }
            _ => {}
        }
    }
    write(current, &mut gathered);
    flush_except(None, &mut unflushed);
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
