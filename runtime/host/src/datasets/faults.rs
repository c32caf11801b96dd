//! Turns the host's page faults in datasets into fetches, and passes all others on.
//!
//! The handler locks and allocates. That is safe because neither the allocator nor the holder of that lock touches
//! a dataset.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use omr_paging::Forecast;
use omr_task::cpu::is_write;

use super::{addresses, or_stop};
use crate::guarded;
use crate::process::crashes;

static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

pub fn install() {
    // SAFETY: the action is zeroed, then given a handler of the form that SA_SIGINFO asks for.
    PREVIOUS.get_or_init(|| unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER;
        libc::sigaction(libc::SIGSEGV, &action, &mut previous);
        previous
    });
}

pub fn uninstall() {
    PREVIOUS
        .get()
        .inspect(|previous| crashes::give_back(libc::SIGSEGV, handle as *const () as usize, previous));
}

unsafe extern "C" fn handle(signal: c_int, details: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both.
    let (address, is_fault, writes) =
        unsafe { ((*details).si_addr() as u64, (*details).si_code > 0, is_write(&*context.cast())) };
    if is_fault && addresses::contains(address) {
        return guarded(|| {
            let forecast = or_stop(|registry| Ok(registry.ensure_open(address)?.forecast(address)));
            let checked = forecast.map(Forecast::check).unwrap_or_default();
            or_stop(|registry| registry.touch(address, writes, checked))
        });
    }
    // SAFETY: a handler that was installed for this signal ignores the arguments that it does not take.
    unsafe {
        match PREVIOUS.get().map_or(libc::SIG_DFL, |previous| previous.sa_sigaction) {
            libc::SIG_DFL | libc::SIG_IGN => crashes::handle(signal, details, context),
            handler => std::mem::transmute::<usize, extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)>(
                handler,
            )(signal, details, context),
        }
    }
}
