//! OpenMP's loop entry points, answered from the task's share. Clang counts every loop from zero in steps of one.

use crate::state::member::Member;
use crate::state::share::{Chunks, Rounds};
use crate::state::{Task, with_task};

// libomp's `sched_type`.
const STATIC_CHUNKED: i32 = 33;
const STATIC: i32 = 34;
const DYNAMIC_CHUNKED: i32 = 35;
const GUIDED: i32 = 36;
const RUNTIME: i32 = 37;
const AUTO: i32 = 38;
const STATIC_SIMD: i32 = 45;
const RUNTIME_SIMD: i32 = 47;
const ORDERED_OFFSET: i32 = 32;

pub trait Index: Copy {
    fn from_count(count: u64) -> Self;
    fn to_count(self) -> u64;
    /// The trip count of a loop whose last iteration this is.
    fn trip(self) -> u64;
}

macro_rules! index {
    ($($integer:ty)*) => {$(
        impl Index for $integer {
            fn from_count(count: u64) -> Self {
                count as Self
            }
            fn to_count(self) -> u64 {
                i128::from(self).max(0) as u64
            }
            fn trip(self) -> u64 {
                self.wrapping_add(1).to_count()
            }
        }
    )*};
}
index!(i32 u32 i64 u64);

fn start_loop(task: &mut Task<'_>, schedule: i32, chunk: u64, trip: u64) -> Chunks {
    let Member { span, tasks, follows_schedule, iterations, .. } = task.member;
    let kind = schedule & 0xff;
    let (schedule, chunk) = match if kind > 2 * ORDERED_OFFSET { kind - ORDERED_OFFSET } else { kind } {
        RUNTIME | RUNTIME_SIMD => match task.entry.openmp.schedule {
            (kind, chunk) if kind & 0xff == 1 && chunk < 1 => (STATIC, 0),
            (kind, chunk) if kind & 0xff == 2 => (DYNAMIC_CHUNKED, chunk.to_count()),
            (kind, chunk) => (if kind & 0xff == 3 { GUIDED } else { STATIC_CHUNKED }, chunk.to_count()),
        },
        schedule => (schedule, chunk),
    };
    // OpenMP runs a chunk in order on one thread, and a program may rely on that.
    let whole = if matches!(schedule, STATIC_CHUNKED | DYNAMIC_CHUNKED) { chunk.max(1) } else { 1 };
    task.member.chunk = whole;
    let own =
        || iterations.map_or_else(|| span.chunked_iterations(tasks, trip, whole), |(first, end)| first..end);
    let contiguous = || Chunks::contiguous(own(), trip);
    let round_robin = |size| Chunks::round_robin(span.first, tasks, size, trip);
    task.member.is_static = schedule == STATIC;
    task.member.chunks = match schedule {
        _ if !follows_schedule => contiguous(),
        STATIC | AUTO => contiguous(),
        STATIC_SIMD => round_robin(trip.div_ceil(tasks.into()).next_multiple_of(chunk.max(1))),
        GUIDED => round_robin(chunk.max(trip / (16 * u64::from(tasks)))),
        _ => round_robin(chunk),
    };
    // Any assignment is a valid outcome of `dynamic`; this one is repeatable.
    task.member.rounds = (follows_schedule && schedule == DYNAMIC_CHUNKED)
        .then(|| Rounds::new(span.first, tasks, chunk, trip));
    task.member.chunks
}

pub unsafe extern "C" fn static_init<T: Index>(
    _location: usize,
    _thread: i32,
    schedule: i32,
    is_last: *mut i32,
    lower: *mut T,
    upper: *mut T,
    stride: *mut T,
    _increment: T,
    chunk: T,
) {
    // SAFETY: the pointers are to the caller's locals.
    unsafe {
        let chunks = with_task(|task| start_loop(task, schedule, chunk.to_count(), (*upper).trip()));
        *is_last = chunks.has_last_iteration().into();
        *lower = T::from_count(chunks.next);
        *stride = T::from_count(chunks.step.max(1));
        if chunks.next < chunks.trip {
            *upper = T::from_count(chunks.next.saturating_add(chunks.size).min(chunks.trip) - 1);
        }
    }
}

pub extern "C" fn dispatch_init<T: Index>(
    _location: usize,
    _thread: i32,
    schedule: i32,
    _lower: T,
    upper: T,
    _increment: T,
    chunk: T,
) {
    with_task(|task| start_loop(task, schedule, chunk.to_count(), upper.trip()));
}

pub unsafe extern "C" fn dispatch_next<T: Index>(
    _location: usize,
    _thread: i32,
    is_last: *mut i32,
    lower: *mut T,
    upper: *mut T,
    stride: *mut T,
) -> i32 {
    let (chunk, trip) = with_task(|task| {
        let Member { rounds, chunks, .. } = &mut task.member;
        (rounds.as_mut().map_or_else(|| chunks.next(), Rounds::next), chunks.trip)
    });
    let Some(chunk) = chunk else { return 0 };
    // SAFETY: the pointers are to the caller's locals.
    unsafe {
        *is_last = (chunk.end == trip).into();
        (*lower, *upper, *stride) =
            (T::from_count(chunk.start), T::from_count(chunk.end - 1), T::from_count(1));
    }
    1
}
