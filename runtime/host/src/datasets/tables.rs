//! Puts the stand-ins of [`super::calls`] into the tables of the program and its libraries, and takes them out again.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int, c_void};
use std::sync::Mutex;

use libc::{Elf64_Rela, Elf64_Sym};
use object::elf::{
    DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELASZ, DT_STRTAB, DT_SYMTAB, R_X86_64_64, R_X86_64_GLOB_DAT,
    R_X86_64_JUMP_SLOT,
};
use omr_memory::PAGE_BYTES;
use omr_support::lock;

use super::calls::stand_in;
use crate::process::symbols::address_of;

/// What each slot held before it got a stand-in, by its address.
static ORIGINALS: Mutex<BTreeMap<u64, usize>> = Mutex::new(BTreeMap::new());

#[derive(PartialEq)]
enum Change {
    Redirect,
    Restore,
}

pub fn redirect() {
    change_all(Change::Redirect);
}

pub fn restore() {
    change_all(Change::Restore);
}

fn change_all(mut change: Change) {
    // SAFETY: the callback takes a `Change`.
    unsafe { libc::dl_iterate_phdr(Some(change_in), (&raw mut change).cast()) };
}

unsafe extern "C" fn change_in(library: *mut libc::dl_phdr_info, _: usize, change: *mut c_void) -> c_int {
    // SAFETY: the C library describes a loaded object, whose dynamic section leads to its tables.
    unsafe {
        let (base, segments) =
            ((*library).dlpi_addr, crate::slice((*library).dlpi_phdr, (*library).dlpi_phnum.into()));
        let segment = |kind| segments.iter().find(|segment| segment.p_type == kind);
        let Some(dynamic) = segment(libc::PT_DYNAMIC) else { return 0 };
        let entries =
            crate::slice((base + dynamic.p_vaddr) as *const [u64; 2], dynamic.p_memsz as usize / 16);
        let value = |tag: u32| {
            entries
                .iter()
                .take_while(|entry| entry[0] != 0)
                .find(|entry| entry[0] == u64::from(tag))
                .map(|entry| entry[1])
        };
        // The loader has added the base to most of these.
        let address = |tag| value(tag).map(|address| if address < base { address + base } else { address });
        let (Some(strings), Some(symbols)) = (address(DT_STRTAB), address(DT_SYMTAB)) else { return 0 };
        let page = |address: u64| address & !(PAGE_BYTES as u64 - 1);
        let protected = segment(libc::PT_GNU_RELRO)
            .map(|relro| page(base + relro.p_vaddr)..page(base + relro.p_vaddr + relro.p_memsz));
        let is_data = |offset: u64| {
            segments.iter().any(|segment| {
                segment.p_type == libc::PT_LOAD
                    && segment.p_flags & libc::PF_W != 0
                    && offset.wrapping_sub(segment.p_vaddr) < segment.p_memsz
            })
        };
        let holds_function = |relocation: &&Elf64_Rela| match relocation.r_info as u32 {
            R_X86_64_GLOB_DAT | R_X86_64_JUMP_SLOT => true,
            R_X86_64_64 => relocation.r_addend == 0 && is_data(relocation.r_offset),
            _ => false,
        };

        for (table, size) in [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)]
            .into_iter()
            .filter_map(|(table, size)| address(table).zip(value(size)))
        {
            let relocations =
                crate::slice(table as *const Elf64_Rela, size as usize / size_of::<Elf64_Rela>());
            for relocation in relocations.iter().filter(holds_function) {
                let symbol = &*(symbols as *const Elf64_Sym).add((relocation.r_info >> 32) as usize);
                let name = CStr::from_ptr((strings + u64::from(symbol.st_name)) as *const _);
                let Some(own) = stand_in(name.to_bytes()).filter(|_| symbol.st_shndx == 0) else { continue };
                let slot = base + relocation.r_offset;
                let current = (slot as *const usize).read_unaligned();
                let new = if *change.cast::<Change>() == Change::Restore {
                    let Some(original) = lock(&ORIGINALS).remove(&slot).filter(|_| current == own) else {
                        continue;
                    };
                    original
                } else {
                    // The program may have given its own variable another function by now.
                    if relocation.r_info as u32 == R_X86_64_64
                        && current != address_of(libc::RTLD_DEFAULT, name) as usize
                    {
                        continue;
                    }
                    lock(&ORIGINALS).entry(slot).or_insert(current);
                    own
                };
                let protect = |access| {
                    !protected.as_ref().is_some_and(|range| range.contains(&slot))
                        || libc::mprotect(page(slot) as *mut _, PAGE_BYTES, access) == 0
                };
                if protect(libc::PROT_READ | libc::PROT_WRITE) {
                    (slot as *mut usize).write_unaligned(new);
                    protect(libc::PROT_READ);
                }
            }
        }
    }
    0
}
