//! Takes one region from its source to a plan: analysis, legality and transforms, in turns.
//!
//! A transform outdates the analysis, so the next question gets a fresh one.

use omr_abi::bundle::Variable;
use omr_abi::finding::{Effect, Finding};
use omr_support::message::{Number, Reason};

use crate::analysis::call_graph::{Guess, Reached, Scope};
use crate::analysis::obstacles::Verdict;
use crate::analysis::origins::Origins;
use crate::analysis::traps::at_line;
use crate::frontend::idioms::CANCELS;
use crate::legality::{self, Region, counters, dying, fault, lazy, sections};
use crate::llvm::Value;
use crate::openmp::{self, Construct, LOOKS};
use crate::transform::extract::Planned;
use crate::transform::{outline, prepare, reshape, thread_locals, traps};

pub fn plan(scope: &mut Scope<'_>, outlined: &str) -> Result<Planned, Verdict> {
    let root = scope.source.module.function(outlined).filter(|root| !root.is_declaration());
    let root = root.ok_or_else(|| {
        Number::BAD_TAG.because("its fork does not name a function of this file; tag a call that clang made")
    })?;
    // Calls through pointers are matched by type, so this set may include unrelated functions that synchronise or have
    // traps. If the region is refused, try again without those.
    let mut reached = scope.reach(root, Guess::WithTraps)?;
    let mut planned = plan_reached(scope, &reached);
    for guess in [Guess::Synchronising, Guess::Plain] {
        if planned.is_err() {
            let fewer = scope.reach(root, guess)?;
            if fewer.callable != reached.callable {
                (planned, reached) = (plan_reached(scope, &fewer), fewer);
            }
        }
    }
    Ok(planned?)
}

/// Code is [moved into blocks](reshape) only where they cannot be deferred as they stand.
fn plan_reached(scope: &Scope<'_>, reached: &Reached) -> Result<Planned, Reason> {
    let (planned, at_home) = plan_blocks(scope, reached, false);
    if at_home == 0 && planned.as_ref().err().is_none_or(|reason| reason.number != Number::SYNCHRONISATION) {
        return planned;
    }
    match plan_blocks(scope, reached, true) {
        (Ok(reshaped), still_at_home) if planned.is_err() || still_at_home < at_home => Ok(reshaped),
        (other, _) => {
            log::debug!("moving code into its blocks does not help: {:?}", other.err());
            planned
        }
    }
}

/// Whether a `critical` block can be deferred shows only once it is set apart. So after a failure this starts afresh,
/// with a trap before each block that could not be. Also returns how many those are.
fn plan_blocks(scope: &Scope<'_>, reached: &Reached, reshapes: bool) -> (Result<Planned, Reason>, usize) {
    let mut at_home = Vec::new();
    loop {
        let known = at_home.len();
        let planned = attempt(scope, reached, reshapes, &mut at_home);
        if at_home.len() == known {
            // If a trap does not help either, the block is what the user must hear of.
            return (
                planned.map_err(|reason| at_home.into_iter().next().map_or(reason, |(_, first)| first)),
                known,
            );
        }
    }
}

