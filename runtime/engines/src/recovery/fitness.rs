//! Which nodes cannot run which regions, for lack of a variant, a CPU feature or a library.

use omr_support::message::Reason;
use rustc_hash::FxHashMap;

/// The reason for each refusal, by the region's key and then by the node's name.
#[derive(Default)]
pub struct Refusals(FxHashMap<u64, FxHashMap<String, Reason>>);

impl Refusals {
    pub fn add(&mut self, region: u64, node: &str, reason: Reason) {
        self.0.entry(region).or_default().insert(node.into(), reason);
    }

    pub fn contains(&self, region: u64, node: &str) -> bool {
        self.by(region, node).is_some()
    }

    pub fn by(&self, region: u64, node: &str) -> Option<&Reason> {
        self.0.get(&region)?.get(node)
    }

    /// How many nodes have refused, and why one did.
    pub fn of(&self, region: u64) -> Option<(u32, &Reason)> {
        let nodes = self.0.get(&region)?;
        Some((nodes.len() as u32, nodes.iter().min_by_key(|(node, _)| *node)?.1))
    }
}
