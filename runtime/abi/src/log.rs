//! Everything that tasks produce besides changed memory, in the order that they produced it.

use serde::{Deserialize, Serialize};

use crate::files::FileStep;
use omr_support::Malformed;

/// A worker refuses the region if the log of one span grows beyond this.
pub const MOST_KEPT_BYTES: usize = 1 << 30;
/// A reduction's record holds the inputs, OpenMP's list, and then the partial results.
pub const OBJECTS_BEFORE_PARTIALS: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
    Cout,
    Cerr,
    Clog,
}

impl Stream {
    pub const ALL: [Self; 5] = [Self::Stdout, Self::Stderr, Self::Cout, Self::Cerr, Self::Clog];

    pub fn is_for_errors(self) -> bool {
        !matches!(self, Self::Stdout | Self::Cout)
    }

    /// The name of a C++ stream's object in libstdc++.
    pub fn object_name(self) -> Option<&'static str> {
        match self {
            Self::Stdout | Self::Stderr => None,
            Self::Cout => Some("_ZSt4cout"),
            Self::Cerr => Some("_ZSt4cerr"),
            Self::Clog => Some("_ZSt4clog"),
        }
    }
}

/// Each with its ending, which the last may lack. A progress bar ends its lines with `\r`.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(ends_line)
}

pub fn ends_line(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// The part of a C++ stream's state that manipulators change.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct StreamFormat {
    pub precision: i64,
    pub flags: u32,
    pub fill: u8,
    /// `rdstate()`. A program may set it to silence the stream.
    pub errors: u8,
    /// `exceptions()`, which tasks only read.
    pub thrown_errors: u8,
}

/// The parts of a [`StreamFormat`], as bits. Those of the flags are libstdc++'s own.
pub mod format_parts {
    pub const BOOL_ALPHA: u32 = 0x1;
    pub const BASE_FIELD: u32 = 0x4a;
    pub const FLOAT_FIELD: u32 = 0x104;
    pub const ADJUST_FIELD: u32 = 0xb0;
    pub const SHOW_BASE: u32 = 0x200;
    pub const SHOW_POINT: u32 = 0x400;
    pub const SHOW_POSITIVE: u32 = 0x800;
    pub const UPPER_CASE: u32 = 0x4000;
    pub const FLAGS: u32 = 0xffff;
    pub const PRECISION: u32 = 1 << 16;
    pub const FILL: u32 = 1 << 17;
    pub const ALL: u32 = FLAGS | PRECISION | FILL;
    /// The stream's error bits, which are not part of the format proper. The library sets them when an insertion fails.
    pub const ERRORS: u32 = 1 << 18;
}

impl StreamFormat {
    /// The parts in which two formats differ.
    pub fn difference(self, other: Self) -> u32 {
        (self.flags ^ other.flags) & format_parts::FLAGS
            | if self.precision == other.precision { 0 } else { format_parts::PRECISION }
            | if self.fill == other.fill { 0 } else { format_parts::FILL }
            | if self.errors == other.errors { 0 } else { format_parts::ERRORS }
    }

    /// Returns this format with the given `parts` taken from `other`.
    pub fn with(self, parts: u32, other: Self) -> Self {
        let from = |part: u32| if parts & part == 0 { self } else { other };
        let flags = parts & format_parts::FLAGS;
        Self {
            precision: from(format_parts::PRECISION).precision,
            flags: self.flags & !flags | other.flags & flags,
            fill: from(format_parts::FILL).fill,
            errors: from(format_parts::ERRORS).errors,
            ..self
        }
    }
}

/// A call of `__cxa_thread_atexit`, which the host's thread with this number must repeat.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ThreadExit {
    pub thread: u32,
    pub destructor: u64,
    pub object: u64,
    pub library: u64,
}

