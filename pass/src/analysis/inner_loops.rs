//! A function's loops, besides those that share out work.

use crate::frontend::loops::SharedLoop;
use crate::llvm::{BasicBlock, Blocks, Opcode, Structure, Value};

pub struct InnerLoops {
    pub structure: Structure,
    /// The headers of the loops over a work-sharing loop's iterations, and over its chunks.
    shared: Blocks,
}

impl InnerLoops {
    pub fn of(function: Value) -> Self {
        let structure = Structure::of(function);
        let counters =
            SharedLoop::all(function).iter().flatten().flat_map(SharedLoop::counters).collect::<Vec<_>>();
        let holds_counter = |header: &BasicBlock| {
            structure.loop_around(*header) == Some(*header)
                && counters.iter().any(|counter| structure.dominates(*header, counter.block()))
                && counters.iter().any(|counter| structure.loop_blocks(*header).contains(counter.block()))
        };
        let shared = function.blocks().into_iter().filter(holds_counter).collect();
        Self { structure, shared }
    }

    /// The header of the innermost one around a block.
    pub fn around(&self, block: BasicBlock) -> Option<BasicBlock> {
        self.structure.loop_around(block).filter(|&header| !self.shared.contains(header))
    }

    /// Whether a block's branch can end the one around it, other than by ending the program.
    pub fn is_left_from(&self, block: BasicBlock) -> bool {
        self.around(block).map(|header| self.structure.loop_blocks(header)).is_some_and(|body| {
            block
                .successors()
                .into_iter()
                .any(|next| !body.contains(next) && !next.terminator().is(Opcode::LLVMUnreachable))
        })
    }

    /// The ways out of the innermost one around an access, if the access keeps to one allocation during that loop.
    pub fn exits_around(&self, access: Value, pointer: Value) -> Option<Vec<BasicBlock>> {
        let body = self.structure.loop_blocks(self.around(access.block())?);
        if changes_base(pointer, &body, &mut Vec::new()) {
            return None;
        }
        let successors = body.as_slice().iter().flat_map(|block| block.successors());
        Some(successors.filter(|&exit| !body.contains(exit)).collect::<Blocks>().as_slice().to_vec())
    }
}

fn changes_base(pointer: Value, body: &Blocks, seen: &mut Vec<Value>) -> bool {
    if !pointer.is_instruction() || !body.contains(pointer.block()) || seen.contains(&pointer) {
        return false;
    }
    seen.push(pointer);
    match pointer.opcode() {
        Some(Opcode::LLVMGetElementPtr) => changes_base(pointer.operand(0), body, seen),
        Some(Opcode::LLVMPHI) => {
            pointer.operands().into_iter().any(|earlier| changes_base(earlier, body, seen))
        }
        _ => varies(pointer, body, 8),
    }
}

fn varies(value: Value, body: &Blocks, depth: u32) -> bool {
    let by_operands = || value.operands().into_iter().any(|operand| varies(operand, body, depth - 1));
    value.is_instruction()
        && body.contains(value.block())
        && (depth == 0 || value.is(Opcode::LLVMPHI) || value.is_call() || by_operands())
}
