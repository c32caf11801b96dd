//! Follows what libstdc++'s own code does to strings, trees, lists and streams. The layouts are those of its stable ABI.
//!
//! A task must know the characters of its strings as it knows its other allocations, so that a record can have copies.
//! A guarded replay must also check and save each byte before the library writes it:
//!
//! - for a tree or a list, it takes all the links that may change;
//! - the library may free a string's characters, so it is given a *substitute* for those of the program. If that is still
//!   in use after the call, its text is copied back;
//! - what it prints to one of the program's streams waits for the commit.

use std::cell::Cell;
use std::ffi::c_void;

use omr_abi::containers::ContainerStep;
use omr_abi::log::Event;
use omr_support::message::Number;

use super::watching::replay_access;
use crate::libcalls::{allocation, output};
use crate::module::libraries::node_function;
use crate::module::stream_buffer::Buffer;
use crate::state::heap::{Characters, used_after_giving};
use crate::state::ostream::{Destination, Ostream, STREAMS};
use crate::state::{is_private, refuse, with_task};

/// A long string that is changed again and again would otherwise take quadratic time.
const MOST_SUBSTITUTED_BYTES: usize = 1 << 32;

#[repr(C)]
struct String {
    characters: *mut u8,
    length: usize,
    /// A short string has its characters here instead.
    capacity: usize,
}

#[repr(C)]
struct TreeNode {
    colour: u32,
    parent: *mut TreeNode,
    children: [*mut TreeNode; 2],
}

/// `__omr_container`
pub unsafe extern "C" fn container(step: ContainerStep, first: *mut c_void, second: *mut c_void) {
    let strings = || {
        [first, second].into_iter().filter(|string| !string.is_null()).map(|string| string.cast::<String>())
    };
    let is_guarded = with_task(|task| task.guard.is_some());
    // SAFETY: the pass gives the arguments of the library's call, as `ContainerStep` describes them.
    unsafe {
        match step {
            ContainerStep::BeforeStrings | ContainerStep::BeforeMove => {
                with_task(|task| task.heap.in_call.clear());
                if step == ContainerStep::BeforeStrings
                    && with_task(|task| task.postpones_frees && !task.heap.is_paused)
                {
                    strings().for_each(|string| spare_recorded(string));
                }
                strings().for_each(|string| {
                    before_change(string, is_guarded && step == ContainerStep::BeforeStrings)
                });
            }
            ContainerStep::AfterStrings => after_change(strings()),
            ContainerStep::AfterCharacters => note_new(first.cast(), 0, *second.cast::<usize>() + 1),
            ContainerStep::BeforeInsertion if is_guarded => save_path(first.cast(), second.cast(), 1),
            ContainerStep::BeforeErasure if is_guarded => {
                // Its successor may take its place, and rebalancing reaches below a sibling's children.
                let mut lowest = first.cast::<TreeNode>();
                let mut next = (*lowest).children[1];
                while !next.is_null() {
                    (lowest, next) = (next, (*next).children[0]);
                }
                save_path(lowest, second.cast(), 4);
            }
            ContainerStep::BeforeRelinking if is_guarded => {
                let [next, previous] = *first.cast::<[u64; 2]>();
                [first as u64, next, previous].into_iter().for_each(|node| replay_access(node, 16, true));
            }
            ContainerStep::BeforePrinting => divert(first as usize, is_guarded),
            ContainerStep::AfterPrinting => {
                if let Some(Some((stream, own, outer))) = with_task(|task| task.diverted.pop()) {
                    stream.set_buffer(own);
                    DESTINATION.set(outer);
                }
            }
            _ => {}
        }
    }
}

/// The start and size of a string's characters, unless they lie in the string itself.
unsafe fn allocation(string: *mut String) -> Option<(*mut u8, usize)> {
    // SAFETY: the caller's string.
    let String { characters, capacity, .. } = unsafe { &*string };
    (characters.cast_const() != std::ptr::from_ref(capacity).cast()).then(|| (*characters, capacity + 1))
}

