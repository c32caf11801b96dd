//! Modules, and what is done to a whole one.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;

use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMDiagnosticInfoRef, LLVMModuleRef};
use inkwell::memory_buffer::MemoryBuffer;

use super::{Linkage, Type, Value, bytes, c_string, list};

pub struct Module {
    pub(super) inner: ManuallyDrop<inkwell::module::Module<'static>>,
    is_owned: bool,
}

impl Drop for Module {
    fn drop(&mut self) {
        if self.is_owned {
            ffi!(ManuallyDrop::drop(&mut self.inner));
        }
    }
}

thread_local! {
    /// Work happens apart from clang's context, so that its remarks and warnings are not the user's.
    static SCRATCH: LLVMContextRef = {
        let context = ffi!(LLVMContextCreate());
        ffi!(LLVMContextSetDiagnosticHandler(context, Some(keep_error), std::ptr::null_mut()));
        context
    };
    static LAST_ERROR: RefCell<Option<String>> = const { RefCell::new(None) };
}

extern "C" fn keep_error(diagnostic: LLVMDiagnosticInfoRef, _: *mut c_void) {
    if ffi!(LLVMGetDiagInfoSeverity(diagnostic)) == inkwell::llvm_sys::LLVMDiagnosticSeverity::LLVMDSError {
        LAST_ERROR.set(Some(take_message(ffi!(LLVMGetDiagInfoDescription(diagnostic)))));
    }
}

pub(super) fn take_message(message: *mut c_char) -> String {
    let text = ffi!(CStr::from_ptr(message)).to_string_lossy().into_owned();
    ffi!(LLVMDisposeMessage(message));
    text
}

pub(super) fn last_error() -> Result<(), String> {
    LAST_ERROR.take().map_or(Ok(()), Err)
}

pub(super) fn contents(buffer: &MemoryBuffer<'_>) -> Vec<u8> {
    bytes(ffi!(LLVMGetBufferStart(buffer.as_mut_ptr())), ffi!(LLVMGetBufferSize(buffer.as_mut_ptr())))
        .to_vec()
}

impl Module {
    /// # Safety
    /// The module must outlive the result, and have no other owner if `is_owned`.
    pub unsafe fn from_raw(raw: LLVMModuleRef, is_owned: bool) -> Self {
        Self { inner: ManuallyDrop::new(ffi!(inkwell::module::Module::new(raw))), is_owned }
    }

    /// Takes bitcode or text. The result lives in the scratch context.
    #[cfg_attr(feature = "llvm22", expect(deprecated, reason = "LLVM 19 lacks the successor"))]
    pub fn parse(ir: &[u8]) -> Result<Self, String> {
        let buffer =
            ffi!(LLVMCreateMemoryBufferWithMemoryRangeCopy(ir.as_ptr().cast(), ir.len(), c"omr".as_ptr()));
        let (mut raw, mut error) = (std::ptr::null_mut(), std::ptr::null_mut());
        // It frees the buffer.
        if ffi!(inkwell::llvm_sys::ir_reader::LLVMParseIRInContext(
            SCRATCH.with(|context| *context),
            buffer,
            &mut raw,
            &mut error
        )) != 0
        {
            return Err(format!("the IR cannot be read: {}", take_message(error)));
        }
        Ok(ffi!(Self::from_raw(raw, true)))
    }

    pub(super) fn raw(&self) -> LLVMModuleRef {
        self.inner.as_mut_ptr()
    }

    pub(super) fn context(&self) -> LLVMContextRef {
        ffi!(LLVMGetModuleContext(self.raw()))
    }

    pub fn bitcode(&self) -> Vec<u8> {
        contents(&self.inner.write_bitcode_to_memory())
    }

    pub fn text(&self) -> String {
        self.inner.print_to_string().to_string_lossy().into_owned()
    }

    pub fn copy(&self) -> Self {
        ffi!(Self::from_raw(LLVMCloneModule(self.raw()), true))
    }

    pub fn link(&self, mut other: Self) -> Result<(), String> {
        other.is_owned = false;
        ffi!(inkwell::llvm_sys::linker::LLVMLinkModules2(self.raw(), other.raw()));
        last_error()
    }

    pub fn triple(&self) -> String {
        self.inner.get_triple().as_str().to_string_lossy().into_owned()
    }

    pub fn source_file(&self) -> String {
        self.inner.get_source_file_name().to_string_lossy().into_owned()
    }

    pub fn set_assembly(&self, text: &str) {
        ffi!(LLVMSetModuleInlineAsm2(self.raw(), text.as_ptr().cast(), text.len()));
    }

    pub fn append_assembly(&self, text: &str) {
        ffi!(LLVMAppendModuleInlineAsm(self.raw(), text.as_ptr().cast(), text.len()));
    }

    pub fn functions(&self) -> Vec<Value> {
        list(ffi!(LLVMGetFirstFunction(self.raw())), LLVMGetNextFunction).into_iter().map(Value).collect()
    }

    pub fn defined_functions(&self) -> Vec<Value> {
        self.functions().into_iter().filter(|function| !function.is_declaration()).collect()
    }

