//! Whether a region can tell how it is split. One that cannot is cut into as many tasks as suit its loop.

use std::collections::{HashMap, HashSet};

use omr_format::bundle::{Loop, Split};
use omr_format::library::Call;
use omr_format::message::Reason;

use super::external::{External, is_indirect};
use super::loops::{SharedLoop, enclosed};
use super::points_to::{Access, Effects, Object, PointsTo};
use super::reduction::Reduction;
use super::running_totals;
use crate::llvm::{Block, Blocks, Module, Opcode, Value};
use crate::openmp::{self, Construct};
use crate::{queries, source};

pub fn split(module: &Module, root: Value, memory: &PointsTo) -> Result<Split, Reason> {
    let reductions = Construct::Reduce
        .among(&root.instructions())
        .into_iter()
        .map(|call| Ok((call, Reduction::of(call)?)))
        .collect::<Result<Vec<_>, Reason>>()?;
    let shape = match &SharedLoop::all(root)[..] {
        [Some(only)] => {
            Region { module, root, memory, shared_loop: only, reductions: &reductions }.as_one_loop()
        }
        _ => None,
    };
    if shape.is_some_and(|shape| shape.last_task_waits) {
        Construct::Barrier.among(&root.instructions()).into_iter().for_each(Value::erase);
    }
    Ok(shape.map_or(Split::Team, Split::Loop))
}

/// By outlined function: the nested regions that may be spread over a node's cores.
pub fn nested_splits(module: &Module, root: Value, callable: &[Value]) -> HashMap<Value, Split> {
    let nested: HashSet<Value> =
        module.calls_of(openmp::FORK).into_iter().map(|fork| fork.operand(openmp::FORK_FUNCTION)).collect();
    let splittable = |outlined: Value| {
        let memory = PointsTo::analyse(module, outlined, callable);
        let effects = memory.all_effects(outlined.instructions());
        let prints = effects
            .accesses
            .iter()
            .any(|access| access.writes && memory.objects_of(access).any(|object| object == Object::Runtime));
        let needs_log = |instruction: &Value| {
            queries::synchronises(*instruction)
                || Construct::of(*instruction) == Some(Construct::Barrier)
                || External::called_by(*instruction).is_some_and(External::prints)
        };
        (!prints && !effects.instructions.iter().any(needs_log))
            .then(|| Some((outlined, split(module, outlined, &memory).ok()?)))?
    };
    nested
        .into_iter()
        .filter(|&outlined| outlined != root && outlined.is_function() && !outlined.is_declaration())
        .filter_map(splittable)
        .collect()
}

struct Region<'a> {
    module: &'a Module,
    root: Value,
    memory: &'a PointsTo,
    shared_loop: &'a SharedLoop,
    reductions: &'a [(Value, Reduction)],
}

