//! Liberty: distributing a region although some of its code needs the host.
//!
//! A worker drops a task at its first [trap](crate::analysis::traps), with all that the task did, and the host runs it
//! from its start. That is always right, so this module only judges whether it is of any use. It is not if every
//! iteration must reach a trap, and the region is then refused for that trap's reason.

use omr_support::message::Reason;
use rustc_hash::FxHashMap;

use crate::analysis::traps::is_trap;
use crate::frontend::loops::SharedLoop;
use crate::llvm::{BasicBlock, Blocks, Module, Opcode, Structure, Value, reachable};
use crate::openmp::{self, Construct};

/// The reason for each trap that a task reaches again and again. Copies of a trap share its text, which is the key.
#[derive(Default)]
pub struct Traps(FxHashMap<Value, Reason>);

/// The functions that cannot return without reaching a trap, each with the reason for one such trap.
type Doomed<'a> = FxHashMap<Value, &'a Reason>;

impl Traps {
    pub fn note(&mut self, trap: Value, refusal: Reason) {
        self.0.insert(trap.operand(1), refusal);
    }

    pub fn refuse_unavoidable(&self, module: &Module, root: Value) -> Result<(), Reason> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (mut doomed, mut waiting) = (Doomed::default(), module.defined_functions());
        while let Some(function) = waiting.pop() {
            let returns = |block: BasicBlock| block.terminator().is(Opcode::LLVMRet);
            let everywhere: Blocks = function.blocks().into_iter().collect();
            if !doomed.contains_key(&function)
                && let Some(reason) = self.bars(&doomed, function.entry(), &everywhere, returns)
            {
                doomed.insert(function, reason);
                let callers = function.users().into_iter().filter(|user| user.is_instruction());
                waiting.extend(callers.map(Value::function));
            }
        }
        let structure = Structure::of(root);
        let counters = SharedLoop::all(root).into_iter().flatten().flat_map(|each| each.counters());
        let in_each_iteration = |header: BasicBlock| {
            let repeats = |block: BasicBlock| block.normal_successors().contains(&header);
            self.bars(&doomed, header, &structure.loop_blocks(header), repeats)
        };
        let mut headers = counters.filter_map(|counter| structure.loop_around(counter.block()));
        doomed
            .get(&root)
            .copied()
            .or_else(|| headers.find_map(in_each_iteration))
            .cloned()
            .map_or(Ok(()), Err)
    }

    /// The reason for a trap, if every way from `start` to a goal passes one. Exceptions are not ways.
    fn bars<'a>(
        &'a self,
        doomed: &Doomed<'a>,
        start: BasicBlock,
        within: &Blocks,
        is_goal: impl Fn(BasicBlock) -> bool,
    ) -> Option<&'a Reason> {
        let of_call = |call: Value| match Construct::of(call) {
            _ if is_trap(call) => self.0.get(&call.operand(1)),
            Some(Construct::Fork) => doomed.get(&call.operand(openmp::FORK_FUNCTION)).copied(),
            _ => doomed.get(&call.callee()?).copied(),
        };
        let trap_in = |block: BasicBlock| block.instructions().into_iter().find_map(of_call);
        let onward = |block: BasicBlock| {
            let next = if trap_in(block).is_some() { Vec::new() } else { block.normal_successors() };
            next.into_iter().filter(|&next| within.contains(next)).collect()
        };
        let reached = reachable([start], onward);
        let blocks = || reached.as_slice().iter().copied();
        if blocks().any(|block| is_goal(block) && trap_in(block).is_none()) {
            return None;
        }
        // A function that only ends the program has no goal, and does that at most once.
        let leads_on = |block: &BasicBlock| {
            reachable([*block], BasicBlock::normal_successors).as_slice().iter().copied().any(&is_goal)
        };
        let bars_alone = |&barring: &BasicBlock| {
            let next = |block: BasicBlock| {
                block
                    .normal_successors()
                    .into_iter()
                    .filter(|&next| block != barring && within.contains(next))
                    .collect()
            };
            !reachable([start], next).as_slice().iter().any(|&block| block != barring && is_goal(block))
        };
        let first_traps =
            Vec::from_iter(blocks().filter(|block| trap_in(*block).is_some() && leads_on(block)));
        let mut all_traps = within.as_slice().iter().copied().filter(|&block| trap_in(block).is_some());
        first_traps.first().and_then(|&first| trap_in(all_traps.find(bars_alone).unwrap_or(first)))
    }
}
