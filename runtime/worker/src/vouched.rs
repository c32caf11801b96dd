//! The shared libraries that the user vouches for, as far as a worker must tend them.
//!
//! Such a library may call its own functions through a table that lies in the host's memory, as GSL's generators and
//! steppers do. The table has the host's addresses. If the node's copy of the library is the very same, each of them
//! stands for the address at the same distance from the library's start here.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;

use omr_abi::bundle::{Code, Symbol, SymbolKind};
use omr_support::lock;
use omr_task::node_function;

use crate::host_memory::HostMemory;
use crate::questions::go_home;

/// A library of this process's whose code and constants equal the host's.
struct Twin {
    on_host: Range<u64>,
    /// From the host's addresses to this process's.
    shift: u64,
}

/// The segments that nothing writes to, of the library that has `address`.
fn constant_segments(address: u64) -> Vec<Range<u64>> {
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the C library describes a loaded object, and the pair is the one below.
        let (library, (address, found)) =
            unsafe { (&*library, &mut *search.cast::<(u64, Vec<Range<u64>>)>()) };
        // SAFETY: as above.
        let segments = unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
        let constant =
            segments.iter().filter(|each| each.p_type == libc::PT_LOAD && each.p_flags & libc::PF_W == 0);
        let start = |segment: &libc::Elf64_Phdr| library.dlpi_addr + segment.p_vaddr;
        *found = constant.map(|segment| start(segment)..start(segment) + segment.p_memsz).collect();
        found.iter().any(|segment| segment.contains(address)).into()
    }
    let mut search = (address, Vec::new());
    // SAFETY: the callback takes this pair.
    let is_found = unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) } != 0;
    if is_found { search.1 } else { Vec::new() }
}

impl Twin {
    /// The library that has `address` on the host, if it has one of these functions.
    fn around(address: u64, functions: &[(&str, u64)], host: &HostMemory) -> Option<Self> {
        functions.iter().find_map(|&(name, on_host)| {
            let here = node_function(name)? as u64;
            let (segments, shift) = (constant_segments(here), here.wrapping_sub(on_host));
            let hosts =
                |segment: &Range<u64>| segment.start.wrapping_sub(shift)..segment.end.wrapping_sub(shift);
            let is_same = |segment: &Range<u64>| {
                let bytes = (segment.end - segment.start) as usize;
                // SAFETY: one is loaded, and the other is fetched as it is read.
                let content = |start: u64| unsafe { std::slice::from_raw_parts(start as *const u8, bytes) };
                hosts(segment).step_by(omr_memory::PAGE_BYTES).all(|page| host.is_host_address(page))
                    && content(hosts(segment).start) == content(segment.start)
            };
            let on_host = segments.iter().map(hosts).find(|segment| segment.contains(&address))?;
            segments.iter().all(is_same).then_some(Self { on_host, shift })
        })
    }
}

pub struct Twins {
    /// The region's vouched functions, with their addresses on the host.
    functions: Vec<(&'static str, u64)>,
    known: Mutex<Vec<Twin>>,
}

impl Twins {
    pub fn new(code: &'static Code, addresses: &[u64]) -> Self {
        let is_vouched = |(symbol, _): &(&Symbol, &u64)| {
            symbol.kind == SymbolKind::Library { foreign: true }
                && !omr_libcalls::is_safe_foreign(&symbol.name)
        };
        let vouched = code.symbols.iter().zip(addresses).filter(is_vouched);
        Self {
            functions: vouched.map(|(symbol, &address)| (&*symbol.name, address)).collect(),
            known: Mutex::default(),
        }
    }

    /// This node's address for the host's, if that lies in a vouched library.
    pub fn translate(&self, address: u64, host: &HostMemory) -> Option<usize> {
        let mut known = lock(&self.known);
        if !known.iter().any(|twin| twin.on_host.contains(&address)) {
            known.push(Twin::around(address, &self.functions, host)?);
        }
        let twin = known.iter().find(|twin| twin.on_host.contains(&address))?;
        Some(address.wrapping_add(twin.shift) as usize)
    }
}

/// What an error of GSL's leads to is up to the program's handler, so the task that meets one goes home.
pub fn send_errors_home() {
    type Handler = unsafe extern "C" fn(*const c_char, *const c_char, c_int, c_int);
    unsafe extern "C" fn handle(reason: *const c_char, _: *const c_char, _: c_int, _: c_int) {
        // SAFETY: GSL passes a terminated string.
        let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
        go_home(&format!("reports GSL's error \"{reason}\""))
    }
    // SAFETY: a plain look-up, and then GSL's function of this type.
    unsafe {
        let set = libc::dlsym(libc::RTLD_DEFAULT, c"gsl_set_error_handler".as_ptr());
        if !set.is_null() {
            std::mem::transmute::<*mut c_void, extern "C" fn(Handler) -> usize>(set)(handle);
        }
    }
}
