//! The parts for aarch64.

use std::arch::{asm, naked_asm};

use object::elf;
use omr_abi::variant::Variant;
use omr_protocol::worker::FloatControl;

use crate::cpu::relocation::Fixup;

pub(crate) const ARCHITECTURE: object::Architecture = object::Architecture::Aarch64;
/// `ldr x16, .-8; br x16`
pub(crate) const JUMP_THROUGH_SLOT: [u8; 8] = 0xd61f_0200_58ff_ffd0_u64.to_le_bytes();

// Bits of x86-64's MXCSR, in which the host sends its modes.
const MASKED_EXCEPTIONS: u32 = FloatControl::MASKED_EXCEPTIONS;
const FLUSH_BOTH: u32 = FloatControl::FLUSH_BOTH;
const ROUNDING_SHIFT: u32 = 13;
// Bits of aarch64's control and status registers.
const FPCR_FLUSH: u64 = 1 << 24;
const FPCR_ROUNDING_SHIFT: u32 = 22;
const FPSR_INVALID: u64 = 1;
const FPSR_UNDERFLOW: u64 = 8;

/// Converts a rounding mode in either direction. x86-64 and aarch64 swap the numbers of "upward" and "downward".
fn other_rounding(mode: u64) -> u64 {
    [0, 2, 1, 3][mode as usize & 3]
}

/// A region's required features are x86-64's, so this CPU has none of them.
pub fn has_feature(_: &str) -> bool {
    false
}

pub fn runs(variant: Variant) -> bool {
    variant == Variant::Aarch64
}

pub fn float_control() -> FloatControl {
    let fpcr: u64;
    // SAFETY: reads a register.
    unsafe { asm!("mrs {}, fpcr", out(reg) fpcr, options(nostack)) };
    let flush = if fpcr & FPCR_FLUSH == 0 { 0 } else { FLUSH_BOTH };
    let rounding = other_rounding(fpcr >> FPCR_ROUNDING_SHIFT) as u32;
    FloatControl { mxcsr: MASKED_EXCEPTIONS | flush | rounding << ROUNDING_SHIFT, x87: 0 }
}

/// Also clears the flags that [`divergence`] reads.
pub fn set_float_control(FloatControl { mxcsr, .. }: FloatControl) {
    let flush = if mxcsr & FLUSH_BOTH == 0 { 0 } else { FPCR_FLUSH };
    let fpcr = flush | other_rounding((mxcsr >> ROUNDING_SHIFT).into()) << FPCR_ROUNDING_SHIFT;
    // SAFETY: sets only modes that every aarch64 has.
    unsafe { asm!("msr fpcr, {}", "msr fpsr, xzr", in(reg) fpcr, options(nostack)) };
}

/// Why this thread's results may differ from what x86-64 would give. Completes "a task ...".
pub(crate) fn divergence(FloatControl { mxcsr, .. }: FloatControl) -> Option<&'static str> {
    let fpsr: u64;
    // SAFETY: reads a register.
    unsafe { asm!("mrs {}, fpsr", out(reg) fpsr, options(nostack)) };
    if mxcsr & MASKED_EXCEPTIONS != MASKED_EXCEPTIONS {
        Some("runs with floating-point traps")
    } else if fpsr & FPSR_INVALID != 0 {
        Some("makes a NaN or converts a number that is out of range")
    } else if ![0, FLUSH_BOTH].contains(&(mxcsr & FLUSH_BOTH))
        || mxcsr & FLUSH_BOTH != 0 && fpsr & FPSR_UNDERFLOW != 0
    {
        Some("flushes tiny numbers to zero")
    } else {
        None
    }
}

/// Returns `None` for a kind that is unknown, or a target that is out of reach.
pub(crate) fn relocate(kind: u32, fixup: &mut Fixup<'_>) -> Option<()> {
    let fitting = |number: i64, bits: u32| {
        (number << (64 - bits) >> (64 - bits) == number).then_some(number as u32 & ((1 << bits) - 1))
    };
    let branch = |target: usize| fitting(fixup.relative(target) >> 2, 26);
    let page = |target: usize| {
        let pages = fitting((fixup.absolute(target) >> 12) - (fixup.place.as_ptr() as i64 >> 12), 21)?;
        Some((pages & 3) << 29 | (pages >> 2) << 5)
    };
    let in_page = |target: usize, scale: u32| (fixup.absolute(target) as u32 & 0xfff) >> scale << 10;
    let field = match kind {
        elf::R_AARCH64_ABS64 => return fixup.write(fixup.absolute(fixup.symbol).to_le_bytes()),
        elf::R_AARCH64_PREL64 => return fixup.write(fixup.relative(fixup.symbol).to_le_bytes()),
        elf::R_AARCH64_PREL32 => {
            return fixup.write(i32::try_from(fixup.relative(fixup.symbol)).ok()?.to_le_bytes());
        }
        elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => {
            branch(fixup.symbol).or_else(|| branch(fixup.jump()))?
        }
        elf::R_AARCH64_ADR_PREL_PG_HI21 => page(fixup.symbol)?,
        elf::R_AARCH64_ADR_GOT_PAGE => page(fixup.slot)?,
        elf::R_AARCH64_LD64_GOT_LO12_NC => in_page(fixup.slot, 3),
        elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => in_page(fixup.symbol, 0),
        elf::R_AARCH64_LDST16_ABS_LO12_NC => in_page(fixup.symbol, 1),
        elf::R_AARCH64_LDST32_ABS_LO12_NC => in_page(fixup.symbol, 2),
        elf::R_AARCH64_LDST64_ABS_LO12_NC => in_page(fixup.symbol, 3),
        elf::R_AARCH64_LDST128_ABS_LO12_NC => in_page(fixup.symbol, 4),
        _ => return None,
    };
    fixup.write((u32::from_le_bytes(*fixup.place.first_chunk()?) | field).to_le_bytes())
}

