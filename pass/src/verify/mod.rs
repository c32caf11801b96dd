//! Checks the finished mapper, with none of the other stages' reasoning.
//!
//! It imports no analysis, and reads only the IR and the library's table. What it cannot account for is a fault in OpenMR,
//! and the region then runs as plain OpenMP.
//!
//! - Each call is classified: it goes to the mapper's own code, to the runtime, or to a library function that may run
//!   anywhere, or else it is behind a trap, which runs the host's code on the host and sends the task home on a worker.
//! - No thread-local variable is left, and no atomic operation on a shared one.
//! - Where code is deferred or barriers are left out, each access is plainly private, or carries the legality stage's
//!   proof. The verifier holds that proof against what it can see itself.

mod accesses;
mod calls;
#[cfg(test)]
mod tests;

use omr_abi::bundle::Traits;

use self::accesses::Demands;
use crate::llvm::Module;
use crate::queries::display_name;

/// `is_live` is for the host's mapper.
pub fn verify(mapper: &Module, traits: &Traits, is_live: bool) -> Result<(), String> {
    let has_proofs = traits.defers || traits.has_barriers;
    check(mapper, Demands { has_proofs, is_live, saves: is_live && traits.speculates })
}

fn check(mapper: &Module, demands: Demands) -> Result<(), String> {
    if let Some(variable) = mapper
        .variables()
        .into_iter()
        .find(|variable| variable.is_thread_local() && !variable.users().is_empty())
    {
        return Err(format!("the mapper uses the thread-local `{}`", variable.name()));
    }
    for function in calls::runnable(mapper) {
        let checked = function
            .instructions()
            .into_iter()
            .try_for_each(calls::classify)
            .and_then(|()| accesses::check(function, demands));
        checked.map_err(|what| format!("the mapper's `{}` has {what}", display_name(function)))?;
    }
    Ok(())
}
