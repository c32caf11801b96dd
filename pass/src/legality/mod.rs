//! Decides whether a region can be distributed, and which liberties may be taken with it. Nothing here changes the IR.
//!
//! Each liberty has a module, which opens with the argument for it. Where the argument fails, the region keeps what
//! OpenMP would do: the team's split, its barriers, and the order of its updates.
//!
//! | Liberty | Module |
//! |---|---|
//! | Cutting a loop finer than the team | [`split`], [`carried`], [`folds`], [`selections`] |
//! | Running neighbouring tasks as one | [`reductions`] |
//! | Keeping a claim that iterations are independent | [`independence`] |
//! | Running `critical` and `atomic` late, and combining updates | [`sections`], [`updates`], [`deferral`] |
//! | Applying a reduction at the end of its phase | [`deferral`] |
//! | Taking a destructor, or a look at a counter, into deferred code | [`dying`], [`lookers`] |
//! | Running `ordered` blocks in task order | [`ordered`] |
//! | Setting a variable such as `changed` once for each task | [`marks`] |
//! | Making a counter that has no lock atomic | [`counters`] |
//! | Leaving an access unwatched, and barriers out on workers | [`watches`], [`crossings`] |
//! | Computing with a value that may be stale | [`waiting`] |
//! | Giving each task its own C++ streams | [`stand_ins`], [`formats`] |
//! | Merging workers' changes byte by byte | [`words`] |
//! | Letting a worker find the allocations that tasks leave behind | [`left_behind`] |
//! | Reading a `volatile` away from the host | [`flags`] |
//! | Distributing a region although some of its code needs the host | [`traps`] |

mod carried;
pub mod counters;
mod crossings;
mod deferral;
pub mod dying;
mod flags;
mod folds;
mod formats;
mod independence;
mod lasting;
pub mod lazy;
mod left_behind;
pub mod lookers;
pub mod marks;
mod ordered;
mod reductions;
mod remarks;
mod running_values;
pub mod sections;
mod selections;
mod split;
mod stand_ins;
pub mod traps;
pub mod updates;
mod waiting;
mod watches;
mod words;

use omr_abi::bundle::{NestedTeams, Site, SiteKind, Split};
use omr_abi::finding::Finding;
use omr_abi::footprint::{ExactAccess, Footprint};
use omr_abi::log::Stream;
use omr_libcalls::Call;
use omr_support::message::{Number, Reason};
use rustc_hash::FxHashMap;

pub use self::deferral::decide as defer;
pub use self::formats::FormatSetting;
pub use self::lasting::Lasting;
use self::left_behind::Disguises;
pub use self::watches::{Checks, Proof};
use crate::analysis::external::{External, is_indirect, is_output};
use crate::analysis::origins::Origins;
use crate::analysis::points_to::{Effects, Object, PointsTo};
use crate::analysis::thread_state::{counts_exceptions, may_see_errno, sets_floating_point_mode};
use crate::analysis::traps::is_trapped;
use crate::analysis::unseen::Unseen;
use crate::analysis::{dependence, files, footprints};
use crate::frontend::reduction::Reduction;
use crate::frontend::source::{SERIALISED, UNSPLIT};
use crate::llvm::{Module, Opcode, Type, Value};
use crate::openmp::{self, Construct};

/// A copy of a region and of all that it may call.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub module: &'a Module,
    /// The outlined function.
    pub root: Value,
    /// What a call through a pointer may reach.
    pub callable: &'a [Value],
    pub origins: &'a Origins,
    /// What else such a call may reach on the host.
    pub unseen: &'a Unseen,
}

impl Region<'_> {
    pub fn analyse(self) -> PointsTo {
        PointsTo::analyse(self.module, self.root, self.callable, self.unseen, self.origins)
    }
}

/// The decisions that come before deferred code is set apart.
pub struct Shape {
    pub split: Split,
    why_by_team: &'static str,
    /// It has `ordered` blocks.
    is_ordered: bool,
    /// By outlined function.
    nested: FxHashMap<Value, split::NestedShape>,
    /// Barriers whose purpose [`omr_abi::bundle::Loop::last_task_waits`] serves.
    pub replaced_barriers: Vec<Value>,
    /// Accesses that must not be called independent of other iterations.
    pub dependent: Vec<Value>,
    /// The first and the last instruction of each copying out that must become a critical section.
    pub late_copies: Vec<[Value; 2]>,
}

/// The call that stands for a reduction's or a critical section's code.
pub struct Outlined {
    pub call: Value,
    pub reduction: Option<Reduction>,
}

