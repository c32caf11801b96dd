//! Tells when workers may hold an older build of a *vouched* library than the program does. That is a shared library
//! whose functions tasks may call, and which workers therefore load too.

use omr_protocol::worker::Program;
use rustc_hash::FxHashSet;

use crate::process::symbols;

/// What the present workers have been told to load. They never unload anything.
#[derive(Default)]
pub struct Vouched {
    /// The keys of the regions that have libraries.
    regions: FxHashSet<u64>,
    /// How many libraries the program had unloaded when the first of them ran.
    unloads: Option<u64>,
}

impl Vouched {
    /// Notes a region that is about to run, and returns whether it needs fresh workers.
    ///
    /// A region keeps its libraries loaded, so only a new one can bring another build. Any unloading counts, since the
    /// rebuilt library may be one that a vouched library needs, or have another name.
    pub fn outdates_workers(&mut self, program: &Program) -> bool {
        if program.libraries.is_empty() || !self.regions.insert(program.key) {
            return false;
        }
        let unloads = symbols::unload_count();
        self.unloads.replace(unloads).is_some_and(|before| before != unloads)
    }
}
