//! The Rust side of `lines.cpp`.

use std::ffi::c_char;

use inkwell::llvm_sys::prelude::LLVMModuleRef;

use super::Module;
use super::module::take_message;

unsafe extern "C" {
    fn omr_keep_only_lines(module: LLVMModuleRef);
    fn omr_mend_lines(module: LLVMModuleRef);
    fn omr_verify(module: LLVMModuleRef) -> *mut c_char;
}

impl Module {
    /// Of the debug information.
    pub fn keep_only_lines(&self) {
        ffi!(omr_keep_only_lines(self.raw()));
    }

    pub fn strip_debug_info(&self) {
        self.inner.strip_debug_info();
    }

    /// Must follow the last change to a module with lines, and precede its optimisation.
    pub fn mend_lines(&self) {
        ffi!(omr_mend_lines(self.raw()));
    }

    /// Leaves out the lines, which may be unmended.
    pub fn verify(&self) -> Result<(), String> {
        let faults = ffi!(omr_verify(self.raw()));
        if faults.is_null() { Ok(()) } else { Err(take_message(faults)) }
    }
}
