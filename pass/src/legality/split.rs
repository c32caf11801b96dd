//! Liberty: cutting a loop into more tasks than its team has threads.
//!
//! A task then runs the whole region for a run of iterations. That gives what OpenMP would, if the program cannot tell
//! one run of iterations from a thread's share:
//!
//! - there is one work-sharing loop, run once, and nothing asks about the team or uses thread-local data;
//! - the user has not fixed both the team and a static schedule, which would tell each iteration's thread;
//! - under static chunks, whose threads follow from the team's size alone, each write goes to the iteration's own element,
//!   which no other iteration may read;
//! - no function behind a pointer that the mapper lacks asks about the team or, under a static schedule, may keep state
//!   for each thread, and none can reach a reduction's variable;
//! - the code around the loop may run any number of times, since it only sets up private data, and cheaply;
//! - no iteration uses what an earlier one on its thread left ([`super::carried`]), or how far a reduction has come
//!   ([`super::folds`]).
//!
//! Any other region gets one task for each thread, with the iterations that libomp would give that thread.

use omr_abi::bundle::{Loop, Split};
use omr_libcalls::Call;
use omr_support::message::Reason;
use rustc_hash::{FxHashMap, FxHashSet};

use super::carried::Carried;
use super::{Region, folds, words};
use crate::analysis::external::{External, is_indirect};
use crate::analysis::inner_loops::InnerLoops;
use crate::analysis::points_to::{Access, Object, PointsTo};
use crate::analysis::unseen::ThreadUse;
use crate::analysis::{footprints, order, running_totals, thread_state};
use crate::frontend::loops::{SharedLoop, enclosed};
use crate::frontend::recognise::FIXED_TEAM;
use crate::frontend::reduction::Reduction;
use crate::frontend::source;
use crate::llvm::{BasicBlock, Blocks, Module, Opcode, Value};
use crate::openmp::{self, Construct};
use crate::queries::{self, display_name};

/// An inner loop that runs no more often than this leaves its iteration light.
const SHORT_TRIP: u32 = 8;
/// Each nested region is analysed by itself. Any further one keeps to one thread.
const MOST_NESTED_REGIONS: usize = 16;

pub struct NestedShape {
    pub split: Split,
    /// It prints or synchronises, which the threads of a split region could not put in order.
    pub needs_log: bool,
}

/// Also tells why a region is split by thread.
pub fn decide(region: Region<'_>, memory: &PointsTo) -> Result<(Split, &'static str), Reason> {
    let Region { module, root, .. } = region;
    let reductions = Construct::Reduce
        .among(&root.instructions())
        .into_iter()
        .map(|call| Ok((call, Reduction::of(call)?)))
        .collect::<Result<Vec<_>, Reason>>()?;
    let shape = match &SharedLoop::all(root)[..] {
        _ if memory.is_exhausted => Err("its pointers could not be followed"),
        [Some(only)] => {
            let (callable, loops) = (region.callable, &InnerLoops::of(root));
            let unseen = region.unseen.thread_use;
            OneLoop {
                module,
                root,
                callable,
                unseen,
                memory,
                loops,
                shared_loop: only,
                reductions: &reductions,
            }
            .shape()
        }
        _ => Err("it is not one work-sharing loop"),
    };
    let by_team = |why: &'static str| {
        log::debug!("the region in `{}` is split by thread: {why}", display_name(root));
        (Split::Team, why)
    };
    Ok(shape.map_or_else(by_team, |shape| (Split::Loop(shape), "")))
}

/// By outlined function.
pub fn nested_shapes(region: Region<'_>) -> FxHashMap<Value, NestedShape> {
    let shape = |outlined: Value| {
        let nested = Region { root: outlined, ..region };
        let memory = nested.analyse();
        let effects = memory.all_effects(outlined.instructions());
        let prints = |access: &&Access| access.writes && memory.objects_of(access).any(Object::is_stream);
        let needs_log = |instruction: &Value| {
            queries::synchronises(*instruction)
                || Construct::of(*instruction) == Some(Construct::Barrier)
                || External::called_by(*instruction).is_some_and(External::prints)
        };
        let needs_log = effects.accesses.iter().any(prints) || effects.instructions.iter().any(needs_log);
        Some((outlined, NestedShape { split: decide(nested, &memory).ok()?.0, needs_log }))
    };
    let forked =
        region.module.calls_of(openmp::FORK).into_iter().map(|fork| fork.operand(openmp::FORK_FUNCTION));
    let mut seen = FxHashSet::from_iter([region.root]);
    let outlined = forked
        .filter(|&outlined| outlined.is_function() && !outlined.is_declaration() && seen.insert(outlined));
    outlined.take(MOST_NESTED_REGIONS).filter_map(shape).collect()
}

