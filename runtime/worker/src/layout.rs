//! Moves the worker's own memory away from where the host's is likely to be, since it must show that at the same addresses.
//!
//! The worker starts itself again with the kernel's other address layout, in which libraries lie far from the host's.
//! Randomisation then keeps the two executables and the two stacks apart, and after a rare clash the next worker has
//! better luck. Where the machine has randomisation turned off, both are moved by hand:
//!
//! - The executable is linked for a distant address, which the kernel ignores in a position-independent one. A copy that is
//!   marked as fixed is loaded there.
//! - The stack begins below the environment's strings. Megabytes of padding among those push it down, and are then unmapped.

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use omr_memory::PAGE_BYTES;
use omr_support::executables::{InMemory, WORKER};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const RESTARTED: &str = "OMR_WORKER_RESTARTED";
/// Sorts after every usual name, so its strings come last, at the highest addresses.
const PADDING: &str = "~omr_padding";
/// The kernel takes strings of up to 128 KiB. All together may fill a quarter of the stack's limit, but at most 6 MiB.
const PADDING_STRING_BYTES: u64 = 120 << 10;
const MOST_STRINGS_BYTES: u64 = 6 << 20;
/// Left for the real environment and the arguments.
const SPARE_BYTES: u64 = 512 << 10;
/// Where an ELF header has the file's type, and the type that has fixed addresses.
const FIXED_TYPE: (usize, u8) = (16, 2);
/// These bytes of the header are zero if the linker could not be told the distant address.
const UPPER_HALF_OF_ENTRY: std::ops::Range<usize> = 28..32;

/// Call while no other thread runs. If the kernel refuses, the worker goes on where it is.
pub fn move_out_of_the_way() {
    if std::env::var_os(RESTARTED).is_some() {
        return drop_padding();
    }
    let is_randomised =
        std::fs::read("/proc/sys/kernel/randomize_va_space").map_or(true, |level| level != b"0\n");
    // SAFETY: the first call only asks, and the second changes nothing until the next exec.
    let is_changed = unsafe {
        let current = libc::personality(0xffff_ffff);
        let wanted =
            current & !(if is_randomised { libc::ADDR_NO_RANDOMIZE } else { 0 }) | libc::ADDR_COMPAT_LAYOUT;
        current != wanted && libc::personality(wanted as _) != -1
    };
    if !is_randomised {
        let _ = restart_apart();
    }
    if is_changed {
        restart(Command::new("/proc/self/exe").arg0(WORKER));
    }
}

fn restart(command: &mut Command) -> io::Error {
    command.args(std::env::args_os().skip(1)).env(RESTARTED, "1").exec()
}

/// Returns only if it fails.
fn restart_apart() -> io::Result<()> {
    let mut executable = std::fs::read("/proc/self/exe")?;
    if executable[UPPER_HALF_OF_ENTRY] != [0; 4] {
        executable[FIXED_TYPE.0] = FIXED_TYPE.1;
    }
    let (file, limit) = (InMemory::new(WORKER, &executable)?, getrlimit(Resource::Stack));
    let stack_bytes = limit.maximum.unwrap_or(u64::MAX).min(4 * MOST_STRINGS_BYTES);
    setrlimit(Resource::Stack, Rlimit { current: Some(stack_bytes), ..limit })?;
    let strings = 0..(stack_bytes / 4).saturating_sub(SPARE_BYTES) / PADDING_STRING_BYTES;
    let padding = "x".repeat(PADDING_STRING_BYTES as usize);
    Err(restart(file.command(None).envs(strings.map(|index| (format!("{PADDING}{index}"), &padding)))))
}

fn drop_padding() {
    let names = std::env::vars_os().filter_map(|(name, _)| CString::new(name.into_encoded_bytes()).ok());
    let names = Vec::from_iter(names.filter(|name| name.as_bytes().starts_with(PADDING.as_bytes())));
    // SAFETY: no other thread runs, and nothing refers to the strings once they have left the environment. Above them lies
    // only the executable's name, which nothing in a worker asks for.
    unsafe {
        let Some(lowest) = names.iter().map(|name| libc::getenv(name.as_ptr()) as usize).min() else {
            return;
        };
        let name = CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as _);
        let (start, end) = (lowest.next_multiple_of(PAGE_BYTES), name.as_ptr() as usize + name.count_bytes());
        for name in &names {
            libc::unsetenv(name.as_ptr());
        }
        libc::munmap(start as _, end.next_multiple_of(PAGE_BYTES) - start);
    }
}
