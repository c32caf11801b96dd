//! What each system call does to the program's memory.
//!
//! **Invariant.** A call that is not listed here may touch anything. A listed one touches no more than its [`Effect`]s say, for as
//! long as it runs and no longer, and changes neither the threads nor their handling of the guard's signals.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use libc::*;

use crate::residence::gate::{self, GUARDS_SIGNALS};
use crate::residence::memory::HEAP_START;

/// No path, and no structure that a listed call takes, is longer.
const SMALL_BYTES: u64 = PATH_MAX as u64;

pub enum Effect {
    Reads(Range<u64>),
    /// Also stands for a change of the range's place or access that keeps its bytes.
    Writes(Range<u64>),
    Discards(Range<u64>),
    ChangesMap,
}

fn bytes(start: u64, count: u64) -> Range<u64> {
    start..start.saturating_add(count)
}

fn pages(start: u64, count: u64) -> Range<u64> {
    // The kernel refuses an address that is not a page's.
    let is_valid =
        start.is_multiple_of(omr_memory::PAGE_BYTES as u64) && start.saturating_add(count) >> 47 == 0;
    if is_valid { bytes(start, count.next_multiple_of(omr_memory::PAGE_BYTES as u64)) } else { 0..0 }
}

/// Copies from the program's memory without crashing on a bad address, and returns how many bytes it could.
fn peek(address: u64, into: &mut [u8], apply: &mut dyn FnMut(Effect)) -> usize {
    apply(Effect::Reads(bytes(address, into.len() as u64)));
    let (local, remote) = ([into.as_mut_ptr() as u64, into.len() as u64], [address, into.len() as u64]);
    // SAFETY: it writes at most the slice.
    let copied = unsafe {
        let own = gate::call(SYS_gettid, []) as u64;
        gate::call(SYS_process_vm_readv, [own, &raw const local as u64, 1, &raw const remote as u64, 1])
    };
    copied.max(0) as usize
}

fn peek_word(address: u64, apply: &mut dyn FnMut(Effect)) -> Option<u64> {
    let mut word = [0; 8];
    (peek(address, &mut word, apply) == word.len()).then(|| u64::from_ne_bytes(word))
}

fn vector(
    list: u64,
    count: u64,
    effect: fn(Range<u64>) -> Effect,
    apply: &mut dyn FnMut(Effect),
) -> Option<()> {
    for element in (0..count.min(UIO_MAXIOV as u64)).map(|index| list.wrapping_add(16 * index)) {
        let range = bytes(peek_word(element, apply)?, peek_word(element.wrapping_add(8), apply)?);
        apply(effect(range));
    }
    Some(())
}

/// Through that file the program would read the bytes of a block that is away as the host last had them.
fn may_name_memory(path: u64, apply: &mut dyn FnMut(Effect)) -> bool {
    let mut text = [0; 256];
    let count = peek(path, &mut text, apply);
    text[..count]
        .split(|&byte| byte == 0)
        .next()
        .is_none_or(|path| path.len() == count || path.ends_with(b"/mem") || path == b"mem")
}

