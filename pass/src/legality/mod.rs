//! Decides whether a region can be distributed, and how. Only this module can make a [`Legal`].
//!
//! It works on a copy of the region and its callees, which it reshapes as far as the questions need.

mod access;
mod blocks;
mod deferral;
mod dependence;
mod external;
mod footprints;
mod loops;
mod points_to;
mod prepare;
mod reach;
mod reduction;
mod remarks;
mod retry_loops;
mod running_totals;
mod separation;
mod shape;
mod terms;
mod updates;

use omr_format::bundle::{Field, Site, Split, Variable};
use omr_format::footprint::{ExactAccess, Footprint};
use omr_format::message::{Number, Reason};

pub use self::access::{Reading, Size, Touch, direct_accesses};
pub use self::external::{External, is_indirect};
pub use self::loops::SharedLoop;
use self::points_to::PointsTo;
pub use self::prepare::{SIMPLIFY, inline};
pub use self::reach::{Scope, Sight, returning_blocks};
pub use self::retry_loops::restore_retry_loops;
pub use self::terms::{Inference, Mode};
use crate::llvm::{Block, Module, Value};
use crate::openmp::{self, Construct};

pub enum Verdict {
    Refused(Reason),
    NeedsOtherFiles,
}

impl From<Reason> for Verdict {
    fn from(reason: Reason) -> Self {
        Self::Refused(reason)
    }
}

/// A call whose callee runs on the host, after the tasks.
pub struct Deferred {
    pub call: Value,
    /// The call's arguments by index, in the order that `site` describes.
    pub input_order: Vec<usize>,
    /// The variables on the task's stack that it needs.
    pub captured: Vec<Value>,
    /// Clang's reduction function.
    pub combine: Option<Value>,
    pub site: Site,
}

/// An access to shared memory, whose address range decides whether the entry stands.
pub struct Watched {
    pub instruction: Value,
    pub pointer: Value,
    pub size: Size,
    pub writes: bool,
    /// Where its range is reported besides at the end of each phase; `None` for after every access. One that may lead
    /// to many allocations, as in `rows[i][j]`, reports often, or its range would cover what lies between them.
    pub reported_at: Option<Vec<Block>>,
    pub field: Option<Field>,
    pub name: String,
}

#[derive(Default)]
pub struct Checks {
    pub barriers: bool,
    pub deferred: bool,
    pub watched: Vec<Watched>,
}

/// A `parallel` inside the region.
pub struct Nested {
    pub fork: Value,
    pub split: Split,
}

/// A region that can be distributed.
pub struct Legal {
    pub module: Module,
    /// The outlined function.
    pub root: Value,
    /// What a call through a pointer may reach.
    pub callable: Vec<Value>,
    pub split: Split,
    pub arguments: Vec<Variable>,
    pub deferred: Vec<Deferred>,
    /// Of the deferred `critical` blocks.
    pub locks: Vec<String>,
    pub checks: Checks,
    pub footprints: Vec<Footprint>,
    pub has_all_footprints: bool,
    pub exact_accesses: Vec<ExactAccess>,
    pub nested: Vec<Nested>,
    pub stores_library_pointers: bool,
    pub reads_clock: bool,
    remarks: Vec<String>,
}

impl Legal {
    /// For `-Rpass=omr`. The first tells what was extracted.
    pub fn remarks(&self) -> Vec<String> {
        self.remarks.clone()
    }
}

pub fn fault(error: String) -> Reason {
    Number::COMPILER_FAULT.because(format!("a fault in OpenMR: {}; please report it", error.trim()))
}

pub fn check(scope: &mut Scope<'_>, outlined: &str) -> Result<Legal, Verdict> {
    let root = scope.source.module.function(outlined).filter(|root| !root.is_declaration());
    let root = root.ok_or_else(|| {
        Number::BAD_TAG.because("its fork does not name a function of this file; tag a call that clang made")
    })?;
    // Pointers are matched to functions by type alone, so a function that synchronises may well be a stranger.
    let generous = scope.reach(root, true)?;
    check_reached(scope, &generous).or_else(|reason| {
        let frugal = scope.reach(root, false)?;
        if frugal.callable.len() == generous.callable.len() {
            Err(reason.into())
        } else {
            Ok(check_reached(scope, &frugal)?)
        }
    })
}

