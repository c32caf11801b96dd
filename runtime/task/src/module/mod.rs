//! A region's mapper and reducer once they are loaded, and the code that deals with object files ([`elf`],
//! [`backtrace`]) and this machine's libraries ([`libraries`], [`versions`]). What a symbol is bound to is decided in
//! `loader`.

pub mod backtrace;
pub mod elf;
pub mod libraries;
pub(crate) mod stream_buffer;
pub mod versions;

use std::collections::BTreeSet;
use std::sync::RwLock;

use omr_abi::bundle::Traits;
use omr_abi::variant::Variant;
use omr_libcalls::Call;
use omr_support::message::{Number, Reason};
use rustc_hash::FxHashMap;

pub struct Mapper {
    pub variant: Variant,
    pub traits: Traits,
    pub(crate) entry: usize,
    /// The names that it takes from this machine's libraries.
    pub(crate) library_functions: BTreeSet<String>,
    /// From the host's address of a function to the copy here, and its signature.
    pub(crate) functions: FxHashMap<usize, (usize, u32)>,
    /// Translations of library functions whose addresses turn up only while tasks run, as in a library's vtable.
    pub(crate) discovered: RwLock<FxHashMap<usize, Translated>>,
    /// The program's `operator new`, for what it does when memory runs out.
    pub(crate) operator_new: Option<usize>,
    /// Looks up a library function by name, for `discovered`.
    pub(crate) find: fn(&str) -> Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Translated {
    pub here: usize,
    /// It is a library function that the pass has not seen, and that may use the program's data through its arguments.
    pub hides_accesses: bool,
}

impl Mapper {
    /// What to run here in place of the host's code at `address`. `name_of` asks the host.
    pub fn translate(
        &self,
        address: usize,
        name_of: impl FnOnce() -> Option<String>,
    ) -> Result<Translated, Reason> {
        let discovered = || self.discovered.read().ok()?.get(&address).copied();
        let copied =
            self.functions.get(&address).map(|&(here, _)| Translated { here, hides_accesses: false });
        if let Some(known) = copied.or_else(discovered) {
            return Ok(known);
        }
        let name = name_of();
        if let Some(name) = name
            .as_deref()
            .filter(|name| self.variant == Variant::Aarch64 && !omr_libcalls::is_portable(name))
        {
            return Err(Number::NO_CODE.because(format!(
                "a task calls `{name}` through a pointer, which needs an x86-64 node; add one"
            )));
        }
        let safe_name = name.as_deref().filter(|name| omr_libcalls::needs_no_rewriting(name));
        let hides_accesses = safe_name.is_some_and(takes_data);
        let here = safe_name.and_then(self.find).ok_or_else(|| {
            let callee =
                name.map_or_else(|| "a function that is not exported".into(), |name| format!("`{name}`"));
            Number::HOST_BOUND_STATE.because(format!(
                "a task calls {callee} through a pointer, and that function can only run on the host; \
                 call it directly to see why, and build every file with omr-cc"
            ))
        })?;
        if let Ok(mut discovered) = self.discovered.write() {
            discovered.insert(address, Translated { here, hides_accesses });
        }
        Ok(Translated { here, hides_accesses })
    }
}

/// Whether a library function may reach the program's data through its arguments. A member function's own object does
/// not count, so `what` and destructors pass. In a mangled name, a pointer parameter starts with `P`.
fn takes_data(name: &str) -> bool {
    match omr_libcalls::classify(name) {
        Some(Call::Math | Call::Allocate | Call::Free | Call::End) => false,
        _ => {
            !name.starts_with("_ZN")
                || name.rsplit_once('E').is_some_and(|(_, parameters)| parameters.contains('P'))
        }
    }
}

pub struct Reducer {
    /// For each site, its replay function and, for a reduction, its combiner.
    pub(crate) sites: Vec<(usize, Option<usize>)>,
}