/// Gives a task's string characters of its own, if it has taken the program's, which a record may point to.
unsafe fn spare_recorded(string: *mut String) {
    // SAFETY: the caller's string, and an allocation of the same size.
    unsafe {
        let is_programs = |&(start, _): &(*mut u8, usize)| {
            !is_private(start as u64) && with_task(|task| task.node.is_host_address(start as usize))
        };
        let Some((start, bytes)) =
            allocation(string).filter(|found| is_private(string as u64) && is_programs(found))
        else {
            return;
        };
        let own = allocation::malloc(bytes).cast::<u8>();
        assert!(!own.is_null(), "out of memory for a task's string");
        own.copy_from_nonoverlapping(start, (*string).length + 1);
        (*string).characters = own;
        allocation::free(start.cast());
    }
}

unsafe fn before_change(string: *mut String, substitutes: bool) {
    // SAFETY: the caller's string, and an allocation of the same size.
    unsafe {
        let Some((start, bytes)) = allocation(string) else { return };
        let (is_own, is_given, is_known) = with_task(|task| {
            let is_known = task.heap.in_call.iter().any(|known| known.start == start as u64);
            (task.heap.find(start as u64).is_some(), task.heap.is_given(start as u64), is_known)
        });
        if is_given {
            refuse(used_after_giving());
        }
        let mut characters = Characters { start: start as u64, original: None };
        if substitutes && !is_own && !is_known {
            let used = (*string).length + 1;
            replay_access(start as u64, used as u64, false);
            let total =
                with_task(|task| task.guard.as_mut().map_or(0, |guard| guard.count_substituted(used)));
            let substitute =
                if total > MOST_SUBSTITUTED_BYTES { std::ptr::null_mut() } else { libc::malloc(bytes) };
            if substitute.is_null() {
                refuse(Number::OVERLAP.because(
                    "a `critical` block changes a long string too often to be checked; gather the pieces in a vector",
                ));
            }
            substitute.cast::<u8>().copy_from_nonoverlapping(start, used);
            (*string).characters = substitute.cast();
            characters = Characters { start: substitute as u64, original: Some((start as u64, bytes)) };
        }
        with_task(|task| task.heap.in_call.push(characters));
    }
}

unsafe fn after_change(strings: impl Iterator<Item = *mut String>) {
    let mut earlier = with_task(|task| std::mem::take(&mut task.heap.in_call));
    let mut new = Vec::new();
    // SAFETY: the caller's strings. A substitute is as large as its original, which is not freed before the commit.
    unsafe {
        for string in strings {
            let Some((start, bytes)) = allocation(string) else { continue };
            let used = (*string).length + 1;
            let known = earlier.iter().find(|known| known.start == start as u64).copied();
            earlier.retain(|known| known.start != start as u64);
            match known.map(|known| known.original) {
                // The library may have freed the substitute, and been given its address again.
                Some(Some((original, room))) if room == bytes => {
                    replay_access(original, used as u64, true);
                    (original as *mut u8).copy_from_nonoverlapping(start, used);
                    (*string).characters = original as *mut u8;
                    libc::free(start.cast());
                }
                Some(None)
                    if with_task(|task| {
                        task.heap.find(start as u64).is_none_or(|(_, room)| room >= bytes)
                    }) => {}
                _ => {
                    earlier.extend(known);
                    new.push((start, used, bytes));
                }
            }
        }
        for Characters { start, original } in earlier {
            if let Some((original, bytes)) = original {
                with_task(|task| {
                    task.guard.as_ref().map_or(Ok(()), |guard| {
                        guard.check(task.mapper, &(original..original + bytes as u64), true)
                    })
                })
                .unwrap_or_else(|reason| refuse(reason));
                with_task(|task| task.guard.iter_mut().for_each(|guard| guard.frees.push(original)));
            } else {
                with_task(|task| task.heap.remove(start));
            }
        }
        new.into_iter().for_each(|(start, used, bytes)| note_new(start, used, bytes));
    }
}

