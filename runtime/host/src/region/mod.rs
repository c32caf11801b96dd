//! A tagged region: its descriptor in the program, its loaded code, and what its entries have shown so far.

pub mod footprints;
pub mod library_state;
pub mod names;
pub mod thread_locals;

use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use omr_abi::bundle::{Bundle, Code, Content, Place, SiteKind, Symbol, SymbolKind};
use omr_libcalls::Call;
use omr_protocol::worker::{Program, content_hash};
use omr_support::message::{Number, Reason};
use omr_task::state::ostream;
use omr_task::state::ostream::Ostream;
use omr_task::{Linkage, Mapper, Reducer};

use crate::placement::history::History;
use crate::process::{allocator, messages, symbols};
use crate::settings::settings;

/// Laid out by the pass.
#[repr(C)]
pub struct Descriptor {
    region: AtomicPtr<Region>,
    /// The region as it was compiled from its own source file alone.
    compiled: &'static Compiled,
    /// The region as the link step compiled it, with code from other files, if that step ran.
    linked: Option<&'static Compiled>,
}

#[repr(C)]
struct Compiled {
    bundle: *const u8,
    bundle_bytes: usize,
    addresses: *const u64,
}

pub struct Loaded {
    pub code: Code,
    pub mapper: Mapper,
    pub reducer: Reducer,
    pub program: Program,
    pub bundle: &'static [u8],
    /// The host's `cout`, `cerr` and `clog`, where the region uses them.
    pub ostreams: [Option<Ostream>; 3],
    /// The addresses of `code.traits.locks`.
    pub locks: Vec<usize>,
    /// The program defines `malloc` itself, but nothing that tells the size of a block.
    pub has_own_allocator: bool,
    /// Why only the host's threads can run it.
    pub host_only: Option<Reason>,
}

pub struct Region {
    pub place: Place,
    pub loaded: Result<Loaded, Reason>,
    /// How long its last entry took.
    pub last_nanoseconds: AtomicU64,
    history: Mutex<History>,
}

impl Region {
    pub fn of(descriptor: &Descriptor) -> &'static Self {
        let mut region = descriptor.region.load(Ordering::Acquire);
        if region.is_null() {
            let new = Box::into_raw(Box::new(Self::load(descriptor.linked.unwrap_or(descriptor.compiled))));
            let stored = descriptor.region.compare_exchange(region, new, Ordering::AcqRel, Ordering::Acquire);
            region = stored.err().unwrap_or(new);
        }
        // SAFETY: a box that is never freed.
        unsafe { &*region }
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        omr_support::lock(&self.history)
    }

    fn load(compiled: &Compiled) -> Self {
        // SAFETY: the pass gives the bundle's start and size.
        let bytes = unsafe { crate::slice(compiled.bundle, compiled.bundle_bytes) };
        let (Bundle { place, content, .. }, _) = Bundle::decode(bytes).unwrap_or_else(|error| {
            messages::stop(
                None,
                &Number::NO_CODE.because(format!("{error}; build all files with one version of OpenMR")),
            )
        });
        let loaded = match content {
            // SAFETY: the pass gives one address for each symbol.
            Content::Code(code) => Loaded::new(unsafe { crate::slice(compiled.addresses, code.symbols.len()) }, *code, bytes),
            Content::Refused(reason) => Err(reason),
            Content::AwaitingLink => Err(Number::UNRESOLVED_CALL.because(
                "it calls into other files, and the program was not linked by omr-cc; link it with omr-cc or omr-c++",
            )),
        };
        crate::process::crashes::watch(
            loaded.as_ref().is_ok_and(|loaded| loaded.code.traits.defers || loaded.code.traits.logs),
        );
        Self { place, loaded, last_nanoseconds: u64::MAX.into(), history: Mutex::default() }
    }
}

