//! Notices when a node's glibc lacks the version of a function that the host has.
//!
//! glibc gives a function a new symbol version when it changes it, as it did with `exp` and `pow` in 2.29. A module is
//! bound by name, so on an older node it gets the old function, whose last digit may differ.

use std::ffi::{CStr, CString};

use omr_libcalls::Call;
use omr_protocol::worker::NewFunction;
use omr_support::message::{Number, Reason};

use crate::module::Mapper;
use crate::module::libraries::found;

/// Workers do not start on anything older, so every node has the versions up to this one.
const OLDEST_MINOR: u32 = 28;

/// The 36 of glibc 2.36.
fn own_minor() -> u32 {
    // SAFETY: the C library returns a constant string.
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    version.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or(OLDEST_MINOR)
}

fn has_version(name: &CStr, minor: u32) -> bool {
    let Ok(version) = CString::new(format!("GLIBC_2.{minor}")) else { return false };
    // SAFETY: both strings are terminated.
    found(unsafe { libc::dlvsym(libc::RTLD_DEFAULT, name.as_ptr(), version.as_ptr()) }).is_some()
}

impl Mapper {
    /// On the host: the library functions of this mapper that some nodes may have only in an older version.
    pub fn new_functions(&self) -> Vec<NewFunction> {
        let minors = OLDEST_MINOR + 1..=own_minor();
        let newest = |name: &String| {
            let symbol = CString::new(name.as_str()).ok()?;
            let minor = minors.clone().rfind(|&minor| has_version(&symbol, minor))?;
            Some(NewFunction { name: name.clone(), glibc_minor: minor })
        };
        let is_served = |name: &&String| matches!(omr_libcalls::classify(name), Some(Call::Served { .. }));
        self.library_functions.iter().filter(|name| !is_served(name)).filter_map(newest).collect()
    }
}

/// On a worker, with the host's [`Mapper::new_functions`].
pub fn warn_of_older(functions: &[NewFunction]) -> Option<Reason> {
    let own = own_minor();
    let lacking = functions.iter().filter(|function| function.glibc_minor > own);
    let needed = lacking.clone().map(|function| function.glibc_minor).max()?;
    let names: Vec<_> = lacking.map(|function| format!("`{}`", function.name)).collect();
    Some(Number::OLDER_LIBRARY.because(format!(
        "a node has glibc 2.{own}, whose version of {} is older than the host's, so results may differ in the last digit; \
         for the same bits, use nodes with glibc 2.{needed} or later",
        names.join(", ")
    )))
}