impl Region<'_> {
    fn as_one_loop(&self) -> Option<Loop> {
        let (start, body) = (self.shared_loop.start, &self.shared_loop.body);
        let own_team = self
            .memory
            .effects(self.root.instructions(), |call| Construct::of(call) != Some(Construct::Fork));
        let barriers = Construct::Barrier.among(&self.root.instructions());
        let after_start = start.block().onward(|_| false);
        // Clang puts one before a loop whose last task overwrites what the others start from.
        let guards_first_values = |barrier: &Value| {
            !after_start.contains(barrier.block()) && barrier.metadata(source::IMPLICIT).is_some()
        };
        if !Construct::TeamQuery.among(&own_team.instructions).is_empty()
            || after_start.contains(start.block())
            || !barriers.iter().all(guards_first_values)
        {
            return None;
        }

        let mut elsewhere: Blocks =
            self.shared_loop.copies_out().iter().flat_map(Blocks::as_slice).copied().collect();
        elsewhere.extend(self.reductions.iter().flat_map(|(call, _)| enclosed(*call).as_slice().to_vec()));
        let outside: Blocks = self
            .root
            .blocks()
            .into_iter()
            .filter(|&block| !body.contains(block) && !elsewhere.contains(block))
            .collect();
        let around = self.memory.all_effects(outside.instructions());
        let inside = self.memory.all_effects(body.instructions());
        let is_plain_setup = self.is_repeatable(&outside, &around.instructions)
            && !around.accesses.iter().any(|access| self.memory.writes_shared(access))
            && self.only_initialises_reductions(&around.accesses);
        let set_up = self.written_variables(&around.accesses);
        if !is_plain_setup
            || !set_up.is_disjoint(&self.written_variables(&inside.accesses))
            || self.may_write_unseen(&set_up, &inside)
            || self.carries_value()
            || self
                .reductions
                .iter()
                .any(|(_, reduction)| running_totals::are_shown(self.memory, body, &reduction.items))
        {
            return None;
        }
        Some(Loop {
            light: self.is_light(),
            fusable: self
                .reductions
                .iter()
                .all(|(_, reduction)| reduction.is_exact(self.module, self.memory, &inside.accesses)),
            last_task_waits: !barriers.is_empty(),
            setup_bytes: set_up.iter().map(|variable| variable.allocated_type().bytes(self.module)).sum(),
        })
    }

    fn is_item(&self, object: Object) -> bool {
        matches!(object, Object::Stack(variable) if self.reductions.iter().any(|(_, reduction)| reduction.items.contains(&variable)))
    }

    /// Whether the code around the loop is cheap and invisible, however often it runs.
    fn is_repeatable(&self, outside: &Blocks, instructions: &[Value]) -> bool {
        let is_invisible = |instruction: &Value| match External::called_by(*instruction) {
            None => {
                !is_indirect(*instruction)
                    && instruction.callee().is_none_or(|callee| {
                        !callee.blocks().into_iter().collect::<Blocks>().has_cycle(|_| false)
                    })
            }
            Some(External::OpenMp(construct)) => {
                !matches!(construct, Construct::Fork | Construct::NewTask | Construct::Critical)
            }
            Some(External::Intrinsic | External::Library(Call::Math)) => true,
            // The path by which an exception ends the program.
            Some(_) => ["__cxa_begin_catch", "_ZSt9terminatev"].contains(&instruction.callee_name().as_str()),
        };
        let initialises_item = |block: Block| {
            let accesses = self.memory.all_effects(block.instructions()).accesses;
            accesses.iter().any(|access| {
                access.writes && self.memory.objects_of(access).any(|object| self.is_item(object))
            })
        };
        instructions.iter().all(is_invisible) && !outside.has_cycle(initialises_item)
    }

    /// Anything more, as in `{ sum += 1; ... }`, would count once per task.
    fn only_initialises_reductions(&self, around: &[&Access]) -> bool {
        let on_items: Vec<&&Access> = around
            .iter()
            .filter(|access| self.memory.objects_of(access).any(|object| self.is_item(object)))
            .collect();
        // The fields of one element are written in one block, and no two writes there have the same address.
        let is_one_initialiser = |a: &Access, b: &Access| {
            a.instruction.block() == b.instruction.block()
                && a.pointer != b.pointer
                && a.instruction.block().successors().contains(&a.instruction.block())
        };
        on_items.iter().enumerate().all(|(index, a)| {
            a.writes
                && on_items[..index]
                    .iter()
                    .all(|b| !self.memory.accesses_overlap(a, b) || is_one_initialiser(a, b))
        })
    }

    /// The region's own stack variables, besides those of reductions and of the loop's bounds.
    fn written_variables(&self, accesses: &[&Access]) -> HashSet<Value> {
        let written = accesses
            .iter()
            .filter(|access| access.writes)
            .flat_map(|access| self.memory.objects_of(access))
            .filter(|&object| !self.is_item(object));
        let variables = written
            .filter_map(|object| if let Object::Stack(variable) = object { Some(variable) } else { None });
        variables
            .filter(|variable| {
                variable.function() == self.root && !self.shared_loop.bounds.contains(variable)
            })
            .collect()
    }

    /// An address in shared memory may come back by another path, and a pointer may call a function that only the host has.
    fn may_write_unseen(&self, variables: &HashSet<Value>, inside: &Effects<'_>) -> bool {
        if variables.is_empty() {
            return false;
        }
        let is_variable =
            |object: Object| matches!(object, Object::Stack(variable) if variables.contains(&variable));
        let pointer_calls: Vec<Value> =
            inside.instructions.iter().copied().filter(|&call| is_indirect(call)).collect();
        let gives_away = |access: &Access| {
            access.writes
                && (!pointer_calls.is_empty() || self.memory.is_shared(access))
                && access.carried.iter().any(|&id| is_variable(self.memory.object(id)))
        };
        let mut arguments = pointer_calls.iter().flat_map(|call| call.arguments());
        self.memory.all_effects(self.root.instructions()).accesses.into_iter().any(gives_away)
            || arguments.any(|argument| self.memory.targets(argument).any(is_variable))
    }

    /// Whether an iteration may read what an earlier one left in a variable, as with a `firstprivate` seed.
    fn carries_value(&self) -> bool {
        let body = &self.shared_loop.body;
        let counters = self.shared_loop.counters();
        if counters.is_empty() {
            return true;
        }
        let beside_counters = counters.iter().flat_map(|counter| counter.block().instructions());
        let mut waiting: Vec<Value> = beside_counters
            .filter(|phi| phi.is(Opcode::LLVMPHI) && !counters.contains(phi) && has_first_value(*phi))
            .collect();
        let mut seen = HashSet::new();
        while let Some(value) = waiting.pop() {
            for user in
                value.users().into_iter().filter(|user| body.contains(user.block()) && seen.insert(*user))
            {
                // A conditional assignment only passes the old value on.
                let passes_on =
                    user.is(Opcode::LLVMPHI) || (user.is(Opcode::LLVMSelect) && user.operand(0) != value);
                if !passes_on {
                    return true;
                }
                waiting.push(user);
            }
        }
        false
    }

    fn is_light(&self) -> bool {
        let body = &self.shared_loop.body;
        let headers: Vec<Block> = self.shared_loop.counters().into_iter().map(Value::block).collect();
        let is_cheap = |instruction: &Value| {
            let is_cheap_call = matches!(
                External::called_by(*instruction),
                Some(
                    External::Intrinsic
                        | External::Library(Call::Math | Call::End)
                        | External::OpenMp(
                            Construct::NextChunk | Construct::Critical | Construct::CriticalEnd
                        )
                )
            );
            !instruction.is_call()
                || is_cheap_call
                || instruction.block().terminator().is(Opcode::LLVMUnreachable)
        };
        !body.has_cycle(|block| headers.contains(&block)) && body.instructions().iter().all(is_cheap)
    }
}

/// Whether a variable is initialised when its loop is entered.
fn has_first_value(value: Value) -> bool {
    if !value.is(Opcode::LLVMPHI) {
        return !value.is_undefined();
    }
    let before = value.block().avoidable();
    value.incoming().into_iter().any(|(first, from)| before.contains(from) && has_first_value(first))
}
