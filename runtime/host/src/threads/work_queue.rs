//! Hands out a loop's tasks to the host's threads.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use omr_abi::span::Span;
use omr_engines::{Spans, guided};

/// A thread that may have to stop takes spans of about this length.
const WATCHED_SPAN: Duration = Duration::from_millis(20);
/// Taking and finishing a span costs each thread a turn at one lock, for about a fiftieth of this.
const SPAN_PER_THREAD: Duration = Duration::from_micros(25);
const NANOSECONDS_PER_PARTIAL_BYTE: u64 = 10;
/// A log of this size stays in the core's cache until its turn.
const LOG_BYTES_PER_SPAN: f64 = 128e3;
/// A thread takes at least this fraction of its own share at a time.
const FINEST_PART: u32 = 8;

/// Decides whether the threads should stop taking tasks, and leave the rest for the engine. Its arguments are how many
/// of the entry's tasks are done, and how many are not yet taken.
pub type Stops<'a> = &'a (dyn Fn(u32, u32) -> bool + Sync);

/// Takes the next span from `cursor`, which counts from the start of `all`.
fn take(cursor: &AtomicU32, all: Span, size: impl Fn(Span) -> u32) -> Option<Span> {
    let cut = |taken: u32| {
        let first = all.first + taken;
        Spans { next: first, end: all.end }.cut_by(|_| size(Span { first, ..all }))
    };
    cut(cursor.fetch_update(Relaxed, Relaxed, |taken| Some(cut(taken)?.end - all.first)).ok()?)
}

/// What is known of a loop's tasks.
#[derive(Clone, Copy)]
pub struct Pace {
    /// The schedule says that they take about the same time.
    pub is_even: bool,
    /// Their logs may be long.
    pub logs: bool,
    /// What each span costs in partial results.
    pub partial_bytes: u64,
}

impl Pace {
    /// How many tasks a thread may take after a span of `last` tasks. Long iterations may lie close together, so with an
    /// uneven loop each span is only as long as it must be to outweigh its own cost.
    fn most(self, threads: u32, last: u32, took: Duration, logged: usize) -> u32 {
        if self.is_even && !self.logs {
            return u32::MAX;
        }
        let worthwhile = SPAN_PER_THREAD * threads
            + Duration::from_nanos(NANOSECONDS_PER_PARTIAL_BYTE * self.partial_bytes);
        let by_time = if self.is_even { f64::MAX } else { worthwhile.div_duration_f64(took) };
        (f64::from(last) * by_time.min(LOG_BYTES_PER_SPAN / logged as f64).min(2.0)).max(1.0) as u32
    }
}

/// Hands out spans in task order, so that output appears as the loop goes, and the tasks taken are always a prefix of
/// the loop.
pub struct InOrder<'a> {
    all: Span,
    pace: Pace,
    watch: Option<(Stops<'a>, Instant)>,
    taken: AtomicU32,
    done: AtomicU32,
    is_stopped: AtomicBool,
}

impl<'a> InOrder<'a> {
    pub fn new(all: Span, pace: Pace, stops: Option<Stops<'a>>) -> Self {
        let (taken, done, is_stopped) = Default::default();
        Self { all, pace, watch: stops.map(|stops| (stops, Instant::now())), taken, done, is_stopped }
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// The spans for one thread. The thread must finish each before it asks for the next, and leave the size of its log
    /// in `logged`.
    pub fn spans(&self, threads: u32, logged: &Cell<usize>) -> impl Iterator<Item = Span> {
        let (mut last, mut started) = (0, Instant::now());
        std::iter::from_fn(move || {
            let before = std::mem::replace(&mut started, Instant::now());
            let most = (self.most(last)? / threads).min(self.pace.most(
                threads,
                last,
                started - before,
                logged.get(),
            ));
            take(&self.taken, self.all, |left| guided(left.size(), threads).min(most))
                .inspect(|span| last = span.size())
        })
    }

    /// How many tasks the threads may take between them, now that `finished` more are done.
    fn most(&self, finished: u32) -> Option<u32> {
        let Some((stops, started)) = self.watch else { return Some(u32::MAX) };
        let done = self.done.fetch_add(finished, Relaxed) + finished;
        if self.is_stopped()
            || done > 0 && stops(self.all.first + done, self.all.size() - self.taken.load(Relaxed))
        {
            self.is_stopped.store(true, Relaxed);
            return None;
        }
        Some((f64::from(done) * WATCHED_SPAN.div_duration_f64(started.elapsed()).min(1.0)) as u32)
    }
}

/// A thread's share when the tasks are split evenly, or `None` if that is empty.
pub fn share(tasks: u32, thread: u32, threads: u32) -> Option<Span> {
    let own = Span { first: thread, end: thread + 1 }.iterations(threads, tasks.into());
    (!own.is_empty()).then_some(Span { first: own.start as u32, end: own.end as u32 })
}

#[derive(Default)]
#[repr(align(64))]
struct Cursor(AtomicU32);

/// Gives each thread the same share at every entry, so that its data is still in the core's cache. A thread that is
/// done takes from the others' shares, the earliest first, since a task that ends the program waits for all before it.
pub struct ByShares {
    tasks: u32,
    cursors: Vec<Cursor>,
}

impl ByShares {
    pub fn new(tasks: u32, most_threads: u32) -> Self {
        Self { tasks, cursors: (0..most_threads).map(|_| Cursor::default()).collect() }
    }

    pub fn spans(&self, thread: u32, threads: u32) -> impl Iterator<Item = Span> {
        let shares = std::iter::once(thread)
            .chain(0..threads)
            .filter_map(move |owner| Some((owner, share(self.tasks, owner, threads)?)));
        shares.flat_map(move |(owner, share)| {
            let size = move |left: Span| (left.size() / 2).max(share.size() / FINEST_PART);
            std::iter::from_fn(move || take(&self.cursors[owner as usize].0, share, size))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tasks(spans: impl Iterator<Item = Span>) -> Vec<u32> {
        spans.flat_map(|span| span.first..span.end).collect()
    }

    #[test]
    fn a_thread_takes_its_own_share_and_then_the_others_in_order() {
        assert_eq!(tasks(ByShares::new(8, 4).spans(1, 3)), [3, 4, 5, 0, 1, 2, 6, 7]);
    }

    const EVEN: Pace = Pace { is_even: true, logs: false, partial_bytes: 0 };

    #[test]
    fn spans_stay_short_where_tasks_are_uneven_or_log_much() {
        let (quick, slow) = (Duration::from_micros(1), Duration::from_millis(100));
        let (uneven, logging) = (Pace { is_even: false, ..EVEN }, Pace { logs: true, ..EVEN });
        assert_eq!(
            [(0, quick), (8, quick), (8, slow)].map(|(last, took)| uneven.most(2, last, took, 0)),
            [1, 16, 1]
        );
        assert_eq!([100, 512_000].map(|bytes| logging.most(2, 8, slow, bytes)), [16, 2]);
        assert_eq!(EVEN.most(2, 0, slow, 0), u32::MAX);
    }

    #[test]
    fn a_stop_leaves_the_end_of_the_loop() {
        let queue = InOrder::new(Span { first: 0, end: 900 }, EVEN, Some(&|done, _| done >= 50));
        let done = tasks(queue.spans(1, &Cell::default()));
        assert!(
            queue.is_stopped()
                && (50..100).contains(&done.len())
                && done.iter().copied().eq(0..done.len() as u32)
        );
    }
}