/// What an earlier owner left beyond the `used` bytes could pass for a pointer.
unsafe fn note_new(start: *mut u8, used: usize, bytes: usize) {
    if with_task(|task| task.mapper.traits.sites.iter().any(|site| site.deep)) {
        // SAFETY: the caller's allocation.
        unsafe { start.add(used).write_bytes(0, bytes - used) };
    }
    with_task(|task| task.heap.insert(start.cast(), bytes));
}

/// Takes the links of a node and of all above it, each with its descendants to this depth.
unsafe fn save_path(mut node: *mut TreeNode, header: *mut TreeNode, depth: u32) {
    unsafe fn save(node: *mut TreeNode, depth: u32) {
        // SAFETY: a node of the caller's tree.
        unsafe {
            replay_access(node as u64, size_of::<TreeNode>() as u64, true);
            let below = (*node).children.into_iter().filter(|child| depth > 0 && !child.is_null());
            below.for_each(|child| save(child, depth - 1));
        }
    }
    // SAFETY: each node's parent leads to the header.
    unsafe {
        save(header, 0);
        while node != header {
            save(node, depth);
            node = (*node).parent;
        }
    }
}

thread_local! {
    static DESTINATION: Cell<Destination> = const { Cell::new(Destination::Standard(0)) };
    static DIVERSION: Cell<Option<Buffer>> = const { Cell::new(None) };
}

/// No text stands for a flush.
fn pass_on(text: Option<&[u8]>) {
    match DESTINATION.get() {
        Destination::Standard(index) => {
            output::emit(&text.map_or(Event::Flush(STREAMS[index]), |text| Event::Text(STREAMS[index], text)))
        }
        Destination::File(file) => {
            output::emit(&text.map_or(Event::FileFlush(file), |text| Event::FileText(file, text)))
        }
        Destination::Later(stream) => with_task(|task| {
            task.guard.iter_mut().for_each(|guard| guard.print_later(stream.address(), text))
        }),
    }
}

extern "C" fn flush() -> i32 {
    pass_on(None);
    0
}

unsafe fn divert(address: usize, is_guarded: bool) {
    // SAFETY: the first argument of one of the library's printing functions.
    let stream = unsafe { Ostream::within(address) };
    let (own, diversion) = (stream.buffer(), DIVERSION.get());
    let is_stand_in =
        with_task(|task| task.ostreams.stand_ins.iter().flatten().any(|used| used.contains(address)));
    if is_stand_in || own.is_none() || own == diversion || is_private(address as u64) {
        return with_task(|task| task.diverted.push(None));
    }
    let is_named = |&index: &usize| {
        with_task(|task| task.entry.formats[index].is_some())
            && STREAMS[index].object_name().and_then(node_function) == Some(address)
    };
    let destination = (0..STREAMS.len()).find(is_named).map(Destination::Standard).or_else(|| {
        let file = own?
            .file()
            .filter(|file| is_guarded || with_task(|task| task.entry.standard_files.contains(file)));
        file.map(Destination::File).or(is_guarded.then_some(Destination::Later(stream)))
    });
    if is_guarded {
        if !stream.has_file_buffer() {
            refuse(Number::OVERLAP.because(
                "a `critical` block prints to a stream in the program's memory, which cannot be checked; append to a string",
            ));
        }
        // SAFETY: the call may change the stream's width and state.
        unsafe { replay_access(stream.state().start as u64, stream.state().len() as u64, true) };
    }
    let diversion = || {
        diversion
            .or_else(|| Ostream::writing_to(output::calling(|text| pass_on(Some(text))), flush)?.buffer())
    };
    let diverted = destination.and_then(|destination| {
        DIVERSION.set(Some(diversion()?));
        stream.set_buffer(DIVERSION.get()?);
        Some((stream, own?, DESTINATION.replace(destination)))
    });
    with_task(|task| task.diverted.push(diverted));
}
