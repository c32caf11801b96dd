//! What `-Rpass=omr` and `omr explain` say of a region that can be distributed.

use std::collections::{BTreeMap, BTreeSet};

use omr_abi::bundle::Split;
use omr_abi::finding::{Effect, Finding};

use super::{Checks, Deferred, Lasting, Shape};
use crate::analysis::points_to::{Effects, Manner, Object, PointsTo};
use crate::analysis::traps::at_line;
use crate::llvm::Value;

/// A later one overrides an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Travel {
    Read,
    Written,
    Replayed,
    Updated,
    Reduced,
}

pub fn describe(
    root: Value,
    split: Split,
    memory: &PointsTo,
    deferred: &[Deferred],
    functions: usize,
) -> Vec<String> {
    let mut travels = BTreeMap::new();
    let in_task =
        memory.effects_without(root.instructions(), deferred.iter().map(|deferred| deferred.call)).accesses;
    let of_task = in_task.into_iter().map(|access| {
        (access, if access.manner == Manner::Update { Travel::Updated } else { Travel::Written })
    });
    let of_deferred = deferred.iter().flat_map(|deferred| {
        let travel = if deferred.site.kind.ends_phase() { Travel::Reduced } else { Travel::Replayed };
        memory
            .all_effects(vec![deferred.call])
            .accesses
            .into_iter()
            .filter(|access| access.writes)
            .map(move |access| (access, travel))
    });
    for (access, if_written) in of_task.chain(of_deferred) {
        for (id, _) in memory.shared_places(access) {
            let known = travels.entry(memory.name(id)).or_insert(Travel::Read);
            *known = (*known).max(if access.writes { if_written } else { Travel::Read });
        }
    }

    let how = match split {
        Split::Team => "it could tell how it is split, so each thread number is a task",
        Split::Loop(_) => "its iterations are split into tasks",
    };
    let extracted = format!(
        "extracted a mapper of {functions} function(s) and a reducer of {} block(s); {how}",
        deferred.len()
    );
    let travel = |(name, travel): (String, Travel)| match travel {
        Travel::Read => format!("{name} is read: workers fetch its blocks on demand, and keep them"),
        Travel::Written => format!(
            "{name} is written: workers fetch its blocks on demand, and return the bytes that they changed"
        ),
        Travel::Replayed => {
            format!("{name} stays on the host: `critical` blocks are replayed there, in task order")
        }
        Travel::Updated => {
            format!("{name} stays on the host: updates are combined per address, and applied there")
        }
        Travel::Reduced => {
            format!("{name} is reduced: partial results are folded on the host, in task order")
        }
    };
    std::iter::once(extracted).chain(travels.into_iter().map(travel)).collect()
}

/// How many names a finding lists.
const MOST_NAMES: usize = 8;

fn listed(names: impl IntoIterator<Item = String>) -> String {
    let names = BTreeSet::from_iter(names);
    let more = if names.len() > MOST_NAMES { ", …" } else { "" };
    Vec::from_iter(names.into_iter().take(MOST_NAMES)).join(", ") + more
}

pub fn written_through(memory: &PointsTo, in_task: &Effects<'_>) -> Vec<String> {
    let writes = in_task.accesses.iter().filter(|access| access.writes);
    let places = writes.flat_map(|access| memory.shared_places(access));
    let behind_pointers = places.filter(|&(id, _)| matches!(memory.object(id), Object::Pointee(..)));
    let names = behind_pointers.map(|(id, _)| memory.name(id)).filter(|name| name.starts_with('`'));
    BTreeSet::from_iter(names).into_iter().take(MOST_NAMES).collect()
}

pub fn costs(
    shape: &Shape,
    memory: &PointsTo,
    deferred: &[Deferred],
    checks: &Checks,
    lasting: &Lasting,
    disguises: &[Value],
) -> Vec<Finding> {
    let mut all = Vec::from_iter(disguises.iter().map(|&step| Finding {
        effect: Effect::Trap,
        text: "it keeps a pointer that may lie outside a library's allocation; keep the start as well".into(),
        chain: vec![format!("the region{}", at_line(step))],
    }));
    if shape.split == Split::Team {
        let text = "it has only one task for each thread, since";
        all.push(Finding::cost(format!(
            "{text} {}; raise OMP_NUM_THREADS to the cluster's cores",
            shape.why_by_team
        )));
    }
    let blocks =
        Vec::from_iter(deferred.iter().filter(|each| !each.site.kind.ends_phase()).map(|each| each.call));
    if !blocks.is_empty() {
        let writes =
            memory.all_effects(blocks).accesses.into_iter().filter(|access| memory.writes_shared(access));
        all.push(Finding::cost(format!(
            "one thread of the host runs the locked code that changes {}; keep that short, or use a reduction",
            listed(writes.map(|access| memory.name_of(access)))
        )));
    }
    let watches = checks.watched.iter().map(|watched| &watched.watch);
    let watches = Vec::from_iter(watches.filter(|watch| watch.across_barrier || watch.after_deferred));
    if !watches.is_empty() {
        all.push(Finding::cost(format!(
            "tasks record which addresses they use of {}, since a barrier, an `atomic` or a lock may concern the same; \
             merge once after the loop, or tag each loop by itself",
            listed(watches.iter().map(|watch| watch.name.clone()))
        )));
    }
    if !lasting.calls.is_empty() {
        all.push(Finding::cost(
            "some of its allocations may outlast their task, so workers ask the host for them; allocate results before the region",
        ));
    }
    all
}
