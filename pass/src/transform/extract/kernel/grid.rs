//! Spreads the loop's iterations over a grid's threads.

use crate::frontend::loops::SharedLoop;
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::openmp::Construct;

/// Stands for the counter while extents are inferred.
pub const ITERATION: &str = "omr.iteration";
/// The operand of `__kmpc_dispatch_init` that holds the last iteration.
const DYNAMIC_UPPER: usize = 4;

/// The type of the loop's counter.
pub struct Index {
    is_wide: bool,
    is_signed: bool,
}

impl Index {
    pub fn fill_in(&self, support: &str) -> String {
        let (ty, narrow) = if self.is_wide { ("i64", "bitcast") } else { ("i32", "trunc") };
        support
            .replace("$INDEX", ty)
            .replace("$NARROW", narrow)
            .replace("$SIGN", if self.is_signed { "s" } else { "u" })
    }
}

pub fn spread(module: &Module, root: Value) -> Result<Index, String> {
    let unusual =
        || "its loop is not in the form that clang gives one; put the `for` in the region itself".to_owned();
    let [Some(shared)] = &SharedLoop::all(root)[..] else { return Err(unusual()) };
    for counter in shared.counters() {
        let test = counter.block().terminator().condition().filter(|test| test.predicate().is_some());
        let compared =
            test.map(|test| test.operand(0)).map(|left| if left.is_cast() { left.operand(0) } else { left });
        let steps: Vec<(usize, Value)> = counter
            .operands()
            .into_iter()
            .enumerate()
            .filter(|&(_, value)| !shared.is_bound(value))
            .collect();
        let adds_one = |step: Value| {
            step.is(Opcode::LLVMAdd)
                && [counter, counter.ty().constant(1)].iter().all(|part| step.operands().contains(part))
        };
        if compared != Some(counter) || !steps.iter().all(|&(_, step)| adds_one(step)) {
            return Err(unusual());
        }
        let after_phis = counter
            .block()
            .instructions()
            .into_iter()
            .find(|first| !first.is(Opcode::LLVMPHI))
            .ok_or_else(unusual)?;
        let iteration = Builder::before(module, after_phis).call_named(ITERATION, counter.ty(), &[counter]);
        counter.replace_with(iteration);
        iteration.set_operand(0, counter);
        for (position, step) in steps {
            counter.set_operand(
                position,
                Builder::before(module, step).call_named("omr.next", counter.ty(), &[counter]),
            );
        }
    }

    let (start, name) = (shared.start, shared.start.callee_name());
    let builder = Builder::before(module, start);
    if Construct::of(start) == Some(Construct::StaticLoop) {
        builder.call_void("omr.static_share", &shared.bounds);
    } else {
        let has_run = builder.local(module.integer(1));
        builder.store(module.integer(1).zero(), has_run);
        let arguments = [&[has_run, start.operand(DYNAMIC_UPPER)], &shared.bounds[..]].concat();
        for next in Construct::NextChunk.among(&root.instructions()) {
            next.replace_with(Builder::before(module, next).call_named(
                "omr.dynamic_share",
                next.ty(),
                &arguments,
            ));
            next.erase();
        }
    }
    drop(builder);
    start.erase();
    Ok(Index { is_wide: name.trim_end_matches('u').ends_with('8'), is_signed: !name.ends_with('u') })
}
