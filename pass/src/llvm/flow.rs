//! Basic blocks, and the paths between them.

use std::collections::HashSet;

use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::LLVMBasicBlockRef;

use super::{Value, list};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BasicBlock(pub(super) LLVMBasicBlockRef);

/// A set that keeps its order of discovery, so that walking it is repeatable.
#[derive(Default, Clone)]
pub struct Blocks {
    order: Vec<BasicBlock>,
    members: HashSet<BasicBlock>,
}

impl Blocks {
    pub fn contains(&self, block: BasicBlock) -> bool {
        self.members.contains(&block)
    }

    pub fn as_slice(&self) -> &[BasicBlock] {
        &self.order
    }

    pub fn instructions(&self) -> Vec<Value> {
        self.order.iter().flat_map(|block| block.instructions()).collect()
    }

    /// Whether there is a cycle within the set, once `ignored` blocks are left out.
    pub fn has_cycle(&self, ignored: impl Fn(BasicBlock) -> bool) -> bool {
        let inside = |block: &BasicBlock| self.contains(*block) && !ignored(*block);
        let mut waiting: std::collections::HashMap<BasicBlock, usize> =
            self.order.iter().copied().filter(inside).map(|block| (block, 0)).collect();
        for successor in
            self.order.iter().copied().filter(inside).flat_map(BasicBlock::successors).filter(inside)
        {
            *waiting.entry(successor).or_default() += 1;
        }
        let mut ready: Vec<BasicBlock> =
            waiting.extract_if(|_, count| *count == 0).map(|(block, _)| block).collect();
        while let Some(block) = ready.pop() {
            for successor in block.successors() {
                if waiting.get_mut(&successor).is_some_and(|count| std::mem::replace(count, *count - 1) == 1)
                {
                    waiting.remove(&successor);
                    ready.push(successor);
                }
            }
        }
        !waiting.is_empty()
    }
}

impl Extend<BasicBlock> for Blocks {
    fn extend<I: IntoIterator<Item = BasicBlock>>(&mut self, blocks: I) {
        self.order.extend(blocks.into_iter().filter(|&block| self.members.insert(block)));
    }
}

impl FromIterator<BasicBlock> for Blocks {
    fn from_iter<I: IntoIterator<Item = BasicBlock>>(blocks: I) -> Self {
        let mut all = Self::default();
        all.extend(blocks);
        all
    }
}

/// `starts`, and all that `next` leads to from them.
pub fn reachable(
    starts: impl IntoIterator<Item = BasicBlock>,
    next: impl Fn(BasicBlock) -> Vec<BasicBlock>,
) -> Blocks {
    let mut blocks: Blocks = starts.into_iter().collect();
    let mut visited = 0;
    while let Some(&block) = blocks.order.get(visited) {
        blocks.extend(next(block));
        visited += 1;
    }
    blocks
}

impl BasicBlock {
    pub fn function(self) -> Value {
        Value(ffi!(LLVMGetBasicBlockParent(self.0)))
    }

    pub fn name(self) -> String {
        Value(ffi!(LLVMBasicBlockAsValue(self.0))).name()
    }

    pub fn instructions(self) -> Vec<Value> {
        list(ffi!(LLVMGetFirstInstruction(self.0)), LLVMGetNextInstruction).into_iter().map(Value).collect()
    }

    pub fn first(self) -> Value {
        Value(ffi!(LLVMGetFirstInstruction(self.0)))
    }

    pub fn terminator(self) -> Value {
        Value(ffi!(LLVMGetBasicBlockTerminator(self.0)))
    }

    pub fn successors(self) -> Vec<Self> {
        let terminator = self.terminator().0;
        (0..ffi!(LLVMGetNumSuccessors(terminator)))
            .map(|index| Self(ffi!(LLVMGetSuccessor(terminator, index))))
            .collect()
    }

    /// Without the way that an exception takes.
    pub fn normal_successors(self) -> Vec<Self> {
        let most = if self.terminator().is(super::Opcode::LLVMInvoke) { 1 } else { usize::MAX };
        self.successors().into_iter().take(most).collect()
    }

    pub fn predecessors(self) -> Vec<Self> {
        let users = Value(ffi!(LLVMBasicBlockAsValue(self.0))).users();
        users.into_iter().filter(|user| user.is_instruction()).map(Value::block).collect()
    }

    /// What can run after this block without entering one that `stops`.
    pub fn onward(self, stops: impl Fn(Self) -> bool) -> Blocks {
        let next = |block: Self| {
            block.successors().into_iter().filter(|&successor| !stops(successor)).collect::<Vec<_>>()
        };
        reachable(next(self), next)
    }

    /// What can run before this block.
    pub fn earlier(self) -> Blocks {
        reachable(self.predecessors(), Self::predecessors)
    }
}
