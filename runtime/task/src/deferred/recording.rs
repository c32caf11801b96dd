//! Records what a task leaves for the host: partial results, `critical` sections and `atomic` updates.
//!
//! A site's code may use the task's private data, which will be gone by the replay. A record therefore has copies of
//! the *objects* that it may reach: its inputs, variables on the task's stack, and the task's allocations. On the host,
//! a task whose turn it is need not copy anything, since running the code in place gives the same order.
//!
//! **Invariant.** A record is logged whole or not at all. If its objects cannot be captured, the task is refused, or on
//! the host gives up task order and runs the code in place.

use std::collections::BTreeSet;
use std::sync::Mutex;

use omr_abi::bundle::SiteKind;
use omr_abi::log::{Captured, Event};
use omr_abi::update::{Update, UpdateKind};
use omr_support::message::{Number, Reason};

use crate::effects::record::words;
use crate::node::Turns;
use crate::state::{
    Task, await_turn_if_ordered, catch_up, refuse, relieve_log, undisturbed, use_host, with_task,
};

/// From this size on, a task on the host waits briefly for its turn, to fold its partial results without copying them.
const LARGE_PARTIAL_BYTES: usize = 16 << 10;

/// `__omr_update`
pub extern "C" fn update(address: u64, operand: u64, kind: u16) {
    let is_unordered = with_task(|task| {
        task.pending.add(Update { address, operand, kind: UpdateKind(kind) });
        task.undo.is_none() && task.node.turns().is_some_and(Turns::is_unordered)
    });
    if is_unordered {
        catch_up(true);
    }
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
    let bytes: usize = objects.clone().map(|object| object.bytes.len()).sum();
    let (mapper, turns, span) = with_task(|task| (task.mapper, task.node.turns(), task.span));
    if with_task(|task| task.probed_bytes.as_mut().map(|probed| *probed += bytes as u64)).is_some() {
        return;
    }
    with_task(|task| {
        task.hand_over_formats();
        task.has_open_reduction |=
            task.member.follows_schedule && mapper.traits.sites[site as usize].kind.ends_phase();
    });
    let in_place = |turns: &dyn Turns| {
        await_turn_if_ordered();
        catch_up(turns.is_unordered());
        with_task(|task| task.bytes_handed_over += bytes);
        // SAFETY: the reducer's function for these inputs, whose pointers lead to the task's live data.
        unsafe {
            run_in_place(
                turns.reducer().sites[site as usize].0,
                objects.clone().next().map_or(0, |inputs| inputs.origin),
            )
        }
    };
    match (&mapper.traits.sites[site as usize].kind, turns) {
        (SiteKind::Reduction(_), Some(turns))
            if bytes >= LARGE_PARTIAL_BYTES
                && fold_in_place(turns, site, &Vec::from_iter(objects.clone())) =>
        {
            return;
        }
        (SiteKind::Reduction(_), _) => {
            with_task(|task| objects.for_each(|object| task.log.push(&Event::Object(object))))
        }
        (SiteKind::Critical { ends_phase: false, .. }, Some(turns))
            if turns.is_unordered() || turns.has_turn(span) =>
        {
            return in_place(turns);
        }
        (&SiteKind::Critical { keeps_heap, ends_phase, .. }, _) => {
            if let Err(reason) = with_task(|task| capture(task, site, objects.clone(), keeps_heap)) {
                use_host(|| reason.clone());
                let Some(turns) = turns else { refuse(reason) };
                undisturbed(|| turns.give_up_order(reason));
                // A reduction's code has no lock of its own.
                static REDUCING: Mutex<()> = Mutex::new(());
                let _reducing = ends_phase.then(|| omr_support::lock(&REDUCING));
                return in_place(turns);
            }
        }
    }
    with_task(|task| {
        task.pending.has_logged = true;
        task.log.push(&Event::Record { site })
    });
    relieve_log(true);
}

/// # Safety
/// The function must take these inputs.
unsafe fn run_in_place(function: usize, inputs: u64) {
    let mark = |is_inside: bool| {
        with_task(|task| (task.is_in_deferred_code, task.heap.is_paused) = (is_inside, is_inside))
    };
    mark(true);
    // SAFETY: by the contract above.
    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(u64)>(function)(inputs) };
    mark(false);
}

fn fold_in_place(turns: &dyn Turns, site: u32, objects: &[Captured<'_>]) -> bool {
    let (span, mut log) = with_task(|task| (task.span, std::mem::take(&mut task.log)));
    let is_folded = undisturbed(|| turns.fold(span, &mut log, site as usize, objects));
    with_task(|task| task.log = log);
    is_folded
}

/// Logs the objects of a `critical` section, and the task's allocations that they point to, directly or not.
fn capture<'a>(
    task: &mut Task<'_>,
    site: u32,
    objects: impl Iterator<Item = Captured<'a>>,
    keeps_heap: bool,
) -> Result<(), Reason> {
    let site = &task.mapper.traits.sites[site as usize];
    let mut objects: Vec<_> = objects.collect();
    // The starts of the allocations that are captured so far. There may be a whole list or tree of them.
    let mut allocations = BTreeSet::new();
    let (mut scanned, on_stack) = (0, objects.len());
    let stack = &raw const scanned as u64..task.stack_top();
    while let Some(&object) = objects.get(scanned) {
        let pointers =
            if scanned == 0 { site.pointers as usize } else { usize::MAX * usize::from(site.deep) };
        for (index, pointer) in words(object.bytes).take(pointers).enumerate() {
            let holds = |known: &Captured<'_>| pointer.wrapping_sub(known.origin) <= known.bytes.len() as u64;
            if objects[..on_stack].iter().any(holds)
                || task.heap.find(pointer).is_some_and(|(start, _)| allocations.contains(&start))
            {
                continue;
            }
            let is_private = scanned == 0
                && (index < site.private_pointers as usize && pointer != 0 || stack.contains(&pointer));
            let is_just_before = task.heap.is_just_before_allocation(pointer);
            match task.heap.capture(pointer, keeps_heap)? {
                Some(allocation) if !is_just_before => {
                    allocations.insert(allocation.origin);
                    objects.push(allocation);
                }
                _ if is_private || is_just_before => {
                    return Err(Number::ALLOCATION.because(
                        "a `critical` block uses a pointer that lies outside the private data it refers to; \
                         pass the start of the data",
                    ));
                }
                _ => {}
            }
        }
        scanned += 1;
    }
    task.postpones_frees |= site.deep;
    objects.into_iter().for_each(|object| task.log.push(&Event::Object(object)));
    Ok(())
}
