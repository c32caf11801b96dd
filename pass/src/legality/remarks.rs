//! What `-Rpass=omr` says of a region.

use std::collections::BTreeMap;

use omr_abi::bundle::Split;

use super::Deferred;
use crate::analysis::points_to::{Manner, PointsTo};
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