/// A copy of private data, and where the task had it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Captured<'a> {
    pub origin: u64,
    pub on_heap: bool,
    #[serde(with = "serde_bytes")]
    pub bytes: &'a [u8],
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Event<'a> {
    /// The next task starts.
    Task(u32),
    Barrier,
    Text(Stream, #[serde(with = "serde_bytes")] &'a [u8]),
    Flush(Stream),
    /// Sets these [`format_parts`].
    Format(Stream, u32, StreamFormat),
    /// Belongs to the next `Record`.
    Object(Captured<'a>),
    Record {
        site: u32,
    },
    /// Packed [`crate::update::Update`]s, whose targets lie within `start..end`.
    Updates {
        start: u64,
        end: u64,
        #[serde(with = "serde_bytes")]
        packed: &'a [u8],
    },
    /// A watched access stayed within `start..end`.
    Touched {
        watch: u32,
        start: u64,
        end: u64,
    },
    /// What a team's thread 0 has changed its `errno` to.
    Errno(i32),
    /// `fflush(NULL)`
    FlushAll,
    /// For the host's `FILE` at this address.
    FileText(u64, #[serde(with = "serde_bytes")] &'a [u8]),
    FileFlush(u64),
    #[serde(borrow)]
    File(FileStep<'a>),
    ThreadExit(ThreadExit),
    /// One of the program's own blocks, to be freed when no record needs it any more.
    Free(u64),
    /// The partial results of further tasks, end to end. Each has the record before this event, but for those, and nothing else.
    Series(#[serde(with = "serde_bytes")] &'a [u8]),
}

impl Event<'_> {
    pub fn is_output(&self) -> bool {
        matches!(
            self,
            Self::Text(..)
                | Self::Flush(_)
                | Self::FlushAll
                | Self::Format(..)
                | Self::FileText(..)
                | Self::FileFlush(_)
        )
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Log(#[serde(with = "serde_bytes")] pub Vec<u8>);

impl Log {
    #[inline]
    pub fn push(&mut self, event: &Event<'_>) {
        omr_support::encode_into(event, &mut self.0);
    }

    pub fn events(&self) -> impl Iterator<Item = Result<Event<'_>, Malformed>> {
        events(&self.0)
    }

    /// Puts all tasks but the first into an [`Event::Series`], if each has only one record, and all are alike. `is_plain` says
    /// whether a site is a reduction without pointers.
    pub fn as_series(&self, is_plain: impl Fn(u32) -> bool) -> Option<Self> {
        let after_task = |bytes| match postcard::take_from_bytes(bytes).ok()? {
            (Event::Task(_), rest) => Some(rest),
            _ => None,
        };
        // Decoding every record would cost as much as a short task, so they are compared with the first as bytes.
        let (record, mut partials) = (after_task(&self.0)?, Vec::new());
        let mut rest = record;
        loop {
            let event;
            (event, rest) = postcard::take_from_bytes(rest).ok()?;
            let end = record.len() - rest.len();
            match event {
                Event::Object(object) => partials.push(end - object.bytes.len()..end),
                Event::Record { site } if is_plain(site) => break,
                _ => return None,
            }
        }
        let (model, partials) =
            (&record[..record.len() - rest.len()], partials.get(OBJECTS_BEFORE_PARTIALS..)?);
        let (mut series, mut packed) = (Self(self.0[..self.0.len() - rest.len()].to_vec()), Vec::new());
        while !rest.is_empty() {
            let (own, mut compared);
            ((own, rest), compared) = (after_task(rest)?.split_at_checked(model.len())?, 0);
            for partial in partials {
                (own[compared..partial.start] == model[compared..partial.start]).then_some(())?;
                packed.extend_from_slice(&own[partial.clone()]);
                compared = partial.end;
            }
            (own[compared..] == model[compared..]).then_some(())?;
        }
        series.push(&Event::Series(&packed));
        (!packed.is_empty()).then_some(series)
    }
}

/// Decodes the events in a log's bytes. Ends after the first error.
pub fn events(mut rest: &[u8]) -> impl Iterator<Item = Result<Event<'_>, Malformed>> {
    std::iter::from_fn(move || {
        let bytes = std::mem::take(&mut rest);
        (!bytes.is_empty()).then(|| {
            let (event, after) = postcard::take_from_bytes(bytes)?;
            rest = after;
            Ok(event)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tasks_that_differ_in_nothing_but_their_partial_results_form_a_series() {
        let object = |bytes| Event::Object(Captured { origin: 64, on_heap: false, bytes });
        let log_of = |events: &[&[Event<'_>]]| {
            let mut log = Log::default();
            events.concat().iter().for_each(|event| log.push(event));
            log
        };
        let task = |number, inputs, sum, count| {
            [
                Event::Task(number),
                object(inputs),
                object(b"list"),
                object(sum),
                object(count),
                Event::Record { site: 0 },
            ]
        };
        let (first, second) = (task(127, b"in", b"ab", b"c"), task(128, b"in", b"de", b"f"));
        let alike = log_of(&[&first, &second, &task(129, b"in", b"gh", b"i")]);
        assert_eq!(alike.as_series(|_| true), Some(log_of(&[&first, &[Event::Series(b"defghi")]])));
        assert_eq!(alike.as_series(|_| false), None);
        let others: [&[Event<'_>]; 4] = [
            &task(129, b"IN", b"gh", b"i"),
            &task(129, b"in", b"g", b"hi"),
            &[Event::Errno(1)],
            &[Event::Task(129)],
        ];
        assert!(others.iter().all(|other| log_of(&[&first, &second, other]).as_series(|_| true).is_none()));
    }
}
