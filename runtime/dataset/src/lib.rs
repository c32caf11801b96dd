//! What a dataset holds, and where its blocks are. `docs/store.md` describes the stored form.

pub mod pack;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use omr_memory::{BLOCK_BYTES, block_of};
use omr_support::message::{Number, Reason};

const MOST_NAME_BYTES: usize = 128;
/// A quarter of the address space.
const MOST_BYTES: u64 = 1 << 45;

/// Every message about a dataset starts with its name.
pub fn fault(name: &str, text: impl fmt::Display) -> Reason {
    Number::DATASET.because(format!("dataset {name:?}: {text}"))
}

pub fn check_name(name: &str) -> Result<(), Reason> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    if (1..=MOST_NAME_BYTES).contains(&name.len())
        && name.bytes().all(is_plain)
        && !name.starts_with(['.', '-'])
    {
        return Ok(());
    }
    let rule = "letters, digits, `_`, `-` and `.`, and start with none of the last two";
    Err(fault(name, format_args!("this cannot be a name; use up to {MOST_NAME_BYTES} {rule}")))
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Element {
    /// As in NumPy: `b`, `i`, `u`, `f`, `c`, or `V` for bytes without a type.
    pub kind: u8,
    pub bytes: u64,
}

impl Element {
    pub const BYTE: Self = Self { kind: b'V', bytes: 1 };
    const NAMES: [(u8, &str); 4] = [(b'i', "int"), (b'u', "uint"), (b'f', "float"), (b'c', "complex")];

    pub fn is_typed(self) -> bool {
        self.kind != b'V'
    }

    /// The typed elements that C has too.
    pub fn all() -> impl Iterator<Item = Self> {
        let sizes: [(u8, &[u64]); 5] = [
            (b'b', &[1]),
            (b'i', &[1, 2, 4, 8]),
            (b'u', &[1, 2, 4, 8]),
            (b'f', &[2, 4, 8, 16]),
            (b'c', &[8, 16]),
        ];
        sizes.into_iter().flat_map(|(kind, sizes)| sizes.iter().map(move |&bytes| Self { kind, bytes }))
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Self::NAMES.iter().find(|(kind, _)| *kind == self.kind) {
            Some((_, name)) => write!(f, "{name}{}", self.bytes.saturating_mul(8)),
            None if self.kind == b'b' => f.write_str("bool"),
            None if self.bytes == 1 => f.write_str("byte"),
            None => write!(f, "record{}", self.bytes.saturating_mul(8)),
        }
    }
}

/// Elements lie in C's order, little-endian.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub element: Element,
    pub lengths: Vec<u64>,
}

impl Shape {
    /// `None` if it is too large to map.
    pub fn bytes(&self) -> Option<u64> {
        let product =
            self.lengths.iter().try_fold(self.element.bytes, |bytes, &length| bytes.checked_mul(length));
        product.filter(|&bytes| bytes <= MOST_BYTES)
    }

    /// Whether data of one shape can be read as the other. A flat array can be cut into any rows.
    pub fn fits(&self, other: &Self) -> bool {
        let is_flat = self.lengths.len() <= 1 || other.lengths.len() <= 1;
        self.bytes() == other.bytes()
            && (!self.element.is_typed()
                || !other.element.is_typed()
                || self.element == other.element && (is_flat || self.lengths == other.lengths))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.element)?;
        self.lengths.iter().try_for_each(|length| write!(f, "[{length}]"))
    }
}

/// How tasks are expected to share a dataset. It changes what is fetched and kept, never a result.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Spread {
    Whole,
    Rows,
    Blocks,
}

/// An object in the store that holds some blocks, and never changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pack {
    /// The version of the dataset that it was written for.
    pub version: u64,
    pub random: u64,
    pub blocks: u32,
}

/// Neighbouring blocks of a pack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Run {
    pub pack: Pack,
    pub first: u32,
    pub count: u32,
}

impl Run {
    pub fn part(self, skipped: u64, count: u64) -> Self {
        Self { first: self.first + skipped as u32, count: count as u32, ..self }
    }
}

/// From the first block of each run of a dataset to where it is stored. Other blocks are zero.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Extents(BTreeMap<u64, Run>);

