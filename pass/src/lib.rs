//! `libomr.so`: the LLVM pass that turns tagged OpenMP regions into mappers and reducers.
//!
//! This file is the plugin's edge. `pipeline.rs` strings the stages together.

mod analysis;
mod codegen;
mod frontend;
mod legality;
mod link;
mod llvm;
mod openmp;
mod options;
mod pipeline;
mod queries;
mod region;
mod transform;
mod verify;

use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use inkwell::llvm_sys::prelude::LLVMModuleRef;
use omr_support::message::{Number, panic_text};

use crate::llvm::Module;
use crate::options::Options;

/// LLVM's `PassPluginLibraryInfo`.
#[repr(C)]
pub struct PluginInfo([usize; if cfg!(feature = "llvm22") { 5 } else { 4 }]);

unsafe extern "C" {
    fn omr_plugin_info(info: *mut PluginInfo);
}

#[unsafe(no_mangle)]
extern "C" fn llvmGetPassPluginInfo() -> PluginInfo {
    let mut info = MaybeUninit::zeroed();
    // SAFETY: the shim fills in the structure.
    unsafe {
        omr_plugin_info(info.as_mut_ptr());
        info.assume_init()
    }
}

/// Turns an error or a panic into a compile error. Returns whether the module may have changed.
fn guarded(module: LLVMModuleRef, stage: impl FnOnce(&Module, &Options) -> Result<bool, String>) -> bool {
    // SAFETY: LLVM passes the module that it is compiling, and keeps it.
    let module = unsafe { Module::from_raw(module, false) };
    // It fails from the second stage on, when the logger is there already.
    let _ = env_logger::Builder::from_env(env_logger::Env::new().filter_or("OMR_CC_TRACE", "off")).try_init();
    std::panic::set_hook(Box::new(|_| ()));
    let outcome = catch_unwind(AssertUnwindSafe(|| stage(&module, &Options::from_environment()?)))
        .unwrap_or_else(|panic| {
            Err(Number::COMPILER_FAULT
                .because(format!("a fault in OpenMR: {}; please report it", panic_text(&*panic)))
                .to_string())
        });
    outcome.inspect_err(|error| module.error(error)).unwrap_or(true)
}

#[unsafe(no_mangle)]
extern "C" fn omr_run_at_start(module: LLVMModuleRef, level: u32) -> bool {
    guarded(module, |module, options| pipeline::at_start(module, level, options))
}

#[unsafe(no_mangle)]
extern "C" fn omr_run_before_vectorising(module: LLVMModuleRef) {
    guarded(module, |module, options| Ok(pipeline::before_vectorising(module, options)));
}
