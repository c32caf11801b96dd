//! Keeps the program from seeing a block that is away, and from changing one that workers hold.
//!
//! Such blocks are protected with `mprotect`, so the program's own accesses fault. The kernel cannot wait for a block, so the
//! program's system calls are trapped too, with Linux's *syscall user dispatch*. Either way the thread waits for the
//! [steward](super::steward), and then goes on as if nothing had happened.
//!
//! **Invariant.** The handlers neither allocate nor lock, and make their own system calls through the [`gate`]. They may interrupt
//! anything, `malloc` included.

mod calls;

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI};
use omr_memory::PAGE_BYTES;

use self::calls::Effect;
use super::keeper::{Access, Cause, IS_IN_STEP};
use super::memory::{HAS_MAP_CHANGED, may_be_guarded};
use super::{arming, gate, steward};

const SEGV_ACCERR: c_int = 2;
const SYS_USER_DISPATCH: c_int = 2;
const SYSCALL_INSTRUCTION_BYTES: i64 = 2;

pub fn arm() -> Result<arming::Pinned, String> {
    arming::arm(on_fault, on_call)
}

unsafe extern "C" fn on_fault(signal: c_int, details: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both.
    unsafe {
        let (address, registers) = ((*details).si_addr() as u64, &*context.cast::<libc::ucontext_t>());
        let (writes, code) =
            (omr_task::cpu::is_write(registers), registers.uc_mcontext.gregs[REG_RIP as usize] as u64);
        let thread = gate::call(libc::SYS_gettid, []) as i32;
        let is_mended = (*details).si_code == SEGV_ACCERR
            && gate::undisturbed(|| steward::ask(|keeper| keeper.fault(address, writes, code, thread)))
                == Some(true);
        if !is_mended {
            arming::pass_on(signal, details, context);
        }
    }
}

fn apply(effect: Effect, code: u64) {
    let (range, access) = match effect {
        Effect::ChangesMap => return HAS_MAP_CHANGED.store(true, Relaxed),
        Effect::Reads(range) => (range, Access::Read),
        Effect::Writes(range) => (range, Access::Write),
        Effect::Discards(range) => (range, Access::Discard),
    };
    // During a step only a handler of the program's makes such a call. It waits, since the step may yet guard the range.
    let may_become_guarded = IS_IN_STEP.load(Relaxed) && range.end - range.start > PAGE_BYTES as u64;
    if !range.is_empty() && (may_become_guarded || may_be_guarded(&range)) {
        gate::undisturbed(|| steward::ask(|keeper| keeper.prepare(range, access, code)));
    }
}

unsafe extern "C" fn on_call(signal: c_int, details: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both.
    let registers = unsafe {
        if (*details).si_code != SYS_USER_DISPATCH {
            return arming::pass_on(signal, details, context);
        }
        &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs
    };
    let [number, next] = [REG_RAX, REG_RIP].map(|register| registers[register as usize]);
    let arguments = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9]
        .map(|register| registers[register as usize] as u64);
    if number == libc::SYS_exit_group && !IS_IN_STEP.load(Relaxed) {
        gate::undisturbed(|| steward::ask(|keeper| keeper.before_exit()));
    }
    let is_known = || {
        next as u64 != gate::second_try()
            && calls::effects(number, arguments, &mut |effect| apply(effect, next as u64)).is_some()
    };
    registers[REG_RIP as usize] = if number == libc::SYS_rt_sigreturn {
        gate::direct() as i64
    } else if is_known() {
        registers[REG_RCX as usize] = next;
        gate::pass() as i64
    } else {
        gate::undisturbed(|| steward::ask(|keeper| keeper.end(Cause::Call(number))));
        next - SYSCALL_INSTRUCTION_BYTES
    };
}
