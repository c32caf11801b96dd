//! Joins the units of a linked program into one module.

use std::collections::HashSet;
use std::error::Error;

use object::{Object, ObjectSection};
use omr_abi::bundle::Place;
use omr_abi::symbols::{OPEN_SECTION, UNIT_SECTION};
use omr_abi::variant::Variant;

use super::unit::{MAGIC, SETTINGS, Snapshot};
use crate::frontend::recognise;
use crate::frontend::source::{self, Source};
use crate::llvm::{Linkage, Module};

/// A region that was left for the link step, with the settings that its file was compiled under.
pub struct OpenRegion {
    pub place: Place,
    pub outlined: String,
    pub level: u32,
    pub variants: Vec<Variant>,
}

pub struct Program {
    pub source: Source,
    pub regions: Vec<OpenRegion>,
    pub vouched: Vec<String>,
}

fn snapshots(mut section: &[u8]) -> Result<Vec<Snapshot>, &'static str> {
    let (mut snapshots, mut seen) = (Vec::new(), HashSet::new());
    while !section.is_empty() {
        let next = section.strip_prefix(MAGIC).and_then(|rest| rest.split_first_chunk());
        let next =
            next.and_then(|(length, rest)| rest.split_at_checked(u64::from_le_bytes(*length) as usize));
        let (bitcode, rest) =
            next.ok_or("an object file is from another version of OpenMR; compile it again")?;
        snapshots.extend(seen.insert(bitcode).then(|| Snapshot::new(bitcode.to_vec())));
        section = rest;
    }
    Ok(snapshots)
}

pub fn read(path: &str) -> Result<Program, Box<dyn Error>> {
    let bytes = std::fs::read(path).map_err(|error| format!("{path} cannot be read: {error}"))?;
    let file = object::read::elf::ElfFile64::<object::Endianness>::parse(bytes.as_slice())?;
    let section = |name: &str| file.section_by_name(name).map_or(Ok(&[][..]), |section| section.data());
    let open: HashSet<&str> = str::from_utf8(section(OPEN_SECTION)?)?.lines().collect();

    let (mut whole, mut regions, mut vouched) = (None::<Module>, Vec::new(), Vec::new());
    for snapshot in snapshots(section(UNIT_SECTION)?)? {
        let unit = Module::parse(&snapshot.bitcode)
            .map_err(|error| format!("{error}; compile all files and link with one version of clang"))?;
        let settings = unit.named_metadata(SETTINGS).unwrap_or_default();
        let setting =
            |index: usize| settings.get(index).and_then(|setting| setting.text()).unwrap_or_default();
        let (level, variants) =
            (setting(0).parse()?, setting(1).split(',').filter_map(Variant::from_name).collect::<Vec<_>>());
        vouched.extend(setting(2).split(',').filter(|name| !name.is_empty()).map(String::from));

        let tagged = recognise::recognise(&unit);
        source::strip(&unit);
        share_definitions(&unit, &snapshot);
        for (index, tagged) in tagged
            .into_iter()
            .enumerate()
            .filter(|(index, _)| open.contains(snapshot.region_id(*index).as_str()))
        {
            let outlined = tagged.outlined();
            regions.push(OpenRegion {
                place: Place { id: snapshot.region_id(index), ..tagged.place },
                outlined,
                level,
                variants: variants.clone(),
            });
        }
        match &whole {
            Some(whole) => whole.link(unit)?,
            None => whole = Some(unit),
        }
    }
    Ok(Program { source: Source::new(whole.ok_or("the program holds no units")?), regions, vouched })
}

/// Gives statics the names of their aliases, and keeps the linker from dropping what a later unit may use.
fn share_definitions(unit: &Module, snapshot: &Snapshot) {
    for global in
        [unit.functions(), unit.variables()].concat().into_iter().filter(|global| !global.is_declaration())
    {
        global.leave_comdat();
        if global.is_local() {
            global.set_name(&snapshot.unique_name(global));
            global.set_linkage(Linkage::LLVMExternalLinkage);
        } else if global.linkage() == Linkage::LLVMLinkOnceODRLinkage {
            global.set_linkage(Linkage::LLVMWeakODRLinkage);
        }
    }
}
