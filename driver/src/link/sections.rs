//! Finds and removes sections of a linked program. Starting `llvm-objcopy` would add a third to a small link, and
//! the rewriter of `object` refuses sections that it does not know.

use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable};
use object::{LittleEndian, pod};

const ORDER: LittleEndian = LittleEndian;
type Header = FileHeader64<LittleEndian>;
type Section = SectionHeader64<LittleEndian>;

fn parse(program: &[u8]) -> Option<(&Header, SectionTable<'_, Header>)> {
    let header = Header::parse(program).ok().filter(|header| header.is_little_endian())?;
    Some((header, header.sections(ORDER, program).ok()?))
}

pub fn contains(program: &[u8], name: &str) -> bool {
    parse(program).is_some_and(|(_, table)| table.section_by_name(ORDER, name.as_bytes()).is_some())
}

pub fn data<'a>(program: &'a [u8], name: &str) -> Option<&'a [u8]> {
    parse(program)?.1.section_by_name(ORDER, name.as_bytes())?.1.data(ORDER, program).ok()
}

/// The program without these non-allocated sections, or `None` if it has none or is not plain 64-bit ELF.
/// Everything that gets loaded stays at its offset.
pub fn remove(program: &[u8], names: &[&str]) -> Option<Vec<u8>> {
    let (header, table) = parse(program)?;
    let is_removed = |section: &Section| {
        section.sh_flags(ORDER) & u64::from(elf::SHF_ALLOC) == 0
            && table.section_name(ORDER, section).is_ok_and(|name| names.iter().any(|n| n.as_bytes() == name))
    };
    if table.len() >= usize::from(elf::SHN_LORESERVE) {
        return None;
    }
    let first_removed =
        table.iter().filter(|section| is_removed(section)).map(|s| s.sh_offset(ORDER)).min()?;
    let segments = header.program_headers(ORDER, program).ok()?;
    let segment_ends = segments.iter().map(|segment| segment.p_offset(ORDER) + segment.p_filesz(ORDER));
    let fixed_end = segment_ends.fold(first_removed, u64::max);

    let mut kept = Vec::new();
    let mut new_indices = Vec::new();
    for section in table.iter() {
        new_indices.push((!is_removed(section)).then_some(kept.len() as u16));
        kept.extend(Some(*section).filter(|section| !is_removed(section)));
    }
    // Indices past the table are the special ones, such as SHN_ABS.
    let renumber =
        |index: u32| new_indices.get(index as usize).map_or(index as u16, |new| new.unwrap_or(elf::SHN_ABS));

    let mut result = program.get(..fixed_end as usize)?.to_vec();
    for section in &mut kept {
        if section.sh_offset(ORDER) >= fixed_end && section.sh_flags(ORDER) & u64::from(elf::SHF_ALLOC) == 0 {
            let data = section.data(ORDER, program).ok()?;
            let offset = append(&mut result, data, section.sh_addralign(ORDER));
            section.sh_offset.set(ORDER, offset);
        }
        section.sh_link.set(ORDER, renumber(section.sh_link(ORDER)).into());
        if section.has_info_link(ORDER) {
            section.sh_info.set(ORDER, renumber(section.sh_info(ORDER)).into());
        }
        if matches!(section.sh_type(ORDER), elf::SHT_SYMTAB | elf::SHT_DYNSYM) {
            let bytes = result
                .get_mut(section.sh_offset(ORDER) as usize..)?
                .get_mut(..section.sh_size(ORDER) as usize)?;
            for symbol in pod::slice_from_all_bytes_mut::<Sym64<LittleEndian>>(bytes).ok()? {
                symbol.st_shndx.set(ORDER, renumber(symbol.st_shndx.get(ORDER).into()));
            }
        }
    }
    let table_offset = append(&mut result, pod::bytes_of_slice(&kept), 8);
    let (header, _) = pod::from_bytes_mut::<Header>(&mut result).ok()?;
    header.e_shoff.set(ORDER, table_offset);
    header.e_shnum.set(ORDER, kept.len() as u16);
    header.e_shstrndx.set(ORDER, renumber(header.e_shstrndx.get(ORDER).into()));
    Some(result)
}

fn append(file: &mut Vec<u8>, data: &[u8], alignment: u64) -> u64 {
    let offset = file.len().next_multiple_of(alignment.max(1) as usize);
    file.resize(offset, 0);
    file.extend(data);
    offset as u64
}
