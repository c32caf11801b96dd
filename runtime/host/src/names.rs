//! The memory that a region refers to, and the user's name for an address.

use std::ffi::{CStr, c_char};
use std::ops::Range;

use omr_format::bundle::{SymbolKind, Variable};
use omr_format::footprint::Values;
use omr_format::protocol::Overwrite;

use crate::memory;
use crate::region::Loaded;

/// An item of an `input` or `output` clause. Laid out by the pass.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Hint {
    /// The address of a C string.
    name: usize,
    pub start: u64,
    /// Zero if unknown.
    pub bytes: u64,
    pub is_input: bool,
}

pub struct Names<'a> {
    pub loaded: &'a Loaded,
    pub arguments: &'a [u64],
    pub hints: &'a [Hint],
}

impl Names<'_> {
    /// Each with its address.
    fn all(&self) -> impl Iterator<Item = (Variable, u64)> {
        let arguments = self.loaded.code.traits.arguments.iter().cloned().zip(self.arguments.iter().copied());
        let globals = self.loaded.code.symbols.iter().zip(&self.loaded.program.addresses).filter_map(
            |(symbol, &address)| match &symbol.kind {
                SymbolKind::Data(variable) => Some((variable.clone(), address)),
                _ => None,
            },
        );
        // A wrong clause may give any size.
        let hints = self.hints.iter().filter(|hint| hint.start != 0 && hint.bytes >> 47 == 0).map(|hint| {
            // SAFETY: the pass made a terminated string.
            let name = unsafe { CStr::from_ptr(hint.name as *const c_char) }.to_string_lossy().into_owned();
            (Variable { name, bytes: hint.bytes }, hint.start)
        });
        arguments.chain(globals).chain(hints)
    }

    fn evaluate<T>(&self, iterations: Range<u64>, action: impl FnOnce(&Values<'_>) -> T) -> T {
        action(&Values {
            arguments: self.arguments,
            iterations,
            symbol: &|name| self.loaded.code.address_of(name, &self.loaded.program.addresses),
            read: &|address, bytes| memory::read(address, bytes) == bytes.len(),
        })
    }

    /// The memory that is named, or that the pass has inferred, as start and end. Where a size is unknown, the first
    /// word.
    pub fn ranges(&self, trip: u64) -> Vec<(u64, u64)> {
        let named = self.all().map(|(variable, start)| (start, start.saturating_add(variable.bytes.max(8))));
        self.evaluate(0..trip, |values| {
            named
                .chain(
                    self.loaded.code.traits.footprints.iter().filter_map(|footprint| footprint.range(values)),
                )
                .collect()
        })
    }

    /// At most how much the tasks touch.
    pub fn bytes(&self, trip: u64) -> u64 {
        let (mut ranges, mut reached) = (self.ranges(trip), 0);
        ranges.sort_unstable();
        let new_bytes = |&(start, end): &(u64, u64)| {
            let start = start.max(reached);
            reached = end.max(start);
            reached - start
        };
        let known: u64 = ranges.iter().map(new_bytes).sum();
        if self.loaded.code.traits.has_all_footprints { known } else { known.max(memory::resident_bytes()) }
    }

    /// The arrays that the loop overwrites whole, and touches in no other way.
    pub fn overwrites(&self, trip: u64) -> Vec<Overwrite> {
        let accesses = &self.loaded.code.traits.exact_accesses;
        let ranges = |iterations| {
            self.evaluate(iterations, |values| {
                accesses.iter().map(|access| access.footprint.range(values)).collect::<Option<Vec<_>>>()
            })
        };
        let Some((all, first)) = ranges(0..trip).zip(ranges(0..1)) else { return Vec::new() };
        let others_meeting = |index: usize| {
            let all = &all;
            accesses.iter().enumerate().filter(move |&(other, _)| {
                other != index && all[other].0.max(all[index].0) < all[other].1.min(all[index].1)
            })
        };
        // The addresses hold only while the variables that they come from stay.
        let is_changed = |index: usize| {
            accesses[index].footprint.address.is_fixed()
                && !accesses[index].writes
                && others_meeting(index).any(|(_, other)| other.writes)
        };
        if (0..accesses.len()).any(is_changed) {
            return Vec::new();
        }
        let whole = accesses.iter().enumerate().filter(|&(index, access)| {
            let (start, end) = all[index];
            access.always_writes
                && start == first[index].0
                && Some(end - start) == trip.checked_mul(access.footprint.bytes)
                && others_meeting(index).next().is_none()
        });
        whole
            .map(|(index, access)| Overwrite {
                start: all[index].0,
                bytes_each: access.footprint.bytes,
                trip,
            })
            .collect()
    }

    pub fn describe(&self, address: u64) -> String {
        let variables: Vec<_> = self.all().filter(|(variable, _)| !variable.name.is_empty()).collect();
        if let Some((variable, start)) =
            variables.iter().find(|(variable, start)| address.wrapping_sub(*start) < variable.bytes)
        {
            let offset =
                if variable.bytes > 8 { format!(" at byte {}", address - start) } else { String::new() };
            return format!("`{}`{offset}", variable.name);
        }
        let pointee = |variable: &Variable, start: u64| {
            let mut pointer = [0; 8];
            match variable.bytes {
                0 => Some(start),
                8 => (memory::read(start, &mut pointer) == 8).then_some(u64::from_ne_bytes(pointer)),
                _ => None,
            }
        };
        let floor = memory::read_map().ok().and_then(|map| Some(map.find(address)?.start)).unwrap_or(address);
        let pointers = variables
            .iter()
            .filter_map(|(variable, start)| Some((pointee(variable, *start)?, &variable.name)));
        match pointers.filter(|(target, _)| (floor..=address).contains(target)).max() {
            Some((target, name)) => {
                format!("the memory at {address:#x} ({} bytes past where `{name}` points)", address - target)
            }
            None => format!("the memory at {address:#x}"),
        }
    }
}