/// `at_home` has the `critical` blocks that cannot be deferred, by their position among all, and gets those that turn out so.
fn attempt(
    scope: &Scope<'_>,
    reached: &Reached,
    reshapes: bool,
    at_home: &mut Vec<(usize, Reason)>,
) -> Result<Planned, Reason> {
    let module = scope.source.module.clone_functions(&reached.functions);
    let copy_of = |function: &Value| {
        module.function(&function.name()).ok_or_else(|| fault("a function was not copied".into()))
    };
    let root = copy_of(&reached.functions[0])?;
    let mut callable = reached.callable.iter().map(copy_of).collect::<Result<Vec<_>, _>>()?;
    let (arguments, origins) =
        (arguments(root), Origins::find(&scope.source.module, reached.functions[0], &module, root));

    let mut traps = traps::trap_calls(&module, reached);
    let copied_in = prepare::prepare(&module, root, &mut callable, reshapes)?;
    let region =
        Region { module: &module, root, callable: &callable, origins: &origins, unseen: &reached.unseen };
    if reshapes {
        dying::find(root, &region.analyse())
            .iter()
            .for_each(|variable| reshape::destroy_early(&module, variable));
        prepare::inline_destructors(&module, root, &callable)?;
        reshape::enclose_looks(region)?;
    }
    log::trace!("the prepared region:\n{}", module.text());
    traps.refuse_unavoidable(&module, root)?;
    let all_code: Vec<Value> = module.defined_functions().into_iter().flat_map(Value::instructions).collect();
    let criticals = Construct::Critical.among(&all_code);
    for (position, reason) in at_home.iter() {
        traps::trap_section(&module, criticals[*position], reason.clone(), &mut traps);
    }
    let blocks_at_home = Vec::from_iter(at_home.iter().map(|(position, reason)| Finding {
        effect: Effect::Trap,
        text: reason.to_string(),
        chain: vec![format!("the lock{}", at_line(criticals[*position]))],
    }));
    if !at_home.is_empty() {
        traps.refuse_unavoidable(&module, root)?;
    }
    let mut memory = region.analyse();
    let increments = counters::find(root, &memory);
    let set_up = Vec::from_iter(
        lazy::assignments(root, &memory)
            .into_iter()
            .filter(|store| increments.iter().all(|each| each.store != *store)),
    );
    let mut findings = Vec::from_iter(set_up.iter().map(|&store| traps::trap_set_up(&module, store)));
    findings.extend(blocks_at_home);
    if !increments.is_empty() || !set_up.is_empty() {
        increments.iter().for_each(|increment| outline::make_atomic(&module, increment));
        memory = region.analyse();
    }
    let shape = legality::shape(region, &memory)?;
    outline::apply_shape(&module, &shape);

    let sections =
        sections::find(root, &memory, &sections::contested_locks(&scope.source.module, &reached.functions));
    let position = |begin: Value| criticals.iter().position(|&known| known == begin);
    let looking = sections::looking_under_mutex(root, &memory, &sections);
    at_home.extend(looking.iter().filter_map(|(begin, reason)| Some((position(*begin)?, reason.clone()))));
    looking.into_iter().next().map_or(Ok(()), |(_, reason)| Err(reason))?;
    if !sections.is_empty() {
        sections.iter().for_each(|section| outline::hoist(&module, section));
        memory = region.analyse();
    }
    let treatment = sections::treat(region, &memory, &sections)?;
    // A look under a trap would still be refused.
    let own_position =
        |&(begin, _): &(Value, bool)| position(begin).filter(|_| begin.metadata(LOOKS).is_none());
    let replayed: Vec<Option<usize>> = treatment.replayed.iter().map(own_position).collect();
    let marks = legality::marks::find(root, &memory);
    let (outlined, locks) = outline::outline(&module, root, treatment)?;
    marks.iter().for_each(|assignments| outline::set_mark_at_end(&module, assignments));
    module.verify().map_err(fault)?;

    let memory = region.analyse();
    let deferred = legality::defer(region, &memory, outlined)?;
    // The reductions come first.
    let positions = [vec![None; deferred.len() - replayed.len()], replayed].concat();
    for (position, verdict) in positions.iter().zip(&deferred) {
        at_home.extend(position.zip(verdict.as_ref().err().cloned()));
    }
    let mut plan = legality::plan(region, &memory, &shape, deferred.into_iter().collect::<Result<_, _>>()?)?;
    if plan.checks.deferred || plan.checks.speculates {
        let unguardable = || plan.deferred.iter().map(|deferred| deferred.unguardable.clone());
        at_home.extend(
            positions.iter().zip(unguardable()).filter_map(|(position, reason)| position.zip(reason)),
        );
        unguardable().flatten().next().map_or(Ok(()), Err)?;
    }
    plan.findings.extend(findings);
    let (host_functions, thread_locals) =
        (reached.host_functions.clone(), thread_locals::describe(&scope.source.module, &module, &copied_in));
    let cancels = reached.functions.iter().any(|function| function.attribute(CANCELS).is_some());
    Ok(Planned { module, root, callable, arguments, locks, host_functions, thread_locals, cancels, plan })
}

fn arguments(root: Value) -> Vec<Variable> {
    let variable = |(index, parameter): (usize, Value)| Variable {
        name: if parameter.ty().is_pointer() { parameter.name() } else { String::new() },
        bytes: root.dereferenceable_bytes(index),
    };
    root.parameters().into_iter().enumerate().skip(openmp::THREAD_PARAMETERS).map(variable).collect()
}