/// Makes newly written code safe to run. On aarch64 the instruction cache does not see stores.
pub(crate) fn publish_code(code: &[u8]) {
    unsafe extern "C" {
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    // SAFETY: the range is mapped.
    unsafe { __clear_cache(code.as_ptr_range().start, code.as_ptr_range().end) };
}

/// Calls `function(argument)`, and saves in `stack` what [`abandon`] needs to leave it early. Unwinding cannot do that,
/// because an OpenMP region terminates on any exception.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn call_abandonable(argument: *const u64, function: usize, stack: *mut usize) {
    naked_asm!(
        "stp x29, x30, [sp, -160]!; stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]",
        "stp x25, x26, [sp, 64]; stp x27, x28, [sp, 80]",
        "stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]",
        "mov x9, sp; str x9, [x2]",
        "blr x1",
        "mov x0, sp",
        "b {}",
        sym abandon,
    )
}

/// Returns from the [`call_abandonable`] that saved `stack`. What the frames between own is leaked.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn abandon(stack: usize) -> ! {
    naked_asm!(
        "mov sp, x0",
        "ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]",
        "ldp x25, x26, [sp, 64]; ldp x27, x28, [sp, 80]",
        "ldp x19, x20, [sp, 16]; ldp x21, x22, [sp, 32]; ldp x23, x24, [sp, 48]; ldp x29, x30, [sp], 160",
        "ret",
    )
}

/// The program counter in the context that a signal handler is given.
pub fn next_instruction(context: &mut libc::ucontext_t) -> &mut u64 {
    &mut context.uc_mcontext.pc
}

/// Whether the page fault that a signal handler was called for is a write.
pub fn is_write(context: &libc::ucontext_t) -> bool {
    const SYNDROME: u32 = 0x4553_5201;
    const WRITE_FLAG: u64 = 1 << 6;
    // SAFETY: records follow the registers at the next multiple of 16. Each starts with its kind and size, and the
    // last has none. The instruction that faulted was fetched, so it can be read.
    unsafe {
        let mut record = (&raw const context.uc_mcontext.pstate)
            .add(1)
            .cast::<[u32; 2]>()
            .map_addr(|address| address.next_multiple_of(16));
        loop {
            match *record {
                [SYNDROME, _] => return *record.add(1).cast::<u64>() & WRITE_FLAG != 0,
                // Linux gives the syndrome, but qemu does not.
                [_, 0] => return is_store(*(context.uc_mcontext.pc as *const u32)),
                [_, bytes] => record = record.byte_add(bytes as usize),
            }
        }
    }
}

/// Whether an instruction that is known to access memory writes it.
fn is_store(instruction: u32) -> bool {
    let is = |mask: u32, bits: u32| instruction & mask == bits;
    let (zeroes_line, is_scalable_store) = (is(0xffff_ffe0, 0xd50b_7420), is(0xfe00_0000, 0xe400_0000));
    let is_atomic = is(0x3f20_0c00, 0x3820_0000) || is(0x3fa0_0000, 0x08a0_0000);
    // Bit 22 marks a load. So does bit 23, for one integer register.
    let load_bits = if is(0x3c00_0000, 0x3800_0000) { 0xc0_0000 } else { 0x40_0000 };
    let is_plain_store = is(0x0a00_0000, 0x0800_0000) && !is(0x3b00_0000, 0x1800_0000) && is(load_bits, 0);
    zeroes_line || is_scalable_store || is_atomic || is_plain_store
}

/// # Safety
/// As for calling the handler.
pub unsafe fn call_handler(
    signal: i32,
    details: *mut libc::siginfo_t,
    context: *mut libc::c_void,
    handler: super::Handler,
) {
    // SAFETY: by the contract above.
    unsafe { handler(signal, details, context) }
}

/// Does nothing: prefetching matters only on the host, which is x86-64.
pub(crate) fn prefetch(_: *const u8) {}
