//! The functions that the pass calls before an access that must be checked.
//!
//! A task logs the addresses that each watch touches, and saves old bytes if it speculates. The host later compares
//! those ranges across barriers, and with each access of a guarded replay.
//!
//! **Invariant.** A watch's ranges cover all that it accessed. They may cover more, which can cause a needless fallback
//! but not a wrong result.

use std::ffi::{CStr, c_char};
use std::ops::Range;

use omr_abi::symbols::{IN_REPLAY, Measure};
use omr_support::message::Number;

use crate::deferred::argument_list::ArgumentList;
use crate::effects::ranges::Ranges;
use crate::state::{is_private, refuse, use_host, with_task};

/// `__omr_touched`
pub extern "C" fn touched(watch: u32, start: u64, end: u64) {
    with_task(|task| {
        let (ranges, watch) = (&mut task.pending.ranges, watch as usize);
        if start < end {
            if ranges.len() <= watch {
                ranges.resize_with(watch + 1, Ranges::default);
            }
            ranges[watch].add(start..end);
        }
    });
}

/// `__omr_stuck`: a loop has run for very long, and may be waiting for a write that this task cannot see.
pub extern "C" fn stuck() {
    use_host(|| {
        Number::OVERLAP.because(
            "a task's loop does not end, perhaps for want of what another task or a `critical` block does; \
             tag each loop as a region of its own",
        )
    });
}

/// `__omr_save`: precedes a write to shared memory.
pub unsafe extern "C" fn save(address: usize, bytes: usize) {
    with_task(|task| {
        if let Some(undo) = &mut task.undo {
            // SAFETY: the task is about to write there, and the pass refuses regions that free shared memory.
            unsafe { undo.save(address, bytes) };
        }
    });
}

/// `__omr_own_memory`: precedes an access that could be neither watched nor taken back, were it to shared memory.
pub extern "C" fn own_memory(address: u64) {
    if address != 0 && !is_private(address) {
        use_host(|| {
            Number::HOST_BOUND_STATE.because("a task changes or frees shared memory in a way that cannot be checked against a `critical` block")
        });
    }
}

/// `__omr_reads`: precedes a library call that reads from `start`.
pub unsafe extern "C" fn reads(watch: u32, start: *const c_char, measure: Measure, limit: usize) {
    let report = |Range { start, end }: Range<u64>| match watch {
        // SAFETY: it is a read.
        IN_REPLAY => unsafe { replay_access(start, end - start, false) },
        _ => touched(watch, start, end),
    };
    let from = |start: *const c_char, bytes: usize| start as u64..(start as u64).saturating_add(bytes as u64);
    // SAFETY: none of these reads further than the call that follows.
    unsafe {
        match measure {
            Measure::Everything => report(0..u64::MAX),
            _ if start.is_null() || watch == IN_REPLAY && with_task(|task| task.guard.is_none()) => {}
            Measure::Bytes => report(from(start, limit)),
            Measure::Arguments => match start.cast::<ArgumentList>().read().texts(CStr::from_ptr(limit as _))
            {
                Some(texts) => {
                    texts.into_iter().for_each(|(text, most)| reads(watch, text, Measure::Text, most))
                }
                None => use_host(|| {
                    Number::OVERLAP.because(
                        "a format with `%n`, `%ls` or numbered arguments cannot be checked against a barrier or a \
                         `critical` block; use plain conversions",
                    )
                }),
            },
            Measure::Text if watch != IN_REPLAY && is_known_text(watch, start as u64, limit) => {}
            Measure::Text => {
                let bytes = libc::strnlen(start, limit.min(isize::MAX as usize));
                report(from(start, limit.min(bytes + 1)));
                with_task(|task| {
                    task.pending.texts.insert(watch, from(start, if bytes < limit { bytes + 1 } else { 0 }))
                });
            }
            Measure::Number => {
                let mut text = (0..).map(|offset| *start.cast::<u8>().add(offset)).enumerate();
                let mut rest = text.by_ref().skip_while(|(_, letter)| letter.is_ascii_whitespace());
                let end =
                    rest.find(|(_, letter)| !letter.is_ascii_alphanumeric() && !b"+-.,_()".contains(letter));
                report(from(start, end.map_or(0, |(offset, _)| offset + 1)));
            }
            Measure::String => {
                let (characters, length) = (*start.cast::<*const c_char>(), *start.cast::<usize>().add(1));
                [from(start, 32), from(characters, length.saturating_add(1))].into_iter().for_each(report);
            }
        }
    }
}

/// Whether `start` is within a long string that this watch has already reported. A search through such a string would
/// otherwise measure the rest of it at each step.
fn is_known_text(watch: u32, start: u64, limit: usize) -> bool {
    const LONG_BYTES: u64 = 256;
    let is_within = |known: &Range<u64>| known.contains(&start) && known.end - known.start > LONG_BYTES;
    limit == usize::MAX && with_task(|task| task.pending.texts.get(&watch).is_some_and(is_within))
}

/// `__omr_replay_access`: precedes each access of the reducer, in checked regions.
pub unsafe extern "C" fn replay_access(address: u64, bytes: u64, writes: bool) {
    if bytes == 0 || with_task(|task| task.guard.is_none()) {
        return;
    }
    let is_private = is_private(address);
    if writes {
        with_task(|task| {
            task.guard
                .iter_mut()
                .flat_map(|guard| &mut guard.written)
                .for_each(|all| all.push((address, bytes, is_private)))
        });
    }
    if is_private {
        return;
    }
    let checked = with_task(|task| {
        let Some(guard) = &mut task.guard else { return Ok(()) };
        guard.check(task.mapper, &(address..address.saturating_add(bytes)), writes)?;
        if writes {
            // SAFETY: the reducer is about to write there, and frees wait for the commit.
            unsafe { guard.undo.save(address as usize, bytes as usize) };
        }
        Ok(())
    });
    checked.unwrap_or_else(|reason| refuse(reason));
}
