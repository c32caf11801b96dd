//! Inserts instructions.

use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::LLVMBuilderRef;

use super::{BasicBlock, Kind, Module, Opcode, Predicate, RealPredicate, Type, Value};

const UNNAMED: *const std::ffi::c_char = c"".as_ptr();

pub struct Builder<'a> {
    raw: LLVMBuilderRef,
    module: &'a Module,
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        ffi!(LLVMDisposeBuilder(self.raw));
    }
}

impl<'a> Builder<'a> {
    pub fn before(module: &'a Module, instruction: Value) -> Self {
        let raw = ffi!(LLVMCreateBuilderInContext(module.context()));
        ffi!(LLVMPositionBuilderBefore(raw, instruction.0));
        Self { raw, module }
    }

    pub fn at_end(module: &'a Module, block: BasicBlock) -> Self {
        let raw = ffi!(LLVMCreateBuilderInContext(module.context()));
        ffi!(LLVMPositionBuilderAtEnd(raw, block.0));
        Self { raw, module }
    }

    pub fn in_new_block(module: &'a Module, function: Value) -> Self {
        Self::at_end(
            module,
            BasicBlock(ffi!(LLVMAppendBasicBlockInContext(module.context(), function.0, UNNAMED))),
        )
    }

    /// A variable in the entry block, so that a loop does not grow the stack.
    pub fn local(&self, ty: Type) -> Value {
        let entry = BasicBlock(ffi!(LLVMGetInsertBlock(self.raw))).function().entry();
        let at_entry = entry.instructions().first().map(|&first| Self::before(self.module, first));
        Value(ffi!(LLVMBuildAlloca(at_entry.as_ref().unwrap_or(self).raw, ty.0, UNNAMED)))
    }

    pub fn load(&self, ty: Type, pointer: Value) -> Value {
        Value(ffi!(LLVMBuildLoad2(self.raw, ty.0, pointer.0, UNNAMED)))
    }

    pub fn store(&self, value: Value, pointer: Value) -> Value {
        Value(ffi!(LLVMBuildStore(self.raw, value.0, pointer.0)))
    }

    fn field(&self, structure: Type, pointer: Value, index: usize) -> Value {
        Value(ffi!(LLVMBuildStructGEP2(self.raw, structure.0, pointer.0, index as u32, UNNAMED)))
    }

    pub fn offset(&self, pointer: Value, bytes: u64) -> Value {
        let mut index = self.module.integer(64).constant(bytes).0;
        Value(ffi!(LLVMBuildGEP2(self.raw, self.module.integer(8).0, pointer.0, &mut index, 1, UNNAMED)))
    }

    /// Stores values as the fields of a local structure.
    pub fn pack(&self, values: &[Value]) -> Value {
        let structure = self.module.structure(&values.iter().map(|value| value.ty()).collect::<Vec<_>>());
        let local = self.local(structure);
        for (index, &value) in values.iter().enumerate() {
            self.store(value, self.field(structure, local, index));
        }
        local
    }

    pub fn unpack(&self, types: &[Type], pointer: Value) -> Vec<Value> {
        let structure = self.module.structure(types);
        types
            .iter()
            .enumerate()
            .map(|(index, &ty)| self.load(ty, self.field(structure, pointer, index)))
            .collect()
    }

    pub fn call(&self, function: Value, arguments: &[Value]) -> Value {
        let (mut raw, count) = (Value::raw_all(arguments), arguments.len() as u32);
        let call = ffi!(LLVMBuildCall2(
            self.raw,
            function.value_type().0,
            function.0,
            raw.as_mut_ptr(),
            count,
            UNNAMED
        ));
        ffi!(LLVMSetInstructionCallConv(call, LLVMGetFunctionCallConv(function.0)));
        Value(call)
    }

    /// Calls a function that does not throw, declaring it from the arguments' types.
    pub fn call_named(&self, name: &str, result: Type, arguments: &[Value]) -> Value {
        let ty = result.function(&arguments.iter().map(|argument| argument.ty()).collect::<Vec<_>>(), false);
        let function = self.module.function(name).unwrap_or_else(|| self.module.add_function(name, ty));
        function.add_flag("nounwind");
        self.call(function, arguments)
    }

    pub fn call_void(&self, name: &str, arguments: &[Value]) -> Value {
        self.call_named(name, self.module.void(), arguments)
    }

    pub fn binary(&self, opcode: Opcode, left: Value, right: Value) -> Value {
        Value(ffi!(LLVMBuildBinOp(self.raw, opcode, left.0, right.0, UNNAMED)))
    }

    pub fn negate(&self, value: Value) -> Value {
        let build = if value.ty().is_integer() { LLVMBuildNeg } else { LLVMBuildFNeg };
        Value(ffi!(build(self.raw, value.0, UNNAMED)))
    }

    pub fn cast(&self, opcode: Opcode, value: Value, ty: Type) -> Value {
        Value(ffi!(LLVMBuildCast(self.raw, opcode, value.0, ty.0, UNNAMED)))
    }

