//! Values that are functions or global variables.

use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::LLVMAttributeRef;
use inkwell::llvm_sys::{LLVMAttributeFunctionIndex, LLVMVisibility};

use super::{BasicBlock, Linkage, Type, Value, bytes, c_string, list};

pub(super) fn attribute_kind(name: &str) -> u32 {
    ffi!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()))
}

impl Value {
    pub fn is_declaration(self) -> bool {
        ffi!(LLVMIsDeclaration(self.0)) != 0
    }

    pub fn is_intrinsic(self) -> bool {
        self.is_function() && ffi!(LLVMGetIntrinsicID(self.0)) != 0
    }

    pub fn value_type(self) -> Type {
        Type(ffi!(LLVMGlobalGetValueType(self.0)))
    }

    pub fn linkage(self) -> Linkage {
        ffi!(LLVMGetLinkage(self.0))
    }

    pub fn is_local(self) -> bool {
        matches!(self.linkage(), Linkage::LLVMInternalLinkage | Linkage::LLVMPrivateLinkage)
    }

    pub fn set_linkage(self, linkage: Linkage) {
        ffi!(LLVMSetLinkage(self.0, linkage));
    }

    pub fn hide(self) {
        ffi!(LLVMSetVisibility(self.0, LLVMVisibility::LLVMHiddenVisibility));
    }

    /// Whether, in a shared library, the loader may put another object's definition in its place.
    pub fn may_be_interposed(self) -> bool {
        let module = ffi!(LLVMGetGlobalParent(self.0));
        let has_flag = |key: &str| !ffi!(LLVMGetModuleFlag(module, key.as_ptr().cast(), key.len())).is_null();
        has_flag("PIC Level")
            && !has_flag("PIE Level")
            && !self.is_local()
            && ffi!(LLVMGetVisibility(self.0)) == LLVMVisibility::LLVMDefaultVisibility
    }

    pub fn leave_comdat(self) {
        ffi!(inkwell::llvm_sys::comdat::LLVMSetComdat(self.0, std::ptr::null_mut()));
    }

    pub fn section(self) -> String {
        let name = ffi!(LLVMGetSection(self.0));
        if name.is_null() {
            String::new()
        } else {
            ffi!(std::ffi::CStr::from_ptr(name)).to_string_lossy().into_owned()
        }
    }

    pub fn set_section(self, name: &str) {
        ffi!(LLVMSetSection(self.0, c_string(name).as_ptr()));
    }

    pub fn initializer(self) -> Option<Self> {
        if self.is_variable() { Self::present(ffi!(LLVMGetInitializer(self.0))) } else { None }
    }

    pub fn is_constant_variable(self) -> bool {
        self.is_variable() && ffi!(LLVMIsGlobalConstant(self.0)) != 0
    }

    pub fn set_constant(self, is_constant: bool) {
        ffi!(LLVMSetGlobalConstant(self.0, is_constant.into()));
    }

    pub fn is_thread_local(self) -> bool {
        self.is_variable() && ffi!(LLVMIsThreadLocal(self.0)) != 0
    }

    pub fn parameters(self) -> Vec<Self> {
        (0..ffi!(LLVMCountParams(self.0))).map(|index| Self(ffi!(LLVMGetParam(self.0, index)))).collect()
    }

    fn parameter_attribute(self, parameter: usize, name: &str) -> Option<LLVMAttributeRef> {
        let attribute = ffi!(LLVMGetEnumAttributeAtIndex(self.0, parameter as u32 + 1, attribute_kind(name)));
        (!attribute.is_null()).then_some(attribute)
    }

    /// Of a parameter: what the direct calls of its function pass.
    pub fn passed_arguments(self) -> Vec<Self> {
        let function = Self(ffi!(LLVMGetParamParent(self.0)));
        let position = function.parameters().iter().position(|&parameter| parameter == self);
        function.calls().into_iter().filter_map(|call| call.arguments().get(position?).copied()).collect()
    }

    pub fn dereferenceable_bytes(self, parameter: usize) -> u64 {
        self.parameter_attribute(parameter, "dereferenceable")
            .map_or(0, |bytes| ffi!(LLVMGetEnumAttributeValue(bytes)))
    }

