//! A region's mapper and reducer, once they are loaded.

use std::sync::RwLock;

use omr_format::bundle::Traits;
use omr_format::library;
use omr_format::message::{Number, Reason};
use omr_format::variant::Variant;
use rustc_hash::FxHashMap;

pub struct Mapper {
    pub variant: Variant,
    pub traits: Traits,
    pub(crate) entry: usize,
    /// From the host's address of a function to the copy here, and its signature.
    pub(crate) functions: FxHashMap<usize, (usize, u32)>,
    /// The same for library functions that only turn up while running, as in a library's vtable.
    pub(crate) discovered: RwLock<FxHashMap<usize, usize>>,
    /// The program's `operator new`, for what it does when memory runs out.
    pub(crate) operator_new: Option<usize>,
    /// Finds those by name.
    pub(crate) find: fn(&str) -> Option<usize>,
}

impl Mapper {
    /// What to run here in place of the host's code at `address`. `name_of` asks the host.
    pub fn translate(
        &self,
        address: usize,
        name_of: impl FnOnce() -> Option<String>,
    ) -> Result<usize, Reason> {
        let discovered = || self.discovered.read().ok()?.get(&address).copied();
        if let Some(here) = self.functions.get(&address).map(|&(here, _)| here).or_else(discovered) {
            return Ok(here);
        }
        let name = name_of();
        if let Some(name) =
            name.as_deref().filter(|name| self.variant == Variant::Aarch64 && !library::is_portable(name))
        {
            return Err(Number::NO_CODE.because(format!(
                "a task calls `{name}` through a pointer, which needs an x86-64 node; add one"
            )));
        }
        let safe_name = name.as_deref().filter(|name| is_directly_callable(name));
        let here = safe_name.and_then(self.find).ok_or_else(|| {
            let callee =
                name.map_or_else(|| format!("the function at {address:#x}"), |name| format!("`{name}`"));
            Number::HOST_BOUND_STATE.because(format!(
                "a task calls {callee} through a pointer, and that function can only run on the host; \
                 call it directly to see why, and build every file with omr-cc"
            ))
        })?;
        if let Ok(mut discovered) = self.discovered.write() {
            discovered.insert(address, here);
        }
        Ok(here)
    }
}

pub(crate) fn is_directly_callable(name: &str) -> bool {
    library::classify(name).is_some_and(library::Call::needs_no_rewriting)
}

pub struct Reducer {
    /// For each site, its replay function and, for a reduction, its combiner.
    pub(crate) sites: Vec<(usize, Option<usize>)>,
}