struct OneLoop<'a> {
    module: &'a Module,
    root: Value,
    callable: &'a [Value],
    /// Of what else a pointer may lead to.
    unseen: ThreadUse,
    memory: &'a PointsTo,
    loops: &'a InnerLoops,
    shared_loop: &'a SharedLoop,
    reductions: &'a [(Value, Reduction)],
}

impl OneLoop<'_> {
    /// An error says why the loop keeps the team's split.
    fn shape(&self) -> Result<Loop, &'static str> {
        let Self { module, root, memory, loops, shared_loop, .. } = *self;
        let require = |holds: bool, otherwise: &'static str| if holds { Ok(()) } else { Err(otherwise) };
        let (start, body) = (shared_loop.start, &shared_loop.body);
        let mut own_code = root.instructions();
        if memory.all_effects(root.instructions()).instructions.into_iter().any(is_indirect) {
            // After a cast, a pointer may lead to any of them.
            own_code.extend(self.callable.iter().flat_map(|function| function.instructions()));
        }
        let own_team = memory.effects(own_code, |call| Construct::of(call) != Some(Construct::Fork));
        let (barriers, after_start) =
            (Construct::Barrier.among(&root.instructions()), start.block().onward(|_| false));
        // Clang puts one before a loop whose last task overwrites what the others start from.
        let guards_first_values = |barrier: &Value| {
            !after_start.contains(barrier.block()) && barrier.metadata(source::IMPLICIT).is_some()
        };
        require(Construct::TeamQuery.among(&own_team.instructions).is_empty(), "it asks about its team")?;
        let reached = memory.all_effects(own_team.instructions.clone()).instructions;
        require(!reached.into_iter().any(queries::uses_thread_local), "it uses thread-local data")?;
        require(!after_start.contains(start.block()), "its loop is repeated")?;
        require(barriers.iter().all(guards_first_values), "it has a barrier")?;
        require(
            !shared_loop.may_be_static() || root.attribute(FIXED_TEAM).is_none(),
            "its team and schedule are fixed",
        )?;

        let mut elsewhere: Blocks =
            shared_loop.copies_out(&loops.structure).iter().flat_map(Blocks::as_slice).copied().collect();
        elsewhere.extend(self.reductions.iter().flat_map(|(call, _)| enclosed(*call).as_slice().to_vec()));
        let outside: Blocks = root
            .blocks()
            .into_iter()
            .filter(|&block| !body.contains(block) && !elsewhere.contains(block))
            .collect();
        let (around, inside) =
            (memory.all_effects(outside.instructions()), memory.all_effects(body.instructions()));
        let is_plain_setup = self.is_repeatable(&outside, &around.instructions)
            && !around.accesses.iter().any(|access| memory.writes_shared(access))
            && self.only_initialises_reductions(&around.accesses);
        require(is_plain_setup, "it does work outside its loop")?;

        let (set_up, whole) =
            (self.written_variables(&around.accesses), memory.all_effects(root.instructions()));
        let carried = Carried { module, memory, structure: &loops.structure, shared_loop, inside: &inside };
        let is_exempt =
            |variable: Value| self.is_item(Object::Stack(variable)) || shared_loop.bounds.contains(&variable);
        require(!carried.in_values(), "a private value may be carried between iterations")?;
        require(
            !carried.in_variables(&whole, &set_up, is_exempt),
            "private memory may be carried between iterations",
        )?;
        require(!carried.in_errno(&around.instructions), "`errno` may be carried between iterations")?;
        require(!carried.in_shared_elements(), "neighbouring iterations update one element")?;
        require(!self.shows_running_total(), "a running total has effects")?;
        require(
            !inside.instructions.iter().any(|&call| thread_state::sets_floating_point_mode(call)),
            "an iteration may leave its thread in another floating-point mode",
        )?;
        let folds = |(reduce, reduction): &(Value, Reduction)| {
            reduction.items.iter().all(|&item| folds::only_folds(memory, *reduce, item, &inside.accesses))
        };
        require(self.reductions.iter().all(folds), "a reduction's variable is not only folded into")?;
        require(
            !memory.lent(&whole, &inside).into_iter().any(|object| self.is_item(object)),
            "a function behind a pointer may do more than fold into a reduction's variable",
        )?;
        require(
            !shared_loop.may_deal_static_chunks() || self.writes_own_elements(&inside.accesses),
            "its static chunks tell each iteration's thread, and it may write what another iteration does",
        )?;
        let calls_by_pointer =
            inside.instructions.iter().any(|&call| is_indirect(call) || memory.may_run_unseen(call));
        let may_tell = self.unseen.sees_team || self.unseen.may_keep_state && shared_loop.may_be_static();
        require(!calls_by_pointer || !may_tell, "a function behind a pointer may tell its threads apart")?;
        require(
            !calls_by_pointer || !shared_loop.may_deal_static_chunks(),
            "its static chunks tell each iteration's thread, which a function behind a pointer may ask for",
        )?;
        Ok(Loop {
            light: self.is_light(),
            fusable: self
                .reductions
                .iter()
                .all(|(_, reduction)| reduction.is_exact(self.module, self.memory, &inside.accesses)),
            last_task_waits: !barriers.is_empty(),
            setup_bytes: set_up.iter().map(|variable| variable.allocated_type().bytes(self.module)).sum(),
        })
    }

    fn shows_running_total(&self) -> bool {
        let items = self
            .reductions
            .iter()
            .flat_map(|(reduce, reduction)| reduction.items.iter().map(|&item| (*reduce, item)));
        let all: Vec<Value> = items.clone().map(|(_, item)| item).collect();
        let are_shown = |items: &[Value], others: &[Value]| {
            running_totals::are_shown(self.memory, self.loops, &self.shared_loop.body, items, others)
        };
        // `folds` shows of a sum or a product that it reaches no other item.
        let mut compared = items.filter(|&(reduce, item)| !folds::is_arithmetic(self.memory, reduce, item));
        let reaches_other = |(_, item): (Value, Value)| {
            are_shown(&[item], &Vec::from_iter(all.iter().copied().filter(|&other| other != item)))
        };
        !all.is_empty() && are_shown(&all, &[]) || all.len() > 1 && compared.any(reaches_other)
    }

    /// Whether each plain write to shared memory moves with the iteration.
    fn writes_own_elements(&self, accesses: &[&Access]) -> bool {
        let memory = self.memory;
        let locked = order::under_locks(memory, self.root);
        let inference = footprints::inference(self.module, self.root);
        let moves = |write: &Access| {
            inference
                .whole(write.pointer)
                .and_then(|address| words::stride(&address))
                .is_some_and(|stride| stride != 0)
        };
        let mut writes = accesses.iter().filter(|access| memory.writes_shared(access));
        writes
            .all(|write| write.instruction.is_atomic() || locked.contains(&write.instruction) || moves(write))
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
        let initialises_item = |block: BasicBlock| {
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
                    .all(|b| !self.memory.must_overlap(a, b) || is_one_initialiser(a, b))
        })
    }

    /// The region's own stack variables, besides those of reductions and of the loop's bounds.
    fn written_variables(&self, accesses: &[&Access]) -> FxHashSet<Value> {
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

    fn is_light(&self) -> bool {
        let body = &self.shared_loop.body;
        let structure = &self.loops.structure;
        let is_short = |header: BasicBlock| {
            let is_innermost = structure
                .loop_blocks(header)
                .as_slice()
                .iter()
                .all(|&block| structure.loop_around(block) == Some(header));
            is_innermost && structure.trip_count(header).is_some_and(|trip| trip <= SHORT_TRIP)
        };
        let mut headers: Vec<BasicBlock> =
            self.shared_loop.counters().into_iter().map(Value::block).collect();
        headers.extend(
            body.as_slice()
                .iter()
                .filter(|&&block| self.loops.around(block) == Some(block) && is_short(block)),
        );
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