    pub fn parameter_alignment(self, parameter: usize) -> u32 {
        self.parameter_attribute(parameter, "align")
            .map_or(1, |bytes| ffi!(LLVMGetEnumAttributeValue(bytes)) as u32)
    }

    pub fn takes_by_value(self, parameter: usize) -> Option<Type> {
        self.parameter_attribute(parameter, "byval").map(|ty| Type(ffi!(LLVMGetTypeAttributeValue(ty))))
    }

    pub fn blocks(self) -> Vec<BasicBlock> {
        list(ffi!(LLVMGetFirstBasicBlock(self.0)), LLVMGetNextBasicBlock)
            .into_iter()
            .map(BasicBlock)
            .collect()
    }

    pub fn entry(self) -> BasicBlock {
        BasicBlock(ffi!(LLVMGetFirstBasicBlock(self.0)))
    }

    pub fn instructions(self) -> Vec<Self> {
        self.blocks().into_iter().flat_map(BasicBlock::instructions).collect()
    }

    /// The calls of this function.
    pub fn calls(self) -> Vec<Self> {
        let mut calls: Vec<_> = self.users().into_iter().filter(|user| user.target() == Some(self)).collect();
        calls.dedup();
        calls
    }

    pub fn has_flag(self, name: &str) -> bool {
        if self.is_call() {
            return !ffi!(LLVMGetCallSiteEnumAttribute(
                self.0,
                LLVMAttributeFunctionIndex,
                attribute_kind(name)
            ))
            .is_null();
        }
        !ffi!(LLVMGetEnumAttributeAtIndex(self.0, LLVMAttributeFunctionIndex, attribute_kind(name))).is_null()
    }

    /// Adds one of LLVM's own attributes to a function or a call, with the value zero.
    pub fn add_flag(self, name: &str) {
        let attribute =
            ffi!(LLVMCreateEnumAttribute(LLVMGetTypeContext(self.ty().0), attribute_kind(name), 0));
        let add = if self.is_call() { LLVMAddCallSiteAttribute } else { LLVMAddAttributeAtIndex };
        ffi!(add(self.0, LLVMAttributeFunctionIndex, attribute));
    }

    /// From a function, or from a call.
    pub fn remove_flag(self, name: &str) {
        let remove =
            if self.is_call() { LLVMRemoveCallSiteEnumAttribute } else { LLVMRemoveEnumAttributeAtIndex };
        ffi!(remove(self.0, LLVMAttributeFunctionIndex, attribute_kind(name)));
    }

    pub fn attribute(self, key: &str) -> Option<String> {
        let attribute = ffi!(LLVMGetStringAttributeAtIndex(
            self.0,
            LLVMAttributeFunctionIndex,
            key.as_ptr().cast(),
            key.len() as u32
        ));
        let mut length = 0;
        let value =
            (!attribute.is_null()).then(|| ffi!(LLVMGetStringAttributeValue(attribute, &mut length)))?;
        Some(String::from_utf8_lossy(bytes(value, length as usize)).into_owned())
    }

    /// Whether a function is called in a way that every target has.
    pub fn has_plain_convention(self) -> bool {
        use inkwell::llvm_sys::LLVMCallConv::*;
        [LLVMCCallConv as u32, LLVMFastCallConv as u32, LLVMColdCallConv as u32]
            .contains(&ffi!(LLVMGetFunctionCallConv(self.0)))
    }

    pub fn remove_personality(self) {
        ffi!(LLVMSetPersonalityFn(self.0, std::ptr::null_mut()));
    }

    pub fn remove_attribute(self, key: &str) {
        ffi!(LLVMRemoveStringAttributeAtIndex(
            self.0,
            LLVMAttributeFunctionIndex,
            key.as_ptr().cast(),
            key.len() as u32
        ));
    }

    pub fn set_attribute(self, key: &str, value: &str) {
        ffi!(LLVMAddTargetDependentFunctionAttr(self.0, c_string(key).as_ptr(), c_string(value).as_ptr()));
    }
}
