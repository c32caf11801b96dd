//! A work-sharing loop, as clang lays it out.

use crate::llvm::{Block, Blocks, Opcode, Predicate, Value};
use crate::openmp::Construct;

pub struct SharedLoop {
    /// The call that starts it.
    pub start: Value,
    pub body: Blocks,
    /// The variables that the runtime fills in: is last, lower bound, upper bound and stride.
    pub bounds: Vec<Value>,
}

fn holds(block: Block, construct: Construct) -> bool {
    Construct::of(block.first()) == Some(construct)
}

impl SharedLoop {
    /// `None` for a loop that is not in clang's form.
    pub fn all(function: Value) -> Vec<Option<Self>> {
        let starts =
            function.instructions().into_iter().filter_map(|call| Some((call, Construct::of(call)?)));
        starts
            .filter_map(|(start, construct)| match construct {
                Construct::StaticLoop => {
                    let body = start.block().onward(|block| holds(block, Construct::StaticLoopEnd));
                    Some(start.arguments().get(3..7).map(|bounds| Self {
                        start,
                        body,
                        bounds: bounds.to_vec(),
                    }))
                }
                Construct::DynamicLoop => Some(Self::dynamic(start)),
                _ => None,
            })
            .collect()
    }

    fn dynamic(start: Value) -> Option<Self> {
        let header = *start
            .block()
            .onward(|_| false)
            .as_slice()
            .iter()
            .find(|&&block| holds(block, Construct::NextChunk))?;
        let next = header.first();
        let (has_chunk, _) = branch_on_nonzero(next)?;
        let mut body: Blocks = [header, header.successors()[0], has_chunk].into_iter().collect();
        body.extend(has_chunk.onward(|block| block == header).as_slice().iter().copied());
        Some(Self { start, body, bounds: next.arguments().get(2..6)?.to_vec() })
    }

    pub fn is_bound(&self, value: Value) -> bool {
        match value.opcode() {
            Some(Opcode::LLVMLoad) => self.bounds.contains(&value.operand(0)),
            _ => value.is_cast() && self.is_bound(value.operand(0)),
        }
    }

    /// The phis that count iterations.
    pub fn counters(&self) -> Vec<Value> {
        let is_counter = |phi: &Value| {
            phi.is(Opcode::LLVMPHI)
                && phi
                    .incoming()
                    .iter()
                    .any(|&(value, _)| self.is_bound(value) && value.operands().contains(&self.bounds[1]))
        };
        self.body.instructions().into_iter().filter(is_counter).collect()
    }

    /// What only the task with the last iteration runs: the copying out of `lastprivate` and `linear`.
    pub fn copies_out(&self) -> Vec<Blocks> {
        let flags = self.bounds[0].users().into_iter().filter(|user| user.is(Opcode::LLVMLoad));
        let guarded = |(taken, _): (Block, Block)| {
            let avoidable = taken.avoidable();
            crate::llvm::reachable([taken], |block| {
                block.successors().into_iter().filter(|&next| !avoidable.contains(next)).collect()
            })
        };
        flags
            .filter_map(branch_on_nonzero)
            .filter(|(taken, _)| taken.predecessors().len() == 1)
            .map(guarded)
            .collect()
    }
}

/// The conditions that decide whether an iteration of the loop at `header` runs `block`. `None` for a switch.
pub fn tests_before(header: Block, block: Block) -> Vec<Option<Value>> {
    let back = |block: Block| if block == header { Vec::new() } else { block.predecessors() };
    let (leads_there, goes_on) =
        (crate::llvm::reachable([block], back), crate::llvm::reachable([header], Block::predecessors));
    let decides = |earlier: &&Block| {
        let ways: Vec<Block> =
            earlier.successors().into_iter().filter(|&way| goes_on.contains(way)).collect();
        let misses = |way: &Block| {
            *way == header || (*way != block && way.onward(|next| next == block).contains(header))
        };
        ![header, block].contains(earlier) && ways.len() >= 2 && ways.iter().any(misses)
    };
    leads_there.as_slice().iter().filter(decides).map(|earlier| earlier.terminator().condition()).collect()
}

/// Where control goes when `value` is not zero, and when it is.
fn branch_on_nonzero(value: Value) -> Option<(Block, Block)> {
    let test = value
        .users()
        .into_iter()
        .find(|user| user.predicate().is_some() && user.operand(1).integer() == Some(0))?;
    let successors =
        test.users().into_iter().find(|user| user.condition() == Some(test))?.block().successors();
    match test.predicate()? {
        Predicate::LLVMIntNE => Some((successors[0], successors[1])),
        Predicate::LLVMIntEQ => Some((successors[1], successors[0])),
        _ => None,
    }
}

/// The blocks between a reduction's or a critical section's calls, without exception paths.
pub fn enclosed(begin: Value) -> Blocks {
    let ends = |block: Block| is_end_of(begin, block.first());
    let next = |block: Block| {
        let normal = if block.terminator().is(Opcode::LLVMInvoke) {
            vec![block.successors()[0]]
        } else {
            block.successors()
        };
        normal.into_iter().filter(|&successor| !ends(successor)).collect::<Vec<_>>()
    };
    crate::llvm::reachable(next(begin.block()), next)
}

pub fn is_end_of(begin: Value, instruction: Value) -> bool {
    match (Construct::of(begin), Construct::of(instruction)) {
        (Some(Construct::Reduce), Some(Construct::ReduceEnd)) => true,
        (Some(Construct::Critical), Some(Construct::CriticalEnd)) => {
            begin.operand(2) == instruction.operand(2)
        }
        _ => false,
    }
}

/// A function's loops, besides those that share out work.
pub struct InnerLoops(Vec<Blocks>);

impl InnerLoops {
    pub fn of(function: Value) -> Self {
        let shared: Vec<Block> = SharedLoop::all(function)
            .iter()
            .flatten()
            .flat_map(SharedLoop::counters)
            .map(Value::block)
            .collect();
        let natural_loop = |header: Block| {
            let before = header.avoidable();
            let latches: Vec<Block> =
                header.predecessors().into_iter().filter(|&latch| !before.contains(latch)).collect();
            let back = |block: Block| if block == header { Vec::new() } else { block.predecessors() };
            Some(crate::llvm::reachable(latches, back))
                .filter(|body| body.contains(header) && !shared.iter().any(|&outer| body.contains(outer)))
        };
        let counts = |block: &Block| block.first().is(Opcode::LLVMPHI);
        Self(function.blocks().into_iter().filter(counts).filter_map(natural_loop).collect())
    }

    /// The ways out of the innermost one around an access, if the access keeps to one allocation during that loop.
    pub fn exits_around(&self, access: Value, pointer: Value) -> Option<Vec<Block>> {
        let body = self
            .0
            .iter()
            .filter(|body| body.contains(access.block()))
            .min_by_key(|body| body.as_slice().len())?;
        if changes_base(pointer, body, &mut Vec::new()) {
            return None;
        }
        let exits: Blocks = body
            .as_slice()
            .iter()
            .flat_map(|block| block.successors())
            .filter(|&exit| !body.contains(exit))
            .collect();
        Some(exits.as_slice().to_vec())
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
