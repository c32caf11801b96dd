//! The few instructions from which an armed thread's system calls reach the kernel. All its others raise `SIGSYS`.

use std::ops::Range;

std::arch::global_asm!(
    ".pushsection .text.omr_gate, \"ax\", @progbits",
    ".globl __omr_gate_start, __omr_gate_call, __omr_gate_pass, __omr_gate_return, __omr_gate_direct, __omr_gate_end, __omr_gate_again",
    ".hidden __omr_gate_start, __omr_gate_call, __omr_gate_pass, __omr_gate_return, __omr_gate_direct, __omr_gate_end, __omr_gate_again",
    // The kernel looks at the address after the instruction, and unwinders at the one before a return address.
    "__omr_gate_start: nop",
    // Unwinders know the end of a signal handler by these very bytes.
    "__omr_gate_return: mov rax, 15",
    "__omr_gate_direct: syscall",
    "ud2",
    "__omr_gate_call:",
    ".cfi_startproc",
    "mov rax, rdi",
    "mov rdi, rsi",
    "mov rsi, rdx",
    "mov rdx, rcx",
    "mov r10, r8",
    "mov r8, r9",
    "mov r9, [rsp + 8]",
    "syscall",
    "ret",
    ".cfi_endproc",
    // Makes the program's call with the program's registers, and goes on at `rcx`. It steps over the red zone first.
    "__omr_gate_pass:",
    ".cfi_startproc simple",
    ".cfi_def_cfa rsp, 0",
    ".cfi_register rip, rcx",
    "lea rsp, [rsp - 144]",
    ".cfi_def_cfa_offset 144",
    "mov [rsp + 8], rcx",
    ".cfi_offset rip, -136",
    "mov [rsp], rax",
    "syscall",
    "cmp rax, -14",
    "jne 2f",
    // EFAULT. A block may have left since the call was looked at, so it is made again from outside the gate.
    "__omr_gate_end: mov rax, [rsp]",
    "syscall",
    "__omr_gate_again:",
    "2: mov rcx, [rsp + 8]",
    ".cfi_register rip, rcx",
    "lea rsp, [rsp + 144]",
    ".cfi_def_cfa_offset 0",
    "jmp rcx",
    ".cfi_endproc",
    ".popsection",
);

unsafe extern "C" {
    safe static __omr_gate_start: u8;
    safe static __omr_gate_end: u8;
    safe static __omr_gate_pass: u8;
    safe static __omr_gate_return: u8;
    safe static __omr_gate_direct: u8;
    safe static __omr_gate_again: u8;
    fn __omr_gate_call(number: i64, a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) -> i64;
}

pub fn addresses() -> Range<u64> {
    &raw const __omr_gate_start as u64..&raw const __omr_gate_end as u64
}

/// Makes the trapped call, and returns to the address in `rcx`.
pub fn pass() -> u64 {
    &raw const __omr_gate_pass as u64
}

/// Makes a trapped call that does not return, and needs the stack as it is.
pub fn direct() -> u64 {
    &raw const __omr_gate_direct as u64
}

/// Ends a signal handler.
pub fn restorer() -> u64 {
    &raw const __omr_gate_return as u64
}

/// Where a call that has failed with `EFAULT` traps for the second time.
pub fn second_try() -> u64 {
    &raw const __omr_gate_again as u64
}

/// Returns the result, or the negated error. It leaves `errno` alone.
///
/// # Safety
/// As for the system call.
pub unsafe fn call<const COUNT: usize>(number: i64, arguments: [u64; COUNT]) -> i64 {
    let [a, b, c, d, e, f] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: by the contract above.
    unsafe { __omr_gate_call(number, a, b, c, d, e, f) }
}

pub const fn signal_bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// The kernel kills a thread that has one of these blocked when it faults or traps.
pub const GUARDS_SIGNALS: u64 = signal_bit(libc::SIGSEGV) | signal_bit(libc::SIGSYS);

/// Keeps the program's handlers from running on this thread meanwhile.
pub fn undisturbed<R>(action: impl FnOnce() -> R) -> R {
    let (blocked, mut before) = (!GUARDS_SIGNALS, 0u64);
    let set_mask = |how: i32, new: &u64, old: *mut u64| {
        // SAFETY: both masks have the kernel's size.
        unsafe { call(libc::SYS_rt_sigprocmask, [how as u64, std::ptr::from_ref(new) as u64, old as u64, 8]) }
    };
    set_mask(libc::SIG_BLOCK, &blocked, &raw mut before);
    let result = action();
    set_mask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    result
}