/// Passes the call's effects to `apply`. Returns `None` if they are unknown.
#[expect(non_upper_case_globals, reason = "the names are the kernel's")]
pub fn effects(number: i64, arguments: [u64; 6], apply: &mut dyn FnMut(Effect)) -> Option<()> {
    let [first, second, third, fourth, fifth, _] = arguments;
    // The positions of the arguments that point to a path or a small structure: those that are read, and those that are written.
    let (read, written): (&[usize], &[usize]) = match number {
        SYS_getpid | SYS_gettid | SYS_getppid | SYS_getuid | SYS_geteuid | SYS_getgid | SYS_getegid
        | SYS_sched_yield | SYS_lseek | SYS_fsync | SYS_fdatasync | SYS_ftruncate | SYS_fallocate
        | SYS_fadvise64 | SYS_flock | SYS_alarm | SYS_umask | SYS_dup | SYS_kill | SYS_tgkill | SYS_pause
        | SYS_exit_group | SYS_restart_syscall => (&[], &[]),
        SYS_close if !omr_engines::launch::forks::is_listed(first as i32) => (&[], &[]),
        SYS_fcntl if [F_GETFD, F_SETFD, F_GETFL].contains(&(second as i32)) => (&[], &[]),
        SYS_ioctl if [TCGETS, TCGETS2, TIOCGWINSZ].contains(&second) => (&[], &[2]),
        SYS_open if !may_name_memory(first, apply) => (&[0], &[]),
        SYS_openat if !may_name_memory(second, apply) => (&[1], &[]),
        SYS_access | SYS_unlink | SYS_mkdir | SYS_rmdir | SYS_chdir | SYS_creat => (&[0], &[]),
        SYS_faccessat | SYS_faccessat2 | SYS_unlinkat | SYS_mkdirat => (&[1], &[]),
        SYS_rename => (&[0, 1], &[]),
        SYS_renameat | SYS_renameat2 => (&[1, 3], &[]),
        SYS_stat | SYS_lstat | SYS_statfs | SYS_nanosleep => (&[0], &[1]),
        SYS_newfstatat => (&[1], &[2]),
        SYS_statx => (&[1], &[4]),
        SYS_times | SYS_uname | SYS_sysinfo | SYS_time | SYS_rt_sigpending | SYS_getcwd => (&[], &[0]),
        SYS_fstat | SYS_fstatfs | SYS_getrusage | SYS_clock_gettime | SYS_clock_getres | SYS_getrlimit
        | SYS_getitimer => (&[], &[1]),
        SYS_gettimeofday | SYS_getcpu => (&[], &[0, 1]),
        SYS_setitimer => (&[1], &[2]),
        SYS_clock_nanosleep => (&[2], &[3]),
        SYS_sched_getaffinity => (&[], &[2]),
        SYS_sched_setaffinity => (&[2], &[]),
        SYS_prlimit64 if third == 0 => (&[], &[3]),
        SYS_rt_sigaction if second == 0 => (&[], &[2]),
        SYS_rt_sigprocmask
            if second == 0
                || peek_word(second, apply)? & GUARDS_SIGNALS == 0
                || first == SIG_UNBLOCK as u64 =>
        {
            (&[], &[2])
        }
        SYS_futex => match second as i32 & FUTEX_CMD_MASK {
            FUTEX_WAIT | FUTEX_WAIT_BITSET => (&[0, 3], &[]),
            FUTEX_WAKE | FUTEX_WAKE_BITSET => (&[0], &[]),
            _ => return None,
        },
        _ => {
            match number {
                SYS_write | SYS_pwrite64 => apply(Effect::Reads(bytes(second, third))),
                SYS_read | SYS_pread64 | SYS_getdents64 => apply(Effect::Writes(bytes(second, third))),
                SYS_readlink => {
                    apply(Effect::Reads(bytes(first, SMALL_BYTES)));
                    apply(Effect::Writes(bytes(second, third)));
                }
                SYS_getrandom => apply(Effect::Writes(bytes(first, second))),
                SYS_writev | SYS_pwritev => vector(second, third, Effect::Reads, apply)?,
                SYS_readv | SYS_preadv => vector(second, third, Effect::Writes, apply)?,
                SYS_process_vm_readv => {
                    vector(second, third, Effect::Writes, apply)?;
                    vector(fourth, fifth, Effect::Reads, apply)?;
                }
                _ => return mapping_effects(number, arguments, apply),
            }
            (&[], &[])
        }
    };
    let small =
        |&position: &usize| Some(bytes(arguments[position], SMALL_BYTES)).filter(|range| range.start != 0);
    read.iter().filter_map(small).for_each(|range| apply(Effect::Reads(range)));
    written.iter().filter_map(small).for_each(|range| apply(Effect::Writes(range)));
    Some(())
}

#[expect(non_upper_case_globals, reason = "the names are the kernel's")]
fn mapping_effects(
    number: i64,
    [start, length, third, fourth, ..]: [u64; 6],
    apply: &mut dyn FnMut(Effect),
) -> Option<()> {
    // The caller holds the lock of that heap, which a fetch needs.
    if matches!(number, SYS_mmap | SYS_munmap) && omr_engines::heap::contains(start) {
        return Some(());
    }
    match number {
        // A new library changes what the dynamic linker reads on OpenMR's own threads.
        SYS_mmap if third as i32 & PROT_EXEC != 0 && fourth as i32 & MAP_ANONYMOUS == 0 => return None,
        // If the call fails, the old bytes stay.
        SYS_mmap if fourth as i32 & MAP_FIXED != 0 => apply(Effect::Writes(pages(start, length))),
        SYS_mmap => {}
        SYS_munmap => apply(Effect::Discards(pages(start, length))),
        SYS_mremap if fourth as i32 & !MREMAP_MAYMOVE == 0 => apply(Effect::Writes(pages(start, length))),
        SYS_mprotect | SYS_madvise => apply(Effect::Writes(pages(start, length))),
        SYS_brk => {
            // SAFETY: this only asks.
            let end = unsafe { gate::call(SYS_brk, [0]) } as u64;
            // The kernel refuses an end below the heap's start.
            if (HEAP_START.load(Relaxed)..end).contains(&start) {
                apply(Effect::Discards(start..end));
            }
        }
        _ => return None,
    }
    apply(Effect::ChangesMap);
    Some(())
}