impl Extents {
    pub fn iter(&self) -> impl Iterator<Item = (u64, Run)> {
        self.0.iter().map(|(&block, &run)| (block, run))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn find(&self, block: u64) -> Option<Run> {
        self.within(block..block + 1).next().map(|(_, run)| run)
    }

    /// The runs that overlap `blocks`, trimmed to that range.
    pub fn within(&self, blocks: Range<u64>) -> impl Iterator<Item = (u64, Run)> {
        let from = self.0.range(..=blocks.start).next_back().map_or(blocks.start, |(&first, _)| first);
        self.0.range(from..blocks.end).filter_map(move |(&first, run)| {
            let (start, end) = (first.max(blocks.start), (first + u64::from(run.count)).min(blocks.end));
            (start < end).then(|| (start, run.part(start - first, end - start)))
        })
    }

    pub fn set(&mut self, first: u64, run: Run) {
        let end = first + u64::from(run.count);
        let earlier = self.0.range(..end).rev().map(|(&start, &old)| (start, old));
        let overlapped: Vec<_> =
            earlier.take_while(|(start, old)| start + u64::from(old.count) > first).collect();
        for (start, old) in overlapped {
            let old_end = start + u64::from(old.count);
            self.0.remove(&start);
            self.0.extend((start < first).then(|| (start, old.part(0, first - start))));
            self.0.extend((old_end > end).then(|| (end, old.part(end - start, old_end - end))));
        }
        match self.0.range_mut(..first).next_back() {
            Some((start, before))
                if start + u64::from(before.count) == first
                    && (before.pack, before.first + before.count) == (run.pack, run.first) =>
            {
                before.count += run.count
            }
            _ => drop(self.0.insert(first, run)),
        }
    }

    /// Records that `pack` holds these blocks of the dataset, in this order.
    pub fn set_pack(&mut self, blocks: impl IntoIterator<Item = u64>, pack: Pack) {
        (0..).zip(blocks).for_each(|(first, block)| self.set(block, Run { pack, first, count: 1 }));
    }

    pub fn apply(&mut self, writes: &Self) {
        writes.iter().for_each(|(first, run)| self.set(first, run));
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        other.iter().any(|(first, run)| self.within(first..first + u64::from(run.count)).next().is_some())
    }

    /// Whether the runs are apart, inside their packs, and inside a dataset of so many bytes.
    pub fn is_sound(&self, bytes: u64) -> bool {
        let end = self.iter().try_fold(0, |end, (first, run)| {
            let is_in_pack = run.first.checked_add(run.count).is_some_and(|last| last <= run.pack.blocks);
            first.checked_add(run.count.into()).filter(|_| first >= end && is_in_pack)
        });
        end.is_some_and(|end| end <= bytes.div_ceil(BLOCK_BYTES as u64))
    }

    /// The blocks in packs that are mostly superseded. Moving them keeps the store under twice the data's size.
    pub fn stragglers(&self) -> Vec<u64> {
        let mut live = std::collections::HashMap::<Pack, u32>::new();
        self.iter().for_each(|(_, run)| *live.entry(run.pack).or_default() += run.count);
        let sparse = self.iter().filter(|(_, run)| live[&run.pack] < run.pack.blocks.div_ceil(2));
        sparse.flat_map(|(first, run)| first..first + u64::from(run.count)).collect()
    }
}

/// One version of a dataset.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// Zero if the dataset has never existed.
    pub version: u64,
    /// `None` once the dataset is removed.
    pub shape: Option<Shape>,
    pub extents: Extents,
}

/// A dataset as a program sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub name: String,
    pub shape: Shape,
    pub spread: Spread,
    /// Its addresses, which are the same on the host and on workers. Both ends are aligned to a block.
    pub addresses: Range<u64>,
    /// The version that its next commit will have.
    pub next_version: u64,
    pub extents: Extents,
    /// Why it cannot be used. That is an error only when it is touched.
    pub fault: Option<Reason>,
}

impl View {
    pub fn first_block(&self) -> u64 {
        block_of(self.addresses.start)
    }
}

/// What a batch changed, by the index of the view.
pub type Writes = BTreeMap<usize, Extents>;

pub fn are_sound(writes: &Writes, views: &[View]) -> bool {
    writes.iter().all(|(&index, extents)| {
        views.get(index).is_some_and(|view| extents.is_sound(view.addresses.end - view.addresses.start))
    })
}

/// Joins the batches' writes. Returns `None` if that needs the blocks' content, because two batches wrote one block or
/// a pack must be compacted.
pub fn join(batches: &[Writes], views: &[View]) -> Option<Writes> {
    let mut all = Writes::new();
    for (&index, extents) in batches.iter().flatten() {
        let so_far = Some(all.entry(index).or_default()).filter(|so_far| !so_far.overlaps(extents))?;
        so_far.apply(extents);
    }
    let is_tidy = |(&index, writes): (&usize, &Extents)| {
        let mut after = views[index].extents.clone();
        after.apply(writes);
        after.stragglers().is_empty()
    };
    all.iter().all(is_tidy).then_some(all)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn extents_act_like_a_table_of_blocks(sets in prop::collection::vec((0..40u64, 0..2u64, 0..8u32, 1..9u32), 0..30)) {
            let (mut extents, mut table) = (Extents::default(), [None; 48]);
            for (block, random, first, count) in sets {
                let run = Run { pack: Pack { version: 1, random, blocks: 16 }, first, count };
                extents.set(block, run);
                (0..count.into()).for_each(|offset| table[(block + offset) as usize] = Some(run.part(offset, 1)));
            }
            prop_assert!(extents.is_sound(48 * BLOCK_BYTES as u64));
            prop_assert_eq!((0..48).map(|block| extents.find(block)).collect::<Vec<_>>(), table);
        }
    }

    #[test]
    fn a_name_cannot_leave_the_store() {
        assert!(["a", "A_1.x-y", "_"].iter().all(|name| check_name(name).is_ok()));
        assert!(
            ["", "..", "../x", "a/b", "-r", ".a", "a b", "é"].iter().all(|name| check_name(name).is_err())
        );
    }

    #[test]
    fn only_the_same_type_and_rows_fit() {
        let shape = |kind, bytes, lengths: &[u64]| Shape {
            element: Element { kind, bytes },
            lengths: lengths.into(),
        };
        let declared = shape(b'f', 4, &[2, 3]);
        assert!([shape(b'f', 4, &[6]), shape(b'V', 1, &[24])].iter().all(|stored| declared.fits(stored)));
        let others =
            [shape(b'i', 4, &[2, 3]), shape(b'f', 4, &[3, 2]), shape(b'f', 8, &[3]), shape(b'V', 1, &[25])];
        assert!(others.iter().all(|stored| !declared.fits(stored)));
    }
}
