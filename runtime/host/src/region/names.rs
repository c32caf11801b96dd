//! The variables that a region refers to, and the user's name for an address.

use std::ffi::{CStr, c_char};

use omr_abi::bundle::{SymbolKind, Variable};

use crate::address_space;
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
    /// The region's arguments, its globals and the items of its clauses, each with its address.
    pub fn all(&self) -> impl Iterator<Item = (Variable, u64)> {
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
                8 => (address_space::read(start, &mut pointer) == 8).then_some(u64::from_ne_bytes(pointer)),
                _ => None,
            }
        };
        let floor =
            address_space::read_map().ok().and_then(|map| Some(map.find(address)?.start)).unwrap_or(address);
        let pointers = variables
            .iter()
            .filter_map(|(variable, start)| Some((pointee(variable, *start)?, &variable.name)));
        match pointers.filter(|(target, _)| (floor..=address).contains(target)).max() {
            Some((target, name)) => {
                format!("the memory {} bytes past where `{name}` points", address - target)
            }
            None => match &self.loaded.code.traits.written_through[..] {
                [] => "memory that the region reaches through a pointer".into(),
                names => format!("memory that the region reaches through {}", names.join(" or ")),
            },
        }
    }
}
