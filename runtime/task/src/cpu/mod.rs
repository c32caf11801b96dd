//! All that depends on the kind of CPU: what it can run, its floating-point modes, its relocations and its registers.
//!
//! Each kind of CPU has one file, and all define the same items. A new item must be added to each.

pub(crate) mod relocation;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod this;

use omr_protocol::worker::FloatControl;
pub use this::*;

pub type Handler = unsafe extern "C" fn(i32, *mut libc::siginfo_t, *mut libc::c_void);

/// Gives this thread the host's floating-point modes, until it is dropped.
pub(crate) struct HostModes(FloatControl);

impl HostModes {
    pub fn enter(control: FloatControl) -> Self {
        let outer = Self(float_control());
        set_float_control(control);
        outer
    }
}

impl Drop for HostModes {
    fn drop(&mut self) {
        set_float_control(self.0);
    }
}
