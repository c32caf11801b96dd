//! A file's IR inside its object file.
//!
//! Units sit in a section that is not loaded, so the linker gathers exactly those of the files that it uses,
//! archive members included. Each is a magic word, a length (u64) and bitcode.

use omr_abi::symbols::{OPEN_SECTION, UNIT_SECTION};
use rustc_hash::FxHashSet;

use crate::analysis::obstacles::may_need_host;
use crate::llvm::{Linkage, Module, Value};
use crate::options::Options;
use crate::queries::{self, UNIT_SUFFIX};
use crate::transform::thread_locals;

pub const MAGIC: &[u8; 8] = b"OMRUNIT1";
/// Holds the optimisation level, the variants and the vouched names, as text.
pub const SETTINGS: &str = "omr.settings";

pub struct Snapshot {
    pub bitcode: Vec<u8>,
    hash: u64,
}

impl Snapshot {
    pub fn new(bitcode: Vec<u8>) -> Self {
        Self { hash: twox_hash::XxHash3_64::oneshot(&bitcode), bitcode }
    }

    pub fn take(module: &Module, level: u32, options: &Options) -> Self {
        for (index, variable) in
            module.variables().into_iter().filter(|variable| variable.name().is_empty()).enumerate()
        {
            variable.set_name(&format!("omr.unnamed.{index}"));
        }
        let variants: Vec<&str> = options.variants.iter().map(|variant| variant.name()).collect();
        let settings = [level.to_string(), variants.join(","), options.vouched.join(",")];
        module.add_named_metadata(SETTINGS, &settings.map(|setting| module.metadata_text(&setting)));
        Self::new(module.bitcode())
    }

    /// The name by which other files reach one of this file's statics.
    pub fn unique_name(&self, local: Value) -> String {
        format!("{}{UNIT_SUFFIX}{:016x}", local.name(), self.hash)
    }

    pub fn region_id(&self, index: usize) -> String {
        format!("{:016x}.{index}", self.hash)
    }

    /// Also gives a symbol to everything whose address a mapper may need. The aliases cost nothing at run time.
    /// `is_early` says that the optimiser is yet to drop what the file itself does not use.
    pub fn embed(&self, module: &Module, is_early: bool) {
        let variables = module
            .variables()
            .into_iter()
            .filter(|variable| !variable.is_thread_local() && variable.section() != "llvm.metadata");
        let functions =
            module.defined_functions().into_iter().filter(|function| function.is_local() || is_early);
        // A trap calls the program's own copy of a function. Early on, an alias would keep that from being optimised away.
        let is_needed = |&function: &Value| {
            !is_early
                || queries::is_address_taken(function)
                || may_need_host(function, &mut FxHashSet::default())
        };
        for global in variables.chain(functions.filter(is_needed)) {
            if global.is_local() {
                let alias = module.add_alias(&self.unique_name(global), global);
                alias.set_linkage(Linkage::LLVMWeakODRLinkage);
                alias.hide();
            } else if is_early && global.linkage() == Linkage::LLVMLinkOnceODRLinkage {
                global.set_linkage(Linkage::LLVMWeakODRLinkage);
            }
        }
        for variable in
            module.variables().into_iter().filter(|each| each.is_thread_local() && !each.is_declaration())
        {
            let name = if variable.is_local() { self.unique_name(variable) } else { variable.name() };
            let finder = thread_locals::add_finder(module, variable, &name);
            finder.set_linkage(Linkage::LLVMWeakODRLinkage);
            finder.hide();
        }
        add_to_section(
            module,
            UNIT_SECTION,
            &[MAGIC, &(self.bitcode.len() as u64).to_le_bytes()[..], &self.bitcode].concat(),
        );
    }
}

pub fn request_link(module: &Module, id: &str) {
    add_to_section(module, OPEN_SECTION, format!("{id}\n").as_bytes());
}

/// As assembly, since that passes through LTO and can make a section that is kept but not loaded.
fn add_to_section(module: &Module, section: &str, bytes: &[u8]) {
    let mut text = String::with_capacity(3 * bytes.len());
    text += &format!(".pushsection {section},\"R\",@progbits\n.ascii \"");
    for &byte in bytes {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => text.push(byte.into()),
            _ => text.extend(
                [b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)].map(char::from),
            ),
        }
    }
    module.append_assembly(&(text + "\"\n.popsection\n"));
}
