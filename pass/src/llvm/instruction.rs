//! Values that are instructions.

use inkwell::llvm_sys::LLVMAtomicOrdering;
use inkwell::llvm_sys::core::*;

use super::global::attribute_kind;
use super::{AtomicOperator, BasicBlock, Kind, Module, Opcode, Predicate, RealPredicate, Type, Value, bytes};

/// What a `getelementptr` adds for one index.
pub struct Step {
    pub index: Value,
    pub scale: i64,
    /// The length of the array that it indexes, if the type says.
    pub length: Option<u64>,
}

impl Value {
    pub fn block(self) -> BasicBlock {
        BasicBlock(ffi!(LLVMGetInstructionParent(self.0)))
    }

    pub fn function(self) -> Self {
        self.block().function()
    }

    pub fn next(self) -> Option<Self> {
        Self::present(ffi!(LLVMGetNextInstruction(self.0)))
    }

    pub fn previous(self) -> Option<Self> {
        Self::present(ffi!(LLVMGetPreviousInstruction(self.0)))
    }

    /// Whatever still uses an instruction gets a poison value.
    pub fn erase(self) {
        if self.is_instruction() {
            if self.ty().kind() != Kind::Void {
                self.replace_with(Self(ffi!(LLVMGetPoison(self.ty().0))));
            }
            ffi!(LLVMInstructionEraseFromParent(self.0));
        } else if self.is_function() {
            ffi!(LLVMDeleteFunction(self.0));
        } else {
            ffi!(LLVMDeleteGlobal(self.0));
        }
    }

