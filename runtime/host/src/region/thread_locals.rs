//! Finds the thread-local variables of the team's threads, which the tasks of the same numbers use.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use omr_abi::log::ThreadExit;
use omr_abi::symbols;
use omr_protocol::worker::OpenMpState;
use omr_support::message::{Number, Reason};

use super::Loaded;
use crate::process::libomp;

/// Returns their addresses, thread by thread, and does the region's `copyin`.
pub fn prepare(loaded: &Loaded, team: u32, openmp: OpenMpState) -> Result<Vec<u64>, Reason> {
    let variables = &loaded.code.traits.thread_locals;
    if variables.is_empty() {
        return Ok(Vec::new());
    }
    let refusal = |text: &str| Number::THREAD_LOCAL.because(format!("it uses thread-local data, {text}"));
    if team > 1 && openmp.level > 0 {
        return Err(refusal("and a nested team has other threads each time; tag the outer region"));
    }
    let finder = |name: &str| {
        let address = loaded.code.address_of(&symbols::thread_local(name), &loaded.program.addresses);
        // SAFETY: the pass has made a function of this type.
        address
            .filter(|&address| address != 0)
            .map(|address| unsafe { std::mem::transmute::<u64, extern "C" fn() -> u64>(address) })
    };
    let finders: Option<Vec<_>> = variables.iter().map(|variable| finder(&variable.name)).collect();
    let finders =
        finders.ok_or_else(|| refusal("whose file is from an older OpenMR; compile all files again"))?;
    let addresses = Vec::from_iter((0..team as usize * finders.len()).map(|_| AtomicU64::new(0)));
    libomp::parallel(team, |thread, _| {
        let own = &addresses[thread as usize * finders.len()..];
        own.iter().zip(&finders).for_each(|(address, find)| address.store(find(), Relaxed));
    });
    let addresses: Vec<u64> = addresses.into_iter().map(AtomicU64::into_inner).collect();
    if addresses.contains(&0) {
        return Err(refusal("and OpenMP gave it fewer threads than it asked for; unset OMP_DYNAMIC"));
    }
    let (first, others) = addresses.split_at(variables.len());
    for (&own, (&original, variable)) in others.iter().zip(first.iter().zip(variables).cycle()) {
        // SAFETY: two threads' copies of one variable, and no thread of the team runs.
        unsafe { (own as *mut u8).copy_from_nonoverlapping(original as _, variable.copied_bytes as usize) };
    }
    Ok(addresses)
}

/// Has each thread take over the destructors that its task has registered.
pub fn register_destructors(team: u32, all: &[ThreadExit]) {
    if !all.is_empty() {
        libomp::parallel(team, |thread, _| {
            // SAFETY: the program's own call, made late.
            all.iter()
                .filter(|each| each.thread == thread)
                .for_each(|&each| unsafe { omr_task::at_thread_exit(each) });
        });
    }
}
