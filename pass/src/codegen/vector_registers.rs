//! Moves a scalar loop's minima and maxima, with the sums that feed them, into vector registers.
//!
//! There each is one instruction instead of a comparison and a move, and runs beside the loop's address arithmetic.
//! Dynamic programming is mostly such operations. Only the first lane is used.

use std::collections::HashMap;

use super::recurrences::OPERATIONS;
use crate::llvm::{BasicBlock, Builder, Kind, Module, Opcode, Value};

/// With fewer, moving the numbers there costs more than it saves.
const LEAST_OPERATIONS: usize = 3;
const LANES: u32 = 4;

/// For a CPU with SSE4.1.
pub fn use_for_maxima(module: &Module) {
    let functions = module.defined_functions().into_iter().filter(|function| !function.has_flag("optnone"));
    for block in functions.flat_map(Value::blocks).filter(|block| block.successors().contains(block)) {
        if let Some(members) = choose(block) {
            convert(module, block, &members);
        }
    }
}

fn is_extreme(value: Value) -> bool {
    value.callee_name().strip_suffix(".i32").is_some_and(|name| OPERATIONS.contains(&name))
}

fn inputs(instruction: Value) -> Vec<Value> {
    if instruction.is_call() { instruction.arguments() } else { instruction.operands() }
}

/// The instructions to move, in order. Nothing but stores may use them in the loop, since the way back is slow.
fn choose(block: BasicBlock) -> Option<Vec<Value>> {
    let is_inside = |value: &Value| value.is_instruction() && value.block() == block;
    let can_move = |value: &Value| {
        let is_sum_or_phi =
            matches!(value.opcode(), Some(Opcode::LLVMAdd | Opcode::LLVMSub | Opcode::LLVMPHI));
        // Nothing can be put after a terminator that gives a value.
        (is_extreme(*value) || is_sum_or_phi && value.ty().kind() == Kind::Integer(32))
            && !inputs(*value).into_iter().any(Value::is_terminator)
    };
    let mut members: Vec<Value> = block.instructions().into_iter().filter(can_move).collect();
    while let Some(leaking) = members.iter().position(|member| {
        member
            .users()
            .iter()
            .any(|user| is_inside(user) && !user.is(Opcode::LLVMStore) && !members.contains(user))
    }) {
        members.remove(leaking);
    }
    let extremes = members.iter().filter(|&&member| is_extreme(member)).count();
    let is_computed_outside =
        |input: &Value| is_inside(input) && !input.is(Opcode::LLVMLoad) && !members.contains(input);
    let crossings = members.iter().flat_map(|&member| inputs(member)).filter(is_computed_outside).count();
    (extremes >= LEAST_OPERATIONS && 2 * crossings <= extremes).then_some(members)
}

fn convert(module: &Module, block: BasicBlock, members: &[Value]) {
    let vector = module.integer(32).vector(LANES);
    let (phis, others): (Vec<Value>, Vec<Value>) =
        members.iter().partition(|member| member.is(Opcode::LLVMPHI));
    let mut moved: HashMap<Value, Value> =
        phis.iter().map(|&phi| (phi, Builder::before(module, phi).phi(vector))).collect();
    let widen = |moved: &HashMap<Value, Value>, value: Value, place: Value| {
        moved
            .get(&value)
            .copied()
            .unwrap_or_else(|| Builder::before(module, place).in_first_lane(vector, value))
    };
    for &old in &others {
        let operands: Vec<Value> = inputs(old).into_iter().map(|input| widen(&moved, input, old)).collect();
        let builder = Builder::before(module, old);
        let new = match old.opcode() {
            Some(opcode @ (Opcode::LLVMAdd | Opcode::LLVMSub)) => {
                builder.binary(opcode, operands[0], operands[1])
            }
            _ => builder.call_named(
                &old.callee_name().replace(".i32", &format!(".v{LANES}i32")),
                vector,
                &operands,
            ),
        };
        moved.insert(old, new);
    }
    for &phi in &phis {
        // A block that leads here twice must give the same value both times.
        let mut given = HashMap::new();
        for (value, from) in phi.incoming() {
            moved[&phi].add_incoming(
                *given.entry(from).or_insert_with(|| widen(&moved, value, from.terminator())),
                from,
            );
        }
    }
    let after_phis = block.instructions().into_iter().find(|instruction| !instruction.is(Opcode::LLVMPHI));
    let scalars = members.iter().map(|&old| {
        let place = after_phis.filter(|_| old.is(Opcode::LLVMPHI)).unwrap_or(old);
        (old, Builder::before(module, place).first_lane(moved[&old]))
    });
    for (old, scalar) in scalars.collect::<Vec<_>>() {
        old.replace_with(scalar);
        old.erase();
    }
}
