//! Asks the dynamic linker about the program and its libraries.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::sync::Mutex;

use omr_support::lock;
use omr_task::module::libraries::found;

struct Described {
    file: &'static CStr,
    base: u64,
    /// The one that covers the address, with its start.
    symbol: Option<(&'static CStr, u64)>,
}

fn describe_address(address: u64) -> Option<Described> {
    // SAFETY: `dladdr` fills in terminated strings or nulls, which last while their library is loaded.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const _, &mut found) != 0 && !found.dli_fname.is_null()).then(|| {
            Described {
                file: CStr::from_ptr(found.dli_fname),
                base: found.dli_fbase as u64,
                symbol: (!found.dli_sname.is_null())
                    .then(|| (CStr::from_ptr(found.dli_sname), found.dli_saddr as u64)),
            }
        })
    }
}

/// The address of a symbol, or zero. `place` is `RTLD_DEFAULT`, `RTLD_NEXT` or an open library.
pub fn address_of(place: *mut c_void, name: &CStr) -> u64 {
    // SAFETY: a plain look-up, with a terminated name.
    found(unsafe { libc::dlsym(place, name.as_ptr()) }).map_or(0, |address| address as u64)
}

/// The address of a symbol in a library that is loaded, or zero.
pub fn address_in(library: &str, name: &CStr) -> u64 {
    // SAFETY: nothing is loaded, and the handle is given back.
    let look = |path: CString| unsafe {
        let handle = found(libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD))?;
        let address = address_of(handle, name);
        libc::dlclose(handle);
        Some(address)
    };
    CString::new(library).ok().and_then(look).unwrap_or(0)
}

/// The path of the loaded file that an address lies in.
pub fn file_around(address: u64) -> Option<&'static CStr> {
    describe_address(address).map(|described| described.file)
}

/// What [`function_name`] has told the threads that serve workers.
static TOLD: Mutex<BTreeMap<u64, String>> = Mutex::new(BTreeMap::new());

pub fn function_name(address: u64) -> Option<String> {
    let (name, start) = describe_address(address)?.symbol?;
    (start == address).then(|| name.to_string_lossy().into_owned())
}

/// As [`function_name`], for the threads that serve workers.
pub fn tell_function_name(address: u64) -> Option<String> {
    function_name(address).inspect(|name| drop(lock(&TOLD).insert(address, name.clone())))
}

/// Does not ask the dynamic linker, whose data lies in the program's heap.
pub fn known_function_name(address: u64) -> Option<String> {
    lock(&TOLD).get(&address).cloned()
}

/// The file that an address lies in, and the address as that file has it.
pub fn place_in_file(address: u64) -> Option<(&'static CStr, u64)> {
    let Described { file, base, .. } = describe_address(address)?;
    // SAFETY: a loaded file starts with its header.
    let has_fixed_addresses = unsafe { (*(base as *const libc::Elf64_Ehdr)).e_type } == libc::ET_EXEC;
    Some((file, if has_fixed_addresses { address } else { address - base }))
}

pub fn is_exported(name: &str) -> bool {
    CString::new(name).is_ok_and(|name| address_of(libc::RTLD_DEFAULT, &name) != 0)
}

/// Whether a function is part of the same file as `neighbour`, or of the program, and no stub for a library's.
pub fn is_programs_own(address: u64, neighbour: u64) -> bool {
    const RTLD_DL_SYMENT: libc::c_int = 1;
    // SAFETY: `dladdr1` fills in the structure, and a pointer to a loaded symbol or null.
    unsafe {
        let (mut found, mut symbol): (libc::Dl_info, *const libc::Elf64_Sym) =
            (std::mem::zeroed(), std::ptr::null());
        let is_known =
            libc::dladdr1(address as *const _, &mut found, (&raw mut symbol).cast(), RTLD_DL_SYMENT) != 0;
        let mut own_files =
            [libc::getauxval(libc::AT_PHDR), neighbour].into_iter().filter_map(describe_address);
        is_known
            && own_files.any(|own| own.base == found.dli_fbase as u64)
            && symbol.as_ref().is_none_or(|symbol| symbol.st_shndx != 0)
    }
}

