//! Makes a relocatable ELF file runnable in this process.
//!
//! `dlopen` cannot: it wants a linked library, and cannot bind a symbol to an address of our choosing.

use std::error::Error;
use std::ops::Range;

use object::elf;
use object::read::elf::ElfFile64;
use object::{
    Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionFlags, SymbolKind,
    SymbolSection,
};
use omr_memory::PAGE_BYTES;
use rustc_hash::FxHashMap;

use crate::cpu;
use crate::cpu::relocation::Fixup;

/// Per symbol: its address, which serves as a GOT entry, then a jump through it, which serves as a PLT entry.
const SLOT_BYTES: usize = 16;

unsafe extern "C" {
    fn __register_frame(frames: *const u8);
}

/// The loaded file's global symbols. Its memory is never released.
pub type Exports = FxHashMap<String, usize>;

pub(crate) type Elf<'a> = ElfFile64<'a, object::Endianness>;
/// The addresses of the symbols that are loaded or bound.
pub(crate) type Addresses = FxHashMap<object::SymbolIndex, usize>;

pub(crate) struct Image {
    pub exports: Exports,
    pub memory: Range<usize>,
    pub symbols: Addresses,
}

pub(crate) fn load(bytes: &[u8], resolve: impl Fn(&str) -> Option<usize>) -> Result<Image, Box<dyn Error>> {
    let file = Elf::parse(bytes)?;
    if file.architecture() != cpu::ARCHITECTURE {
        return Err("it is for another kind of CPU".into());
    }
    let is_loaded =
        |flags| matches!(flags, SectionFlags::Elf { sh_flags } if sh_flags & u64::from(elf::SHF_ALLOC) != 0);
    let sections: Vec<_> = file.sections().filter(|section| is_loaded(section.flags())).collect();

    let mut size = (file.symbols().count() + 1) * SLOT_BYTES;
    let mut offsets = FxHashMap::default();
    for section in &sections {
        size = size.next_multiple_of(section.align().max(1) as usize);
        offsets.insert(section.index(), size);
        // Four zero bytes end the unwinder's table.
        size += section.size() as usize + 4;
    }
    let image = allocate(size)?;
    let base = image.as_ptr() as usize;

    let mut addresses = FxHashMap::default();
    let mut exports = Exports::default();
    for symbol in file.symbols().filter(|symbol| symbol.kind() != SymbolKind::File) {
        let name = symbol.name()?;
        let address = match symbol.section() {
            SymbolSection::Section(index) => match offsets.get(&index) {
                Some(offset) => base + offset + symbol.address() as usize,
                None => continue,
            },
            _ if name == "_GLOBAL_OFFSET_TABLE_" => base,
            _ => resolve(name).ok_or_else(|| format!("no library here defines `{name}`"))?,
        };
        if symbol.is_global() && !symbol.is_undefined() {
            exports.insert(name.to_owned(), address);
        }
        let slot = &mut image[symbol.index().0 * SLOT_BYTES..];
        slot[..8].copy_from_slice(&address.to_le_bytes());
        slot[8..SLOT_BYTES].copy_from_slice(&cpu::JUMP_THROUGH_SLOT);
        addresses.insert(symbol.index(), address);
    }

    for section in &sections {
        let start = offsets[&section.index()];
        let data = section.data()?;
        image[start..start + data.len()].copy_from_slice(data);
        for (offset, relocation) in section.relocations() {
            let (RelocationTarget::Symbol(symbol), RelocationFlags::Elf { r_type }) =
                (relocation.target(), relocation.flags())
            else {
                return Err("a relocation names no symbol".into());
            };
            let address = *addresses.get(&symbol).ok_or("a relocation names a section that is not loaded")?;
            let (place, slot) = (&mut image[start + offset as usize..], base + symbol.0 * SLOT_BYTES);
            cpu::relocate(r_type, &mut Fixup { place, symbol: address, slot, addend: relocation.addend() })
                .ok_or_else(|| format!("a relocation of type {r_type} is not supported"))?;
        }
    }

    cpu::publish_code(image);
    // SAFETY: the range is the mapping made above. Modules have no variables of their own to write.
    if unsafe { libc::mprotect(image.as_mut_ptr().cast(), image.len(), libc::PROT_READ | libc::PROT_EXEC) }
        != 0
    {
        return Err(std::io::Error::last_os_error().into());
    }
    if let Some(frames) = file.section_by_name(".eh_frame") {
        // SAFETY: the table is relocated, ends in zeros, and stays mapped.
        unsafe { __register_frame((base + offsets[&frames.index()]) as *const u8) };
    }
    Ok(Image { exports, memory: base..base + image.len(), symbols: addresses })
}

fn allocate(size: usize) -> std::io::Result<&'static mut [u8]> {
    let size = size.next_multiple_of(PAGE_BYTES);
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping at an address of the kernel's choice.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), size, access, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(std::io::Error::last_os_error());
    }
    // SAFETY: just mapped with this size, and never unmapped.
    Ok(unsafe { std::slice::from_raw_parts_mut(start.cast(), size) })
}
