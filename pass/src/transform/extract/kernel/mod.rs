//! Makes GPU kernels of a loop over flat arrays. A GPU thread is an OpenMP thread, as a task is on a CPU.
//!
//! Every error here says why a region does not qualify, and completes "no nvptx64 variant: ...".

mod arrays;
mod flatten;
mod grid;
mod partials;
mod screen;

use omr_abi::bundle::{SiteKind, Split};
use omr_abi::kernel;
use omr_abi::kernel::Kernel;

pub use self::screen::LIBDEVICE_PREFIX;
use super::Planned;
use crate::legality::{Deferred, Plan};
use crate::llvm::{Linkage, Module, Opcode, Value};

const TRIPLE: &str = "nvptx64-nvidia-cuda";
/// The oldest that the kernels run on.
pub const CPU: &str = "sm_70";
/// A kernel's parameters may take 4 KiB.
const MOST_WORDS: usize = 512;

pub fn extract(planned: &Planned) -> Result<(Module, Kernel), String> {
    check_shape(&planned.plan)?;
    let module = planned.module.copy();
    module.strip_debug_info();
    let root = module.function(&planned.root.name()).ok_or("its function was not copied")?;
    let partials = partials::set_apart(&module, root, planned)?;
    let index = grid::spread(&module, root)?;
    let functions: Vec<Value> = std::iter::once(root).chain(partials.combine).collect();
    flatten::flatten(&module, &functions)?;
    let mut arithmetic = functions
        .iter()
        .flat_map(|function| function.instructions())
        .filter(|step| step.computes_with_reals());
    let is_approximate = arithmetic.all(Value::allows_approximation);
    functions.iter().try_for_each(|&function| screen::screen(&module, function))?;
    partials.check_combiner(&module)?;
    let may_round_otherwise = root.instructions().into_iter().any(|step| {
        step.has_fast_math_flags()
            || step.is(Opcode::LLVMCall) && step.callee_name().starts_with(LIBDEVICE_PREFIX)
    });
    let (values, arrays) = arrays::translate(&module, root)?;
    let is_exact = !may_round_otherwise || arrays.iter().all(|array| !array.writes);
    partials.store(&module);

    let words = kernel::FIXED_WORDS + values.len() + kernel::WORDS_PER_ARRAY * arrays.len();
    if words > MOST_WORDS {
        return Err("it uses more arrays and variables than a kernel can be given".into());
    }
    super::unpacking_entry(&module, root, "omr.body");
    let support = index.fill_in(include_str!("support.ll"));
    let support =
        support.replace("$WORDS", &words.to_string()).replace("$PARTIAL_BYTES", &partials.bytes.to_string());
    module.link(Module::parse(support.as_bytes())?)?;
    if partials.combine.is_none() {
        module.function(kernel::REDUCE).into_iter().for_each(Value::erase);
    }
    module.retarget(TRIPLE, CPU, "")?;
    join(&module)?;
    Ok((
        module,
        Kernel {
            values,
            arrays,
            items: partials.items,
            partial_bytes: partials.bytes,
            is_approximate,
            is_exact,
        },
    ))
}

fn check_shape(plan: &Plan) -> Result<(), String> {
    let is_plain_reduction =
        |deferred: &Deferred| matches!(deferred.site.kind, SiteKind::Reduction(_)) && !deferred.site.deep;
    Err(match plan.split {
        Split::Team => "it can see its team, or keeps a value between iterations; make it one plain loop",
        Split::Loop(shape) if shape.last_task_waits => {
            "a variable is `linear`, or both `firstprivate` and `lastprivate`"
        }
        _ if !plan.polled.is_empty() => "it polls a `volatile`",
        _ if !plan.nested.is_empty() => "it holds another `parallel`; use `collapse`",
        _ if plan
            .deferred
            .iter()
            .any(|deferred| deferred.site.kind.ends_phase() && !is_plain_reduction(deferred)) =>
        {
            "a reduction's type holds pointers"
        }
        _ if plan.checks.defers
            || plan.deferred.len() > 1
            || !plan.deferred.iter().all(is_plain_reduction) =>
        {
            screen::SYNCHRONISES
        }
        _ => return Ok(()),
    }
    .into())
}

/// Inlines all else into the kernels.
fn join(module: &Module) -> Result<(), String> {
    let is_kernel = |function: &Value| [kernel::MAP, kernel::REDUCE].contains(&function.name().as_str());
    for helper in module.defined_functions().into_iter().filter(|function| !is_kernel(function)) {
        helper.set_linkage(Linkage::LLVMInternalLinkage);
        ["noinline", "ssp", "sspstrong", "sspreq"].into_iter().for_each(|flag| helper.remove_flag(flag));
        helper.add_flag("alwaysinline");
    }
    module.run_passes("always-inline,globaldce", CPU)?;
    for call in module.calls_of("omr.words") {
        call.replace_with(call.function().parameters()[0]);
        call.erase();
    }
    module.run_passes("globaldce", CPU)?;
    module.verify()
}
