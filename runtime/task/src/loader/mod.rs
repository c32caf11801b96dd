//! Loads a region's mapper and reducer, and binds their symbols.
//!
//! The pass stores a region as relocatable object files: a mapper for each *variant*, or kind of CPU, and a reducer.
//! The loader picks the best variant that this CPU runs, and resolves each undefined symbol in one of three ways:
//!
//! 1. A symbol with the prefix of `symbols::host_address` gets the address that it has in the host's process.
//! 2. A function of which OpenMR has its own version gets that, from the table in [`imports`] or from the node.
//! 3. Any other gets the program's own binding on the host, if there is one, and otherwise is looked up by name in this
//!    machine's libraries.
//!
//! **Invariant.** The program's data and its function pointers have the host's addresses on every node, so pointers can
//! be stored and compared without translation. Only a call through a pointer is translated, to the local copy.

pub mod imports;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::RwLock;

use omr_abi::bundle::{Code, Object, Symbol, SymbolKind};
use omr_abi::symbols;
use omr_abi::variant::Variant;
use omr_libcalls::{files, needs_no_rewriting};
use omr_support::message::{Number, Reason};
use rustc_hash::FxHashMap;

use crate::cpu;
use crate::module::libraries::node_function;
use crate::module::{Mapper, Reducer};
use crate::module::{backtrace, elf};

/// What a region's code is bound to.
#[derive(Clone, Copy)]
pub struct Linkage<'a> {
    pub code: &'a Code,
    /// The host's address for each of `code.symbols`.
    pub addresses: &'a [u64],
    /// Whether this process is the host. Elsewhere, library functions must be looked up by name.
    pub on_host: bool,
    /// The node's own version of a library function, if it has one.
    pub replacement: fn(&str) -> Option<usize>,
}

impl Linkage<'_> {
    fn symbols(&self) -> impl Iterator<Item = (&Symbol, usize)> {
        self.code.symbols.iter().zip(self.addresses.iter().map(|&address| address as usize))
    }

    fn library_function(&self, name: &str, host_address: Option<usize>, tracks_heap: bool) -> Option<usize> {
        // The user has vouched for the node's own.
        let is_vouched = || {
            let is_foreign =
                |symbol: &Symbol| symbol.name == name && symbol.kind == SymbolKind::Library { foreign: true };
            !omr_libcalls::is_safe_foreign(name) && self.code.symbols.iter().any(is_foreign)
        };
        imports::own_function(name, tracks_heap)
            .or_else(|| (self.replacement)(name).filter(|_| !is_vouched()))
            .or(host_address.filter(|&address| self.on_host && address != 0))
            .or_else(|| node_function(name))
    }

    /// Also returns the names that the object takes from libraries.
    fn load(&self, object: &Object, tracks_heap: bool) -> Result<(elf::Exports, BTreeSet<String>), Reason> {
        let imported = RefCell::new(BTreeSet::new());
        let addresses: FxHashMap<_, _> =
            self.symbols().map(|(symbol, address)| (symbol.name.as_str(), address)).collect();
        let prefix = symbols::host_address("");
        let resolve = |name: &str| match name.strip_prefix(&prefix) {
            Some(name) => addresses.get(name).copied(),
            None => {
                imported
                    .borrow_mut()
                    .extend(imports::own_function(name, tracks_heap).is_none().then(|| name.to_owned()));
                self.library_function(name, addresses.get(name).copied(), tracks_heap)
            }
        };
        let image = elf::load(&object.0, resolve).map_err(|error| {
            Number::NO_CODE
                .because(format!("its code cannot be loaded: {error}; give every node the host's libraries"))
        })?;
        backtrace::remember(&object.0, image.memory, image.symbols);
        Ok((image.exports, imported.take()))
    }

    fn choose(&self, forced: Option<Variant>) -> Result<&(Variant, Object), Reason> {
        if let Some(missing) = self.code.features.iter().find(|feature| !cpu::has_feature(feature)) {
            let text = format!(
                "its intrinsics or assembly need `{missing}`, which this CPU lacks; use nodes that have it"
            );
            return Err(Number::NO_CODE.because(text));
        }
        let usable = |variant: Variant| cpu::runs(variant) && forced.is_none_or(|forced| forced == variant);
        let is_live = self.on_host && !self.code.live_mappers.is_empty();
        let best = if is_live { &self.code.live_mappers } else { &self.code.mappers }
            .iter()
            .filter(|(variant, _)| usable(*variant))
            .max_by_key(|(variant, _)| *variant);
        best.ok_or_else(|| {
            Number::NO_CODE.because(match forced {
                Some(forced) if !cpu::runs(forced) => {
                    format!("this CPU cannot run {}; unset OMR_VARIANT", forced.name())
                }
                Some(forced) => format!("it has no {} variant; unset OMR_VARIANT", forced.name()),
                None => "it has no variant for this CPU; check -fomr-targets, and build with -Rpass=omr to see why".to_owned(),
            })
        })
    }
}

fn export(exports: &elf::Exports, name: &str) -> Result<usize, Reason> {
    let missing = || Number::NO_CODE.because(format!("its code lacks `{name}`; build the program again"));
    exports.get(name).copied().ok_or_else(missing)
}

impl Mapper {
    /// Loads the best variant for this CPU, unless one is forced.
    pub fn load(linkage: Linkage<'_>, forced: Option<Variant>) -> Result<Self, Reason> {
        let (variant, object) = linkage.choose(forced)?;
        let traits = linkage.code.traits.clone();
        let tracks_heap = traits.tracks_heap();
        let (exports, mut library_functions) = linkage.load(object, tracks_heap)?;
        // A library function that is called only through a pointer is not among the object's imports.
        let libraries =
            linkage.code.symbols.iter().filter(|symbol| matches!(symbol.kind, SymbolKind::Library { .. }));
        library_functions.extend(
            libraries
                .map(|symbol| symbol.name.clone())
                .filter(|name| imports::own_function(name, tracks_heap).is_none()),
        );
        let functions = linkage.symbols().filter_map(|(symbol, address)| {
            let here = match symbol.kind {
                SymbolKind::Function => exports.get(&symbol.name).copied(),
                _ if *variant == Variant::Aarch64 && !omr_libcalls::is_portable(&symbol.name) => None,
                SymbolKind::Library { foreign: true } if files::subject(&symbol.name).is_some() => None,
                SymbolKind::Library { foreign } if foreign || needs_no_rewriting(&symbol.name) => {
                    linkage.library_function(&symbol.name, Some(address), tracks_heap)
                }
                _ => None,
            };
            Some((address, (here?, symbol.signature))).filter(|_| address != 0)
        });
        let functions = functions.collect();
        Ok(Self {
            variant: *variant,
            traits,
            entry: export(&exports, symbols::MAP)?,
            library_functions,
            functions,
            operator_new: node_function("_Znwm"),
            discovered: RwLock::default(),
            find: |name| imports::own_function(name, false).or_else(|| node_function(name)),
        })
    }
}

impl Reducer {
    pub fn load(linkage: Linkage<'_>) -> Result<Self, Reason> {
        let traits = &linkage.code.traits;
        if traits.sites.is_empty() {
            return Ok(Self { sites: Vec::new() });
        }
        let (exports, _) = linkage.load(
            &linkage.code.reducer,
            traits.checks_deferred || traits.speculates || traits.tracks_heap(),
        )?;
        let site = |site| {
            Ok((export(&exports, &symbols::replay(site))?, exports.get(&symbols::combine(site)).copied()))
        };
        Ok(Self { sites: (0..traits.sites.len()).map(site).collect::<Result<_, _>>()? })
    }
}
