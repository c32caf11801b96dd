//! Finds two tasks whose uses of one file depend on their order.

use std::collections::BTreeMap;
use std::ops::Range;

use omr_abi::files::Claim;

const KINDS: [Claim; 3] = [Claim::Reads, Claim::Appends, Claim::Writes];

/// By path: a part, its use, and the task.
#[derive(Default)]
pub struct Claims(BTreeMap<Vec<u8>, Vec<Claimed>>);

/// A part of a file, the claim on it, and its task.
type Claimed = (Range<u64>, Claim, u32);

impl Claims {
    pub fn add(&mut self, path: &[u8], part: Range<u64>, claim: Claim, task: u32) {
        self.0.entry(path.to_vec()).or_default().extend((!part.is_empty()).then_some((part, claim, task)));
    }

    /// The path of a file on which two tasks conflict.
    pub fn conflict(&mut self) -> Option<&[u8]> {
        self.0.iter_mut().find_map(|(path, claims)| has_conflict(claims).then_some(&path[..]))
    }
}

fn has_conflict(claims: &mut [(Range<u64>, Claim, u32)]) -> bool {
    claims.sort_unstable_by_key(|(part, ..)| part.start);
    // For each kind, the two tasks whose claims so far reach furthest. At least one of them is not the next claim's task.
    let mut furthest: [Vec<(u64, u32)>; KINDS.len()] = Default::default();
    claims.iter().any(|(part, claim, task)| {
        let mut rivals = KINDS.into_iter().filter(|kind| kind != claim || *kind == Claim::Writes);
        let meets = |&(end, other): &(u64, u32)| other != *task && end > part.start;
        let conflicts = rivals.any(|kind| furthest[kind as usize].iter().any(meets));
        let own = &mut furthest[*claim as usize];
        match own.iter_mut().find(|(_, known)| known == task) {
            Some((end, _)) => *end = part.end.max(*end),
            None => own.push((part.end, *task)),
        }
        own.sort_unstable_by(|a, b| b.cmp(a));
        own.truncate(2);
        conflicts
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sweep_agrees_with_comparing_all_pairs() {
        let mut seed = 1u64;
        let mut below = |limit: u64| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) % limit
        };
        for _ in 0..5000 {
            let claim = |_| {
                let start = below(40);
                (start..start + 1 + below(9), KINDS[below(5) as usize / 2], below(3) as u32)
            };
            let mut claims: Vec<_> = (0..6).map(claim).collect();
            let expected = claims.iter().any(|a| {
                let is_rival =
                    |b: &&(Range<u64>, Claim, u32)| a.2 != b.2 && (a.1 != b.1 || a.1 == Claim::Writes);
                claims.iter().filter(is_rival).any(|b| a.0.start < b.0.end && b.0.start < a.0.end)
            });
            assert_eq!(has_conflict(&mut claims), expected, "{claims:?}");
        }
    }
}
