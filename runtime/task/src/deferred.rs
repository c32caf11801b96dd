//! Records what a task leaves for the host: partial results, `critical` blocks, `atomic` updates, and how to take
//! its writes back.

use omr_format::bundle::{Site, SiteKind};
use omr_format::log::{Captured, Event, MOST_KEPT_BYTES};
use omr_format::message::{Number, Reason};
use omr_format::update::UpdateKind;

use crate::ranges::Ranges;
use crate::record::words;
use crate::task::{Task, refuse, with_task};

/// `__omr_update`
pub extern "C" fn update(address: u64, operand: u64, kind: u8) {
    if let Err(reason) = with_task(|task| task.pending.updates.add(address, UpdateKind(kind), operand)) {
        refuse(reason);
    }
}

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

#[repr(C)]
pub struct PrivateObject {
    start: *const u8,
    bytes: usize,
}

/// `__omr_defer`: the first object holds the site's inputs, and the rest are variables on the task's stack.
pub unsafe extern "C" fn defer(site: u32, objects: *const PrivateObject, count: usize) {
    // SAFETY: the pass lists live variables with their sizes.
    let objects = unsafe { std::slice::from_raw_parts(objects, count) }.iter().map(|object| Captured {
        origin: object.start as u64,
        on_heap: false,
        // SAFETY: as above.
        bytes: unsafe { std::slice::from_raw_parts(object.start, object.bytes) },
    });
    let recorded = with_task(|task| {
        if let Some(bytes) = &mut task.probed_bytes {
            *bytes += objects.map(|object| object.bytes.len() as u64).sum::<u64>();
            return Ok(());
        }
        match &task.mapper.traits.sites[site as usize] {
            Site { kind: SiteKind::Critical { keeps_heap, .. }, .. } => {
                capture(task, site, objects, *keeps_heap)?
            }
            _ => objects.for_each(|object| task.log.push(&Event::Object(object))),
        }
        task.log.push(&Event::Record { site });
        Ok(())
    });
    recorded.unwrap_or_else(|reason| refuse(reason));
}

/// Logs a critical block's objects, and the task's allocations that they lead to.
fn capture<'a>(
    task: &mut Task<'_>,
    site: u32,
    objects: impl Iterator<Item = Captured<'a>>,
    keeps_heap: bool,
) -> Result<(), Reason> {
    let site = &task.mapper.traits.sites[site as usize];
    let mut objects: Vec<_> = objects.collect();
    let mut scanned = 0;
    while let Some(&object) = objects.get(scanned) {
        let pointers =
            if scanned == 0 { site.pointers as usize } else { usize::MAX * usize::from(site.deep) };
        for (index, pointer) in words(object.bytes).take(pointers).enumerate() {
            if objects
                .iter()
                .any(|known| (known.origin..=known.origin + known.bytes.len() as u64).contains(&pointer))
            {
                continue;
            }
            match task.heap.capture(pointer, keeps_heap)? {
                Some(allocation) => objects.push(allocation),
                None if scanned == 0 && index < site.private_pointers as usize && pointer != 0 => {
                    return Err(Number::ALLOCATION.because(
                        "a `critical` block uses a pointer that lies outside the private data it refers to; \
                         pass the start of the data",
                    ));
                }
                None => {}
            }
        }
        task.log.push(&Event::Object(object));
        scanned += 1;
    }
    if task.log.0.len() > MOST_KEPT_BYTES { Err(crate::record::too_many_records()) } else { Ok(()) }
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
