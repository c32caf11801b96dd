//! Plain handles on LLVM's objects. All of the pass's `unsafe` is in this folder and in `lib.rs`.
//!
//! A handle is valid until its object is erased, as in LLVM's C++ API. Every call below passes such handles
//! to the function made for their kind, which is the one reason that `ffi!` needs.

macro_rules! ffi {
    ($call:expr) => {{
        // SAFETY: see the top of this module.
        unsafe { $call }
    }};
}

mod builder;
mod child;
mod flow;
mod global;
mod instruction;
mod lines;
mod module;
mod shim;
mod structure;
mod target;
mod types;
mod value;

pub use builder::Builder;
pub use child::{Child, start_child};
pub use flow::{BasicBlock, Blocks, reachable};
pub use inkwell::llvm_sys::{
    LLVMAtomicRMWBinOp as AtomicOperator, LLVMIntPredicate as Predicate, LLVMLinkage as Linkage,
    LLVMOpcode as Opcode, LLVMRealPredicate as RealPredicate,
};
pub use module::Module;
pub use shim::demangle;
pub use structure::{Class, Structure};
pub use target::{VECTOR_MATH, Vectors};
pub use types::{Kind, Type};
pub use value::Value;

/// Text for the C API, where it would end at a zero byte anyway.
fn c_string(text: &str) -> std::ffi::CString {
    std::ffi::CString::new(text.replace('\0', "")).unwrap_or_default()
}

fn bytes<'a>(start: *const std::ffi::c_char, length: usize) -> &'a [u8] {
    if start.is_null() { &[] } else { ffi!(std::slice::from_raw_parts(start.cast(), length)) }
}

/// One of LLVM's linked lists, as it is now.
fn list<T>(first: *mut T, next: unsafe extern "C" fn(*mut T) -> *mut T) -> Vec<*mut T> {
    let present = |item: *mut T| (!item.is_null()).then_some(item);
    std::iter::successors(present(first), |&item| present(ffi!(next(item)))).collect()
}