    /// The rest of its block.
    pub fn following(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.next(), |instruction| instruction.next())
    }

    pub fn is_call(self) -> bool {
        matches!(self.opcode(), Some(Opcode::LLVMCall | Opcode::LLVMInvoke | Opcode::LLVMCallBr))
    }

    /// What a call calls: a function, a pointer or assembly.
    pub fn target(self) -> Option<Self> {
        self.is_call().then(|| Self(ffi!(LLVMGetCalledValue(self.0))))
    }

    pub fn set_target(self, target: Self) {
        self.set_operand(ffi!(LLVMGetNumOperands(self.0)) as usize - 1, target);
    }

    pub fn callee(self) -> Option<Self> {
        self.target().filter(|target| target.is_function())
    }

    /// Empty unless this is a direct call.
    pub fn callee_name(self) -> String {
        self.callee().map(Self::name).unwrap_or_default()
    }

    pub fn call_type(self) -> Type {
        Type(ffi!(LLVMGetCalledFunctionType(self.0)))
    }

    pub fn arguments(self) -> Vec<Self> {
        (0..ffi!(LLVMGetNumArgOperands(self.0)) as usize).map(|index| self.operand(index)).collect()
    }

    /// Whether a call copies this argument's pointee for the callee.
    pub fn passed_by_value(self, index: usize) -> Option<Type> {
        let attribute = ffi!(LLVMGetCallSiteEnumAttribute(self.0, index as u32 + 1, attribute_kind("byval")));
        (!attribute.is_null()).then(|| Type(ffi!(LLVMGetTypeAttributeValue(attribute))))
    }

    /// Whether a call's result is written through this argument.
    pub fn returns_through(self, index: usize) -> bool {
        !ffi!(LLVMGetCallSiteEnumAttribute(self.0, index as u32 + 1, attribute_kind("sret"))).is_null()
    }

    /// What a call promises of the address in this argument; one if nothing.
    pub fn argument_alignment(self, index: usize) -> u64 {
        let attribute = ffi!(LLVMGetCallSiteEnumAttribute(self.0, index as u32 + 1, attribute_kind("align")));
        if attribute.is_null() { 1 } else { ffi!(LLVMGetEnumAttributeValue(attribute)) }
    }

    pub fn incoming(self) -> Vec<(Self, BasicBlock)> {
        let pair = |index| {
            (
                Self(ffi!(LLVMGetIncomingValue(self.0, index))),
                BasicBlock(ffi!(LLVMGetIncomingBlock(self.0, index))),
            )
        };
        (0..ffi!(LLVMCountIncoming(self.0))).map(pair).collect()
    }

    pub fn add_incoming(self, mut value: Self, mut from: BasicBlock) {
        ffi!(LLVMAddIncoming(self.0, &mut value.0, &mut from.0, 1));
    }

    /// Of a conditional branch.
    pub fn condition(self) -> Option<Self> {
        (self.is(Opcode::LLVMBr) && ffi!(LLVMIsConditional(self.0)) != 0)
            .then(|| Self(ffi!(LLVMGetCondition(self.0))))
    }

    pub fn predicate(self) -> Option<Predicate> {
        self.is(Opcode::LLVMICmp).then(|| ffi!(LLVMGetICmpPredicate(self.0)))
    }

    pub fn is_comparison(self) -> bool {
        self.is(Opcode::LLVMICmp) || self.is(Opcode::LLVMFCmp)
    }

    /// Of a comparison: true for `!=`, and false for `==`.
    pub fn holds_for_unequal(self) -> Option<bool> {
        use {Predicate::*, RealPredicate::*};
        match (self.predicate(), self.real_predicate()) {
            (Some(LLVMIntNE), _) | (_, Some(LLVMRealONE | LLVMRealUNE)) => Some(true),
            (Some(LLVMIntEQ), _) | (_, Some(LLVMRealOEQ | LLVMRealUEQ)) => Some(false),
            _ => None,
        }
    }

    /// Of a comparison: true for `>` and `>=`, and false for `<` and `<=`.
    pub fn holds_for_greater(self) -> Option<bool> {
        use {Predicate::*, RealPredicate::*};
        match (self.predicate(), self.real_predicate()) {
            (Some(LLVMIntSGT | LLVMIntSGE | LLVMIntUGT | LLVMIntUGE), _)
            | (_, Some(LLVMRealOGT | LLVMRealOGE | LLVMRealUGT | LLVMRealUGE)) => Some(true),
            (Some(LLVMIntSLT | LLVMIntSLE | LLVMIntULT | LLVMIntULE), _)
            | (_, Some(LLVMRealOLT | LLVMRealOLE | LLVMRealULT | LLVMRealULE)) => Some(false),
            _ => None,
        }
    }

    fn real_predicate(self) -> Option<RealPredicate> {
        self.is(Opcode::LLVMFCmp).then(|| ffi!(LLVMGetFCmpPredicate(self.0)))
    }

    pub fn allocated_type(self) -> Type {
        Type(ffi!(LLVMGetAllocatedType(self.0)))
    }

    pub fn alignment(self) -> u32 {
        ffi!(LLVMGetAlignment(self.0))
    }

    pub fn set_alignment(self, bytes: u32) {
        ffi!(LLVMSetAlignment(self.0, bytes));
    }

    pub fn is_atomic(self) -> bool {
        match self.opcode() {
            Some(Opcode::LLVMLoad | Opcode::LLVMStore) => {
                ffi!(LLVMGetOrdering(self.0)) != LLVMAtomicOrdering::LLVMAtomicOrderingNotAtomic
            }
            opcode => matches!(opcode, Some(Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg)),
        }
    }

    pub fn is_volatile(self) -> bool {
        ffi!(LLVMGetVolatile(self.0)) != 0
    }

    pub fn set_volatile(self, is_volatile: bool) {
        ffi!(LLVMSetVolatile(self.0, is_volatile.into()));
    }

    pub fn replace_operand(self, old: Self, new: Self) {
        let positions = self.operands().into_iter().enumerate().filter(|&(_, operand)| operand == old);
        positions.for_each(|(position, _)| self.set_operand(position, new));
    }

    pub fn make_plain(self) {
        ffi!(LLVMSetOrdering(self.0, LLVMAtomicOrdering::LLVMAtomicOrderingNotAtomic));
    }

    pub fn atomic_operator(self) -> AtomicOperator {
        ffi!(LLVMGetAtomicRMWBinOp(self.0))
    }

    /// Of an `extractvalue`.
    pub fn first_index(self) -> u32 {
        ffi!(*LLVMGetIndices(self.0))
    }

    pub fn copy_fast_math_flags(self, from: Self) {
        if self.is_instruction() {
            ffi!(LLVMSetFastMathFlags(self.0, LLVMGetFastMathFlags(from.0)));
        }
    }

    pub fn ignores_sign_of_zero(self) -> bool {
        ffi!(LLVMGetFastMathFlags(self.0)) & inkwell::llvm_sys::LLVMFastMathNoSignedZeros != 0
    }

    /// Whether an instruction was compiled with `-fapprox-func`. LLVM 19 also marks functions.
    pub fn allows_approximation(self) -> bool {
        self.function().attribute("approx-func-fp-math").is_some_and(|value| value == "true")
            || ffi!(LLVMCanValueUseFastMathFlags(self.0)) != 0
                && ffi!(LLVMGetFastMathFlags(self.0)) & inkwell::llvm_sys::LLVMFastMathApproxFunc != 0
    }

    /// Whether the code generator has any liberty in how it rounds an instruction.
    pub fn has_fast_math_flags(self) -> bool {
        ffi!(LLVMCanValueUseFastMathFlags(self.0)) != 0 && ffi!(LLVMGetFastMathFlags(self.0)) != 0
    }

    /// Whether flushing tiny numbers to zero may change an instruction's result.
    pub fn computes_with_reals(self) -> bool {
        use Opcode::*;
        match self.opcode() {
            Some(LLVMCall | LLVMInvoke) => matches!(self.ty().kind(), Kind::Float | Kind::Double),
            opcode => matches!(
                opcode,
                Some(
                    LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv | LLVMFRem | LLVMFCmp | LLVMFPExt | LLVMFPTrunc
                )
            ),
        }
    }

    /// The values that a pointer is derived from.
    pub fn roots(self) -> Vec<Self> {
        let (mut waiting, mut seen, mut roots) = (vec![self], std::collections::HashSet::new(), Vec::new());
        while let Some(value) = waiting.pop() {
            match value.opcode() {
                _ if !seen.insert(value) || value.is_undefined() || value.is_null() => {}
                Some(Opcode::LLVMGetElementPtr) => waiting.push(value.operand(0)),
                Some(Opcode::LLVMSelect) => waiting.extend(&value.operands()[1..]),
                Some(Opcode::LLVMPHI) => waiting.extend(value.operands()),
                _ => roots.push(value),
            }
        }
        roots
    }

    /// What a `getelementptr` takes its pointer to lead to.
    pub fn stepped_type(self) -> Type {
        Type(ffi!(LLVMGetGEPSourceElementType(self.0)))
    }

    /// A `getelementptr` as a constant offset and its variable steps.
    pub fn steps(self, module: &Module) -> (i64, Vec<Step>) {
        let (mut offset, mut steps) = (0i64, Vec::new());
        let mut outer = self.stepped_type().array(0);
        for index in self.operands().into_iter().skip(1) {
            outer = match (outer.kind(), index.integer()) {
                (Kind::Struct(fields), Some(field)) => {
                    offset = offset.wrapping_add(outer.field_offset(field as usize, module) as i64);
                    fields[field as usize]
                }
                (Kind::Array(element, _), Some(count)) => {
                    offset = offset.wrapping_add(count.wrapping_mul(element.bytes(module) as i64));
                    element
                }
                (Kind::Array(element, length), None) => {
                    // A length of one often stands for "as many as were allocated".
                    steps.push(Step {
                        index,
                        scale: element.bytes(module) as i64,
                        length: (length > 1).then_some(length),
                    });
                    element
                }
                _ => {
                    steps.push(Step { index, scale: 1, length: None });
                    break;
                }
            };
        }
        (offset, steps)
    }

    pub fn metadata(self, name: &str) -> Option<Vec<Self>> {
        Self::present(ffi!(LLVMGetMetadata(self.0, self.metadata_kind(name)))).map(Self::metadata_operands)
    }

    pub fn set_metadata(self, name: &str, node: Self) {
        ffi!(LLVMSetMetadata(self.0, self.metadata_kind(name), node.0));
    }

    pub fn remove_metadata(self, name: &str) {
        ffi!(LLVMSetMetadata(self.0, self.metadata_kind(name), std::ptr::null_mut()));
    }

    fn metadata_kind(self, name: &str) -> u32 {
        ffi!(LLVMGetMDKindIDInContext(
            LLVMGetTypeContext(self.ty().0),
            name.as_ptr().cast(),
            name.len() as u32
        ))
    }

    pub(super) fn metadata_operands(self) -> Vec<Self> {
        let mut operands = vec![std::ptr::null_mut(); ffi!(LLVMGetMDNodeNumOperands(self.0)) as usize];
        ffi!(LLVMGetMDNodeOperands(self.0, operands.as_mut_ptr()));
        operands.into_iter().filter_map(Self::present).collect()
    }

    /// File, line and column, with -g.
    pub fn debug_location(self) -> Option<(String, u32, u32)> {
        let mut length = 0;
        let file = bytes(ffi!(LLVMGetDebugLocFilename(self.0, &mut length)), length as usize);
        let file = String::from_utf8_lossy(file).into_owned();
        (!file.is_empty())
            .then(|| (file, ffi!(LLVMGetDebugLocLine(self.0)), ffi!(LLVMGetDebugLocColumn(self.0))))
    }
}