/// A call whose callee runs on the host, in task order.
pub struct Deferred {
    pub call: Value,
    /// The call's arguments by index, in the order that `site` describes.
    pub input_order: Vec<usize>,
    /// The variables on the task's stack that it needs.
    pub captured: Vec<Value>,
    /// Clang's reduction function.
    pub combine: Option<Value>,
    /// Present if it is a reduction that takes its turn among the `critical` blocks: the lock that it must hold, as they do.
    pub reduction_lock: Option<Value>,
    pub site: Site,
    /// Why a guarded replay could not run it.
    pub unguardable: Option<Reason>,
    /// It may print to a C++ stream of the program's.
    pub prints_to_stream: bool,
}

/// A `parallel` inside the region.
pub struct Nested {
    pub fork: Value,
    pub split: Split,
    pub calls_by_pointer: bool,
}

/// How a region that can be distributed is to be run.
pub struct Plan {
    pub split: Split,
    pub deferred: Vec<Deferred>,
    pub checks: Checks,
    /// The loads that workers must ask the host for.
    pub polled: Vec<Value>,
    /// The address computations at which workers give the region back.
    pub disguises: Vec<Value>,
    pub lasting: Lasting,
    pub format_settings: Vec<FormatSetting>,
    pub footprints: Vec<Footprint>,
    pub has_all_footprints: bool,
    pub exact_accesses: Vec<ExactAccess>,
    pub nested: Vec<Nested>,
    pub nested_teams: NestedTeams,
    pub stores_library_pointers: bool,
    pub reads_clock: bool,
    pub uses_files: bool,
    pub calls_by_pointer: bool,
    /// The types of the calls through pointers that may reach code which only the host has.
    pub unseen_calls: Vec<Type>,
    pub logs: bool,
    pub is_ordered: bool,
    /// For `-Rpass=omr`. The first tells what was extracted.
    pub remarks: Vec<String>,
    pub findings: Vec<Finding>,
    pub written_through: Vec<String>,
}

impl Plan {
    /// As [`omr_abi::bundle::Traits::tracks_heap`].
    pub fn tracks_heap(&self) -> bool {
        self.deferred.iter().any(|each| matches!(each.site.kind, SiteKind::Critical { reads_heap: true, .. }))
    }
}

pub fn fault(error: String) -> Reason {
    Number::COMPILER_FAULT.because(format!("a fault in OpenMR: {}; please report it", error.trim()))
}

pub fn shape(region: Region<'_>, memory: &PointsTo) -> Result<Shape, Reason> {
    sections::refuse_handlers(region.root, memory)?;
    let (split, why_by_team) = match region.unseen.thread_use.sees_team {
        true => (Split::Team, "code that only the host has may ask about its team"),
        false => split::decide(region, memory)?,
    };
    let is_ordered = ordered::check(region, memory, split)?;
    let barriers = || Construct::Barrier.among(&region.root.instructions());
    Ok(Shape {
        split,
        why_by_team,
        is_ordered,
        nested: if memory.is_exhausted { FxHashMap::default() } else { split::nested_shapes(region) },
        replaced_barriers: if split == Split::Team { Vec::new() } else { barriers() },
        dependent: independence::dependent_accesses(region.module, memory),
        late_copies: if split == Split::Team {
            sections::late_copies(region.root, memory)
        } else {
            Vec::new()
        },
    })
}

