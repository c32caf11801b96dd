//! The Rust side of `shim.cpp`.

use std::ffi::c_char;

use inkwell::llvm_sys::prelude::{LLVMBasicBlockRef, LLVMMemoryBufferRef, LLVMModuleRef, LLVMValueRef};
use inkwell::llvm_sys::target_machine::LLVMTargetMachineRef;
use omr_abi::bundle::Place;

use super::module::take_message;
use super::{BasicBlock, Module, Value, c_string};

unsafe extern "C" {
    fn omr_diagnose(
        function: LLVMValueRef,
        is_remark: bool,
        file: *const c_char,
        line: u32,
        column: u32,
        text: *const c_char,
    );
    fn omr_error(module: LLVMModuleRef, text: *const c_char);
    fn omr_clone_functions(
        module: LLVMModuleRef,
        functions: *const LLVMValueRef,
        count: usize,
    ) -> LLVMModuleRef;
    fn omr_inline_call(call: LLVMValueRef) -> bool;
    fn omr_split_block_before(first: LLVMValueRef);
    fn omr_split_edges(
        from: *const LLVMBasicBlockRef,
        count: usize,
        to: LLVMBasicBlockRef,
    ) -> LLVMBasicBlockRef;
    fn omr_outline(blocks: *const LLVMBasicBlockRef, count: usize) -> LLVMValueRef;
    fn omr_invoke_to_call(invoke: LLVMValueRef) -> LLVMValueRef;
    fn omr_remove_unreachable_blocks(function: LLVMValueRef);
    fn omr_inherit_attributes(new: LLVMValueRef, from: LLVMValueRef);
    fn omr_remove_dead_blocks(function: LLVMValueRef);
    fn omr_prepend_argument(call: LLVMValueRef, callee: LLVMValueRef, first: LLVMValueRef);
    fn omr_expand_constant_users(constant: LLVMValueRef);
    fn omr_remove_dead_constant_users(constant: LLVMValueRef);
    fn omr_add_constructor(function: LLVMValueRef, priority: u32);
    fn omr_move_before(moved: LLVMValueRef, position: LLVMValueRef);
    fn omr_is_identical(a: LLVMValueRef, b: LLVMValueRef) -> bool;
    fn omr_forbid_contraction(instruction: LLVMValueRef);
    fn omr_touches_memory(instruction: LLVMValueRef) -> bool;
    fn omr_has_effects(instruction: LLVMValueRef) -> bool;
    fn omr_erase_named_metadata(module: LLVMModuleRef);
    pub(super) fn omr_optimise(
        machine: LLVMTargetMachineRef,
        module: LLVMModuleRef,
        level: u32,
        vector_math_bits: u32,
        packs_loops: bool,
        packs_scalars: bool,
    );
    pub(super) fn omr_emit(machine: LLVMTargetMachineRef, module: LLVMModuleRef) -> LLVMMemoryBufferRef;
    fn omr_demangle(name: *const c_char) -> *mut c_char;
}

pub fn demangle(name: &str) -> String {
    take_message(ffi!(omr_demangle(c_string(name).as_ptr())))
}

impl Module {
    pub fn error(&self, text: &str) {
        ffi!(omr_error(self.raw(), c_string(text).as_ptr()));
    }

    /// A module with copies of these functions, and declarations of all else that they use.
    pub fn clone_functions(&self, functions: &[Value]) -> Self {
        ffi!(Self::from_raw(
            omr_clone_functions(self.raw(), Value::raw_all(functions).as_ptr(), functions.len()),
            true
        ))
    }

    pub fn erase_named_metadata(&self) {
        ffi!(omr_erase_named_metadata(self.raw()));
    }
}

impl BasicBlock {
    /// Returns a new block, through which `from` now lead to this one.
    pub fn split_edges_from(self, from: &[Self]) -> Self {
        let raw: Vec<_> = from.iter().map(|block| block.0).collect();
        Self(ffi!(omr_split_edges(raw.as_ptr(), raw.len(), self.0)))
    }

    /// Moves blocks, of which the first is the way in, to a function of their own.
    pub fn outline(blocks: &[Self]) -> Option<Value> {
        let raw: Vec<_> = blocks.iter().map(|block| block.0).collect();
        Value::present(ffi!(omr_outline(raw.as_ptr(), raw.len())))
    }
}

impl Value {
    /// Reports at the user's line, on behalf of this function.
    pub fn diagnose(self, is_remark: bool, place: &Place, text: &str) {
        ffi!(omr_diagnose(
            self.0,
            is_remark,
            c_string(&place.file).as_ptr(),
            place.line,
            place.column,
            c_string(text).as_ptr()
        ));
    }

    pub fn inline(self) -> bool {
        ffi!(omr_inline_call(self.0))
    }

    /// Makes this instruction the first of a new block.
    pub fn split_before(self) {
        ffi!(omr_split_block_before(self.0));
    }

    pub fn invoke_to_call(self) -> Self {
        Self(ffi!(omr_invoke_to_call(self.0)))
    }

    /// Leaves the other blocks as they are.
    pub fn remove_unreachable_blocks(self) {
        ffi!(omr_remove_unreachable_blocks(self.0));
    }

    /// Takes another function's target and code generation settings.
    pub fn inherit_attributes(self, from: Self) {
        ffi!(omr_inherit_attributes(self.0, from.0));
    }

    /// Also folds branches on constants.
    pub fn remove_dead_blocks(self) {
        ffi!(omr_remove_dead_blocks(self.0));
    }

    pub fn prepend_argument(self, callee: Self, first: Self) {
        ffi!(omr_prepend_argument(self.0, callee.0, first.0));
    }

    pub fn expand_constant_users(self) {
        ffi!(omr_expand_constant_users(self.0));
    }

    pub fn remove_dead_constant_users(self) {
        ffi!(omr_remove_dead_constant_users(self.0));
    }

    pub fn run_at_start(self, priority: u32) {
        ffi!(omr_add_constructor(self.0, priority));
    }

    pub fn move_before(self, position: Self) {
        ffi!(omr_move_before(self.0, position.0));
    }

    pub fn is_identical_to(self, other: Self) -> bool {
        ffi!(omr_is_identical(self.0, other.0))
    }

    pub fn forbid_contraction(self) {
        ffi!(omr_forbid_contraction(self.0));
    }

    pub fn touches_memory(self) -> bool {
        ffi!(omr_touches_memory(self.0))
    }

    /// Whether it reads or writes memory, or may not return.
    pub fn has_effects(self) -> bool {
        ffi!(omr_has_effects(self.0))
    }
}
