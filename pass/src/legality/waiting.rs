//! Liberty: letting a task compute with a value that may be stale, until the check after its end.
//!
//! The check needs the task to end. A task that crashes gives the region back. So does one whose loop, steered by a watched
//! value, goes on for very long: such loops are *bounded*. A loop that plainly waits for another thread would only
//! ever end in that way, so its region is refused here.

use omr_support::message::{Number, Reason};
use rustc_hash::{FxHashMap, FxHashSet};

use super::sections::refusal;
use crate::analysis::inner_loops::InnerLoops;
use crate::analysis::points_to::{Access, PointsTo};
use crate::llvm::{BasicBlock, Blocks, Opcode, Value};
use crate::openmp::Construct;

/// The branches and choices that a value feeds, and the calls, returns and stores that take it out of sight.
pub fn decisions(value: Value) -> Vec<Value> {
    const MOST_USES: usize = 2_000;
    let (mut waiting, mut seen, mut found) = (value.users(), FxHashSet::default(), Vec::new());
    while let Some(user) = waiting.pop() {
        if !seen.insert(user) {
            continue;
        }
        let is_lost = seen.len() > MOST_USES;
        let is_call = user.is_call() && !user.callee().is_some_and(Value::is_intrinsic);
        if user.is_terminator()
            || user.is(Opcode::LLVMSelect)
            || user.is(Opcode::LLVMStore)
            || is_call
            || is_lost
        {
            found.push(user);
        }
        waiting.extend(
            user.users().into_iter().filter(|_| !is_lost && (!is_call || user.computes_with_reals())),
        );
    }
    found
}

/// Each function's, found once.
#[derive(Default)]
pub struct Loops(FxHashMap<Value, InnerLoops>);

impl Loops {
    pub fn of(&mut self, function: Value) -> &InnerLoops {
        self.0.entry(function).or_insert_with(|| InnerLoops::of(function))
    }

    /// The header of the loop that a decision may keep going for ever. One that counts up to a bound ends by itself.
    pub fn kept_going_by(&mut self, decision: Value) -> Option<BasicBlock> {
        let loops = self.of(decision.function());
        let counts = |test: Value| {
            let is_counter = |side: Value| loops.structure.recurrence(side).is_some();
            let is_stepped = |side: Value| side.is(Opcode::LLVMAdd) && is_counter(side.operand(0));
            test.predicate().is_some()
                && test.operands().into_iter().any(|side| is_counter(side) || is_stepped(side))
        };
        let is_branch = decision.is(Opcode::LLVMBr) || decision.is(Opcode::LLVMSwitch);
        let steers =
            is_branch && loops.is_left_from(decision.block()) && !decision.condition().is_some_and(counts);
        loops.around(decision.block()).filter(|_| steers)
    }
}

/// A loop whose rounds are counted.
pub struct Bounded {
    pub header: BasicBlock,
    /// The blocks that lead into it.
    pub entries: Vec<BasicBlock>,
}

/// `under_lock` are the accesses of the `critical` blocks that stay in the task. `unguarded` is what follows a deferred
/// block that may end the program, and so may have been meant to keep the task from going on.
pub fn bounded_loops(
    memory: &PointsTo,
    watched: &[&Access],
    under_lock: &[&Access],
    unguarded: &[Value],
    loops: &mut Loops,
) -> Result<Vec<Bounded>, Reason> {
    let mut steered_by = |load: Value| -> Vec<BasicBlock> {
        let all = if load.is(Opcode::LLVMLoad) { decisions(load) } else { Vec::new() };
        all.into_iter().filter_map(|decision| loops.kept_going_by(decision)).collect()
    };
    let holds = |header: BasicBlock, construct: Construct, loops: &mut Loops| {
        let body = loops.of(header.function()).structure.loop_blocks(header);
        body.as_slice().iter().any(|block| Construct::of(block.first()) == Some(construct))
    };
    let locked: Vec<_> = under_lock
        .iter()
        .filter(|access| memory.is_shared(access))
        .map(|access| (access, steered_by(access.instruction)))
        .collect();
    let stale: Vec<_> = watched.iter().map(|access| (access, steered_by(access.instruction))).collect();

    for (access, headers) in locked {
        if headers.into_iter().any(|header| holds(header, Construct::Critical, loops)) {
            return Err(refusal(&format!(
                "it waits in a loop for {} to change under a `critical`, so tasks would have to see other threads' writes; \
                 wait before the region",
                memory.name_of(access)
            )));
        }
    }
    let mut headers = Blocks::default();
    for (watched, steered) in stale {
        if steered.iter().any(|&header| holds(header, Construct::Barrier, loops)) {
            return Err(Number::BARRIER.because(format!(
                "{} decides whether its barriers are repeated, and may change between them; \
                 put that loop around the region",
                memory.name_of(watched)
            )));
        }
        headers.extend(steered);
    }
    headers.extend(
        unguarded.iter().filter(|last| last.is_terminator()).filter_map(|&last| loops.kept_going_by(last)),
    );
    let mut bounded = |header: BasicBlock| {
        let body = loops.of(header.function()).structure.loop_blocks(header);
        Bounded {
            header,
            entries: header.predecessors().into_iter().filter(|&from| !body.contains(from)).collect(),
        }
    };
    Ok(headers.as_slice().iter().map(|&header| bounded(header)).collect())
}
