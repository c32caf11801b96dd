//! A function's dominators, loops and recurrences, as LLVM finds them, and the classes of virtual calls.

use std::ffi::c_void;

use inkwell::llvm_sys::prelude::{LLVMBasicBlockRef, LLVMModuleRef, LLVMValueRef};

use super::{BasicBlock, Blocks, Module, Opcode, Value};

type Raw = *mut c_void;

unsafe extern "C" {
    fn omr_structure_new(function: LLVMValueRef) -> Raw;
    fn omr_structure_delete(structure: Raw);
    fn omr_dominates(structure: Raw, a: LLVMBasicBlockRef, b: LLVMBasicBlockRef) -> bool;
    fn omr_instruction_dominates(structure: Raw, a: LLVMValueRef, b: LLVMValueRef) -> bool;
    fn omr_loop_header(structure: Raw, block: LLVMBasicBlockRef) -> LLVMBasicBlockRef;
    fn omr_loop_blocks(
        structure: Raw,
        header: LLVMBasicBlockRef,
        count: &mut usize,
    ) -> *const LLVMBasicBlockRef;
    fn omr_loop_trip_count(structure: Raw, header: LLVMBasicBlockRef) -> u32;
    fn omr_recurrence(
        structure: Raw,
        phi: LLVMValueRef,
        first: &mut LLVMValueRef,
        next: &mut LLVMValueRef,
        falls: &mut bool,
    ) -> bool;
    fn omr_drop_implied_independence(function: LLVMValueRef);
    fn omr_mark_virtual_calls(module: LLVMModuleRef) -> bool;
    fn omr_virtual_slot(call: LLVMValueRef, offset: &mut u64) -> Raw;
    fn omr_vtable_class(table: LLVMValueRef, index: usize, offset: &mut u64) -> Raw;
    fn omr_vtable_entry(table: LLVMValueRef, offset: u64) -> LLVMValueRef;
}

/// Valid until the function's blocks or branches change.
pub struct Structure(Raw);

impl Drop for Structure {
    fn drop(&mut self) {
        ffi!(omr_structure_delete(self.0));
    }
}

/// A value that each iteration of its loop advances by a step.
pub struct Recurrence {
    pub first: Value,
    pub next: Value,
    pub falls: bool,
}

impl Structure {
    pub fn of(function: Value) -> Self {
        Self(ffi!(omr_structure_new(function.0)))
    }

    /// A block dominates itself.
    pub fn dominates(&self, a: BasicBlock, b: BasicBlock) -> bool {
        ffi!(omr_dominates(self.0, a.0, b.0))
    }

    pub fn always_precedes(&self, a: Value, b: Value) -> bool {
        ffi!(omr_instruction_dominates(self.0, a.0, b.0))
    }

    /// The header of the innermost loop that holds a block.
    pub fn loop_around(&self, block: BasicBlock) -> Option<BasicBlock> {
        Some(BasicBlock(ffi!(omr_loop_header(self.0, block.0)))).filter(|header| !header.0.is_null())
    }

    /// `header` must come from [`Self::loop_around`].
    pub fn loop_blocks(&self, header: BasicBlock) -> Blocks {
        let mut count = 0;
        let blocks = ffi!(omr_loop_blocks(self.0, header.0, &mut count));
        ffi!(std::slice::from_raw_parts(blocks, count)).iter().copied().map(BasicBlock).collect()
    }

    /// How often a header from [`Self::loop_around`] runs, if that is a constant.
    pub fn trip_count(&self, header: BasicBlock) -> Option<u32> {
        Some(ffi!(omr_loop_trip_count(self.0, header.0))).filter(|&count| count > 0)
    }

    pub fn recurrence(&self, phi: Value) -> Option<Recurrence> {
        let (mut first, mut next, mut falls) = (std::ptr::null_mut(), std::ptr::null_mut(), false);
        (phi.is(Opcode::LLVMPHI) && ffi!(omr_recurrence(self.0, phi.0, &mut first, &mut next, &mut falls)))
            .then_some(Recurrence { first: Value(first), next: Value(next), falls })
    }
}

/// A C++ class, as vtables and virtual calls name it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Class(Raw);

impl Module {
    /// Lets [`Value::virtual_slot`] answer, in place of clang's type tests. Returns whether there were any.
    pub fn mark_virtual_calls(&self) -> bool {
        ffi!(omr_mark_virtual_calls(self.raw()))
    }
}

impl Value {
    /// Of a function: keeps `llvm.loop.parallel_accesses` only on the loops that the user marked.
    pub fn drop_implied_independence(self) {
        ffi!(omr_drop_implied_independence(self.0));
    }

    /// Of a virtual call: its class, and the offset of its slot among that class's.
    pub fn virtual_slot(self) -> Option<(Class, u64)> {
        let mut offset = 0;
        let class = ffi!(omr_virtual_slot(self.0, &mut offset));
        (!class.is_null()).then_some((Class(class), offset))
    }

    /// Of a vtable: the classes that it serves, each with the offset of its first slot.
    pub fn vtable_classes(self) -> Vec<(Class, u64)> {
        let class = |index| {
            let mut offset = 0;
            let class = ffi!(omr_vtable_class(self.0, index, &mut offset));
            (!class.is_null()).then_some((Class(class), offset))
        };
        (0..).map_while(class).collect()
    }

    pub fn vtable_entry(self, offset: u64) -> Option<Self> {
        Self::present(ffi!(omr_vtable_entry(self.0, offset)))
    }
}