impl Loaded {
    fn new(addresses: &[u64], code: Code, bundle: &'static [u8]) -> Result<Self, Reason> {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        let addresses = &addresses.iter().copied().map(crate::datasets::resolve).collect::<Vec<_>>();
        let linkage = Linkage { code: &code, addresses, on_host: true, replacement: |_| None };
        let (mapper, reducer) = (
            Mapper::load(linkage, settings().variant.filter(|variant| variant.is_x86()))?,
            Reducer::load(linkage)?,
        );
        let symbols = || code.symbols.iter().zip(addresses);

        let is_replaced = |&(symbol, &address): &(&Symbol, &u64)| {
            symbol.kind == SymbolKind::Library { foreign: false }
                && may_differ_when_replaced(&symbol.name)
                && symbols::is_programs_own(address, bundle.as_ptr() as u64)
        };
        if let Some((symbol, _)) = symbols().find(is_replaced) {
            return Err(Number::UNRESOLVED_CALL.because(format!("another file of the program defines `{}`, where workers would call the C library's; give it another name", symbol.name)));
        }

        if code.traits.cancels && crate::process::libomp::omp_get_cancellation() != 0 {
            let text = "it has `cancel`, which cannot stop other tasks; unset OMP_CANCELLATION, or search a part in each entry";
            return Err(Number::OPENMP_CONSTRUCT.because(text));
        }
        let is_missing = |name: &&String| code.address_of(name, addresses) == Some(0);
        if let Some(name) = code.traits.host_functions.iter().find(is_missing) {
            let text = format!(
                "only the host can run `{name}`, and the program has no copy of it; compile its file again"
            );
            return Err(Number::UNRESOLVED_CALL.because(text));
        }

        // GSL and LAPACK call the BLAS that the program has put first, which need not be the one that they ask for.
        let uses_blas =
            |name: &str| name.starts_with("gsl_") || omr_libcalls::numerical::is_linear_algebra(name);
        let mut libraries = if symbols().any(|(symbol, _)| uses_blas(&symbol.name)) {
            symbols::blas_libraries()
        } else {
            Vec::new()
        };
        for (symbol, &address) in
            symbols().filter(|(symbol, _)| symbol.kind == SymbolKind::Library { foreign: true })
        {
            let library = symbols::library_of(&symbol.name, address).ok_or_else(|| {
                Number::UNRESOLVED_CALL.because(format!(
                    "`{}` is in no shared library and was not compiled by omr-cc; link its shared library, or compile it with omr-cc",
                    symbol.name
                ))
            })?;
            libraries.extend(Some(library).filter(|library| !libraries.contains(library)));
        }
        let ostreams = ostream::STREAMS.map(|stream| {
            let found = symbols().find(|(symbol, _)| Some(symbol.name.as_str()) == stream.object_name());
            // SAFETY: the linker bound this name to libstdc++'s object.
            found.map(|(_, &address)| unsafe { Ostream::at(address as usize) })
        });
        let address_of = |name: &String| {
            symbols().find(|(symbol, _)| symbol.name == *name).map(|(_, &address)| address as usize)
        };
        let locks = code.traits.locks.iter().map(|name| address_of(name).unwrap_or(0)).collect();
        let operator_new =
            symbols().find(|(symbol, _)| omr_libcalls::is_listed(omr_libcalls::OPERATOR_NEW, &symbol.name));
        let is_foreign = |(symbol, &address): (&Symbol, &u64)| {
            !symbols::is_usual_operator_new(&symbol.name, address, bundle.as_ptr() as u64)
        };
        let is_marked = |marker: &str| address_of(&marker.into()).is_some_and(|address| address != 0);
        let replaces_new = is_marked(omr_abi::symbols::REPLACES_NEW) || operator_new.is_some_and(is_foreign);
        let host_only = replaces_new.then(|| {
            Number::NO_CODE.because("the program replaces `operator new`, and workers would call the C++ library's; allocate before the region, or with `malloc`")
        });
        // The runtime uses `free` on the allocations that it copies or takes back, which is wrong for a replaced
        // `operator new`.
        let frees_for_code =
            code.traits.tracks_heap() || code.traits.speculates || code.traits.checks_deferred;
        let allocates = symbols().any(|(symbol, _)| symbol.name == omr_abi::symbols::REPLACES_NEW);
        if let Some(reason) = host_only.clone().filter(|_| frees_for_code && allocates) {
            return Err(reason);
        }
        let text = "it calls `lgamma`, and the program uses `signgam`, which a worker's call would not set; use `lgamma_r`";
        let host_only = host_only
            .or_else(|| is_marked(omr_abi::symbols::USES_SIGNGAM).then(|| Number::NO_CODE.because(text)));
        let is_own = |function: *const ()| symbols::is_programs_own(function as u64, bundle.as_ptr() as u64);
        let has_own_allocator =
            is_own(allocator::__real_malloc as _) && !is_own(libc::malloc_usable_size as _);
        let key = KEYS.fetch_add(1, Ordering::Relaxed);
        let program = Program {
            key,
            bundle_hash: content_hash(bundle),
            addresses: addresses.to_vec(),
            libraries,
            new_functions: mapper.new_functions(),
        };
        Ok(Self { code, mapper, reducer, program, bundle, ostreams, locks, has_own_allocator, host_only })
    }

    /// Whether C++ streams format numbers here as they do on a worker, or the region uses none.
    pub fn has_classic_streams(&self) -> bool {
        let formats = |name: &str| {
            name.starts_with("_Z") && ["locale", "stream", "basic_ios"].iter().any(|part| name.contains(part))
        };
        let mut libraries =
            self.code.symbols.iter().filter(|symbol| matches!(symbol.kind, SymbolKind::Library { .. }));
        self.ostreams.iter().flatten().all(|ostream| ostream.has_classic_locale())
            && (!libraries.any(|symbol| formats(&symbol.name)) || ostream::is_global_locale_classic())
    }

    pub fn has_criticals(&self) -> bool {
        self.code.traits.sites.iter().any(|site| matches!(site.kind, SiteKind::Critical { .. }))
    }

    pub fn modules(&self) -> (&Mapper, &Reducer) {
        (&self.mapper, &self.reducer)
    }
}

/// Whether the program's own definition of a library function may give other results than a worker's. Allocators,
/// sanitisers' wrappers and the compiler's statically linked support functions are taken not to.
fn may_differ_when_replaced(name: &str) -> bool {
    let allocates =
        matches!(omr_libcalls::classify(name), Some(Call::Allocate | Call::Reallocate | Call::Free));
    let is_wrapped = || symbols::is_exported(&format!("__interceptor_{name}"));
    !name.starts_with('_') && !allocates && !is_wrapped()
}
