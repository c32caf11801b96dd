//! What every kind of value has.

use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::LLVMValueRef;

use super::{Kind, Opcode, Type, bytes, list};

/// Has no order: one by address would make builds differ from run to run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value(pub(super) LLVMValueRef);

macro_rules! tests {
    ($($name:ident $function:ident)*) => {$(
        pub fn $name(self) -> bool {
            !ffi!($function(self.0)).is_null()
        }
    )*};
}

impl Value {
    tests!(is_function LLVMIsAFunction is_variable LLVMIsAGlobalVariable is_global LLVMIsAGlobalValue
        is_alias LLVMIsAGlobalAlias is_constant LLVMIsAConstant is_parameter LLVMIsAArgument
        is_instruction LLVMIsAInstruction is_inline_assembly LLVMIsAInlineAsm is_undefined LLVMIsAUndefValue
        is_cast LLVMIsACastInst is_terminator LLVMIsATerminatorInst);

    pub(super) fn raw_all(values: &[Self]) -> Vec<LLVMValueRef> {
        values.iter().map(|value| value.0).collect()
    }

    pub(super) fn present(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw))
    }

    pub fn name(self) -> String {
        let mut length = 0;
        let start = ffi!(LLVMGetValueName2(self.0, &mut length));
        String::from_utf8_lossy(bytes(start, length)).into_owned()
    }

    pub fn set_name(self, name: &str) {
        ffi!(LLVMSetValueName2(self.0, name.as_ptr().cast(), name.len()));
    }

    pub fn ty(self) -> Type {
        Type(ffi!(LLVMTypeOf(self.0)))
    }

    /// Of an instruction or a constant expression.
    pub fn opcode(self) -> Option<Opcode> {
        if self.is_instruction() {
            return Some(ffi!(LLVMGetInstructionOpcode(self.0)));
        }
        Self::present(ffi!(LLVMIsAConstantExpr(self.0))).map(|_| ffi!(LLVMGetConstOpcode(self.0)))
    }

    pub fn is(self, opcode: Opcode) -> bool {
        self.opcode() == Some(opcode)
    }

    /// Whether this is a call of a function whose name starts so.
    pub fn calls_any(self, prefix: &str) -> bool {
        self.callee().is_some_and(|callee| callee.name().starts_with(prefix))
    }

    pub fn operand(self, index: usize) -> Self {
        Self(ffi!(LLVMGetOperand(self.0, index as u32)))
    }

    pub fn operands(self) -> Vec<Self> {
        let count = Self::present(ffi!(LLVMIsAUser(self.0))).map_or(0, |_| ffi!(LLVMGetNumOperands(self.0)));
        (0..count as usize).map(|index| self.operand(index)).collect()
    }

    pub fn set_operand(self, index: usize, operand: Self) {
        ffi!(LLVMSetOperand(self.0, index as u32, operand.0));
    }

    /// Once for each use.
    pub fn users(self) -> Vec<Self> {
        list(ffi!(LLVMGetFirstUse(self.0)), LLVMGetNextUse)
            .into_iter()
            .map(|used| Self(ffi!(LLVMGetUser(used))))
            .collect()
    }

    pub fn replace_with(self, other: Self) {
        ffi!(LLVMReplaceAllUsesWith(self.0, other.0));
    }

    pub fn is_null(self) -> bool {
        ffi!(LLVMIsNull(self.0)) != 0
    }

    pub fn integer(self) -> Option<i64> {
        Self::present(ffi!(LLVMIsAConstantInt(self.0)))?;
        matches!(self.ty().kind(), Kind::Integer(..=64)).then(|| ffi!(LLVMConstIntGetSExtValue(self.0)))
    }

    pub fn is_finite_constant(self) -> bool {
        Self::present(ffi!(LLVMIsAConstantFP(self.0))).is_some()
            && ffi!(LLVMConstRealGetDouble(self.0, &mut 0)).is_finite()
    }

    /// Of inline assembly: its text and its constraints.
    pub fn assembly(self) -> [String; 2] {
        [LLVMGetInlineAsmAsmString, LLVMGetInlineAsmConstraintString].map(|get| {
            let mut length = 0;
            let start = ffi!(get(self.0, &mut length));
            String::from_utf8_lossy(bytes(start, length)).into_owned()
        })
    }

    /// The mnemonics, registers and numbers of inline assembly, in lower case.
    pub fn assembly_words(self) -> Vec<String> {
        let [text, _] = self.assembly();
        text.split(|letter: char| !letter.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(str::to_ascii_lowercase)
            .collect()
    }

    /// Of a variable that holds a C string, or of string metadata.
    pub fn text(self) -> Option<String> {
        let (mut length, mut short_length) = (0, 0);
        let text = if Self::present(ffi!(LLVMIsAMDString(self.0))).is_some() {
            bytes(ffi!(LLVMGetMDString(self.0, &mut short_length)), short_length as usize)
        } else {
            let data = Self::present(ffi!(LLVMIsAConstantDataSequential(self.initializer()?.0)))?;
            bytes(ffi!(LLVMGetAsString(data.0, &mut length)), length).strip_suffix(b"\0")?
        };
        Some(String::from_utf8_lossy(text).into_owned())
    }
}
