//! Takes one region from its source to a plan: analysis, legality and transforms, in turns.
//!
//! A transform outdates the analysis, so the next question gets a fresh one.

use omr_abi::bundle::Variable;
use omr_support::message::{Number, Reason};

use crate::analysis::call_graph::{Reached, Scope};
use crate::analysis::obstacles::Verdict;
use crate::analysis::origins::Origins;
use crate::legality::{self, Region, fault, sections};
use crate::llvm::Value;
use crate::openmp;
use crate::transform::extract::Planned;
use crate::transform::{outline, prepare};

pub fn plan(scope: &mut Scope<'_>, outlined: &str) -> Result<Planned, Verdict> {
    let root = scope.source.module.function(outlined).filter(|root| !root.is_declaration());
    let root = root.ok_or_else(|| {
        Number::BAD_TAG.because("its fork does not name a function of this file; tag a call that clang made")
    })?;
    // Calls through pointers are matched by type, so this set may include unrelated functions that synchronise. If the
    // region is refused, try again without those.
    let generous = scope.reach(root, true)?;
    plan_reached(scope, &generous).or_else(|reason| {
        let frugal = scope.reach(root, false)?;
        if frugal.callable.len() == generous.callable.len() {
            Err(reason.into())
        } else {
            Ok(plan_reached(scope, &frugal)?)
        }
    })
}

fn plan_reached(scope: &Scope<'_>, reached: &Reached) -> Result<Planned, Reason> {
    let module = scope.source.module.clone_functions(&reached.functions);
    let copy_of = |function: &Value| {
        module.function(&function.name()).ok_or_else(|| fault("a function was not copied".into()))
    };
    let root = copy_of(&reached.functions[0])?;
    let callable = reached.callable.iter().map(copy_of).collect::<Result<Vec<_>, _>>()?;
    let (arguments, origins) =
        (arguments(root), Origins::find(&scope.source.module, reached.functions[0], &module, root));
    let region =
        Region { module: &module, root, callable: &callable, origins: &origins, unseen: &reached.unseen };

    prepare::prepare(&module, root, &callable)?;
    let mut memory = region.analyse();
    let shape = legality::shape(region, &memory)?;
    outline::apply_shape(&module, &shape);

    let sections =
        sections::find(root, &memory, &sections::contested_locks(&scope.source.module, &reached.functions));
    if !sections.is_empty() {
        sections.iter().for_each(|section| outline::hoist(&module, section));
        memory = region.analyse();
    }
    let treatment = sections::treat(region, &memory, &sections)?;
    let (outlined, locks) = outline::outline(&module, root, treatment)?;
    module.verify().map_err(fault)?;

    let plan = legality::plan(region, &region.analyse(), &shape, outlined)?;
    Ok(Planned { module, root, callable, arguments, locks, plan })
}

fn arguments(root: Value) -> Vec<Variable> {
    let variable = |(index, parameter): (usize, Value)| Variable {
        name: if parameter.ty().is_pointer() { parameter.name() } else { String::new() },
        bytes: root.dereferenceable_bytes(index),
    };
    root.parameters().into_iter().enumerate().skip(openmp::THREAD_PARAMETERS).map(variable).collect()
}
