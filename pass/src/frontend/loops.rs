//! A work-sharing loop, as clang lays it out.

use crate::llvm::{BasicBlock, Blocks, Opcode, Predicate, Structure, Value};
use crate::openmp::{CRITICAL_LOCK, Construct};

/// What an `ordered` clause adds to libomp's `sched_type`.
const ORDERED_OFFSET: i64 = 32;

pub struct SharedLoop {
    /// The call that starts it.
    pub start: Value,
    pub body: Blocks,
    /// The variables that the runtime fills in: is last, lower bound, upper bound and stride.
    pub bounds: Vec<Value>,
}

fn holds(block: BasicBlock, construct: Construct) -> bool {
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

    /// libomp's `sched_type`, without the modifiers in its upper bits.
    fn kind(&self) -> Option<i64> {
        self.start.operand(2).integer().map(|kind| kind & 0xff)
    }

    pub fn is_ordered(&self) -> bool {
        self.kind().is_some_and(|kind| kind > 2 * ORDERED_OFFSET)
    }

    fn schedule(&self) -> Option<i64> {
        self.kind().map(|kind| if self.is_ordered() { kind - ORDERED_OFFSET } else { kind })
    }

    /// Whether a program can know which thread gets an iteration, given the size of the team.
    pub fn may_be_static(&self) -> bool {
        const DYNAMIC: i64 = 35;
        const GUIDED: i64 = 36;
        !matches!(self.schedule(), Some(DYNAMIC | GUIDED))
    }

    /// As `schedule(static, 1)` does.
    pub fn may_deal_static_chunks(&self) -> bool {
        const STATIC_CHUNKED: i64 = 33;
        const RUNTIME: i64 = 37;
        const RUNTIME_SIMD: i64 = 47;
        matches!(self.schedule(), Some(STATIC_CHUNKED | RUNTIME | RUNTIME_SIMD) | None)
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
    pub fn copies_out(&self, structure: &Structure) -> Vec<Blocks> {
        let flags = self.bounds[0].users().into_iter().filter(|user| user.is(Opcode::LLVMLoad));
        let guarded = |(taken, _): (BasicBlock, BasicBlock)| {
            crate::llvm::reachable([taken], |block| {
                block.successors().into_iter().filter(|&next| structure.dominates(taken, next)).collect()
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
pub fn tests_before(header: BasicBlock, block: BasicBlock) -> Vec<Option<Value>> {
    let back = |block: BasicBlock| if block == header { Vec::new() } else { block.predecessors() };
    let (leads_there, goes_on) =
        (crate::llvm::reachable([block], back), crate::llvm::reachable([header], BasicBlock::predecessors));
    let decides = |earlier: &&BasicBlock| {
        let ways: Vec<BasicBlock> =
            earlier.successors().into_iter().filter(|&way| goes_on.contains(way)).collect();
        let misses = |way: &BasicBlock| {
            *way == header || (*way != block && way.onward(|next| next == block).contains(header))
        };
        ![header, block].contains(earlier) && ways.len() >= 2 && ways.iter().any(misses)
    };
    leads_there.as_slice().iter().filter(decides).map(|earlier| earlier.terminator().condition()).collect()
}

/// Where control goes when `value` is not zero, and when it is.
fn branch_on_nonzero(value: Value) -> Option<(BasicBlock, BasicBlock)> {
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
    let ends = |block: BasicBlock| is_end_of(begin, block.first());
    let next =
        |block: BasicBlock| Vec::from_iter(block.normal_successors().into_iter().filter(|&next| !ends(next)));
    crate::llvm::reachable(next(begin.block()), next)
}

/// The blocks that an exception from this code leads through, if it can only end the program. That is so for a `critical`
/// block, and deferred code counts on it.
pub fn unwinding_to_the_end(code: &[Value]) -> Option<Blocks> {
    let may_throw_past = |call: &Value| {
        call.is(Opcode::LLVMCall)
            && !call.has_flag("nounwind")
            && !call.callee().is_some_and(|callee| callee.has_flag("nounwind"))
            && !call.function().has_flag("nounwind")
    };
    let invokes = code.iter().filter(|call| call.is(Opcode::LLVMInvoke));
    let unwinding =
        crate::llvm::reachable(invokes.map(|call| call.block().successors()[1]), BasicBlock::successors);
    let goes_on = |step: &Value| {
        let handler = || crate::llvm::reachable([step.block()], BasicBlock::normal_successors).instructions();
        let returns = || handler().iter().any(|later| later.is(Opcode::LLVMRet));
        step.is(Opcode::LLVMResume) || step.callee_name() == "__cxa_begin_catch" && returns()
    };
    (!code.iter().any(may_throw_past) && !unwinding.instructions().iter().any(goes_on)).then_some(unwinding)
}

pub fn is_end_of(begin: Value, instruction: Value) -> bool {
    match (Construct::of(begin), Construct::of(instruction)) {
        (Some(Construct::Reduce), Some(Construct::ReduceEnd)) => true,
        (Some(Construct::Critical), Some(Construct::CriticalEnd)) => {
            begin.operand(CRITICAL_LOCK) == instruction.operand(CRITICAL_LOCK)
        }
        _ => false,
    }
}
