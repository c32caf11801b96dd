//! Liberty: reading a shared `volatile` away from the host.
//!
//! A worker's memory is a copy from the start of the entry, so it would never see a *flag* change: a `volatile` whose
//! value decides something, and which is not the iteration's own element. If only the host can set it, as a signal handler
//! or another thread does, the load is *polled*: the worker asks the host for the current value. If the region may set it
//! too, or answers through another `volatile` while it waits, tasks talk to each other, and it runs as plain OpenMP.

use omr_support::message::Reason;

use super::sections::refusal;
use super::waiting::{Loops, decisions};
use super::{Region, words};
use crate::analysis::alias::Accessed;
use crate::analysis::footprints;
use crate::analysis::points_to::{Access, Effects, Manner, PointsTo};
use crate::llvm::{Opcode, Value};

pub fn polled_loads(
    region: Region<'_>,
    memory: &PointsTo,
    in_task: &Effects<'_>,
) -> Result<Vec<Value>, Reason> {
    let is_volatile = |access: &&Access, opcode| {
        access.instruction.is(opcode)
            && access.instruction.is_volatile()
            && !access.instruction.is_atomic()
            && memory.is_shared(access)
    };
    let loads: Vec<&Access> =
        in_task.accesses.iter().copied().filter(|access| is_volatile(access, Opcode::LLVMLoad)).collect();
    if loads.is_empty() {
        return Ok(Vec::new());
    }
    let all = memory.all_effects(region.root.instructions()).accesses;
    let stores: Vec<&Access> =
        all.iter().copied().filter(|access| is_volatile(access, Opcode::LLVMStore)).collect();
    let updates = Accessed::by(memory, all.iter().copied().filter(|access| access.manner == Manner::Update));
    let (answers, stores) = (!stores.is_empty(), Accessed::by(memory, stores));
    let (all, inference, mut polled) =
        (Accessed::by(memory, all), footprints::inference(region.module, region.root), Vec::new());
    let (mut loops, mut others) = (Loops::default(), Vec::new());
    for load in loads {
        let is_written = stores.may_alias(load) || all.must_alias(load, |_| true).is_some();
        // A copy in private memory may decide something later.
        let may_decide = |each: &Value| {
            !each.is(Opcode::LLVMStore)
                || !is_written && memory.accesses_of(*each).any(|copy| !memory.is_shared(copy))
        };
        let decisions: Vec<Value> = decisions(load.instruction).into_iter().filter(may_decide).collect();
        let waits = decisions
            .iter()
            .any(|&decision| decision.is(Opcode::LLVMRet) || loops.kept_going_by(decision).is_some());
        let is_own_element = inference
            .whole(load.pointer)
            .and_then(|address| words::stride(&address))
            .is_some_and(|stride| stride != 0);
        let small = load.size.fixed().filter(|&bytes| bytes <= 8).map(|_| load.instruction);
        if decisions.is_empty() || is_own_element && !waits {
            others.extend(small.filter(|_| !is_written && !is_own_element));
            continue;
        }
        if is_written || waits && (answers || updates.may_alias(load)) {
            return Err(refusal(&format!(
                "its threads signal through the `volatile` {}, so tasks would have to see each other's writes; \
                 use a reduction, or set the flag outside the region",
                memory.name_of(load)
            )));
        }
        log::debug!("{} is polled", memory.name_of(load));
        polled.extend(small);
    }
    // What a handler sets beside a flag, or the flag itself when it is read again, must be no older than the flag.
    if !polled.is_empty() {
        polled.extend(others);
    }
    Ok(polled)
}