pub fn plan(
    region: Region<'_>,
    memory: &PointsTo,
    shape: &Shape,
    deferred: Vec<Deferred>,
) -> Result<Plan, Reason> {
    let Region { module, root, .. } = region;
    let in_task = memory.effects_without(root.instructions(), deferred.iter().map(|deferred| deferred.call));
    crossings::refuse_plain_ones(module, root, memory, &deferred)?;
    stand_ins::refuse_other_uses(region, memory)?;
    let format_settings = formats::check(region, memory, &deferred)?;
    let polled = flags::polled_loads(region, memory, &in_task)?;
    let checks = watches::decide(region, memory, &in_task, &deferred)?;
    let Disguises { trapped: disguises, leased } = left_behind::disguises(memory, &in_task, checks.defers)?;
    let lasting = lasting::allocations(memory, &in_task, &checks.own, &leased);
    dependence::check(module, root, memory)?;

    let mut split = shape.split;
    if let Split::Loop(shape) = &mut split {
        // Each task starts its streams' formats afresh.
        let has_streams = Stream::ALL
            .iter()
            .filter_map(|stream| stream.object_name())
            .any(|name| module.global(name).is_some());
        shape.fusable &= !updates::has_float_updates(module) && !has_streams;
    }
    let shared: Vec<_> = in_task.accesses.iter().copied().filter(|access| memory.is_shared(access)).collect();
    let is_plain = is_closed(&in_task) && split != Split::Team && !checks.defers;
    let is_replayed = |deferred: &Deferred| matches!(deferred.site.kind, SiteKind::Critical { .. });
    let uses_thread_state = |&step: &Value| {
        may_see_errno(memory, step) || sets_floating_point_mode(step) || counts_exceptions(step)
    };
    let everything = memory.all_effects(root.instructions()).instructions;
    let uses_files =
        everything.iter().any(|&call| files::usage(call).is_some() || files::may_print_to_file(call))
            || region.callable.iter().any(|function| function.name() == "fclose");
    // The threads of a split region share no such state, no files, no log, and no record of allocations or of what to take back.
    let may_split_nested = !checks.barriers
        && !checks.defers
        && !checks.deferred
        && !checks.speculates
        && disguises.is_empty()
        && !lasting.must_be_leased
        && !uses_files
        && !deferred.iter().any(is_replayed)
        && !in_task.instructions.iter().any(uses_thread_state);
    let (nested, nested_teams) = nested(module, memory, shape, may_split_nested);
    if region.unseen.thread_use.sets_nesting && nested_teams != NestedTeams::Unseen {
        return Err(Number::OPENMP_CONSTRUCT.because(
            "a function behind a pointer may turn nesting on for a `parallel` inside it; do that before the region",
        ));
    }
    Ok(Plan {
        split,
        footprints: if split == Split::Team { Vec::new() } else { footprints::infer(module, root) },
        has_all_footprints: footprints::are_complete(module, root, &shared),
        exact_accesses: is_plain
            .then(|| footprints::exact(module, root, &shared))
            .flatten()
            .unwrap_or_default(),
        nested,
        nested_teams,
        unseen_calls: in_task
            .instructions
            .iter()
            .filter(|&&call| memory.may_run_unseen(call) && !is_trapped(call))
            .map(|call| call.call_type())
            .collect(),
        stores_library_pointers: memory.is_exhausted
            || asks_library_exception(&in_task)
            || memory.accesses.iter().any(|access| memory.leaks(access, Object::is_library)),
        reads_clock: in_task.instructions.iter().any(|call| omr_libcalls::reads_clock(&call.callee_name())),
        uses_files,
        calls_by_pointer: in_task
            .instructions
            .iter()
            .any(|&call| is_indirect(call) || memory.may_run_unseen(call)),
        logs: in_task.instructions.iter().copied().any(is_output) || deferred.iter().any(is_replayed),
        is_ordered: shape.is_ordered,
        remarks: remarks::describe(
            root,
            split,
            memory,
            &deferred,
            module.defined_functions().len() - deferred.len(),
        ),
        written_through: remarks::written_through(memory, &in_task),
        findings: remarks::costs(shape, memory, &deferred, &checks, &lasting, &disguises),
        deferred,
        checks,
        polled,
        disguises,
        lasting,
        format_settings,
    })
}

/// The library's own exceptions are not followed, and their `what` returns a text of the library's.
fn asks_library_exception(in_task: &Effects<'_>) -> bool {
    let catches = |call: &Value| {
        call.callee_name() == "__cxa_begin_catch" && !call.block().terminator().is(Opcode::LLVMUnreachable)
    };
    in_task.instructions.iter().any(catches)
        && in_task.instructions.iter().any(|&call| is_indirect(call) && call.ty().is_pointer())
}

/// Whether the accesses are all that the task touches. What other code reads is not all among them.
fn is_closed(in_task: &Effects<'_>) -> bool {
    in_task.instructions.iter().all(|&call| {
        !is_indirect(call)
            && matches!(
                External::called_by(call),
                None | Some(External::Intrinsic | External::OpenMp(_) | External::Library(Call::Math))
            )
    })
}

fn nested(module: &Module, memory: &PointsTo, shape: &Shape, may_split: bool) -> (Vec<Nested>, NestedTeams) {
    let (mut all, mut teams) = (Vec::new(), NestedTeams::Unseen);
    for fork in module
        .defined_functions()
        .into_iter()
        .flat_map(|function| Construct::Fork.among(&function.instructions()))
    {
        let (own, has_own_size) =
            (shape.nested.get(&fork.operand(openmp::FORK_FUNCTION)), fork.metadata(UNSPLIT).is_some());
        let split = own
            .filter(|own| may_split && !has_own_size && !own.needs_log)
            .map_or(Split::Team, |own| own.split);
        if own.is_none_or(|own| own.split == Split::Team) && fork.metadata(SERIALISED).is_none() {
            teams = teams.max(if has_own_size { NestedTeams::SeenWithSize } else { NestedTeams::Seen });
        }
        let calls_by_pointer = memory.all_effects(vec![fork]).instructions.into_iter().any(is_indirect);
        all.push(Nested { fork, split, calls_by_pointer });
    }
    (all, teams)
}