    /// The bits of a pointer or a number, as 64.
    pub fn word(&self, value: Value, signed: bool) -> Value {
        let integer = self.module.integer(8 * value.ty().bytes(self.module) as u32);
        let bits = match value.ty().kind() {
            Kind::Pointer => self.cast(Opcode::LLVMPtrToInt, value, integer),
            Kind::Integer(_) => value,
            _ => self.cast(Opcode::LLVMBitCast, value, integer),
        };
        Value(ffi!(LLVMBuildIntCast2(self.raw, bits.0, self.module.integer(64).0, signed.into(), UNNAMED)))
    }

    /// The inverse of [`Self::word`].
    pub fn unword(&self, word: Value, ty: Type) -> Value {
        let bits = Value(ffi!(LLVMBuildIntCast2(
            self.raw,
            word.0,
            self.module.integer(8 * ty.bytes(self.module) as u32).0,
            0,
            UNNAMED
        )));
        self.cast(if ty.is_pointer() { Opcode::LLVMIntToPtr } else { Opcode::LLVMBitCast }, bits, ty)
    }

    pub fn copy(&self, to: Value, from: Value, bytes: u64, alignment: u32) {
        ffi!(LLVMBuildMemCpy(
            self.raw,
            to.0,
            alignment,
            from.0,
            alignment,
            self.module.integer(64).constant(bytes).0
        ));
    }

    pub fn phi(&self, ty: Type) -> Value {
        Value(ffi!(LLVMBuildPhi(self.raw, ty.0, UNNAMED)))
    }

    /// The other lanes are zero.
    pub fn in_first_lane(&self, vector: Type, value: Value) -> Value {
        let first = self.module.integer(32).zero();
        Value(ffi!(LLVMBuildInsertElement(self.raw, vector.zero().0, value.0, first.0, UNNAMED)))
    }

    pub fn first_lane(&self, vector: Value) -> Value {
        Value(ffi!(LLVMBuildExtractElement(self.raw, vector.0, self.module.integer(32).zero().0, UNNAMED)))
    }

    /// An integer or an x86 vector, behind empty assembly that no optimisation sees through.
    pub fn opaque(&self, mut value: Value) -> Value {
        let constraints = if value.ty().is_integer() { "=r,0" } else { "=x,0" };
        let ty = value.ty().function(&[value.ty()], false).0;
        let dialect = inkwell::llvm_sys::LLVMInlineAsmDialect::LLVMInlineAsmDialectATT;
        let assembly = ffi!(LLVMGetInlineAsm(
            ty,
            UNNAMED,
            0,
            constraints.as_ptr().cast(),
            constraints.len(),
            0,
            0,
            dialect,
            0
        ));
        Value(ffi!(LLVMBuildCall2(self.raw, ty, assembly, &mut value.0, 1, UNNAMED)))
    }

    pub fn select(&self, condition: Value, if_true: Value, if_false: Value) -> Value {
        Value(ffi!(LLVMBuildSelect(self.raw, condition.0, if_true.0, if_false.0, UNNAMED)))
    }

    pub fn compare_reals(&self, predicate: RealPredicate, left: Value, right: Value) -> Value {
        Value(ffi!(LLVMBuildFCmp(self.raw, predicate, left.0, right.0, UNNAMED)))
    }

    pub fn compare(&self, predicate: Predicate, left: Value, right: Value) -> Value {
        Value(ffi!(LLVMBuildICmp(self.raw, predicate, left.0, right.0, UNNAMED)))
    }

    /// Compares and swaps, and gives whether it stored.
    pub fn exchange(&self, pointer: Value, expected: Value, new: Value) -> Value {
        let order = inkwell::llvm_sys::LLVMAtomicOrdering::LLVMAtomicOrderingSequentiallyConsistent;
        let outcome = ffi!(LLVMBuildAtomicCmpXchg(self.raw, pointer.0, expected.0, new.0, order, order, 0));
        Value(ffi!(LLVMBuildExtractValue(self.raw, outcome, 1, UNNAMED)))
    }

    /// An `atomicrmw` that orders nothing else.
    pub fn update(&self, operator: super::AtomicOperator, pointer: Value, operand: Value) -> Value {
        // The update may have been a release, and the host's own code may read it.
        let order = inkwell::llvm_sys::LLVMAtomicOrdering::LLVMAtomicOrderingRelease;
        Value(ffi!(LLVMBuildAtomicRMW(self.raw, operator, pointer.0, operand.0, order, 0)))
    }

    pub fn branch(&self, condition: Value, if_true: BasicBlock, if_false: BasicBlock) {
        ffi!(LLVMBuildCondBr(self.raw, condition.0, if_true.0, if_false.0));
    }

    pub fn return_value(&self, value: Value) {
        ffi!(LLVMBuildRet(self.raw, value.0));
    }

    pub fn return_void(&self) {
        ffi!(LLVMBuildRetVoid(self.raw));
    }
}

impl Module {
    /// Each function that uses `constant` makes its replacement once, at its start.
    pub fn replace_in_each_function(&self, constant: Value, make: impl Fn(&Builder<'_>) -> Value) {
        constant.expand_constant_users();
        let mut made = std::collections::HashMap::new();
        for user in constant.users().into_iter().filter(|user| user.is_instruction()) {
            let make = || make(&Builder::before(self, user.function().entry().first()));
            user.replace_operand(constant, *made.entry(user.function()).or_insert_with(make));
        }
    }
}