fn check_reached(scope: &Scope<'_>, reached: &reach::Reached) -> Result<Legal, Reason> {
    let module = scope.source.module.clone_functions(&reached.functions);
    let copy_of = |function: &Value| {
        module.function(&function.name()).ok_or_else(|| fault("a function was not copied".into()))
    };
    let root = copy_of(&reached.functions[0])?;
    let callable = reached.callable.iter().map(copy_of).collect::<Result<Vec<_>, _>>()?;
    let arguments = arguments(root);

    prepare::prepare(&module, root, &callable)?;
    let memory = PointsTo::analyse(&module, root, &callable);
    let mut split =
        if reached.hides_team_query { Split::Team } else { shape::split(&module, root, &memory)? };
    let nested_splits = shape::nested_splits(&module, root, &callable);
    prepare::forget_false_independence(&module, &memory);
    if split == Split::Team {
        blocks::defer_copies_out(&module, root, &memory);
    }
    let (outlined, locks) = blocks::outline(&module, root, &memory)?;
    module.verify().map_err(fault)?;

    let memory = PointsTo::analyse(&module, root, &callable);
    let deferred = deferral::decide(&module, root, &memory, outlined)?;
    let checks = separation::check(&module, root, &memory, &deferred)?;
    dependence::check(&module, root, &memory)?;
    if let Split::Loop(shape) = &mut split {
        shape.fusable &= !updates::has_float_updates(&module);
    }
    let footprints = if split == Split::Team { Vec::new() } else { footprints::infer(&module, root) };
    let in_task = memory.effects_without(root.instructions(), deferred.iter().map(|deferred| deferred.call));
    let shared: Vec<_> = in_task.accesses.into_iter().filter(|access| memory.is_shared(access)).collect();
    let has_all_footprints = footprints::are_complete(&module, root, &shared);
    // What other code reads is not all among the accesses.
    let is_closed = in_task.instructions.iter().all(|&call| {
        use omr_format::library::Call::Math;
        !is_indirect(call)
            && matches!(
                External::called_by(call),
                None | Some(External::Intrinsic | External::OpenMp(_) | External::Library(Math))
            )
    });
    let reads_clock =
        in_task.instructions.iter().any(|call| omr_format::library::reads_clock(&call.callee_name()));
    let is_plain = is_closed && split != Split::Team && !checks.barriers && !checks.deferred;
    let exact_accesses =
        is_plain.then(|| footprints::exact(&module, root, &shared)).flatten().unwrap_or_default();
    let nested = |fork: Value| {
        // The threads of a split region share no log, and no record of what to take back.
        let may_split =
            !checks.barriers && !checks.deferred && fork.metadata(crate::source::UNSPLIT).is_none();
        let split = nested_splits.get(&fork.operand(openmp::FORK_FUNCTION)).filter(|_| may_split);
        Nested { fork, split: split.copied().unwrap_or(Split::Team) }
    };
    let nested = module
        .defined_functions()
        .into_iter()
        .flat_map(|function| Construct::Fork.among(&function.instructions()))
        .map(nested)
        .collect();
    let stores_library_pointers =
        memory.accesses.iter().any(|access| memory.leaks(access, points_to::Object::is_library));
    let remarks =
        remarks::describe(root, split, &memory, &deferred, module.defined_functions().len() - deferred.len());
    Ok(Legal {
        module,
        root,
        callable,
        split,
        arguments,
        deferred,
        locks,
        checks,
        footprints,
        has_all_footprints,
        exact_accesses,
        nested,
        stores_library_pointers,
        reads_clock,
        remarks,
    })
}

fn arguments(root: Value) -> Vec<Variable> {
    let variable = |(index, parameter): (usize, Value)| Variable {
        name: if parameter.ty().is_pointer() { parameter.name() } else { String::new() },
        bytes: root.dereferenceable_bytes(index),
    };
    root.parameters().into_iter().enumerate().skip(openmp::THREAD_PARAMETERS).map(variable).collect()
}
