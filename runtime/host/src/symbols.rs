//! Asks the dynamic linker about the program and its libraries.

use std::ffi::{CStr, CString};

struct Described {
    file: &'static CStr,
    base: u64,
    /// If one starts exactly there.
    symbol: Option<&'static CStr>,
}

fn describe_address(address: u64) -> Option<Described> {
    // SAFETY: `dladdr` fills in terminated strings or nulls, which last while their library is loaded.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const _, &mut found) != 0 && !found.dli_fname.is_null()).then(|| {
            Described {
                file: CStr::from_ptr(found.dli_fname),
                base: found.dli_fbase as u64,
                symbol: (found.dli_saddr as u64 == address && !found.dli_sname.is_null())
                    .then(|| CStr::from_ptr(found.dli_sname)),
            }
        })
    }
}

pub fn function_name(address: u64) -> Option<String> {
    Some(describe_address(address)?.symbol?.to_string_lossy().into_owned())
}

pub fn is_exported(name: &str) -> bool {
    // SAFETY: a plain look-up, with a terminated name.
    CString::new(name).is_ok_and(|name| !unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.is_null())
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

/// The path of the shared library that defines a function.
pub fn library_of(name: &str, address: u64) -> Option<String> {
    // SAFETY: plain look-ups, with a terminated name.
    let (program, next) = unsafe {
        (libc::getauxval(libc::AT_PHDR), libc::dlsym(libc::RTLD_NEXT, CString::new(name).ok()?.as_ptr()))
    };
    let program = describe_address(program)?.base;
    // Without -fPIE, a library function's address is that of a stub in the program.
    let library = [address, next as u64]
        .into_iter()
        .filter_map(describe_address)
        .find(|found| found.base != program)?;
    Some(std::path::absolute(library.file.to_str().ok()?).ok()?.to_str()?.to_owned())
}

/// If the runtime is part of a library, `dlclose` must not unmap it under its threads.
pub fn stay_loaded() {
    if let Some(own) = describe_address(stay_loaded as *const () as u64) {
        // SAFETY: only marks a library that is loaded already.
        unsafe { libc::dlopen(own.file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE) };
    }
}