/// Whether an `operator new` is the C++ library's or the allocator's own, whose memory is `malloc`'s.
pub fn is_usual_operator_new(name: &str, address: u64, neighbour: u64) -> bool {
    let owner = |name: &str, address: u64| {
        (address != 0 && !is_programs_own(address, neighbour)).then(|| library_of(name, address))?
    };
    let beside = [c"malloc", c"_ZSt9terminatev"]
        .map(|name| owner(&name.to_string_lossy(), address_of(libc::RTLD_DEFAULT, name)));
    beside.contains(&owner(name, address))
}

/// The path of the shared library that defines a function.
pub fn library_of(name: &str, address: u64) -> Option<String> {
    let name = CString::new(name).ok()?;
    // SAFETY: a plain look-up.
    let program = describe_address(unsafe { libc::getauxval(libc::AT_PHDR) })?.base;
    let first_definition = || {
        let own_in = |path: &String| {
            describe_address(address_in(path, &name)).filter(|found| found.file.to_bytes() == path.as_bytes())
        };
        loaded_libraries().iter().find_map(own_in)
    };
    // Without -fPIE, a library function's address is that of a stub in the program.
    let library =
        describe_address(address).filter(|found| found.base != program).or_else(first_definition)?;
    Some(std::path::absolute(library.file.to_str().ok()?).ok()?.to_str()?.to_owned())
}

/// Their paths, in the order in which the dynamic linker searches them.
fn loaded_libraries() -> Vec<String> {
    unsafe extern "C" fn add(library: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> libc::c_int {
        // SAFETY: the C library describes a loaded object, whose name is terminated, and the vector is the one below.
        unsafe {
            let path = CStr::from_ptr((*library).dlpi_name).to_str().ok().filter(|path| !path.is_empty());
            (*paths.cast::<Vec<String>>()).extend(path.map(String::from));
        }
        0
    }
    let mut paths: Vec<String> = Vec::new();
    // SAFETY: the callback takes this vector.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    paths
}

/// Those that the program's calls of CBLAS and of BLAS lead to.
pub fn blas_libraries() -> Vec<String> {
    let owner = |name: &CStr| library_of(name.to_str().ok()?, address_of(libc::RTLD_DEFAULT, name));
    [c"cblas_dgemm", c"dgemm_"].into_iter().filter_map(owner).collect()
}

/// The name of the exported function that an address lies in.
pub fn function_around(address: u64) -> Option<&'static CStr> {
    describe_address(address)?.symbol.map(|(name, _)| name)
}

/// Whether an address lies in the executable.
pub fn is_in_program(address: u64) -> bool {
    let base = |address| describe_address(address).map(|found| found.base);
    // SAFETY: a plain look-up.
    base(address) == base(unsafe { libc::getauxval(libc::AT_PHDR) })
}

pub fn is_runtime_in_library() -> bool {
    !is_in_program(is_runtime_in_library as *const () as u64)
}

/// Grows whenever `dlclose` unmaps a library.
pub fn unload_count() -> u64 {
    unsafe extern "C" fn read(
        library: *mut libc::dl_phdr_info,
        _: usize,
        count: *mut libc::c_void,
    ) -> libc::c_int {
        // SAFETY: the C library describes a loaded object, and the number is the one below.
        unsafe { *count.cast() = (*library).dlpi_subs };
        1
    }
    let mut count = 0u64;
    // SAFETY: the callback takes this number.
    unsafe { libc::dl_iterate_phdr(Some(read), (&raw mut count).cast()) };
    count
}

pub fn has_new_handler() -> bool {
    let get = address_of(libc::RTLD_DEFAULT, c"_ZSt15get_new_handlerv");
    // SAFETY: the name is that of `std::get_new_handler`, which returns a pointer.
    get != 0 && unsafe { std::mem::transmute::<u64, extern "C" fn() -> usize>(get)() } != 0
}
