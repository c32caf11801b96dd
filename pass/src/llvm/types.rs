//! Types, and their layout on the target.

use inkwell::llvm_sys::LLVMTypeKind::*;
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::LLVMTypeRef;
use inkwell::llvm_sys::target::{
    LLVMABISizeOfType, LLVMGetModuleDataLayout, LLVMOffsetOfElement, LLVMStoreSizeOfType,
};

use super::{Module, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type(pub(super) LLVMTypeRef);

#[derive(Clone, PartialEq)]
pub enum Kind {
    Void,
    Integer(u32),
    Float,
    Double,
    LongDouble,
    Pointer,
    Struct(Vec<Type>),
    /// Or a vector.
    Array(Type, u64),
    Other,
}

impl Type {
    pub fn kind(self) -> Kind {
        let element = || Self(ffi!(LLVMGetElementType(self.0)));
        match ffi!(LLVMGetTypeKind(self.0)) {
            LLVMVoidTypeKind => Kind::Void,
            LLVMIntegerTypeKind => Kind::Integer(ffi!(LLVMGetIntTypeWidth(self.0))),
            LLVMFloatTypeKind => Kind::Float,
            LLVMDoubleTypeKind => Kind::Double,
            LLVMX86_FP80TypeKind => Kind::LongDouble,
            LLVMPointerTypeKind => Kind::Pointer,
            LLVMStructTypeKind => {
                let fields = 0..ffi!(LLVMCountStructElementTypes(self.0));
                Kind::Struct(
                    fields.map(|index| Self(ffi!(LLVMStructGetTypeAtIndex(self.0, index)))).collect(),
                )
            }
            LLVMArrayTypeKind => Kind::Array(element(), ffi!(LLVMGetArrayLength2(self.0))),
            LLVMVectorTypeKind => Kind::Array(element(), ffi!(LLVMGetVectorSize(self.0)).into()),
            _ => Kind::Other,
        }
    }

    /// Whether this type, or that of a field or an element, passes the test.
    pub fn contains(self, test: &impl Fn(Self) -> bool) -> bool {
        match self.kind() {
            Kind::Struct(fields) => fields.iter().any(|field| field.contains(test)),
            Kind::Array(element, _) => element.contains(test),
            _ => test(self),
        }
    }

    /// The element of an array of any rank, or the type itself.
    pub fn innermost(self) -> Self {
        if let Kind::Array(element, _) = self.kind() { element.innermost() } else { self }
    }

    pub fn has_unusual_real(self) -> bool {
        self.contains(&|part| {
            matches!(
                ffi!(LLVMGetTypeKind(part.0)),
                LLVMX86_FP80TypeKind | LLVMFP128TypeKind | LLVMHalfTypeKind | LLVMBFloatTypeKind
            )
        })
    }

    pub fn is_pointer(self) -> bool {
        ffi!(LLVMGetTypeKind(self.0)) == LLVMPointerTypeKind
    }

    /// Of a function type.
    pub fn is_variadic(self) -> bool {
        ffi!(LLVMIsFunctionVarArg(self.0)) != 0
    }

    /// Of a function type. A call without a prototype is variadic, and its callee is not.
    pub fn without_variadic(self) -> Self {
        let mut parameters = vec![std::ptr::null_mut(); ffi!(LLVMCountParamTypes(self.0)) as usize];
        ffi!(LLVMGetParamTypes(self.0, parameters.as_mut_ptr()));
        Self(ffi!(LLVMGetReturnType(self.0)))
            .function(&Vec::from_iter(parameters.into_iter().map(Self)), false)
    }

    pub fn is_integer(self) -> bool {
        ffi!(LLVMGetTypeKind(self.0)) == LLVMIntegerTypeKind
    }

    /// With padding; zero for a type without a size.
    pub fn bytes(self, module: &Module) -> u64 {
        if ffi!(LLVMTypeIsSized(self.0)) == 0 {
            0
        } else {
            ffi!(LLVMABISizeOfType(LLVMGetModuleDataLayout(module.raw()), self.0))
        }
    }

    /// What a load or store touches.
    pub fn stored_bytes(self, module: &Module) -> u64 {
        ffi!(LLVMStoreSizeOfType(LLVMGetModuleDataLayout(module.raw()), self.0))
    }

    pub fn field_offset(self, index: usize, module: &Module) -> u64 {
        ffi!(LLVMOffsetOfElement(LLVMGetModuleDataLayout(module.raw()), self.0, index as u32))
    }

    /// An integer type of the same context.
    pub fn sibling_integer(self, bits: u32) -> Self {
        Self(ffi!(LLVMIntTypeInContext(LLVMGetTypeContext(self.0), bits)))
    }

    pub fn array(self, count: usize) -> Self {
        Self(ffi!(LLVMArrayType2(self.0, count as u64)))
    }

    pub fn vector(self, lanes: u32) -> Self {
        Self(ffi!(LLVMVectorType(self.0, lanes)))
    }

    /// The type of a function that returns this.
    pub fn function(self, parameters: &[Self], variadic: bool) -> Self {
        let mut parameters: Vec<_> = parameters.iter().map(|parameter| parameter.0).collect();
        Self(ffi!(LLVMFunctionType(
            self.0,
            parameters.as_mut_ptr(),
            parameters.len() as u32,
            variadic.into()
        )))
    }

    pub fn constant(self, value: u64) -> Value {
        Value(ffi!(LLVMConstInt(self.0, value, 0)))
    }

    pub fn zero(self) -> Value {
        Value(ffi!(LLVMConstNull(self.0)))
    }

    pub fn constant_array(self, elements: &[Value]) -> Value {
        Value(ffi!(LLVMConstArray2(self.0, Value::raw_all(elements).as_mut_ptr(), elements.len() as u64)))
    }
}
