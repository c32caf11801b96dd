//! Leaves a mapper from the middle. Unwinding cannot: an OpenMP region terminates on any exception.

use std::arch::naked_asm;

/// Calls `function(argument)`, and returns whether [`abandon`] cut it short.
#[unsafe(naked)]
pub unsafe extern "C" fn call_abandonable(argument: *const u64, function: usize, stack: *mut usize) -> bool {
    naked_asm!(
        "push rbx; push rbp; push r12; push r13; push r14; push r15; push rax",
        "mov [rdx], rsp",
        "call rsi",
        "pop rax; pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx",
        "xor eax, eax",
        "ret",
    )
}

/// Returns from the [`call_abandonable`] that saved `stack`. What the frames between own is leaked.
#[unsafe(naked)]
pub unsafe extern "C" fn abandon(stack: usize) -> ! {
    naked_asm!(
        "mov rsp, rdi",
        "pop rax; pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx",
        "mov eax, 1",
        "ret",
    )
}