    pub fn variables(&self) -> Vec<Value> {
        list(ffi!(LLVMGetFirstGlobal(self.raw())), LLVMGetNextGlobal).into_iter().map(Value).collect()
    }

    pub fn aliases(&self) -> Vec<Value> {
        list(ffi!(LLVMGetFirstGlobalAlias(self.raw())), LLVMGetNextGlobalAlias)
            .into_iter()
            .map(Value)
            .collect()
    }

    pub fn function(&self, name: &str) -> Option<Value> {
        Value::present(ffi!(LLVMGetNamedFunction(self.raw(), c_string(name).as_ptr())))
    }

    pub fn global(&self, name: &str) -> Option<Value> {
        self.function(name)
            .or_else(|| Value::present(ffi!(LLVMGetNamedGlobal(self.raw(), c_string(name).as_ptr()))))
    }

    pub fn calls_of(&self, name: &str) -> Vec<Value> {
        self.function(name).map(Value::calls).unwrap_or_default()
    }

    pub fn add_function(&self, name: &str, ty: Type) -> Value {
        Value(ffi!(LLVMAddFunction(self.raw(), c_string(name).as_ptr(), ty.0)))
    }

    /// A declaration, of which only the address matters.
    pub fn declare_symbol(&self, name: &str, linkage: Linkage) -> Value {
        let symbol = self.declare_variable(name, self.integer(8).array(0));
        symbol.set_linkage(linkage);
        symbol
    }

    pub fn declare_variable(&self, name: &str, ty: Type) -> Value {
        Value(ffi!(LLVMAddGlobal(self.raw(), ty.0, c_string(name).as_ptr())))
    }

    /// A private constant.
    pub fn add_constant(&self, name: &str, initializer: Value) -> Value {
        let variable = self.declare_variable(name, initializer.ty());
        ffi!(LLVMSetInitializer(variable.0, initializer.0));
        variable.set_linkage(Linkage::LLVMPrivateLinkage);
        variable.set_constant(true);
        variable
    }

    pub fn add_bytes(&self, name: &str, bytes: &[u8]) -> Value {
        self.add_constant(
            name,
            Value(ffi!(LLVMConstStringInContext2(self.context(), bytes.as_ptr().cast(), bytes.len(), 1))),
        )
    }

    pub fn add_text(&self, text: &str) -> Value {
        self.add_bytes("omr.text", c_string(text).as_bytes_with_nul())
    }

    pub fn add_alias(&self, name: &str, of: Value) -> Value {
        Value(ffi!(LLVMAddAlias2(self.raw(), of.value_type().0, 0, of.0, c_string(name).as_ptr())))
    }

    pub fn void(&self) -> Type {
        Type(ffi!(LLVMVoidTypeInContext(self.context())))
    }

    pub fn pointer(&self) -> Type {
        Type(ffi!(LLVMPointerTypeInContext(self.context(), 0)))
    }

    pub fn double(&self) -> Type {
        Type(ffi!(LLVMDoubleTypeInContext(self.context())))
    }

    pub fn integer(&self, bits: u32) -> Type {
        Type(ffi!(LLVMIntTypeInContext(self.context(), bits)))
    }

    pub fn structure(&self, fields: &[Type]) -> Type {
        let mut raw: Vec<_> = fields.iter().map(|field| field.0).collect();
        Type(ffi!(LLVMStructTypeInContext(self.context(), raw.as_mut_ptr(), raw.len() as u32, 0)))
    }

    pub fn constant_structure(&self, fields: &[Value]) -> Value {
        Value(ffi!(LLVMConstStructInContext(
            self.context(),
            Value::raw_all(fields).as_mut_ptr(),
            fields.len() as u32,
            0
        )))
    }

    pub fn metadata_text(&self, text: &str) -> Value {
        Value(ffi!(LLVMMetadataAsValue(
            self.context(),
            LLVMMDStringInContext2(self.context(), text.as_ptr().cast(), text.len())
        )))
    }

    pub fn metadata_node(&self, operands: &[Value]) -> Value {
        let mut raw: Vec<_> = operands.iter().map(|operand| ffi!(LLVMValueAsMetadata(operand.0))).collect();
        Value(ffi!(LLVMMetadataAsValue(
            self.context(),
            LLVMMDNodeInContext2(self.context(), raw.as_mut_ptr(), raw.len())
        )))
    }

    /// The operands of the first node under this name.
    pub fn named_metadata(&self, name: &str) -> Option<Vec<Value>> {
        let name = c_string(name);
        let mut nodes = vec![
            std::ptr::null_mut();
            ffi!(LLVMGetNamedMetadataNumOperands(self.raw(), name.as_ptr())) as usize
        ];
        ffi!(LLVMGetNamedMetadataOperands(self.raw(), name.as_ptr(), nodes.as_mut_ptr()));
        nodes.first().map(|&node| Value(node).metadata_operands())
    }

    pub fn add_named_metadata(&self, name: &str, operands: &[Value]) {
        ffi!(LLVMAddNamedMetadataOperand(
            self.raw(),
            c_string(name).as_ptr(),
            self.metadata_node(operands).0
        ));
    }
}
